"""A decision point: what is known before a model's turn, as signs and as values with origins."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache

from etude.dsl.functions import Value
from etude.dsl.terms import Expr, expr
from etude.episodes.episode import Call, Turn
from etude.episodes.results import data_in
from etude.match.clauses import clauses_of, masked
from etude.runtime.mentions import (
    MAX_TEXT,
    Mention,
    MentionPlaces,
    between,
    in_result,
    in_text,
    parts_of,
)
from etude.skills.odds import ArgumentOrigin, Source
from etude.text.assent import Assent, assent_in
from etude.text.dates import today_in
from etude.text.lexicon import GRAMMAR
from etude.text.stemming import stems
from etude.tools.policy import Policy

MAX_TURNS = 60
"""Signs and values come from the latest turns, so that a long conversation costs no more."""
MAX_MENTIONS = 40
MAX_MESSAGES_COUNTED = 4


@dataclass(frozen=True, eq=False)
class DecisionPoint:
    turns: Sequence[Turn]
    policy: Policy
    clock: str | None = None
    """The date by the clock, for when the instructions give none."""

    @cached_property
    def calls(self) -> list[Call]:
        return [call for turn in self.turns for call in turn.calls]

    @cached_property
    def said(self) -> list[str]:
        return [turn.text for turn in self.turns if turn.role == "user"]

    @cached_property
    def today(self) -> str | None:
        return today_of(self.turns, self.clock)

    @cached_property
    def latest(self) -> Sequence[Call]:
        """Return the calls that have just been answered; none if the user has just spoken."""
        return next((turn.calls for turn in reversed(self.turns) if turn.role != "system"), ())

    @cached_property
    def writes(self) -> list[Call]:
        return [call for call in self.calls if self.policy.is_write(call.name)]

    @cached_property
    def since_last_write(self) -> list[Call]:
        writes = (at for at, call in enumerate(self.calls) if self.policy.is_write(call.name))
        return self.calls[max(writes, default=-1) + 1 :]

    @cached_property
    def replied_at(self) -> int:
        """Return the place of the user's latest message, or -1."""
        return max((at for at, turn in enumerate(self.turns) if turn.role == "user"), default=-1)

    @cached_property
    def statement(self) -> str:
        """Return what the agent said just before that message, if it has only read since."""
        if self.replied_at < 1:
            return ""
        last, _, *since = self.turns[self.replied_at - 1 :]
        has_only_read = all(turn.calls for turn in since) and not any(
            self.policy.is_write(call.name) for turn in since for call in turn.calls
        )
        return last.text if last.role == "assistant" and not last.calls and has_only_read else ""

    @cached_property
    def assent(self) -> Assent | None:
        return assent_in(self.said[-1], self.statement) if self.statement else None

    @cached_property
    def records(self) -> dict[str, list[Value]]:
        """Return each tool's answered calls, as data. A repeat replaces the earlier call."""
        latest: dict[str, Call] = {}
        for call in self.calls[-MAX_TURNS:]:
            latest.pop(call.key, None)
            if call.result is not None and not call.failed:
                latest[call.key] = call
        found: dict[str, list[Value]] = {}
        for call in latest.values():
            record = {"arguments": call.arguments, "result": data_in(call.result or "")}
            found.setdefault(call.name, []).append(record)
        return found

    @cached_property
    def references_of_reply(self) -> dict[Expr, Value]:
        """Return what a term can refer to as well, once the user has answered a statement."""
        known: dict[Expr, Value] = {expr("calls", tool): own for tool, own in self.records.items()}
        known[expr("statement")] = self.statement
        if instructions := [turn.text for turn in self.turns if turn.role == "system"]:
            known[expr("instructions")] = instructions[0]
        return known

    @cached_property
    def references(self) -> dict[Expr, Value]:
        """Return what a term can refer to in the middle of a conversation."""
        known: dict[Expr, Value] = {expr("said"): self.said}
        if self.today:
            known[expr("today")] = self.today
        if self.writes:
            known[expr("has_written")] = True
        for call in self.calls:
            if call.result is not None and not call.failed:
                known[expr("called", call.name)] = True
                known.setdefault(expr("earlier", call.name), []).append(data_in(call.result))
        for name in [call.name for call in self.latest] or [""]:
            known[expr("just_after", name)] = True
        if self.assent:
            known |= {expr("assented"): True, **self.references_of_reply}
        return known | references_to(self.shown)

    @cached_property
    def shown(self) -> set[str]:
        """Return the short statements in the latest results."""
        return {part for call in self.latest for part in parts_of(call.result or "")}

    @cached_property
    def signs(self) -> frozenset[str]:
        """Return short statements that are true here. A scorecard gives points for them."""
        return frozenset([*self._signs_of_calls(), *self._signs_of_words()])

    @cached_property
    def words_said(self) -> frozenset[str]:
        return frozenset[str]().union(*map(vocabulary, self.said[-MAX_TURNS:]))

    @cached_property
    def words_just_said(self) -> frozenset[str]:
        return vocabulary(self.said[-1]) if self.said else frozenset()

    @cached_property
    def words_of_agent(self) -> frozenset[str]:
        replies = (t.text for t in reversed(self.turns) if t.role == "assistant" and not t.calls)
        return vocabulary(next(replies, ""))

    def mentions(self, origin: ArgumentOrigin) -> list[tuple[Mention, int]]:
        """Return the values at an origin, newest first, each with the texts that came after it."""
        found: list[tuple[Mention, int]] = []
        if origin.between:
            texts = enumerate(reversed(self.said[-MAX_TURNS:]))
            for age, text in texts:
                found += [(mention, age) for mention in between(text, *origin.between)]
            return found[:MAX_MENTIONS]
        for age, places in enumerate(self._places(origin.source, origin.tool)):
            found += [(mention, age) for mention in places.get((origin.path, origin.form), ())]
            if len(found) >= MAX_MENTIONS:
                break
        return found[:MAX_MENTIONS]

    def all_places(self) -> Iterator[tuple[Source, str, MentionPlaces]]:
        """Yield every text, result and call that holds values, with its source and its tool."""
        tools = dict.fromkeys(call.name for call in self.calls[-MAX_TURNS:])
        speakers: tuple[Source, ...] = ("user", "agent", "instructions", "today")
        of_tools: tuple[Source, ...] = ("result", "argument")
        sources = [(s, "") for s in speakers] + [(s, tool) for s in of_tools for tool in tools]
        for source, tool in sources:
            yield from ((source, tool, places) for places in self._places(source, tool))

    def _places(self, source: Source, tool: str) -> Iterator[MentionPlaces]:
        """Yield the mentions in each text, result or call of one source, newest first."""
        if source == "today":
            yield {("", ""): [Mention(self.today)]} if self.today else {}
        elif source in ("result", "argument"):
            for call in reversed(self.calls[-MAX_TURNS:]):
                if call.name == tool and source == "argument":
                    yield {(f".{key}", ""): [Mention(v)] for key, v in call.arguments.items()}
                elif call.name == tool and not call.failed:
                    yield in_result(call.result or "")
        else:
            role = {"user": "user", "agent": "assistant", "instructions": "system"}[source]
            texts = [turn.text for turn in self.turns if turn.role == role and turn.text]
            yield from (in_text(text, self.today) for text in reversed(texts[-MAX_TURNS:]))

    def _signs_of_calls(self) -> Iterator[str]:
        events = []
        for turn in self.turns[-MAX_TURNS:]:
            if turn.calls:
                events += [call.name for call in turn.calls]
            elif turn.role == "user":
                events.append("the user spoke")
        before, last = ["the start", "the start", *events][-2:]
        yield f"just after {last}"
        yield f"just after {before}, then {last}"
        yield from (f"called {call.name}" for call in self.calls)
        yield from (f"called {call.name} since the last write" for call in self.since_last_write)
        for name in reversed(events):
            if name == "the user spoke":
                break
            yield f"called {name} since the user spoke"
        if self.writes:
            yield "something has been written"
        if self.calls and not self.since_last_write:
            yield "the last call was a write"
        if any(call.failed for call in self.latest):
            yield "the last call failed"
        yield from (f"the latest result shows: {part}" for part in self.shown)
        for call in self.calls[-MAX_TURNS:]:
            if isinstance(data_in(call.result or ""), str):
                yield from (f"a result showed: {part}" for part in parts_of(call.result or ""))

    def _signs_of_words(self) -> Iterator[str]:
        yield f"messages from the user: {min(len(self.said), MAX_MESSAGES_COUNTED)}"
        for text in self.said[-MAX_TURNS:]:
            yield from _signs_of_text(text[:MAX_TEXT], "the user said")
        for text in self.said[-1:]:
            yield from _signs_of_text(text[:MAX_TEXT], "the user just said")


def references_to(parts: Collection[str]) -> dict[Expr, Value]:
    """Return the bindings that say that the latest result shows these parts."""
    return {expr("shown"): sorted(parts)} | {expr("shows", part): True for part in parts}


def today_of(turns: Sequence[Turn], clock: str | None) -> str | None:
    """Return the date that the latest instructions give as today's, or else the clock's."""
    given = (today_in(turn.text) for turn in reversed(turns) if turn.role == "system")
    return next(filter(None, given), clock)


def vocabulary(text: str) -> frozenset[str]:
    """Return the stems of a text's words, apart from those of grammar."""
    return _vocabulary(text[:MAX_TEXT])


@lru_cache(maxsize=4096)
def _signs_of_text(text: str, opening: str) -> frozenset[str]:
    """Return a sign for each word of a text.

    Names and identifiers are masked, since a scorecard is stored and shared.
    """
    said = {word for a, b in clauses_of(text) for word in stems(masked(text[a:b]))}
    return frozenset(f"{opening}: {word}" for word in said - GRAMMAR if word.isalpha())


@lru_cache(maxsize=8192)
def _vocabulary(text: str) -> frozenset[str]:
    return frozenset(stems(text)) - GRAMMAR
