"""Keeping a conversation of any length inside a model's window. Nothing here does I/O.

The model sees its own notes, a running summary, and the newest turns. A turn holds its calls with
their results, and turns leave whole, so no call is ever parted from its result.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Annotated, NamedTuple

from pydantic import BaseModel, Field, ValidationError, validate_call

from etude.episodes.episode import Call, Episode, Turn
from etude.errors import EtudeError
from etude.llm.errors import BadReply, OutOfBudget
from etude.llm.prompt_text import quoted, request_for, text_of
from etude.llm.questions import NextTurn, Question, ToolSpec
from etude.llm.transcripts import longest_fitting, transcript
from etude.llm.work import Asking
from etude.memory.archive import Archive
from etude.text.tokens import estimate_tokens

WARN_AT, EVICT_TO = 0.7, 0.5  # of the room that the turns have
MAX_SECTION = 1500  # tokens of notes, of summary, and of a page of search
MIN_ROOM = 300
MAX_MEMORY_TURNS = 6  # in a row

HIDDEN = "[{:,} earlier messages are out of view. memory_search finds what they said.]"
WARNING = "[The oldest messages will soon be out of view. Save what matters with memory_append.]"
CUT = "[… {:,} more characters are not shown. memory_search finds them.]"


def _tool(name: str, description: str, **types: str) -> ToolSpec:
    properties = {argument: {"type": kind} for argument, kind in types.items()}
    required = [argument for argument, kind in types.items() if kind == "string"]
    schema = {"type": "object", "properties": properties, "required": required}
    return ToolSpec(name, description, schema)


TOOLS = (
    _tool("memory_append", "Add a line to your notes, which stay in view.", text="string"),
    _tool("memory_replace", "Change or remove text in your notes.", old="string", new="string"),
    _tool(
        "memory_search",
        "Find words in messages that are out of view. An empty query reads from the start.",
        query="string",
        page="integer",
    ),
)


class Paging(BaseModel):
    """With the turns, this is all that must be kept."""

    notes: str = ""
    summary: str = ""
    evicted: int = 0
    """How many turns, from the start."""
    warned: bool = False
    """Since the last eviction."""


class ConversationSummary(BaseModel):
    summary: str


class _Shown(NamedTuple):
    turn: Turn
    tokens: int


class Window:
    """`size` is in estimated tokens, for all that a request holds."""

    def __init__(self, size: int, turns: Sequence[Turn] = (), state: Paging | None = None) -> None:
        self.turns, self.state = list(turns), state or Paging()
        self.state.evicted = min(self.state.evicted, len(turns))  # Some may have been erased
        self._size, self._section = size, min(size // 12, MAX_SECTION)
        self._archive = Archive()
        self._shown: dict[tuple[int, int], _Shown] = {}

    def next_turn(self, asked: NextTurn) -> Asking[Turn]:
        """Ask with this window's turns. The reply calls no memory tool, and is not added."""
        taken = {tool.name for tool in asked.tools}
        tools = [tool for tool in TOOLS if tool.name not in taken]
        for _ in range(MAX_MEMORY_TURNS):
            reply: Turn = yield (yield from self._fitted(asked, tools))
            if own := [call for call in reply.calls if call.name not in taken]:
                self.turns.append(Turn(role="assistant", calls=tuple(map(self._served, own))))
            others = tuple(call for call in reply.calls if call.name in taken)
            if others or not own:
                return reply.model_copy(update={"calls": others})
        last: Turn = yield (yield from self._fitted(asked, []))
        return last

    def _fitted(self, asked: NextTurn, tools: Sequence[ToolSpec]) -> Asking[NextTurn]:
        """Return the request, fitted. A short one pays for no paging tool or notice."""
        state, room = self.state, self._room(asked)
        view = self._view(room)
        if sum(shown.tokens for shown in view.values()) > room:
            yield from self._evict(view, room)
        is_pressed = sum(shown.tokens for shown in view.values()) > WARN_AT * room
        hidden = {
            number: turn
            for number, turn in enumerate(self.turns)
            if (number not in view or view[number].turn is not turn) and not is_paging(turn)
        }
        self._archive.add(hidden)
        turns = self._with_notices(view, warn=is_pressed and not state.warned)
        state.warned |= is_pressed
        sections = {"your_notes": state.notes, "summary_of_earlier_messages": state.summary}
        data = {**asked.data, **{k: self._within_section(v) for k, v in sections.items() if v}}
        offered = tools if hidden or state.warned else ()
        return replace(asked, data=data, turns=turns, tools=[*asked.tools, *offered])

    def _room(self, asked: NextTurn) -> int:
        """Return the tokens left for turns, when notes, summary and what is found are all full."""
        names = ("your_notes", "summary_of_earlier_messages", "found_in_earlier_messages")
        notices = [Turn(role="system", text=text) for text in (HIDDEN.format(10**9), WARNING)]
        data = {**asked.data, **dict.fromkeys(names, "")}
        fixed = replace(asked, data=data, turns=notices, tools=[*asked.tools, *TOOLS])
        room = self._size - request_for(fixed).tokens - len(names) * (self._section + 1)
        if room < MIN_ROOM:
            raise self._too_small("The instructions and tools leave no room for messages")
        return room

    def _view(self, room: int) -> dict[int, _Shown]:
        """Return the shown turns by number. The newest request is never cut, as half misleads."""
        pinned, view = self._pinned(), {}
        for number in sorted({*pinned, *range(self.state.evicted, len(self.turns))}):
            turn = self.turns[number]
            most = room // 2 if turn.role == "user" else room // 4
            view[number] = self._shown.get((number, most)) or _cut_to(turn, most)
            self._shown[number, most] = view[number]
            if turn.role == "user" and number in pinned and view[number].turn is not turn:
                raise self._too_small(f"A message of about {_tokens(turn):,} tokens is too long")
        return view

    def _pinned(self) -> list[int]:
        """Return the numbers of the newest request, and the newest note on how to do it."""
        latest: dict[str, int] = {}
        for number in reversed(range(len(self.turns))):
            if (role := self.turns[number].role) != "assistant":
                latest.setdefault(role, number)
            if role == "user":
                break
        return sorted(latest.values())

    def _evict(self, view: dict[int, _Shown], room: int) -> Asking[None]:
        kept, leaving = {*self._pinned(), len(self.turns) - 1}, []
        used = sum(shown.tokens for shown in view.values())
        for number in [number for number in view if number not in kept]:
            if used <= EVICT_TO * room:
                break
            used -= view.pop(number).tokens
            leaving.append(number)
        first, end = self.state.evicted, leaving[-1] + 1
        yield from self._summarise([turn for turn in self.turns[first:end] if not is_paging(turn)])
        self.state.evicted, self.state.warned = end, False

    def _summarise(self, turns: Sequence[Turn]) -> Asking[None]:
        """Update the summary. If the model writes none, search still finds the turns."""
        data = {
            "most_words": self._section // 2,
            "summary_so_far": self._within_section(self.state.summary),
            "messages": "",
        }
        question = Question(
            "summarise", "agent", data, ConversationSummary, max_tokens=2 * self._section + 50
        )
        spare = self._size - request_for(question).tokens
        told = transcript(Episode(turns=tuple(turns)), spare * 9 // 10)
        data["messages"] = _start_of(told, spare)
        try:
            written: ConversationSummary = yield question
        except BadReply:
            return
        self.state.summary = self._within_section(written.summary.strip()) or self.state.summary

    def _with_notices(self, view: dict[int, _Shown], warn: bool) -> list[Turn]:
        """Return the turns with notices. What changes comes late, so that the rest stays cached."""
        notices: dict[int, list[str]] = {number: [] for number in [*view, len(self.turns)]}
        if hidden := len(self.turns) - len(view):
            notices[min(view)].append(HIDDEN.format(hidden))
        for number in self._pinned()[:1]:
            if number and (
                found := self._archive.best(self.turns[number].text, number, self._section)
            ):
                section = {"found_in_earlier_messages": self._within_section(found)}
                notices[number].append(quoted(section))
        if warn:  # Before a question, or the model would answer the warning instead
            end = len(self.turns)
            notices[end - 1 if self.turns[-1].role == "user" else end].append(WARNING)
        turns = []
        for number, texts in notices.items():
            turns += [Turn(role="system", text=text) for text in texts]
            if number in view:
                turns.append(view[number].turn)
        return turns

    def _served(self, call: Call) -> Call:
        tools: dict[str, Callable[..., str]] = {
            "memory_append": self._append,
            "memory_replace": self._replace,
            "memory_search": self._search,
        }
        failed = True
        try:
            result, failed = validate_call(tools[call.name])(**call.arguments), False
        except ValidationError as error:
            result = f"Error: {error.errors()[0]['loc'][0]}: {error.errors()[0]['msg']}."
        except EtudeError as error:
            result = f"Error: {error}"
        return call.model_copy(update={"result": result, "failed": failed})

    def _append(self, text: str) -> str:
        notes = self.state.notes
        return self._write(notes if text.strip() in notes.splitlines() else f"{notes}\n{text}")

    def _replace(self, old: Annotated[str, Field(min_length=1)], new: str) -> str:
        if (times := self.state.notes.count(old)) != 1:
            raise EtudeError(
                f"that is in your notes {times} times. Give a part that is there once."
            )
        return self._write(self.state.notes.replace(old, new))

    def _search(self, query: str, page: Annotated[int, Field(ge=1, le=10**6)] = 1) -> str:
        return self._archive.page(query, page, self._section)

    def _write(self, notes: str) -> str:
        notes = "\n".join(filter(None, map(str.strip, notes.splitlines())))
        if self._within_section(notes) != notes:
            raise EtudeError("your notes are full. Shorten them with memory_replace.")
        self.state.notes = notes
        return "Saved."

    def _within_section(self, text: str) -> str:
        return _start_of(text, self._section)

    def _too_small(self, cause: str) -> OutOfBudget:
        return OutOfBudget(
            f"{cause} in a window of {self._size:,} tokens. "
            "If the model takes more, raise window_tokens under [budget] in etude.toml."
        )


def is_paging(turn: Turn) -> bool:
    """Return whether a turn only uses memory tools, and so holds only the model's own words."""
    names = {tool.name for tool in TOOLS}
    return bool(turn.calls) and all(call.name in names for call in turn.calls)


def _tokens(turn: Turn) -> int:
    return estimate_tokens(text_of(turn)) + 1


def _start_of(text: str, tokens: int) -> str:
    """Return the longest start that fits, allowing for quoting to write `<` as four characters."""

    def fits(start: str) -> bool:
        return estimate_tokens(start.replace("<", "&lt;").replace("＜", "&lt;")) <= tokens

    return longest_fitting(lambda length: text[:length], min(len(text), 4 * tokens), fits) or ""


def _cut_to(turn: Turn, tokens: int) -> _Shown:
    """Return a turn cut to fit. If its calls alone are too long, they are told as text."""

    def cut(text: str, length: int) -> str:
        rest = len(text) - length
        return text[:length] + CUT.format(rest) if rest > len(CUT) else text

    def shortened(length: int) -> Turn:
        calls = [c.model_copy(update={"result": cut(c.result or "", length)}) for c in turn.calls]
        return Turn(role=turn.role, text=cut(turn.text, length), calls=tuple(calls))

    def told(length: int) -> Turn:
        return Turn(role=turn.role, text=whole[:length] + CUT.format(len(whole) - length))

    def fits(candidate: Turn) -> bool:
        return _tokens(candidate) <= tokens

    whole = text_of(turn)
    if len(whole) <= 4 * tokens and (size := _tokens(turn)) <= tokens:
        return _Shown(turn, size)
    longest = min(len(whole), 4 * tokens)
    fitted = (
        longest_fitting(shortened, longest, fits) or longest_fitting(told, longest, fits) or told(0)
    )
    return _Shown(fitted, _tokens(fitted))
