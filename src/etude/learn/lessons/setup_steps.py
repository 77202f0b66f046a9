"""A command failed, another was run, and then the first worked as it was."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from etude.learn.lessons.effects import changes_nothing, is_general, telling_words
from etude.learn.lessons.events import CommandRun, SessionEvent, UserMessage, is_edit
from etude.learn.lessons.failures import Failure, kind_of
from etude.learn.lessons.fixes import agreed_line
from etude.learn.lessons.history import History
from etude.learn.lessons.lesson import Lesson, conversations_in, grouped
from etude.learn.lessons.prose import code, cue_words, error_words, lesson_name
from etude.learn.lessons.risks import PRIVILEGE, Risk, risks_in, risks_of_adding, risks_of_quoting
from etude.learn.lessons.shell import ShellStep, ShellSteps, words_of
from etude.skills.cue import Cue

MAX_STEPS = 3  # After more, nobody knows what helped


@dataclass(frozen=True)
class Recovery:
    failed: CommandRun
    step: ShellStep
    failure: Failure
    between: tuple[CommandRun, ...]
    """Empty where a plain retry worked."""

    @property
    def setup(self) -> ShellSteps:
        """The steps between, without those that only look."""
        steps = (step for run in self.between for step in run.steps)
        return tuple(
            ShellStep(telling_words(step))
            for step in steps
            if step.program == "cd" or not changes_nothing(step)
        )


def setup_lessons(history: History) -> Iterator[Lesson]:
    recoveries = [found for stretch in history.stretches for found in _recoveries(stretch)]
    problems = grouped(recoveries, lambda r: (r.step.name, kind_of(r.failure, set(r.step.paths))))
    for problem, own in problems.items():
        ways = grouped(own, lambda recovery: recovery.setup)
        retries = len(conversations_in(r.failed.place for r in ways.pop((), [])))
        seen = {way: conversations_in(r.failed.place for r in ways[way]) for way in ways}
        if ways:
            best = max(ways, key=lambda way: (len(seen[way]), max(seen[way])))
            is_flaky = retries >= len(seen[best])
            yield _lesson(problem, ways[best], "it also passed unchanged" if is_flaky else None)


def _recoveries(events: Sequence[SessionEvent]) -> Iterator[Recovery]:
    failed: CommandRun | None = None
    between: list[CommandRun] = []
    for event in events:
        if isinstance(event, UserMessage) or is_edit(event):
            failed = None
        elif not isinstance(event, CommandRun):
            continue
        elif event.failure:
            if len(_own(event)) == 1 and not (failed and between and _own(failed) != _own(event)):
                failed, between = event, []
        elif failed and failed.failure and _own(event) == _own(failed):
            if len(between) <= MAX_STEPS and _scene(event) == _scene(failed):
                yield Recovery(failed, _own(failed)[0], failed.failure, tuple(between))
            failed = None
        elif any(step.program == "git" and not changes_nothing(step) for step in event.steps):
            failed = None  # It changes the code, as an edit does
        elif not all(map(changes_nothing, event.steps)):
            between.append(event)


def _own(run: CommandRun) -> list[ShellStep]:
    return [ShellStep(telling_words(step)) for step in run.steps if not is_general(step)]


def _scene(run: CommandRun) -> list[ShellStep]:
    return [step for step in run.steps if is_general(step) and not changes_nothing(step)]


def _lesson(problem: object, recoveries: Sequence[Recovery], doubt: str | None) -> Lesson:
    newest = recoveries[-1]
    lines = {r.failed.place.conversation: r.failure.line for r in recoveries}
    error, name, steps = agreed_line(list(lines.values())), newest.step.name, newest.setup
    command, setup = code(name), code(words_of(steps))
    risks = risks_in(steps) | risks_of_adding(steps) | risks_of_quoting(error, name)
    if any(run.escalated for recovery in recoveries for run in recovery.between):
        risks.add(Risk(PRIVILEGE, "leaving the sandbox"))
    return Lesson(
        name=lesson_name("set-up", words_of(steps)),
        identity=["set-up", problem, words_of(steps)],
        when=f"{command} fails",
        do=f"run {setup} first",
        words=f"If {command} fails with `{error}`, run {setup} and try again.",
        use=f"running {command}",
        cue=Cue(
            brief=f"{command} may need {setup} first.",
            command=cue_words(name),
            output=error_words(error),
            advises=setup.strip("` "),
        ),
        seen=[run.place for r in recoveries for run in (r.failed, *r.between)],
        summary="That step made a failing command work",
        risks=risks,
        doubt=doubt,
    )
