"""A command failed with one error, and a changed command then worked with all else the same."""

from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import takewhile

from etude.learn.lessons.changes import CommandChange, Words, change_between
from etude.learn.lessons.effects import changes_nothing, command_name, job_of
from etude.learn.lessons.events import CommandRun, SessionEvent, UserMessage, is_edit
from etude.learn.lessons.failures import Failure
from etude.learn.lessons.history import History
from etude.learn.lessons.lesson import MIN_CONVERSATIONS, Lesson, conversations_in, grouped
from etude.learn.lessons.prose import JOBS, SECRET, code, cue_words, error_words, lesson_name
from etude.learn.lessons.risks import Risk, risks_in
from etude.learn.lessons.shell import ASSIGNMENT, VALUE, ShellStep, ShellSteps, is_subsequence
from etude.learn.lessons.steps import StepRun, step_runs, stopped_working
from etude.skills.cue import Cue

REMEMBERED = 8  # An agent that has not fixed a command within so many others has moved on
NEWEST = 3  # The conversations that decide between two fixes of one error


@dataclass
class Attempts:
    changes: list[CommandChange] = field(default_factory=list)
    flaky: set[tuple[ShellSteps, Failure | None]] = field(default_factory=set)
    """The failures that were seen to go away by themselves."""

    @property
    def risky_steps(self) -> dict[Words, frozenset[Risk]]:
        """The steps that a risky change brought in, which are no safer for becoming a habit."""
        return {
            step.words: change.risks
            for change in self.changes
            for step in change.worked.steps
            if change.risks and step.words != change.old.words
        }


def attempts_in(history: History) -> Attempts:
    attempts = Attempts()
    for stretch in history.stretches:
        _watch(stretch, attempts)
    return attempts


def fix_lessons(history: History, attempts: Attempts) -> Iterator[Lesson]:
    runs = list(step_runs(history))
    for rivals in grouped(attempts.changes, lambda change: change.problem).values():
        kinds = grouped(rivals, lambda c: (c.shape, frozenset(risk.kind for risk in c.risks)))
        lessons = [_lesson(group, history, runs, attempts) for group in kinds.values()]
        yield from _with_one_answer(lessons)


def agreed_line(lines: Sequence[str]) -> str:
    """Return an error by a majority vote on each word, so nothing of one occasion is kept."""
    length = min(len(line.split()) for line in lines)
    alike = [line.split() for line in lines if len(line.split()) == length]
    return " ".join(_majority(words, "…", len(lines)) for words in zip(*alike, strict=True))


def _watch(events: Sequence[SessionEvent], attempts: Attempts) -> None:
    failures: list[CommandRun] = []
    fixed: list[CommandRun] = []
    started: dict[Words, CommandChange] = {}
    for event in events:
        if isinstance(event, UserMessage):
            # A person may have changed anything, but seldom installs a program unannounced.
            failures = [run for run in failures if _is_missing(run)]
        elif isinstance(event, CommandRun):
            failures, name = failures[-REMEMBERED:], event.steps[-1].name
            if event.failure is None:
                if name in started:
                    attempts.changes.append(replace(started.pop(name), worked=event))
                same = [run for run in failures + fixed if _is_rerun(run, event)]
                attempts.flaky.update((run.steps, run.failure) for run in same)
            # A call of the same turn was made before the failure could be seen.
            for failed in [run for run in failures if run.place != event.place]:
                change = change_between(failed, event)
                if change and event.failure is None:
                    attempts.changes.append(change)
                    fixed = [*fixed[-REMEMBERED:], failed]
                    failures.remove(failed)
                elif change and _is_missing(failed) and not _is_missing(event):
                    started[name] = change  # It ran at last, and failed for reasons of its own
            if not all(map(changes_nothing, event.steps[:-1] if event.failure else event.steps)):
                failures, fixed = [], []
            if event.failure:
                failures.append(event)
        elif is_edit(event):
            failures, fixed = [], []


def _is_missing(run: CommandRun) -> bool:
    return run.failure is not None and run.failure.cause == "missing"


def _is_rerun(failed: CommandRun, run: CommandRun) -> bool:
    """Return whether it is a plain retry. A missing program never turns up by chance."""
    is_same = (failed.steps, failed.escalated) == (run.steps, run.escalated)
    return is_same and not _is_missing(failed)


def _majority(words: Sequence[str], otherwise: str, voters: int) -> str:
    word, count = Counter(words).most_common(1)[0]
    return word if count * 2 > voters else otherwise


def _voted(changes: Sequence[CommandChange]) -> list[str]:
    """Return the added words, with a mask for each on which no majority agrees."""
    columns = zip(*(change.added for change in changes), strict=True)
    masks, voters = changes[-1].shape, len(changes)
    return [_majority(words, mask, voters) for words, mask in zip(columns, masks, strict=True)]


def _agreed(changes: Sequence[CommandChange], kept: Collection[str]) -> tuple[Words, Words]:
    """Return both commands with only `kept` of their shared words, and the values that agree."""
    newest = changes[-1]
    voted = iter(_voted(changes))
    before = tuple(word for word in newest.before if word in kept or word not in newest.shared)
    shown = (word for word in newest.after if word in kept or word not in newest.shared)
    return before, tuple(word if word in newest.shared else next(voted) for word in shown)


