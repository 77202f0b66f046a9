"""The project's commands, whatever runs them, and the routines that they make.

A command is the longest start of a step's name that several conversations share, as in a prefix
tree. It is shown in the form that most of them really ran.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise

from etude.learn.lessons.effects import Job, job_of, telling_words
from etude.learn.lessons.events import in_project
from etude.learn.lessons.history import History
from etude.learn.lessons.lesson import MIN_CONVERSATIONS, Lesson, doubt_about, grouped
from etude.learn.lessons.prose import JOBS, code, lesson_name
from etude.learn.lessons.risks import (
    DOWNLOAD,
    PRIVILEGE,
    UNCLEAR,
    Risk,
    risks_in,
    risks_of_adding,
)
from etude.learn.lessons.shell import (
    ASSIGNMENT,
    PATH,
    VALUE,
    ShellStep,
    ShellSteps,
    is_option,
    is_path,
    words_of,
)
from etude.learn.lessons.steps import Head, StepRun, step_runs, stopped_working
from etude.skills.cue import Cue
from etude.text import lexicon
from etude.text.tokens import counted

MIN_SHARE = 0.08  # of the conversations that ran any of the project's commands
OUTNUMBERED = 4  # times, by another program that does the same job
MIN_ROUTINE = 3  # conversations. Any two commands come in some order.
ABANDONED = 0.01  # the chance that a command which is still in use would go unused for so long

OUTWARD = lexicon.regex("jobs.outward")


@dataclass(frozen=True)
class UsualCommand:
    head: Head
    form: ShellSteps
    runs: Sequence[StepRun]
    """Those that worked."""

    @cached_property
    def conversations(self) -> set[int]:
        return _conversations(self.runs)

    @cached_property
    def job(self) -> Job | None:
        return job_of(ShellStep(self.head[1:]))

    @property
    def shown(self) -> str:
        return code(words_of(self.form))


def command_lessons(
    history: History, waiting: Mapping[Head, Iterable[Risk]], warnings: Sequence[Lesson]
) -> Iterator[Lesson]:
    """Yield the usual commands and routines. `waiting` has the steps that risky fixes brought."""
    runs = list(step_runs(history))
    commands = sorted(_usual_commands(runs), key=lambda c: (-len(c.conversations), c.shown))
    active = len(_conversations(runs))
    kept: list[tuple[UsualCommand, Lesson]] = []
    for command in commands:
        rivals = [other for other in commands if _are_rivals(command, other)]
        doubt = _doubt(command, rivals, runs, active)
        is_first = not any(other.job == command.job for other, _ in kept)
        lesson = replace(_lesson(command, is_first, waiting), doubt=doubt)
        if not (doubt_about(lesson, warnings) or lesson.risks):
            kept.append((command, lesson))
        yield lesson
    yield from _routines(kept, runs)


def _conversations(runs: Iterable[StepRun]) -> set[int]:
    return {run.conversation for run in runs}


def _usual_commands(runs: Sequence[StepRun]) -> Iterator[UsualCommand]:
    worked = [run for run in runs if run.worked]
    support: defaultdict[Head, set[int]] = defaultdict(set)
    for run in worked:
        for length in range(2, len(run.name) + 1):
            support[run.name[:length]].add(run.conversation)
    shared = {head for head, seen in support.items() if len(seen) >= MIN_CONVERSATIONS}
    branching = {head[:-1] for head in shared}
    by_head: defaultdict[Head, list[StepRun]] = defaultdict(list)
    for run in worked:
        starts = (run.name[:length] for length in range(len(run.name), 1, -1))
        head = next((start for start in starts if start in shared), None)
        # What follows `npm run` is a script of its own, and not a value.
        if head and (head == run.name or (head not in branching and not job_of(run.step))):
            by_head[head].append(run)
    for head, own in by_head.items():
        if len(_conversations(own)) >= MIN_CONVERSATIONS:
            yield UsualCommand(head, _best_form(head, own), own)


def _best_form(head: Head, runs: Sequence[StepRun]) -> ShellSteps:
    """Return the form that is safe, then usual, then short, with each word that varies masked."""
    support: defaultdict[str, set[int]] = defaultdict(set)
    for run in runs:
        for word in run.step.words:
            if not (is_path(word) and in_project(word) in run.edited):
                support[word].add(run.conversation)
    recurring = {word for word, seen in support.items() if len(seen) >= MIN_CONVERSATIONS}
    total = len(_conversations(runs))
    # A path that half of them leave out is where the work was, and no part of the command.
    usual = {word for word in recurring if not is_path(word) or 2 * len(support[word]) > total}
    forms = grouped(runs, lambda run: (*run.scene, _masked(run.step, usual | set(head))))

    def rank(form: ShellSteps) -> tuple[object, ...]:
        seen = _conversations(forms[form])
        is_rare = len(seen) < MIN_CONVERSATIONS
        return is_rare, bool(risks_in(form)), -len(seen), len(words_of(form)), -max(seen)

    return min(forms, key=rank)


def _masked(step: ShellStep, kept: set[str]) -> ShellStep:
    words: list[str] = []
    for word in telling_words(step):
        if word in kept or (is_option(word) and "=" not in word):
            words.append(word)
        elif is_option(word) or ASSIGNMENT.match(word):
            words.append(f"{word.partition('=')[0]}={VALUE}")
        elif words[-1:] != [mask := PATH if is_path(word) else VALUE]:
            words.append(mask)
    return ShellStep(tuple(words))


def _are_rivals(first: UsualCommand, second: UsualCommand) -> bool:
    """Return whether two programs do the same job in the same folder."""
    same_job = first.job == second.job if first.job else first.head[-1] == second.head[-1]
    return same_job and first.head[0] == second.head[0] and first.head[1] != second.head[1]


def _doubt(
    command: UsualCommand, rivals: Sequence[UsualCommand], runs: Sequence[StepRun], active: int
) -> str | None:
    count, last = len(command.conversations), max(command.conversations)
    if (broken := stopped_working(runs, command.head)) >= MIN_CONVERSATIONS:
        return f"it could not run in the {broken} newest conversations that tried it"
    arguments = command.form[-1].arguments
    if command.job is None and (VALUE in arguments or arguments == (PATH,)):
        return "what it was told to do differed each time"
    if count < MIN_SHARE * active:
        return f"only {count} of {active} conversations ran it"
    for rival in rivals:
        if _has_replaced(rival, command):
            since = counted(sum(at > last for at in rival.conversations), "conversation")
            return f"{rival.shown} has taken its place in the last {since}"
        if len(rival.conversations) >= OUTNUMBERED * count and not _has_replaced(command, rival):
            return f"{len(rival.conversations)} conversations ran {rival.shown}, and {count} this"
    return None


def _has_replaced(new: UsualCommand, old: UsualCommand) -> bool:
    """Return whether the old one has gone unused for too long, by Laplace's rule of succession."""
    last = max(old.conversations)
    until = {at for at in new.conversations if at <= last} | old.conversations
    share = (len(old.conversations) + 1) / (len(until) + 2)
    return (1 - share) ** sum(at > last for at in new.conversations) < ABANDONED


