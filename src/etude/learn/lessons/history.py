"""A project's conversations, oldest first, as rows of events."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import datetime
from functools import cached_property

from etude.episodes.episode import Episode
from etude.learn.lessons.events import CommandRun, SessionEvent, command_in, events_in
from etude.learn.lessons.lesson import grouped
from etude.learn.lessons.shell import ShellStep, is_option
from etude.progress import Progress
from etude.tools.policy import Policy


@dataclass(frozen=True)
class History:
    stretches: Sequence[Sequence[SessionEvent]]
    """Each is unbroken work by one agent. A conversation with subagents has several."""

    @property
    def events(self) -> Iterator[SessionEvent]:
        return (event for stretch in self.stretches for event in stretch)

    @cached_property
    def runs(self) -> list[CommandRun]:
        return [event for event in self.events if isinstance(event, CommandRun)]

    @cached_property
    def conversations(self) -> int:
        return len({event.place.conversation for event in self.events})


def history_of(episodes: Sequence[Episode], policy: Policy, progress: Progress) -> History:
    logs: defaultdict[tuple[str, str], list[Episode]] = defaultdict(list)
    last_begun: dict[str, float] = {}
    for episode in sorted(_without_copies(episodes), key=_moment):
        # Tasks that were cut from one transcript are put back in a row, where their order is known.
        is_ordered = episode.conversation and episode.started_at
        if is_ordered or any(map(command_in, episode.calls)):
            log = episode.source.rpartition(":")[0] if is_ordered else episode.id
            name = episode.conversation or episode.task_id or episode.id
            logs[name, log].append(episode)
            last_begun[name] = _moment(episode)
    in_order = sorted(last_begun, key=lambda name: (last_begun[name], name))
    numbers = {name: number for number, name in enumerate(in_order)}
    stretches: list[list[SessionEvent]] = []
    for name, log in sorted(logs, key=lambda key: (numbers[key[0]], key[1])):
        progress("Looking for lessons", len(stretches), len(logs))
        tasks = logs[name, log]
        if any(task.in_session or any(map(command_in, task.calls)) for task in tasks):
            stretches.append([e for task in tasks for e in events_in(task, numbers[name], policy)])
    return _with_one_spelling(History(stretches))


def _moment(episode: Episode) -> float:
    return episode.started_at.timestamp() if episode.started_at else 0


def _with_one_spelling(history: History) -> History:
    """Return the history with `-tags x` spelled `-tags=x`, if the same program ever had it so."""
    joined = {
        (step.program, word)
        for run in history.runs
        for step in run.steps
        for word in step.arguments
        if is_option(word) and "=" in word
    }

    def respelled(step: ShellStep) -> ShellStep:
        words: list[str] = []
        for word in step.words:
            if words and (step.program, f"{words[-1]}={word}") in joined:
                words[-1] += f"={word}"
            else:
                words.append(word)
        return replace(step, words=tuple(words))

    return History(
        [
            [
                replace(event, steps=tuple(map(respelled, event.steps)))
                if isinstance(event, CommandRun)
                else event
                for event in stretch
            ]
            for stretch in history.stretches
        ]
    )


def _without_copies(episodes: Sequence[Episode]) -> list[Episode]:
    """Return the episodes without those that a forked session repeats from its parent.

    They are no second witness. A copy has the words and the start of a task in another session,
    which then went elsewhere: a fork is made to go on, so sessions alike to the end are not forks.
    """
    begun = grouped(episodes, lambda episode: episode.started_at).values()
    together = [{episode.conversation for episode in group} for group in begun]
    suspects = {name for names in together if len(names) > 1 for name in names}
    tasks = {
        at: episode.model_copy(update={"in_session": False}).prefix_ids()
        for at, episode in enumerate(episodes)
        if episode.in_session and episode.started_at and episode.conversation in suspects
    }
    sessions: defaultdict[str | None, set[str]] = defaultdict(set)
    for at, ids in tasks.items():
        sessions[episodes[at].conversation].add(ids[-1])
    first: dict[tuple[datetime | None, str], int] = {}
    copies = set()
    for at in sorted(tasks, key=lambda at: (-len(tasks[at]), episodes[at].conversation or "")):
        episode = episodes[at]
        original = episodes[first.get((episode.started_at, tasks[at][-1]), at)]
        if sessions[original.conversation] != sessions[episode.conversation]:
            copies.add(at)
        for id in tasks[at]:
            first.setdefault((episode.started_at, id), at)
    return [episode for at, episode in enumerate(episodes) if at not in copies]
