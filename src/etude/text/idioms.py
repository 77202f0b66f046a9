"""Everyday phrases that look as if they changed a request, and do not."""

import re
from collections.abc import Collection

from etude.text.tokens import words

_EXTREMES = {
    "cheapest": r"least (?:expensive|costly)|(?:lowest|best)[- ](?:priced?|cost)"
    r"|costs (?:the )?least|最便宜|价格最低",
    "dearest": r"most (?:expensive|costly)|priciest|highest[- ]priced?|costs (?:the )?most|最贵",
    "newest": r"most recent|最新",
    "fastest": r"quickest|最快",
    "largest": r"biggest|最大",
    "nearest": r"closest",
}
_SAME_AS = {
    word: re.compile(rf"(?<![a-z])(?:{others})(?![a-z])", re.I)
    for word, others in _EXTREMES.items()
}
_WHICHEVER = re.compile(rf"\bwhichever\b(?=[^.,;!?]*\b(?:{'|'.join(_EXTREMES)})\b)", re.I)
_NUMBER_SIGN = re.compile(r"(?<=\w )no\. ?(?=\d)", re.I)

_THING = r"(?:(?:the|my|our|this|that) )?(?:(?P<noun>[a-z]+) )?(?:#?[a-z-]*\d[\w-]*|it|them)"
_REASONS = [
    re.compile(rf"(?:^|(?<=[,.;!] )|(?<=since )|(?<=because )){reason}(?=[,.;!]|$)", re.I)
    for reason in (
        rf"(?:i|we) (?:don['’]?t|do not|no longer) need {_THING}(?: any ?more)?",
        rf"{_THING} (?:is|are) no longer needed",
    )
]
_ASKING = re.compile(r"\b(?:please|pls|(?:can|could|would) you)\b", re.I)


def in_plain_words(text: str) -> str:
    """ "Whichever costs least" is the cheapest, and "order no. 7" denies nothing."""
    for word, others in _SAME_AS.items():
        text = others.sub(f" {word} ", text)
    return _NUMBER_SIGN.sub("#", _WHICHEVER.sub("the", text))


def without_its_reason(request: str, known: Collection[str]) -> str:
    """ "I don't need order 7 any more" says why, if the rest of the request says what to do.

    The thing must be one that the known wordings act on. It is their action that must not be
    denied, as in "I don't need refund 7".
    """
    said = [words(wording) for wording in known]
    verbs = {word for one in said for word in one[:1]}
    things = {word for one in said for word in one} - verbs
    for reason in filter(None, (pattern.search(request) for pattern in _REASONS)):
        rest = f"{request[: reason.start()]} {request[reason.end() :]}"
        asks = _ASKING.search(rest) or verbs.intersection(words(rest)[:1])
        if asks and (not reason["noun"] or reason["noun"].lower() in things):
            return rest
    return request
