"""Everyday phrases that look as if they changed a request, and do not."""

import re
from collections.abc import Collection

from etude.text import lexicon
from etude.text.tokens import words

_EXTREMES = lexicon.patterns("extremes")
_SAME_AS = {
    word: re.compile(rf"(?<![a-z])(?:{others})(?![a-z])", re.I)
    for word, others in _EXTREMES.items()
}
_WHICHEVER = re.compile(rf"\bwhichever\b(?=[^.,;!?]*\b(?:{'|'.join(_EXTREMES)})\b)", re.I)
_NUMBER_SIGN = re.compile(r"(?<=\w )no\. ?(?=\d)", re.I)

_REASONS = [
    re.compile(rf"(?:^|(?<=[,.;!] )|(?<=since )|(?<=because )){reason}(?=[,.;!]|$)", re.I)
    for reason in map(lexicon.pattern, ("requests.not_needed", "requests.no_longer_needed"))
]
_ASKING = lexicon.regex("courtesy.marks_a_request", re.IGNORECASE)


def in_plain_words(text: str) -> str:
    """Return the text with idioms replaced: "costs least" by "cheapest", "no. 7" by "#7"."""
    for word, others in _SAME_AS.items():
        text = others.sub(f" {word} ", text)
    return _NUMBER_SIGN.sub("#", _WHICHEVER.sub("the", text))


def without_its_reason(request: str, known: Collection[str]) -> str:
    """Return a request without a reason such as "I don't need order 7", if the rest is an order.

    The thing must be one that the known wordings act on. It is their action that must not be
    denied, as in "I don't need refund 7".
    """
    said = [words(wording) for wording in known]
    verbs = {wording[0] for wording in said if wording}
    things = {word for wording in said for word in wording} - verbs
    for reason in filter(None, (pattern.search(request) for pattern in _REASONS)):
        rest = f"{request[: reason.start()]} {request[reason.end() :]}"
        asks = _ASKING.search(rest) or verbs.intersection(words(rest)[:1])
        if asks and (not reason["noun"] or reason["noun"].lower() in things):
            return rest
    return request
