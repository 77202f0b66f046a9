"""Lessons of the second kind: the commands with which a project is built, tested and linted."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise

from etude.learn.lessons.purposes import (
    SELECTS,
    Purpose,
    edits_files,
    purpose_of,
    telling_arguments,
)
from etude.learn.lessons.risks import DOWNLOAD, PRIVILEGE, Risk, risks_in, risks_of_adding
from etude.learn.lessons.runs import CommandRun, RunEvent
from etude.learn.lessons.shell import ShellStep, ShellSteps, words_of

SETS_THE_SCENE = re.compile(r"(cd|source|\.|export|nvm use|\w*(conda|mamba) activate) ")
ONE_FILE = re.compile(r"(?!-).*(\w\.[A-Za-z]{1,4}|::.*)['\"]?")


@dataclass(frozen=True)
class Routine:
    purpose: Purpose
    steps: ShellSteps
    risks: frozenset[Risk]
    conversations: set[str] = field(default_factory=set, compare=False)
    episodes: set[str] = field(default_factory=set, compare=False)

    @property
    def head(self) -> tuple[str, ...]:
        return words_of((*self.steps[:-1], replace(self.steps[-1], words=self.steps[-1].head)))


@dataclass
class Routines:
    _seen: dict[Routine, Routine] = field(default_factory=dict)

    def watch(self, conversation: str, events: Sequence[RunEvent]) -> None:
        for run in events:
            if isinstance(run, CommandRun) and run.solved and run.failure is None:
                for routine in _routines_in(run):
                    routine = self._seen.setdefault(routine, routine)
                    routine.conversations.add(conversation)
                    routine.episodes.add(run.episode)

    def found(self, enough: int, failing: Collection[tuple[str, ...]]) -> Iterator[Routine]:
        """Yield the best way to run each tool: safe, then usual, then short."""
        ways: defaultdict[tuple[object, ...], list[Routine]] = defaultdict(list)
        for routine in self._seen.values():
            *scene, step = routine.steps
            if len(routine.conversations) >= enough and words_of(routine.steps) not in failing:
                folder = tuple(s.words for s in scene if s.program == "cd")
                ways[routine.purpose, folder, step.program, step.subcommands].append(routine)
        for routines in ways.values():
            yield min(routines, key=_rank)


def _rank(routine: Routine) -> tuple[object, ...]:
    words = words_of(routine.steps)
    return bool(routine.risks), -len(routine.conversations), len(words), words


def _routines_in(run: CommandRun) -> Iterator[Routine]:
    """Yield a run's routines if `&&` joins its steps, so the last one's success speaks for all."""
    if any(step.link != "&&" for step in run.steps[1:]):
        return
    scene: list[ShellStep] = []
    for step in run.steps:
        if SETS_THE_SCENE.match(step.core) and not re.match(r"""cd ['"]?[/~]""", step.core):
            scene.append(step)
        elif (purpose := purpose_of(step)) and not edits_files(step):
            steps = (*scene, ShellStep((*step.head, *_lasting_arguments(step, purpose))))
            risks = risks_in(steps) | risks_of_adding(scene)
            if run.escalated:
                risks.add(Risk(PRIVILEGE, "leaving the sandbox"))
            if run.downloaded:
                risks.add(Risk(DOWNLOAD, step.program))
            yield Routine(purpose, steps, frozenset(risks))


def _lasting_arguments(step: ShellStep, purpose: Purpose) -> Iterator[str]:
    """Yield the arguments, without the files and tests that were of interest at the time."""
    words = telling_arguments(step)
    is_script = step.program.startswith("python")
    for before, word in pairwise(["", *words]):
        selects = purpose == "test" and (SELECTS.fullmatch(word) or SELECTS.fullmatch(before))
        is_value = before.startswith("-") and not re.search(r"test|spec", word)
        is_folder = purpose == "test" and re.match(r"[\w.]+/\w", word) and not is_value
        is_file = ONE_FILE.fullmatch(word) and not is_value and not (is_script and not before)
        if not (selects or is_file or is_folder):
            yield word