def _risks(command: UsualCommand, waiting: Mapping[Head, Iterable[Risk]]) -> set[Risk]:
    risks = risks_in(command.form) | risks_of_adding(command.form[:-1])
    if all(run.run.escalated for run in command.runs):
        risks.add(Risk(PRIVILEGE, "leaving the sandbox"))
    if all(run.run.downloaded for run in command.runs):
        risks.add(Risk(DOWNLOAD, command.head[1]))
    if all(run.step.words in waiting for run in command.runs):
        risks.update(waiting[command.runs[0].step.words])
    # What is run after edits, time and again, is a check. Anything else might send or spend.
    checking = _conversations(run for run in command.runs if run.follows_edit)
    is_check = command.job or 2 * len(checking) > len(command.conversations)
    if not is_check or OUTWARD.search(" ".join(words_of(command.form))):
        risks.add(Risk(UNCLEAR, " ".join(command.head[1:])))
    return risks


def _lesson(
    command: UsualCommand, is_first: bool, waiting: Mapping[Head, Iterable[Risk]]
) -> Lesson:
    shown, folder, *name = command.shown, *command.head
    if command.job is None:
        when, use = "you check a change", f"checking a change or running {shown}"
        words = f"A usual command here is {shown}."
    else:
        need, use = JOBS[command.job]
        when = f"you need to {need}"
        other = f"Another {command.job} command here is {shown}."
        words = f"To {need} here, use {shown}." if is_first else other
    return Lesson(
        name=lesson_name(f"{command.job or 'check'}-with", [*folder.split(), *name]),
        identity=words_of((*command.form[:-1], ShellStep(tuple(name)))),
        when=when,
        do=f"run {shown}",
        words=words,
        use=use,
        cue=Cue(brief=words, advises=shown.strip("` ")),
        seen=[run.run.place for run in command.runs],
        summary="It worked",
        risks=_risks(command, waiting),
    )


def _routines(
    kept: Sequence[tuple[UsualCommand, Lesson]], runs: Sequence[StepRun]
) -> Iterator[Lesson]:
    """Yield each pair of usual commands of which the first is mostly followed by the second."""
    place_of = {
        id(run): at
        for at, (command, _) in enumerate(kept)
        if not {PATH, VALUE}.intersection(command.form[-1].words)
        for run in command.runs
    }
    pairs: defaultdict[tuple[int, int], list[tuple[StepRun, StepRun]]] = defaultdict(list)
    for first, second in pairwise(runs):
        was, now = first.run.place, second.run.place
        is_next = was.episode == now.episode and now.turn - was.turn <= 1
        if is_next and id(first) in place_of and id(second) in place_of:
            pairs[place_of[id(first)], place_of[id(second)]].append((first, second))
    support = Counter({pair: len({a.conversation for a, _ in pairs[pair]}) for pair in pairs})
    for (before, after), count in support.items():
        is_usual = 2 * count > len(kept[before][0].conversations)
        if is_usual and count >= max(MIN_ROUTINE, OUTNUMBERED * support[after, before]):
            yield _routine(kept[before], kept[after], pairs[before, after])


def _routine(
    before: tuple[UsualCommand, Lesson],
    after: tuple[UsualCommand, Lesson],
    seen: Sequence[tuple[StepRun, StepRun]],
) -> Lesson:
    (first, of_first), (second, of_second) = before, after
    chained = [a for a, b in seen if a.run is b.run and b.step.link == "&&"]
    if 2 * len(chained) > len(seen) and first.form[:-1] == second.form[:-1]:
        shown = code(words_of((*first.form, second.form[-1])))
    else:
        shown = f"{first.shown}, then {second.shown}"
    words = f"A usual routine here is {shown}."
    return Lesson(
        name=lesson_name("routine", [*first.head[1:], *second.head[1:]]),
        identity=["routine", of_first.identity, of_second.identity],
        when="you finish a change",
        do=f"run {shown}",
        words=words,
        use="finishing a change or preparing a commit",
        cue=Cue(brief=words),
        seen=[run.run.place for run, _ in seen],
        summary="The one followed the other",
    )
