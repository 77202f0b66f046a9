"""What was changed between a command that failed and one that worked, apart from the occasion."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher
from itertools import pairwise, takewhile

from etude.learn.lessons.effects import command_name, edits_files, job_of, only_looks, telling_words
from etude.learn.lessons.events import CommandRun
from etude.learn.lessons.failures import Failure, kind_of
from etude.learn.lessons.risks import (
    DOWNLOAD,
    INSTALL,
    PRIVILEGE,
    UNCLEAR,
    Risk,
    risks_in,
    risks_of_adding,
    risks_of_dropping,
    risks_of_quoting,
)
from etude.learn.lessons.shell import (
    ASSIGNMENT,
    PLAIN_WORD,
    SHELL,
    VALUE,
    ShellStep,
    ShellSteps,
    is_option,
    is_subsequence,
    program_name,
    unquoted,
    words_of,
)
from etude.text import lexicon

ALIKE = 0.7  # the share of two words' letters that match
# A failure that can pass by itself teaches only a change that is plainly aimed at it.
REMEDIES = {
    "timeout": re.compile(r"(?i)time-?out|watch|\bCI=|\brun\b|interactive|pager|editor"),
    "outage": re.compile(r"(?i)offline|proxy|registry|index|mirror|port|host|_URL="),
    "checks": re.compile(r"(?i)\b(?!\w*(seed|retr|rerun))\w+=\S| (run|exec) |activate"),
}
MISUSE = lexicon.regex("failures.misuse", re.IGNORECASE)
NO_SUCH_TARGET = lexicon.regex("failures.no_such_target", re.IGNORECASE)

Words = tuple[str, ...]


@dataclass(frozen=True)
class CommandChange:
    failed: CommandRun
    worked: CommandRun
    old: ShellStep
    new: ShellStep
    before: Words
    after: Words
    """With any steps that were put around the command."""
    shared: frozenset[str]
    """The words of both. Which of them matter shows only across occasions."""
    values: frozenset[str]
    """The new words that may differ on the next occasion."""
    failure: Failure
    risks: frozenset[Risk]

    @property
    def added(self) -> Words:
        return tuple(word for word in self.after if word not in self.shared)

    @property
    def shape(self) -> Words:
        """The added words, with VALUE for each value."""
        masked = (VALUE if word in self.values else word for word in self.added)
        return tuple(re.sub(r"^([\w.-]+=).*", rf"\1{VALUE}", w, flags=re.DOTALL) for w in masked)

    @property
    def problem(self) -> tuple[Words, str]:
        """Equal for changes that answer the same error of the same command."""
        name = self.old.name[: 1 if "/" in self.old.name[0] else 2]  # A script has no subcommand
        own = tuple(word for word in self.before if word not in self.shared or word in name)
        return own, kind_of(self.failure, set(self.old.arguments) - set(own))


def change_between(failed: CommandRun, worked: CommandRun) -> CommandChange | None:
    """Return the change, or None unless the second command is another attempt at the first."""
    failure = failed.failure
    pair = _differing(failed.steps, worked.steps)
    if failure is None or pair is None:
        return None
    old, steps = pair
    # A search that finds nothing fails too, and has nothing to teach.
    if not failure.line or (only_looks(old) and not MISUSE.search(failure.line)):
        return None
    related = [at for at, step in enumerate(steps) if _is_attempt_at(old, step, failure)]
    if not related:
        return None
    at = related[-1]
    lead, new, trail = _without_looks(steps, 0, at), steps[at], _without_looks(steps, at + 1, None)
    if any(map(edits_files, (*lead, *trail))) or (edits_files(new) and not edits_files(old)):
        return None
    risks = risks_in(worked.steps) - risks_in(failed.steps) | risks_of_adding((*lead, *trail))
    risks |= _risks_of_attempt(failed, worked, old, new)
    was, now = telling_words(old), telling_words(new)
    if failure.cause == "missing" and not risks:
        was, now = _launchers(old, new, failure) or (was, now)
    shared = _shared(was, now)
    if not (risks or _is_same_work(old, was, now, shared, failure)):
        return None
    after = words_of((*lead, replace(new, words=now), *trail))
    if was == after and not (worked.escalated and not failed.escalated):
        return None
    # What the failed command did already is no safer for that, once a lesson spells it out.
    risks |= risks_in((ShellStep(tuple(w for w in now if w not in shared or w in new.name)),))
    risks |= risks_of_dropping(w for w in was if w not in now and re.match(r"-|\w+=", w))
    if install := INSTALL.search(new.core):  # Even where the lesson shows only the installer
        risks.add(Risk(DOWNLOAD, install[0]))
    remedy = REMEDIES.get(failure.cause)
    news = " ".join(["", *(Counter(after) - Counter(was)), ""])
    evades = failure.cause == "checks" and any(risk.kind != UNCLEAR for risk in risks)
    if remedy and not remedy.search(news) and not evades:
        return None
    shared -= {word for step in (*lead, *trail) for word in step.words} - set(old.name)
    values = _values(old, now, shared)
    return CommandChange(
        failed, worked, old, new, was, after, shared, values, failure, frozenset(risks)
    )


def _differing(failed: ShellSteps, worked: ShellSteps) -> tuple[ShellStep, ShellSteps] | None:
    """Return the one step that failed, and the steps that took its place."""
    while len(failed) > 1 and len(worked) > 1 and failed[0].words == worked[0].words:
        failed, worked = failed[1:], worked[1:]
    while len(failed) > 1 and len(worked) > 1 and failed[-1] == worked[-1]:
        failed, worked = failed[:-1], worked[:-1]
    if len(failed) == 2 and failed[0].program == "cd" and worked[0].program == "cd":
        failed = failed[1:]
    return (failed[0], worked) if len(failed) == 1 else None


def _without_looks(steps: ShellSteps, start: int, end: int | None) -> ShellSteps:
    """Return these steps without `pwd` or `echo`, which fix nothing unless they feed a pipe."""
    links = [*(step.link for step in steps), ""]
    return tuple(
        step
        for index, step in list(enumerate(steps))[start:end]
        if not only_looks(step) or "|" in links[index] + links[index + 1]
    )


def _is_attempt_at(old: ShellStep, new: ShellStep, failure: Failure) -> bool:
    if only_looks(new) and not only_looks(old):
        return False
    if _holds(new, old):
        return bool(INSTALL.search(old.core)) or not INSTALL.search(new.core)
    same_paths = bool(old.paths) and set(old.paths) <= set(new.paths)
    is_alike = _are_alike(old.program, new.program)
    if (old.name[1:] and old.name[1:] == new.name[1:]) or (is_alike and same_paths):
        return True
    # Otherwise the error must say that the very word which was replaced is unknown.
    replaced = [word for word in (old.program, *old.name[1:]) if word not in new.words]
    is_absent = failure.cause == "missing" or NO_SUCH_TARGET.search(failure.line)
    if not (is_absent and any(_names(failure, word) for word in replaced)):
        return False
    if same_paths or job_of(old):
        return same_paths or job_of(old) == job_of(new)
    if old.program == new.program:
        same_start = len(old.name) > 2 and old.name[:-1] == new.name[:-1]
        return same_start or _are_alike(" ".join(old.name[1:]), " ".join(new.name[1:]))
    return _are_alike(" ".join(old.name), " ".join(new.name))


def _holds(new: ShellStep, old: ShellStep) -> bool:
    """Return whether the old step's name stands in the new one, even inside a quoted script."""
    words = (program_name(part) for word in new.words for part in unquoted(word).split())
    return is_subsequence(map(program_name, old.name), (re.sub(r"^\+|\b@.*", "", w) for w in words))


