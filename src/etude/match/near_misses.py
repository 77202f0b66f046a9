"""Saying why no pipeline fits a request, by the one that comes nearest."""

import re
from collections.abc import Iterable, Set
from itertools import pairwise

from etude.dsl.phrases import listed
from etude.match.parser import MAX_CHARACTERS, understand
from etude.match.templates import BREAK, Templates
from etude.text.lexicon import CAUTION, words_among
from etude.text.tokens import Token, fold, tokenize, words

NEAR_SHARE = 0.5
"""A request is near a pipeline if it has more than this share of the words of some wording."""
MAX_WORDS_SHOWN = 5
MAX_BLAMED = 40
"""How many of a request's tokens are tried as the one in the way."""
MAX_SUBSTITUTES = 3

UNEXPLAINED = "which the examples of {} do not explain"


def why_none_fits(request: str, pipelines: Iterable[tuple[str, Templates]]) -> str:
    """Return the reason for a hand-back. Each pipeline is given by its name and its templates."""
    if len(request) > MAX_CHARACTERS:
        return f"the request has more than {MAX_CHARACTERS:,} characters, which is the limit"
    said = {token.text for token in tokenize(request)}
    scored = [
        (_nearness(templates, said), name, templates)
        for name, templates in pipelines
        if templates.intents & said or any(map(templates.intents.isdisjoint, templates.wordings))
    ]
    nearest = max(scored, key=lambda entry: entry[0], default=None)
    if nearest is None or nearest[0] <= NEAR_SHARE:
        return "no active pipeline handles requests like this"
    _, name, templates = nearest
    if not (blamed := _unexplained(templates, request)):
        return f"the request is not worded like any example of {name}"
    quoted = listed([f'"{word}"' for word in blamed[:MAX_WORDS_SHOWN]])
    return f"the request says {quoted}, {UNEXPLAINED.format(name)}"


def _nearness(templates: Templates, said: Set[str]) -> float:
    """Return the greatest share of any wording's words that the request has."""
    wordings = (set(filter(str.isalnum, wording)) for wording in templates.wordings)
    return max(len(said & wording) / max(len(wording), 1) for wording in wordings)


def _unexplained(templates: Templates, text: str) -> list[str]:
    """Return the words of caution, or else the one word, that keep a request from matching.

    The one word is found by deleting or replacing each unknown word in turn, and parsing again.
    """
    known = {word for word in CAUTION if set(words(word)) <= templates.follows.keys()}
    if cautious := sorted(words_among(text, CAUTION) - known, key=fold(text).find):
        return [re.findall(r"\w*n't", fold(text))[0] if w == "t" else w for w in cautious]
    for before, token in pairwise([Token(BREAK, 0, 0), *tokenize(text)[:MAX_BLAMED]]):
        if token.text.isalpha() and token.text not in templates.follows:
            usual = sorted(templates.follows.get(before.text, set()) - {BREAK})[:MAX_SUBSTITUTES]
            mended = (text[: token.start] + word + text[token.end :] for word in ["", *usual])
            if any(understand(templates, other) for other in mended):
                return [text[token.start : token.end]]
    return []
