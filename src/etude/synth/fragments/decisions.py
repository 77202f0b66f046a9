"""The decisions in recorded runs: what was known before each model turn, and what came next."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile

from etude.dsl.functions import Value
from etude.episodes.episode import Call, Episode, Turn
from etude.runtime.decision_point import DecisionPoint
from etude.synth.costs import MIN_TASKS_SHARING
from etude.tools.policy import LIBRARY_TOOLS, Policy

MAX_LABELS = 6


@dataclass(frozen=True, eq=False)
class RecordedDecision:
    point: DecisionPoint
    episode: Episode
    task: str
    instructions: str
    """A template of its system prompt, which is equal under one policy."""
    ahead: Sequence[Turn]
    """The rest of the run, from the turn that the model then made."""
    is_vouched_for: bool
    """Whether the run is known to have succeeded, so that its writes may be learned."""

    @cached_property
    def next_reads(self) -> dict[str, list[dict[str, Value]]]:
        """The arguments of the reads that the agent made before it next wrote or spoke, by tool."""
        return self._reads(self._calls_before_it_speaks())

    @cached_property
    def later_reads(self) -> list[Call]:
        """Those that it made before it next wrote."""
        return list(takewhile(self._is_read, (call for turn in self.ahead for call in turn.calls)))

    @cached_property
    def next_writes(self) -> list[Call]:
        """The writes that it made before it next spoke."""
        return [call for call in self._calls_before_it_speaks() if not self._is_read(call)]

    def _calls_before_it_speaks(self) -> Iterator[Call]:
        return (call for turn in _until_it_speaks(self.ahead) for call in turn.calls)

    def _reads(self, calls: Iterator[Call]) -> dict[str, list[dict[str, Value]]]:
        found = defaultdict(list)
        for call in takewhile(self._is_read, calls):
            if call.name not in LIBRARY_TOOLS:
                found[call.name].append(call.arguments)
        return dict(found)

    def _is_read(self, call: Call) -> bool:
        return not self.point.policy.is_write(call.name)


def decisions_in(
    episode: Episode, task: str, instructions: str, policy: Policy, trust_judge: bool
) -> Iterator[RecordedDecision]:
    """Yield one for each turn that a model made after the user first spoke, and none of Etude's."""
    turns, has_begun = episode.turns, False
    succeeded = bool(episode.success) and (trust_judge or episode.judged_by != "model")
    for at, turn in enumerate(turns):
        has_begun = has_begun or turn.role == "user"
        if has_begun and turn.role == "assistant" and not turn.by_etude:
            point = DecisionPoint(turns[:at], policy, episode.day)
            # What Etude went on to write is no evidence for the skill that wrote it.
            own = (
                call
                for later in _until_it_speaks(turns[at:])
                if later.by_etude
                for call in later.calls
            )
            etude_wrote = any(policy.is_write(call.name) for call in own)
            is_vouched_for = succeeded and not episode.incomplete and not etude_wrote
            yield RecordedDecision(point, episode, task, instructions, turns[at:], is_vouched_for)


def _until_it_speaks(turns: Sequence[Turn]) -> Iterator[Turn]:
    return takewhile(lambda turn: turn.calls or turn.role == "system", turns)


def impersonal(tasks: Mapping[str, Set[str]]) -> list[str]:
    """Return the signs that many tasks had, but for the values of a field that has many."""
    fields = {sign: sign.rpartition(": ")[0] for sign in tasks if not sign.startswith("the user")}
    sizes = Counter(fields.values())
    return [
        sign
        for sign, field in ((sign, fields.get(sign, "")) for sign in tasks)
        if len(tasks[sign]) >= MIN_TASKS_SHARING
        if not field or field.endswith(("shows", "showed")) or sizes[field] <= MAX_LABELS
    ]


def tasks_with_each(rows: Iterable[tuple[str, Iterable[str]]]) -> dict[str, set[str]]:
    """Return for each text the tasks that had it, given the texts of each task."""
    of_task: defaultdict[str, set[str]] = defaultdict(set)
    for task, texts in rows:
        of_task[task].update(texts)
    tasks = defaultdict(set)
    for task, own in of_task.items():
        for text in own:
            tasks[text].add(task)
    return tasks
