"""Errors that the harness's own tools keep giving, with what then made the call work."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal, NamedTuple

from etude.learn.lessons.events import HarnessCall, SessionEvent, UserMessage
from etude.learn.lessons.failures import ABSENT, general_line
from etude.learn.lessons.history import History
from etude.learn.lessons.lesson import MIN_CONVERSATIONS, Lesson, conversations_in, grouped
from etude.learn.lessons.prose import code, error_words, lesson_name
from etude.learn.lessons.risks import UNCLEAR, Risk, risks_of_quoting, signs_in
from etude.skills.cue import Cue

LOOKS_AHEAD = 6  # events
MIN_SHARE = 0.6  # of the recoveries from an error, which a remedy must explain

IDENTIFIER = re.compile(r"[\w-]{1,64}")


class Remedy(NamedTuple):
    kind: Literal["longer", "set", "unset", "first"]
    subject: str
    """An argument or, for `first`, a tool that is called on the same file."""


@dataclass(frozen=True)
class Retry:
    failed: HarnessCall
    error: str
    remedies: tuple[Remedy, ...]


def misuse_lessons(history: History) -> Iterator[Lesson]:
    retries = [retry for stretch in history.stretches for retry in _retries(stretch)]
    for (tool, error), own in grouped(retries, lambda r: (r.failed.tool, r.error)).items():
        counts = Counter(remedy for retry in own for remedy in retry.remedies)
        usual = [remedy for remedy in counts if counts[remedy] >= MIN_SHARE * len(own)]
        # A changed argument explains more than a look at the file, which comes before any retry.
        if usual:
            remedy = min(usual, key=lambda remedy: remedy.kind == "first")
            yield _lesson(tool, error, remedy, [r for r in own if remedy in r.remedies])


def _retries(events: Sequence[SessionEvent]) -> Iterator[Retry]:
    for at, failed in enumerate(events):
        if not (isinstance(failed, HarnessCall) and failed.error) or ABSENT.search(failed.error):
            continue
        before: list[Remedy] = []
        for later in events[at + 1 : at + 1 + LOOKS_AHEAD]:
            if isinstance(later, UserMessage):
                break
            if not isinstance(later, HarnessCall) or later.error is not None or not later.arguments:
                continue
            if later.path != failed.path or later.place == failed.place:
                continue
            if later.tool == failed.tool:
                remedies = dict.fromkeys([*_changes(failed, later), *before])
                error = re.sub(r"\d+", "…", general_line(failed.error))
                yield Retry(failed, error, tuple(r for r in remedies if _is_plain(failed, r)))
                break
            if failed.path:
                before.append(Remedy("first", later.tool))


def _changes(failed: HarnessCall, worked: HarnessCall) -> Iterator[Remedy]:
    for name in dict.fromkeys([*failed.arguments, *worked.arguments]):
        was, now = failed.arguments.get(name), worked.arguments.get(name)
        if isinstance(was, str) and isinstance(now, str):
            if was != now and was.strip() in now:
                yield Remedy("longer", name)
        elif now and not was:
            yield Remedy("set", name)
        elif was and now is None:
            yield Remedy("unset", name)


def _is_plain(failed: HarnessCall, remedy: Remedy) -> bool:
    return bool(IDENTIFIER.fullmatch(failed.tool) and IDENTIFIER.fullmatch(remedy.subject))


def _lesson(tool: str, error: str, remedy: Remedy, retries: Sequence[Retry]) -> Lesson:
    called, subject = code([tool]), code([remedy.subject])
    do = {
        "longer": f"give it a longer, more specific {subject}",
        "set": f"set {subject}",
        "unset": f"leave out {subject}",
        "first": f"call {subject} on the file first",
    }[remedy.kind]
    seen = [retry.failed.place for retry in retries]
    risks = risks_of_quoting(error) | signs_in(remedy.subject.replace("_", " "))
    if remedy.kind == "set":  # It may lift a guard, or widen what the call changes
        risks.add(Risk(UNCLEAR, remedy.subject))
    # A slip that is rare is worth a word when it happens, and no more.
    is_common = len(conversations_in(seen)) > MIN_CONVERSATIONS
    brief = f"{called} often fails until you {do}." if is_common else ""
    return Lesson(
        name=lesson_name("call", [tool, remedy.kind, remedy.subject]),
        identity=["misuse", tool, error],
        when=f"you call {called}",
        do=do,
        words=f"If {called} fails with `{error}`, {do}.",
        use=f"calling {called}",
        cue=Cue(brief=brief, tool=tool, output=error_words(error)),
        seen=seen,
        summary="That made the call work",
        risks=risks,
    )
