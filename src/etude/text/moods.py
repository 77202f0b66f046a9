"""How people show a mood without naming it. An embedder knows topics, and misses these."""

import re
from dataclasses import dataclass

from etude.text import lexicon
from etude.text.tokens import fold


@dataclass(frozen=True)
class Mood:
    label: str
    names: re.Pattern[str]
    """What a strategy calls it."""
    signs: re.Pattern[str]
    """What a person in it says."""


_BY_LABEL = {
    label: Mood(label, re.compile(names), lexicon.regex(f"mood_signs.{label}"))
    for label, names in lexicon.patterns("mood_names").items()
}
MOODS = tuple(_BY_LABEL.values())
GREETING = _BY_LABEL["greeting"]
THANKING = _BY_LABEL["giving thanks"]
PARTING = _BY_LABEL["saying goodbye"]

_DENIED = lexicon.regex("negation.before_mood")
_ASSENT = lexicon.regex("replies.assent")


def without_courtesies(text: str) -> str:
    """Return the folded text without greetings, assent, thanks and goodbyes."""
    text = fold(text)
    for pattern in (GREETING.signs, _ASSENT, THANKING.signs, PARTING.signs):
        text = pattern.sub("", text).lstrip(" ,.!")
    return text


def shows(text: str, mood: Mood) -> bool | None:
    """Return True if a text shows a mood, False if it only denies it, and otherwise None."""
    text = fold(text)
    signs = mood.signs.finditer(text)
    denials = [bool(_DENIED.search(text[: sign.start()][-20:])) for sign in signs]
    return not all(denials) if denials else None
