"""What a person told the agent to do otherwise: a stated rule, or one program for another."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from etude.learn.lessons.effects import is_general
from etude.learn.lessons.events import CommandRun, SessionEvent, UserMessage
from etude.learn.lessons.history import History
from etude.learn.lessons.lesson import MIN_CONVERSATIONS, Lesson, conversations_in, grouped
from etude.learn.lessons.prose import code, impersonal, lesson_name
from etude.learn.lessons.risks import signs_in
from etude.skills.cue import Cue
from etude.skills.strategy import ALWAYS
from etude.text import lexicon
from etude.text.clauses import is_negative, is_question, sentences
from etude.text.tokens import fold

MAX_MESSAGE = 500  # characters. A longer one is a task, or was pasted.
MAX_RULE = 200
NEARBY = 4  # events on each side of a message

RULE = lexicon.regex("corrections.rule")
FOR_NOW = lexicon.regex("corrections.for_now")
OBJECTION = lexicon.regex("corrections.objection")
PERSONAL = re.compile(r"\d{4}|://|@|[<>]")


@dataclass(frozen=True)
class Correction:
    message: UserMessage
    rule: str
    """Its sentences that state a rule, if any do."""
    swap: tuple[str, str] | None
    """The program that the agent had run, and the one that it was told to run and then did."""


def correction_lessons(history: History) -> Iterator[Lesson]:
    corrections = [found for stretch in history.stretches for found in _corrections(stretch)]
    rules = grouped((c for c in corrections if c.rule), lambda c: c.swap or fold(c.rule))
    for identity, own in rules.items():
        yield _rule(identity, own)
    swaps = grouped((c for c in corrections if c.swap not in rules), lambda c: c.swap)
    for swap, own in swaps.items():
        if swap:
            yield _swap(*swap, own, history)


def _corrections(events: Sequence[SessionEvent]) -> Iterator[Correction]:
    for at, event in enumerate(events):
        if isinstance(event, UserMessage) and len(event.text) <= MAX_MESSAGE:
            rule = " ".join(filter(_is_a_rule, sentences(event.text)))
            before = _programs(events[max(at - NEARBY, 0) : at][::-1])
            after = _programs(events[at + 1 : at + 1 + NEARBY])
            swap = _swap_in(event.text, before, after)
            if swap or 0 < len(rule) <= MAX_RULE:
                yield Correction(event, rule if len(rule) <= MAX_RULE else "", swap)


def _is_a_rule(sentence: str) -> bool:
    text = fold(sentence)
    if is_question(sentence) or FOR_NOW.search(text) or not RULE.search(text):
        return False
    return impersonal(sentence) == sentence and not PERSONAL.search(sentence)


def _programs(events: Sequence[SessionEvent]) -> list[str]:
    """Return the project's programs that were run, as far as the next message."""
    programs: list[str] = []
    for event in events:
        if isinstance(event, UserMessage):
            break
        if isinstance(event, CommandRun):
            programs += [step.program for step in event.steps if not is_general(step)]
    return programs


def _swap_in(text: str, before: Sequence[str], after: Sequence[str]) -> tuple[str, str] | None:
    if not (before and after) or before[0] in after or after[0] in before:
        return None
    said = _words(text)
    objects = OBJECTION.search(fold(text)) or (before[0] in said and is_negative(text))
    return (before[0], after[0]) if after[0] in said and objects else None


def _words(text: str) -> list[str]:
    return re.findall(r"[a-z][a-z0-9_-]*", text.lower())


def _rule(identity: object, corrections: Sequence[Correction]) -> Lesson:
    newest = corrections[-1]
    avoids = newest.swap[0] if newest.swap else ""
    return Lesson(
        name=lesson_name("rule", _words(newest.rule)[:6]),
        identity=["rule", identity],
        when=ALWAYS,
        do=newest.rule,
        words=newest.rule,
        use="working in this project",
        cue=Cue(brief=newest.rule, command=(avoids,) if avoids else (), avoids=avoids),
        seen=[correction.message.place for correction in corrections],
        summary="A person said so",
        is_a_rule=True,
    )


def _swap(old: str, new: str, corrections: Sequence[Correction], history: History) -> Lesson:
    seen = [correction.message.place for correction in corrections]
    last = max(conversations_in(seen))
    since = {
        run.place.conversation
        for run in history.runs
        if run.place.conversation > last and not run.failure
        if any(step.program == old for step in run.steps)
    }
    words = f"Use {code([new])} here, not {code([old])}."
    is_undone = len(since) >= MIN_CONVERSATIONS
    return Lesson(
        name=lesson_name("prefer", [new]),
        identity=["swap", old, new],
        when=f"you run {code([old])}",
        do=f"run {code([new])} instead",
        words=words,
        use=f"running {code([old])}",
        cue=Cue(brief=words, command=(old,), advises=new, avoids=old),
        seen=seen,
        summary="A person asked for that",
        risks=signs_in(new),
        doubt=f"{len(since)} newer conversations ran {code([old])} unopposed"
        if is_undone
        else None,
    )
