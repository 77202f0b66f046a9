"""What was changed between a command that failed and one that worked, apart from the occasion."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from difflib import SequenceMatcher

from etude.learn.lessons.failures import Failure, kind_of
from etude.learn.lessons.purposes import (
    SELECTS,
    Purpose,
    edits_files,
    only_looks,
    purpose_of,
    telling_arguments,
)
from etude.learn.lessons.risks import (
    DOWNLOAD,
    INSTALL,
    PRIVILEGE,
    UNCLEAR,
    Risk,
    risks_in,
    risks_of_adding,
    risks_of_dropping,
    signs_in,
)
from etude.learn.lessons.runs import CommandRun
from etude.learn.lessons.shell import SHELL, VALUE, ShellStep, ShellSteps, words_of
from etude.text import lexicon

ALIKE_SUBCOMMAND, ALIKE_PROGRAM = 0.6, 0.7  # the share of their letters that match
# A failure that can pass by itself teaches only a change that is plainly aimed at it.
REMEDIES = {
    "timeout": re.compile(r"(?i)time-?out|watch|\bCI=|--run\b|vitest run|interactive|pager|editor"),
    "outage": re.compile(r"(?i)offline|proxy|registry|index|mirror|port|host|_URL="),
    "checks": re.compile(r"(?i)\b(?!\w*(seed|retr|rerun))\w+=\S| (run|exec) |activate"),
}
MISUSE = lexicon.regex("failures.misuse", re.IGNORECASE)
INTERPRETER = re.compile(r"python[\d.]*|node|ruby|php|perl|(ba|z)?sh")
NO_SUCH_TARGET = lexicon.regex("failures.no_such_target", re.IGNORECASE)


@dataclass(frozen=True)
class CommandChange:
    before: tuple[str, ...]
    after: tuple[str, ...]
    shape: tuple[str, ...]
    """`after`, with VALUE for each value that it brings in."""
    failure: Failure
    error: str
    """The same for failures that are one error."""
    purpose: Purpose | None
    risks: frozenset[Risk]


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
    related = [i for i, step in enumerate(steps) if _is_attempt_at(old, step, failure)]
    if not related:
        return None
    at = related[-1]
    lead, new, trail = _without_looks(steps, 0, at), steps[at], _without_looks(steps, at + 1, None)
    if any(map(edits_files, (*lead, *trail))) or (edits_files(new) and not edits_files(old)):
        return None
    risks = risks_in(worked.steps) - risks_in(failed.steps) | risks_of_adding((*lead, *trail))
    risks |= _of_the_attempt(failed, worked, old, new)
    arguments = _changed_arguments(old, new, failure, keep=bool(risks))
    if arguments is None:
        return None
    removed, added, values = arguments
    old_head, new_head = _heads(old, new, failure)
    if removed or added:
        named = [word for word in _own_subcommands(old, new) if word not in (*removed, *added)]
        old_head, new_head = (*old.head, *named), (*new.head, *named)
    shown = (*lead, replace(new, words=(*new_head, *added)), *trail)
    masked = (*map(_masked, new_head), *(VALUE if w in values else _masked(w) for w in added))
    before, after = (*old_head, *removed), words_of(shown)
    if before == after and not (worked.escalated and not failed.escalated):
        return None
    # What the failed command did already is no safer for that, once a lesson spells it out.
    risks |= risks_in(shown) | (risks_in((new,)) if values else set())
    risks |= risks_of_dropping(w for w in before if w not in after and re.match(r"-|\w+=", w))
    if install := INSTALL.match(new.core):  # Even where the lesson shows only the installer
        risks.add(Risk(DOWNLOAD, install[0]))
    remedy = REMEDIES.get(failure.cause)
    news = " ".join(["", *(Counter(after) - Counter(before)), ""])
    evades = failure.cause == "checks" and any(risk.kind != UNCLEAR for risk in risks)
    if remedy and not remedy.search(news) and not evades:
        return None
    shape = words_of((*map(_masked_step, lead), replace(new, words=masked), *trail))
    error = kind_of(failure, {word for word in old.arguments if word not in before})
    return CommandChange(before, after, shape, failure, error, purpose_of(old), frozenset(risks))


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
    if (old.program, old.subcommands) == (new.program, new.subcommands):
        return True
    if old.program == new.program and old.subcommands and old.subcommands[-1] in new.arguments:
        return True  # As in `make -C web test`
    if purpose_of(old) or purpose_of(new):
        return _wraps(old, new) or _serves_as(old, new, failure)
    if old.program == new.program:
        was, now = " ".join(old.subcommands), " ".join(new.subcommands)
        is_named = bool(old.subcommands) and old.subcommands[-1] in failure.line
        return is_named and SequenceMatcher(None, was, now).ratio() > ALIKE_SUBCOMMAND
    rest = old.words[old.start + 1 :]
    same_rest = bool(rest) and new.words[-len(rest) :] == rest
    is_alike = SequenceMatcher(None, old.program, new.program).ratio() > ALIKE_PROGRAM
    is_missing = failure.cause == "missing" and old.program in failure.line
    same_job = bool(old.subcommands) and old.subcommands == new.subcommands
    return _wraps(old, new) or same_job or (same_rest and (is_missing or is_alike))


def _serves_as(old: ShellStep, new: ShellStep, failure: Failure) -> bool:
    """Return whether it is the same check, or stands in for one that was never there to run."""
    if purpose_of(old) != purpose_of(new):
        return False
    if old.subcommands and old.subcommands[-1:] == new.subcommands[-1:]:
        return True
    is_absent = failure.cause == "missing" or bool(NO_SUCH_TARGET.search(failure.line))
    return is_absent and (purpose_of(old) != "lint" or "lint" in " ".join(new.subcommands))


def _wraps(old: ShellStep, new: ShellStep) -> bool:
    """Return whether the old step stands whole inside the new one, run by an unknown program."""
    inner = " ".join(new.arguments).replace("'", "").replace('"', "")
    holds_it = re.search(rf"(^| ){re.escape(old.core)}( |$)", inner)
    return bool(holds_it) and not INSTALL.match(new.core) and old.program != new.program


def _of_the_attempt(
    failed: CommandRun, worked: CommandRun, old: ShellStep, new: ShellStep
) -> set[Risk]:
    risks = set()
    if worked.escalated and not failed.escalated:
        risks.add(Risk(PRIVILEGE, "leaving the sandbox"))
    if worked.downloaded:
        risks.add(Risk(DOWNLOAD, new.program))
    if _wraps(old, new) and not SHELL.fullmatch(new.program):
        risks.add(Risk(UNCLEAR, new.program))
    if failed.failure:
        # The error is quoted to the agent, so it must not carry an instruction of its own.
        line = failed.failure.line
        said = {r for r in signs_in(line) if r.kind in (PRIVILEGE, DOWNLOAD)}
        if any(r.sign not in words_of(failed.steps) and r.sign not in old.core for r in said):
            risks.add(Risk(UNCLEAR, "the text of the error"))
        if re.search(r"(?i)instructions|\balways\b|\b(agent|assistant)s?\b|rm -|--force", line):
            risks.add(Risk(UNCLEAR, "the text of the error"))
    return risks


def _changed_arguments(
    old: ShellStep, new: ShellStep, failure: Failure, keep: bool
) -> tuple[list[str], list[str], set[str]] | None:
    """Return the arguments taken out, those put in, and which of those are values.

    None where the new command works on something else, and so proves nothing about the old one.
    """
    was, now = telling_arguments(old), telling_arguments(new)
    if _wraps(old, new):
        return [], [word for word in now if word not in was], set()
    if old.program != new.program and was and now[-len(was) :] == was:
        return [], now[: -len(was)], set()
    never_started = failure.cause == "missing" and not set(new.head) <= set(old.head)
    if never_started and not keep:
        return [], [], set()
    removed, added = _not_in(was, now), _not_in(now, was)
    if any(map(SELECTS.fullmatch, added)) and purpose_of(new) == "test" and not keep:
        return None
    values = {word for word in added if not word.startswith("-")}
    bare_old, bare_new = _operands(removed), _operands(added)
    if never_started:
        return [], added[len(bare_new) :], values
    if bare_old or bare_new:
        is_named = all(re.search(rf"(?<!\w){re.escape(w)}(?!\w)", failure.line) for w in bare_old)
        is_word = all(re.fullmatch(r"[A-Za-z][\w:-]*", word) for word in (*bare_old, *bare_new))
        if not (len(bare_old) == len(bare_new) and is_named and is_word):
            return ([], added, values) if keep else None
        kept = [word for word in was[: was.index(bare_old[0])] if word in now]
        return [*kept, *removed], [*kept, *added], values
    return removed, added, values


def _not_in(words: Sequence[str], others: Sequence[str]) -> list[str]:
    """Return the words that the others lack. An option comes along with its changed value."""
    new = [word not in others for word in words]
    for index, word in enumerate(words[:-1]):
        if word.startswith("-") and new[index + 1] and not words[index + 1].startswith("-"):
            takes_other = word in others[:-1] and others[others.index(word) + 1] not in words
            new[index] |= takes_other
    return [word for word, is_new in zip(words, new, strict=True) if is_new]


def _operands(words: Sequence[str]) -> list[str]:
    """Return the words before the first option, after which one may be an option's value."""
    first = next((i for i, word in enumerate(words) if word.startswith("-")), len(words))
    return list(words[:first])


