"""Episodes as the compiler sees them: one request, and the calls that answered it."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Literal, NamedTuple

from etude.dsl.functions import Value
from etude.episodes.episode import Call, Episode
from etude.episodes.goals import subepisodes
from etude.runtime.checks import error_of, leaves
from etude.runtime.conversation import sole_request
from etude.runtime.decision_point import today_of
from etude.text.tokens import words
from etude.tools.policy import LIBRARY_TOOLS, Policy

MAX_REQUEST = 4000
MAX_CALLS = 500

PART = "part"
"""The detail of a label for words that are only part of a value in a result."""

NO_OUTCOME = "with no known outcome, a run teaches reads only; --outcome success vouches for it"
_PUNCTUATION = " \n.,;!?-–—。，；！？"


class SpanLabel(NamedTuple):
    """A place in an episode's calls where some words of its request turn up."""

    source: Literal["write", "read", "result"]
    tool: str
    path: str
    detail: str = ""
    """Which call of the tool, and the word before, if they are only part of the value."""


@dataclass(frozen=True)
class Span:
    """A stretch of a request that may be a value rather than wording."""

    start: int
    end: int
    labels: frozenset[SpanLabel] = frozenset()
    many: int = 0
    """How many values it lists, if it is a list."""
    slot: str = ""


@dataclass(frozen=True, eq=False)
class Move:
    """A call, with the failed tries that came just before it."""

    call: Call
    position: int
    is_write: bool
    writes_before: int
    retried: tuple[str, ...] = ()


@dataclass(frozen=True, eq=False)
class Example:
    """A successful run, with what the stages of the compiler have found in its request so far."""

    episode: Episode
    stored: Episode
    """The episode that it is, or is a leaf of."""
    moves: tuple[Move, ...]
    task: str = ""
    """Equal for attempts at one task."""
    instructions: str = ""
    """A template of its system prompt, which is equal under one policy."""
    candidates: tuple[Span, ...] = ()
    """The stretches of its request that may be values. A kind of task decides which are."""
    asides: tuple[tuple[int, int], ...] = ()
    """The clauses of its request that seem to have no effect."""
    spans: tuple[Span, ...] = ()
    slots: dict[str, Value] = field(default_factory=dict)
    ambiguous: bool = False
    """Two slots had one value, so the request cannot show which stands where."""

    @cached_property
    def request(self) -> str:
        return self.episode.task

    @cached_property
    def core(self) -> str:
        """Its request with blanks in place of the asides and their punctuation."""
        text = self.request
        for start, end in self.asides:
            end += len(text[end:]) - len(text[end:].lstrip(_PUNCTUATION))
            text = text[:start] + " " * (end - start) + text[end:]
        return text

    @property
    def today(self) -> str | None:
        return today_of(self.episode.turns, self.episode.day)

    @cached_property
    def writes(self) -> frozenset[str]:
        return frozenset(move.call.name for move in self.moves if move.is_write)

    @property
    def defining_tools(self) -> frozenset[str]:
        """The tools that it writes with or, if there are none, the one that it ends on."""
        return self.writes or frozenset([self.moves[-1].call.name])

    @cached_property
    def vocabulary(self) -> frozenset[str]:
        """Every word of its instructions, its request and its results."""
        texts = [turn.text for turn in self.episode.turns if turn.role != "assistant"]
        texts += [move.call.result or "" for move in self.moves]
        return frozenset(word for text in texts for word in words(text))

    def text_of(self, span: Span) -> str:
        return self.request[span.start : span.end]


def call_signature(example: Example, move: Move) -> str:
    """Return a call's tool, its arguments' names, and which of them are values of the request."""
    asked = [value for _, value in leaves(example.slots)]
    given = sorted(move.call.arguments.items())
    return repr([move.call.name, *((name, value in asked) for name, value in given)])


def examples_in(stored: Episode, policy: Policy, trust_judge: bool) -> list[Example | str]:
    """Return the episode's example, or one for each leaf of its plan.

    In place of a run that is no example stands the reason why.
    """
    runs = map(_without_lookups, subepisodes(stored) or [stored])
    return [
        _flaw(run, policy, trust_judge) or Example(run, stored, _moves(run.calls, policy))
        for run in runs
    ]


def _without_lookups(run: Episode) -> Episode:
    """Return the run without its calls to the library.

    Reading a guide is how the agent found the procedure, and no part of it.
    """
    if not any(call.name in LIBRARY_TOOLS for call in run.calls):
        return run
    turns = []
    for turn in run.turns:
        calls = tuple(call for call in turn.calls if call.name not in LIBRARY_TOOLS)
        turns.append(turn.model_copy(update={"calls": calls}))
    return run.model_copy(update={"turns": tuple(turns)})


def _flaw(episode: Episode, policy: Policy, trust_judge: bool) -> str | None:
    """Return why a run cannot teach a whole task, or None."""
    calls = episode.calls
    if not calls:
        return "no tool was called"
    # A pipeline's own run proves nothing, but a paraphrase that someone vouches for is a wording.
    is_news = episode.goal and episode.goal.paraphrased and episode.judged_by not in (None, "model")
    if not is_news and all(turn.by_etude for turn in episode.turns if turn.calls):
        return "Etude made every call itself"
    own_calls = (call for turn in episode.turns if turn.by_etude for call in turn.calls)
    if not is_news and any(policy.is_write(call.name) for call in own_calls):
        return "Etude made a write itself"
    if episode.success is None and episode.in_session:
        return "a coding session has no outcome, so it teaches lessons and reads"
    if episode.success is None:
        return NO_OUTCOME
    if not episode.success:
        return "a failed run teaches reads only"
    if episode.incomplete:
        return "a run whose log lost a part teaches reads only"
    writes = any(policy.is_write(call.name) for call in calls)
    if writes and episode.judged_by == "model" and not trust_judge:
        return "a model's verdict teaches no writes; `etude episodes outcome` vouches for a run"
    last_call = max(index for index, turn in enumerate(episode.turns) if turn.calls)
    if sole_request(episode.turns[: last_call + 1]) is None:
        return "an open conversation teaches no whole task"
    if len(episode.task) > MAX_REQUEST or len(calls) > MAX_CALLS:
        return f"the limits are a request of {MAX_REQUEST:,} characters, and {MAX_CALLS} calls"
    return None


def _moves(calls: list[Call], policy: Policy) -> tuple[Move, ...]:
    """Return the calls, with retries folded into the last try, less reads that told nothing."""
    moves: list[Move] = []
    latest: dict[str, int] = {}  # since the last write
    for call in calls:
        is_write = policy.is_write(call.name)
        before = moves[latest[call.key]] if call.key in latest else None
        if before and before.call.failed:
            retried = (*before.retried, error_of(before.call))
            moves[before.position] = replace(before, call=call, retried=retried)
        elif is_write or not before or before.call.result != call.result:
            latest = {} if is_write else latest
            latest[call.key] = len(moves)
            moves.append(Move(call, len(moves), is_write, sum(move.is_write for move in moves)))
    return tuple(moves)
