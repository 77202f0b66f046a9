"""Each run of one of the project's own commands, taken out of its line."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

from etude.learn.lessons.effects import command_name, is_general
from etude.learn.lessons.events import CommandRun, HarnessCall, is_edit
from etude.learn.lessons.history import History
from etude.learn.lessons.risks import (
    INSTALL,
)
from etude.learn.lessons.shell import (
    ShellStep,
    ShellSteps,
)
from etude.text import lexicon

SETS_THE_SCENE = re.compile(r"(cd|source|\.|export|\S+ (use|activate)) ")

Head = tuple[str, ...]


@dataclass(frozen=True)
class StepRun:
    """One run of one of the project's own commands."""

    run: CommandRun
    scene: ShellSteps
    """The steps before it in its line that set the folder or the environment."""
    step: ShellStep
    edited: frozenset[str]
    """The files that its conversation had changed by then."""
    follows_edit: bool

    @property
    def conversation(self) -> int:
        return self.run.place.conversation

    @property
    def worked(self) -> bool:
        return self.run.failure is None

    @cached_property
    def name(self) -> Head:
        """The command's name, after the folder in which it ran."""
        folders = [step.core for step in self.scene if step.program == "cd"]
        return " ".join(folders), *command_name(self.step)


def step_runs(history: History) -> Iterator[StepRun]:
    """Yield the runs of steps that are not general, where their outcome and folder are known."""
    for stretch in history.stretches:
        edited, follows_edit, folder = frozenset[str](), False, "."
        for event in stretch:
            if isinstance(event, CommandRun) and event.solved:
                # After an earlier `cd`, a command may work only there.
                if folder == "." or event.ends_in:
                    for scene, step in _own_steps(event.steps):
                        yield StepRun(event, scene, step, edited, follows_edit)
                folder = event.ends_in or folder
            elif isinstance(event, HarnessCall) and event.changes_files and event.path:
                edited |= {event.path}
            follows_edit = follows_edit or is_edit(event)


def stopped_working(runs: Iterable[StepRun], head: Head) -> int:
    """Return in how many conversations a command could not run, since it last could.

    A command that finds a fault in the code has done its job.
    """
    ran = [run for run in runs if run.name[: len(head)] == head]
    broken = [run for run in ran if _could_not_run(run)]
    last_ran = max((run.conversation for run in ran if not _could_not_run(run)), default=-1)
    return len({run.conversation for run in broken if run.conversation > last_ran})


def _could_not_run(run: StepRun) -> bool:
    """Return whether it failed with an error about one of its own words, as a missing one."""
    failure = run.run.failure
    if failure is None or failure.cause not in ("missing", "other"):
        return False
    is_alone = sum(not is_general(step) for step in run.run.steps) == 1
    is_named = not set(re.findall(r"[\w:.-]*\w", failure.line)).isdisjoint(
        (run.step.program, *run.step.name)
    )
    if failure.cause == "missing":
        return is_named or is_alone
    return is_named and bool(lexicon.regex("failures.no_such_target").search(failure.line.lower()))


def _own_steps(steps: ShellSteps) -> Iterator[tuple[ShellSteps, ShellStep]]:
    if any(step.link not in ("&&", ";") for step in steps[1:]):
        return
    scene: list[ShellStep] = []
    for step in steps:
        if re.match(r"""cd ['"]?([/~$]|\.\.)""", step.core):
            return
        if SETS_THE_SCENE.match(step.core):
            scene.append(replace(step, link="&&"))
        elif not (is_general(step) or INSTALL.match(step.core)):
            yield tuple(scene), step
