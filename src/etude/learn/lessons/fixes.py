"""Lessons of the first kind: a command failed with one error, and a changed command then worked."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace

from etude.learn.lessons.changes import CommandChange, change_between
from etude.learn.lessons.failures import Failure
from etude.learn.lessons.purposes import changes_nothing
from etude.learn.lessons.runs import CommandRun, RunEvent
from etude.learn.lessons.shell import ShellSteps

REMEMBERED = 8  # An agent that has not fixed a command within so many others has moved on


@dataclass(frozen=True)
class Sighting:
    change: CommandChange
    conversation: str
    failed: CommandRun
    worked: CommandRun


@dataclass(frozen=True)
class Fix:
    """A change as its sightings agree on it."""

    change: CommandChange
    conversations: int
    episodes: frozenset[str]
    passed_unchanged: bool
    """Whether the same failure was also seen to go away by itself."""


@dataclass
class Fixes:
    _sightings: list[Sighting] = field(default_factory=list)
    _flaky: set[tuple[ShellSteps, Failure | None]] = field(default_factory=set)

    def watch(self, conversation: str, events: Sequence[RunEvent]) -> None:
        for failed, worked, change in self._attempts(events):
            self._sightings.append(Sighting(change, conversation, failed, worked))

    def found(self) -> Iterator[Fix]:
        groups: defaultdict[tuple[object, ...], list[Sighting]] = defaultdict(list)
        for sighting in self._sightings:
            change = sighting.change
            kinds = frozenset(risk.kind for risk in change.risks)
            groups[change.before, change.shape, change.error, kinds].append(sighting)
        for group in groups.values():
            yield Fix(
                change=_agreed(group),
                conversations=len({sighting.conversation for sighting in group}),
                episodes=frozenset(run.episode for s in group for run in (s.failed, s.worked)),
                passed_unchanged=any(
                    (s.failed.steps, s.failed.failure) in self._flaky for s in group
                ),
            )

    def _attempts(
        self, events: Sequence[RunEvent]
    ) -> Iterator[tuple[CommandRun, CommandRun, CommandChange]]:
        """Yield each failure with the changed command that worked with all else the same."""
        failures: list[CommandRun] = []
        fixed: list[CommandRun] = []
        started: dict[tuple[str, ...], tuple[CommandRun, CommandChange]] = {}
        for event in events:
            if event == "files changed":
                failures, fixed = [], []
            elif event == "person spoke":
                # A person may have changed anything, but seldom installs a program unannounced.
                failures = [run for run in failures if _is_missing(run)]
            elif isinstance(event, CommandRun):
                failures = failures[-REMEMBERED:]
                head = event.steps[-1].head
                if event.failure is None:
                    if head in started:
                        failed, change = started.pop(head)
                        yield failed, event, change
                    same = [r for r in failures + fixed if _is_rerun(r, event)]
                    self._flaky.update((run.steps, run.failure) for run in same)
                for failed, change in _changes(failures, event):
                    if event.failure is None:
                        yield failed, event, change
                        fixed = [*fixed[-REMEMBERED:], failed]
                        failures.remove(failed)
                    elif _is_missing(failed) and event.failure.cause == "checks":
                        # The tests ran at last, and failed for reasons of their own.
                        started[head] = failed, change
                done = event.steps[:-1] if event.failure else event.steps
                if not all(changes_nothing(step) or step.program == "cd" for step in done):
                    failures, fixed = [], []
                if event.failure:
                    failures.append(event)


def _changes(
    failures: Sequence[CommandRun], run: CommandRun
) -> list[tuple[CommandRun, CommandChange]]:
    """Return the failures that a run corrects. Not its own turn's, whose results it never saw."""
    earlier = (f for f in failures if (f.episode, f.turn) != (run.episode, run.turn))
    return [(failed, change) for failed in earlier if (change := change_between(failed, run))]


def _is_missing(run: CommandRun) -> bool:
    return run.failure is not None and run.failure.cause == "missing"


def _is_rerun(failed: CommandRun, run: CommandRun) -> bool:
    """Return whether it is a plain retry. A missing program never turns up by chance."""
    is_same = (failed.steps, failed.escalated) == (run.steps, run.escalated)
    return is_same and not _is_missing(failed)


def _agreed(group: Sequence[Sighting]) -> CommandChange:
    """Return the change by a majority vote on each word, so nothing of one occasion is kept."""
    changes = list({sighting.conversation: sighting.change for sighting in group}.values())

    def most(words: Sequence[str], otherwise: str) -> str:
        word, count = Counter(words).most_common(1)[0]
        return word if count * 2 > len(changes) else otherwise

    first = min(changes, key=lambda change: (len(change.failure.line.split()), change.failure.line))
    columns = zip(*(change.after for change in changes), strict=True)
    after = tuple(most(words, mask) for words, mask in zip(columns, first.shape, strict=True))
    lines = [change.failure.line.split() for change in changes]
    alike = [line for line in lines if len(line) == len(first.failure.line.split())]
    line = " ".join(most(words, "…") for words in zip(*alike, strict=True))
    risks = frozenset(risk for sighting in group for risk in sighting.change.risks)
    return replace(first, after=after, failure=replace(first.failure, line=line), risks=risks)