def _are_alike(first: str, second: str) -> bool:
    return SequenceMatcher(None, first, second).ratio() > ALIKE


def _names(failure: Failure, word: str) -> bool:
    return bool(re.search(rf"(?<!\w){re.escape(word)}(?!\w)", failure.line))


def _risks_of_attempt(
    failed: CommandRun, worked: CommandRun, old: ShellStep, new: ShellStep
) -> set[Risk]:
    risks = set()
    if worked.escalated and not failed.escalated:
        risks.add(Risk(PRIVILEGE, "leaving the sandbox"))
    if worked.downloaded:
        risks.add(Risk(DOWNLOAD, new.program))
    if failed.failure:
        risks |= risks_of_quoting(failed.failure.line, words_of(failed.steps))
        # A program that runs another explains why that one is found now, and nothing else.
        is_wrapper = old.program != new.program and _holds(new, old)
        if is_wrapper and failed.failure.cause != "missing" and not SHELL.fullmatch(new.program):
            risks.add(Risk(UNCLEAR, new.program))
    return risks


def _launchers(old: ShellStep, new: ShellStep, failure: Failure) -> tuple[Words, Words] | None:
    """Return the words that start each command, if they differ. One that never ran used no more."""
    was, now = _launcher(old), _launcher(new)
    if _names(failure, old.program) and old.name[0] in new.words:
        was = old.words[: old.start + 1]  # Only the program was not found
    if was[-1] in new.words[new.start :]:
        now = new.words[: new.words.index(was[-1], new.start) + 1]
    rest = was[1:]
    if _names(failure, was[0]) and rest and now[-len(rest) :] == rest:
        stand_in = now[: -len(rest)]
        if _are_alike(old.program, " ".join(map(program_name, stand_in))):
            return was[:1], stand_in  # `python3` is for `python`, whatever it runs
    return None if was == now else (was, now)


def _launcher(step: ShellStep) -> Words:
    named = takewhile(command_name(step).__contains__, step.arguments)
    return (*step.words[: step.start + 1], *named)


def _shared(was: Words, now: Words) -> frozenset[str]:
    """Return the words of both, without an option whose value changed."""
    shared = set(was) & set(now)
    for words, others in ((was, now), (now, was)):
        for option, value in pairwise(words):
            if is_option(option) and not is_option(value) and value not in others:
                has_other = option in others[:-1] and others[others.index(option) + 1] not in words
                shared -= {option} if has_other else set()
    return frozenset(shared)


def _is_same_work(
    old: ShellStep, was: Words, now: Words, shared: Collection[str], failure: Failure
) -> bool:
    """Return False where the new command works on something else, and so proves nothing."""
    operands = _operands([word for word in was[old.start + 1 :] if word not in shared])
    dropped = [word for word in operands if word not in old.name]
    return all(_names(failure, word) and PLAIN_WORD.fullmatch(word) for word in dropped) and (
        set(old.paths).intersection(was) <= set(now)
    )


def _operands(words: Sequence[str]) -> list[str]:
    """Return the words before the first option, after which one may be an option's value."""
    return list(takewhile(lambda word: not is_option(word), words))


def _values(old: ShellStep, now: Words, shared: Collection[str]) -> frozenset[str]:
    """Return the new words after the command's name that are neither options nor assignments."""
    named = [at for at, word in enumerate(now) if word in old.name]
    rest = now[named[-1] + 1 :] if named else ()
    if old.name[-1] not in now:  # The next word took its place
        rest = rest[len(_operands(rest)) :]
    return frozenset(
        word for word in rest if not (word in shared or is_option(word) or ASSIGNMENT.match(word))
    )
