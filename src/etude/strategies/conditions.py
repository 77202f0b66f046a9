"""Deciding a condition from what was said, in code. None means that it cannot be told."""

import re
from collections.abc import Iterable

from etude.text import lexicon
from etude.text.amounts import Amount, Limit, amounts_in, length_of, limit_in
from etude.text.clauses import (
    clauses,
    is_negative,
    is_question,
    sentences,
    telling_words,
    without_speaker,
)
from etude.text.moods import MOODS, shows
from etude.text.numerals import with_digits
from etude.text.tokens import fold

_UNLESS = re.compile(rf"^(?:{lexicon.pattern('rules.unless')})", re.IGNORECASE)
_YES = re.compile(rf"^\W*(?:{lexicon.pattern('replies.yes')})")
_NO = re.compile(rf"^\W*(?:{lexicon.pattern('replies.no')})")
_NOT_ASSERTED = lexicon.regex("replies.not_asserted")
_GIVES_A_VALUE = re.compile(rf"(?:{lexicon.pattern('replies.gives_a_value')}|[:=]) ?$")
_NAMES_AN_ID = re.compile(rf"(?:{lexicon.pattern('replies.names_an_id')})\W*$")
_PARTS = {
    lexicon.pattern("draft_parts.section"): r"\n(?=#{1,6} )",
    lexicon.pattern("draft_parts.paragraph"): r"\n\s*\n",
    lexicon.pattern("draft_parts.sentence"): r"(?<=[.!?])\s|(?<=[。！？])",
}


def claim_of(condition: str) -> tuple[str, bool]:
    """Return the claim to find out about, and what it must be for the condition to hold."""
    claim = _UNLESS.sub("", condition)
    in_digits = with_digits(claim)
    return in_digits if limit_in(in_digits) else claim, claim == condition


def answered(claim: str, reply: str) -> bool | None:
    """Return whether a claim holds, by the reply to a question about it."""
    if limit := limit_in(claim):
        given = [
            a
            for a in amounts_in(with_digits(reply))
            if a.unit in ("", limit.amount.unit) or not limit.amount.unit
        ]
        if (verdict := _agreed(_admits(limit, amount) for amount in given)) is not None:
            return verdict
    if (verdict := stated(claim, reply)) is not None:
        return verdict
    said = fold(reply)
    if is_negative(claim) and not limit:  # "No" may agree with "they have no receipt", or not
        return None
    if _YES.match(said):
        return True
    return False if _NO.match(said) else None


def stated(claim: str, text: str, *, is_topical: bool = False) -> bool | None:
    """Return whether a text says that a claim holds.

    In a text that raised the topic, an amount need not say what it is the amount of.
    """
    about = telling_words(claim)
    if limit := limit_in(claim):
        about -= telling_words(limit.text)
        parts = [text] if is_topical else [s for s in sentences(text) if about & telling_words(s)]
        given = (amount for part in parts for amount in amounts_in(with_digits(part)))
        amounts = [amount for amount in given if _measures(amount, limit)]
        return _agreed(_admits(limit, amount) for amount in amounts)
    for mood in MOODS:
        if mood.names.search(fold(claim)) and (shown := shows(text, mood)) is not None:
            return shown != is_negative(claim)
    said = [
        clause
        for sentence in sentences(text)
        for clause in clauses(sentence)
        if about and about <= telling_words(clause)
        if not is_question(clause) and not _NOT_ASSERTED.search(fold(clause))
        if _is_of_the_same_subject(clause, claim)
    ]
    return _agreed(is_negative(clause) == is_negative(claim) for clause in said)


def measured(claim: str, draft: str) -> tuple[bool, str] | None:
    """Return whether any part of a draft meets a claim about length, and which part that is."""
    limit = limit_in(claim)
    if not limit or length_of("", unit := limit.amount.unit) is None:
        return None
    ends = next((ends for names, ends in _PARTS.items() if re.search(names, fold(claim))), None)
    for part in filter(str.strip, re.split(ends, draft) if ends else [draft]):
        if limit.admits(length := length_of(part, unit) or 0):
            start = part.strip().splitlines()[0][:60]
            return True, f'the part that starts "{start}" has {length:,} {unit}s'
    return False, ""


def value_in(variable: str, text: str) -> str | None:
    """Return the value in "the audience is nurses", "audience: nurses" or "读者是护士"."""
    name = re.escape(variable.replace("_", " "))
    copula = lexicon.pattern("replies.copula")
    giving = re.compile(rf"(?i)(?<![a-z]){name}(?:{copula}| ?[:：=] ?)([^,;，；]+)")
    for sentence in sentences(text):
        if not is_question(sentence) and (found := giving.search(sentence)):
            return found[1].strip(" .。!！")
    return None


def _is_of_the_same_subject(clause: str, claim: str) -> bool:
    """That members get a discount does not make the speaker one."""
    if without_speaker(claim) == claim or len(telling_words(clause) - telling_words(claim)) <= 1:
        return True
    return without_speaker(clause) != clause or fold(clause).startswith(("as a", "is ", "has "))


def _measures(amount: Amount, limit: Limit) -> bool:
    if amount.unit and limit.amount.unit:
        return amount.unit == limit.amount.unit
    if amount.unit:
        return amount.unit in "$€£¥"
    is_a_value = _GIVES_A_VALUE.search(amount.before) and not _NAMES_AN_ID.search(amount.before)
    return bool(is_a_value) and limit.amount.unit != "day"


def _admits(limit: Limit, amount: Amount) -> bool | None:
    """Neither "over 50" nor a bare "3", which may be days or weeks, is a known amount."""
    if limit_in(f"{amount.before[-14:]}0") and not limit_in(amount.before[-14:]):
        return None
    if "day" in (amount.unit, limit.amount.unit) and amount.unit != limit.amount.unit:
        return None
    return limit.admits(amount.number)


def _agreed(verdicts: Iterable[bool | None]) -> bool | None:
    distinct = set(verdicts)
    return distinct.pop() if len(distinct) == 1 else None