def _worked_as_it_was(history: History, before: Words, change: CommandChange) -> set[int]:
    """Return the conversations in which the failing command worked without the change."""
    added = {word.partition("=")[0] for word in change.added if word not in change.values}
    return {
        run.place.conversation
        for run in history.runs
        if run.failure is None and run.escalated == change.failed.escalated
        if not (added and added <= {w.partition("=")[0] for s in run.steps for w in _linked(s)})
        for step in run.steps
        if step.words[step.start] == change.old.name[0] and is_subsequence(before, step.words)
    }


def _linked(step: ShellStep) -> Words:
    return step.link, *step.words


def _lesson(
    group: Sequence[CommandChange], history: History, runs: Sequence[StepRun], attempts: Attempts
) -> Lesson:
    changes = list({change.worked.place.conversation: change for change in group}.values())
    newest = changes[-1]
    common = frozenset.intersection(*(change.shared for change in changes))
    head = newest.old.words[: newest.old.words.index(newest.old.name[-1]) + 1]
    leading = takewhile(newest.shared.__contains__, newest.after) if newest.added else ()
    before, after = _agreed(changes, common.intersection((*head, *leading)))
    worked = _worked_as_it_was(history, before, newest)
    # Where the short form often works, the words that every occasion had may be what matters.
    longer = _agreed(changes, common)
    if worked and not _worked_as_it_was(history, longer[0], newest):
        (before, after), worked = longer, set()
    line = agreed_line([change.failure.line for change in changes])
    failure, last = replace(newest.failure, line=line), newest.worked.place.conversation
    if failure.cause == "missing":  # It may have been there once
        worked = {at for at in worked if at >= changes[0].failed.place.conversation}
    lesson = _worded(before, after, failure, newest.old, always_fails=not worked)
    since = sum(conversation > last for conversation in worked)
    doubt = None
    if any((change.failed.steps, change.failure) in attempts.flaky for change in group):
        doubt = f"{code(before)} also passed unchanged"
    elif failure.cause == "missing" and since >= MIN_CONVERSATIONS:
        doubt = f"{code(before)} has worked in {since} newer conversations"
    elif (broken := stopped_working(runs, ("", *command_name(newest.new)))) >= MIN_CONVERSATIONS:
        doubt = f"{code(after)} could not run in the {broken} newest conversations that tried it"
    risks = {risk for change in group for risk in change.risks}
    masks = dict(zip(_voted(changes), newest.shape, strict=True))
    return replace(
        lesson,
        identity=[before, [masks.get(word, word) for word in after], newest.problem[1]],
        seen=[run.place for change in group for run in (change.failed, change.worked)],
        risks=risks | risks_in((ShellStep(before),)) if risks or before != head else risks,
        doubt=doubt,
    )


def _worded(
    before: Words, after: Words, failure: Failure, old: ShellStep, always_fails: bool
) -> Lesson:
    was, now, job = code(before), code(after), job_of(old)
    if failure.cause in ("timeout", "checks"):
        fails, error = "times out" if failure.cause == "timeout" else "fails", ""
    else:
        fails, error = f"fails with `{failure.line}`", failure.line
    do = f"run {now} instead" if before != after else "run it outside the sandbox"
    is_certain = always_fails and before != after
    if is_certain and failure.cause == "missing":
        words = f"Run {now} instead of {was}, which {fails} in this project."
    else:
        words = f"If {was} {fails} in this project, {do}."
    notes = ["Keep the other arguments as they are."]
    if VALUE in now:
        notes.append(f"{VALUE} stands for the value that the task calls for.")
    if SECRET in now:
        notes.append(f"{SECRET} stands for a secret, which was not kept.")
    cue = Cue(
        brief=f"Run {now} instead of {was}, which fails here." if is_certain else "",
        command=cue_words(word for word in before if not ASSIGNMENT.match(word)),
        without=cue_words(word for word in after if word not in before),
        output=error_words(error),
        advises=now.strip("` "),
        avoids=was.strip("` ") if is_certain else "",
    )
    return Lesson(
        name=lesson_name("use", after),
        identity=None,
        when=f"you need to {JOBS[job][0]}" if job else f"you run {was}",
        do=f"run {now} instead of {was}" if before != after else do,
        words=words,
        notes=tuple(notes),
        use=f"running {was}, {JOBS[job][1]}" if job else f"running {was}",
        cue=cue,
        seen=(),
        summary="The change made a failing command work",
    )


def _with_one_answer(lessons: Sequence[Lesson]) -> Iterator[Lesson]:
    """Yield the fixes of one error, with a doubt on each that a better one makes needless.

    The best is the one that the newest conversations chose. A risky one displaces no safe one.
    """
    seen = [conversations_in(lesson.seen) for lesson in lessons]
    newest = set(sorted(set().union(*seen))[-NEWEST:])
    order = sorted(range(len(lessons)), key=lambda at: (-len(seen[at] & newest), -len(seen[at])))
    best: Lesson | None = None
    for at in order:
        lesson = lessons[at]
        if best and not lesson.doubt:
            lesson = replace(lesson, doubt=f"the newer conversations chose to {best.do}")
        elif not (lesson.doubt or lesson.risks) and len(seen[at]) >= MIN_CONVERSATIONS:
            best = lesson
        yield lesson
