"""What memory adds to the prompt for a message: dated facts, and what was said before."""

import time
from collections.abc import Sequence
from dataclasses import dataclass

from etude.episodes.episode import Scope
from etude.memory.facts import PROMPT_TOKENS, Facts
from etude.memory.passages import EarlierMessage
from etude.store.facts import Fact, day_of
from etude.text import lexicon
from etude.text.tokens import estimate_tokens, fold

MAX_MESSAGES = 6
MESSAGE_SHARE = 2  # times the tokens that facts get, since only a question brings them
MAX_QUESTION = 600  # characters, from the end of a message

ERASED = "What the user asked you to forget is erased. Say so, and do not use or repeat it."
NOT_STORED = (
    "What the user asked you to forget is not stored in those words. Do not use or repeat it. "
    "If a fact above may be the one, say that it is still stored, and ask them to name it."
)


@dataclass(frozen=True)
class Recollection:
    facts: list[Fact]
    messages: list[EarlierMessage]

    @property
    def sections(self) -> dict[str, str]:
        """The parts of a prompt, by name. Each says what day it is, so "next week" can be read."""
        told = {
            "facts": _by_day([(fact.date, _line(fact)) for fact in self.facts]),
            "earlier_conversations": _by_day(
                [(said.date, f"- {said.role}: {said.excerpt}") for said in self.messages]
            ),
        }
        today = day_of(time.time())
        return {name: f"Today is {today}.\n{text}" for name, text in told.items() if text}


def recollect(
    facts: Facts, text: str, scope: Scope, conversation: str | None, tokens: int = PROMPT_TOKENS
) -> Recollection:
    """Return the facts for a message and, if it asks about the past, earlier messages."""
    tokens -= estimate_tokens(f"Today is {day_of(0)}.\n")
    known = facts.for_prompt(text, scope, conversation)
    fitting = _fitting([(fact.date, _line(fact)) for fact in known], tokens)
    chosen = sorted((known[at] for at in fitting), key=lambda fact: (fact.said_at, fact.id))
    question = text[-MAX_QUESTION:]
    if not lexicon.regex("facts.looks_back").search(fold(question)):
        return Recollection(chosen, [])
    found = facts.history.search(question, MAX_MESSAGES, scope, conversation)
    lines = [(said.date, f"- {said.role}: {said.excerpt}") for said in found]
    shown = [found[at] for at in _fitting(lines, MESSAGE_SHARE * tokens)]
    return Recollection(chosen, sorted(shown, key=lambda said: said.said_at))


def _line(fact: Fact) -> str:
    if fact.author == "agent":
        return f"- {fact.text} (a guess)"
    # In a prompt, a bare "I" would be read as the operator's, or the model's own.
    is_own_voice = lexicon.regex("facts.first_person").search(fact.text) and fact.owner
    return f"- The user said: {fact.text}" if is_own_voice else f"- {fact.text}"


def _fitting(lines: Sequence[tuple[str, str]], tokens: int) -> list[int]:
    """Return the positions of the lines that fit, taken in order, each with its day's heading."""
    days: set[str] = set()
    taken: dict[str, int] = {}
    for at, (day, line) in enumerate(lines):
        size = estimate_tokens(line if day in days else _by_day([(day, line)])) + 1
        if line not in taken and size <= tokens:
            taken[line] = at
            days.add(day)
            tokens -= size
    return list(taken.values())


def _by_day(lines: Sequence[tuple[str, str]]) -> str:
    """Return lines, which are in order of time, under a heading for each day."""
    told, last = [], ""
    for day, line in lines:
        told += [line] if day == last else [f"As of {day}:", line]
        last = day
    return "\n".join(told)