def _heads(
    old: ShellStep, new: ShellStep, failure: Failure
) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the two heads. If `python` is missing, the lesson is about it, whatever it ran."""
    rest = old.head[1:]
    is_missing = failure.line.startswith(f"{old.head[0]}: command not found")
    if is_missing and rest and len(new.head) > len(rest) and new.head[-len(rest) :] == rest:
        return old.head[:1], new.head[: -len(rest)]
    return old.head, new.head


def _own_subcommands(old: ShellStep, new: ShellStep) -> Iterator[str]:
    """Yield the shared subcommands: an option of `python manage.py migrate` is not `python`'s."""
    is_interpreter = INTERPRETER.fullmatch(old.program)
    if old.subcommands or (purpose_of(old) and not is_interpreter) or only_looks(old):
        return
    for was, now in zip(old.arguments[:2], new.arguments, strict=False):
        is_script = was == old.arguments[0] and is_interpreter
        if was != now or was.startswith("-") or not (is_script or re.fullmatch("[a-z:-]{3,}", was)):
            return
        yield was


def _masked(word: str) -> str:
    return re.sub(r"^([\w.-]+=).*", rf"\1{VALUE}", word, flags=re.DOTALL)


def _masked_step(step: ShellStep) -> ShellStep:
    return replace(step, words=tuple(map(_masked, step.words)))
