"""Whether a conversation's instructions are those that a skill was learned under.

Instructions are fixed text with variable stretches. A skill keeps only a template of digests, one
for each sentence, such as `1f3a09c2 77b0e5d1:0,2 *`. After a colon come the places, among the
sentence's names and numbers, that varied, as in `2`. An amount has its range, `2=1..700`, and
`2=full` takes a full name or an id, but no bare word. A star stands for sentences that were each
run's own, and a plus for such sentences with no word that denies or restricts.
"""

import hashlib
import re
from collections.abc import Mapping, Sequence
from functools import lru_cache
from itertools import dropwhile
from typing import NamedTuple

from etude.episodes.episode import Turn
from etude.episodes.harness import OPENING_TAG, OWN_TAG
from etude.text.lexicon import CAUTION, words_among
from etude.text.tokens import HAN
from etude.text.values import CAPITALISED, CHUNK, to_number

ANY = "*"
ANY_PLAIN = "+"
FULL_NAME = "full"

_PLACE = re.compile(rf"(\d{{1,6}})(?:=({FULL_NAME}|\d+(?:\.\d+)?\.\.\d+(?:\.\d+)?))?")
_SENTENCE_END = re.compile(r"\n+|(?<=[.!?])\s+|(?<=[。！？])")
_VALUE = re.compile(
    rf"(?<![^\W{HAN}])(?=[^\s{HAN}]{{0,60}}[\d@_]){CHUNK}"
    rf"|(?<=\S ){CAPITALISED}\b"
    r"|<REDACTED[^>]{0,40}>"
)


class Sentence(NamedTuple):
    skeleton: str
    """With a mark in place of each name, number and identifier."""
    values: tuple[str, ...]

    @property
    def is_plain(self) -> bool:
        return not words_among(self.skeleton, CAUTION)

    def entry(self, free: Mapping[int, str]) -> str:
        """Return its digest without the values at these places, each of which may have bounds."""
        fixed = [value for at, value in enumerate(self.values) if at not in free]
        digest = hashlib.sha256(ascii((self.skeleton, fixed)).encode()).hexdigest()[:8]
        places = (f"{at}={free[at]}" if free[at] else str(at) for at in sorted(free))
        return f"{digest}:{','.join(places)}" if free else digest

    def fits(self, entry: str) -> bool:
        """Return whether it has an entry's digest, and values within the entry's bounds."""
        free = {int(at): bounds for at, bounds in _PLACE.findall(entry.partition(":")[2])}
        return self.entry(free) == entry and all(
            _is_within(value, free[at]) for at, value in enumerate(self.values) if free.get(at)
        )


def _is_within(value: str, bounds: str) -> bool:
    if bounds == FULL_NAME:
        return not value.isalpha()
    low, high = map(float, bounds.split(".."))
    return (number := to_number(value)) is not None and low <= number <= high


def instructions_in(turns: Sequence[Turn]) -> str:
    """Return every system and developer message, wherever in the conversation it stands."""
    return "\n".join(turn.text for turn in turns if turn.is_instruction)


@lru_cache(maxsize=64)
def sentences_of(instructions: str) -> tuple[Sentence, ...]:
    """Return each sentence as its fixed text and its values."""
    texts = (" ".join(text.split()) for text in _SENTENCE_END.split(instructions))
    return tuple(
        Sentence(_VALUE.sub("\0", text), tuple(_VALUE.findall(text))) for text in texts if text
    )


def fits_any(templates: Sequence[str] | None, turns: Sequence[Turn]) -> bool:
    """Return whether a skill with these templates applies. With None, it applies under any.

    Many logs leave the system prompt out. A skill from those cannot know the opening one, and the
    caller's choice of library stands, but a later instruction, or a harness's, is still new to it.
    """
    if templates is not None and "" in templates:
        since = dropwhile(lambda turn: turn.role != "user", turns)
        tags = (OPENING_TAG.match(turn.text) for turn in turns if turn.is_instruction)
        is_injected = any(tag and tag[1] != OWN_TAG for tag in tags)
        if not is_injected and not any(turn.is_instruction for turn in since):
            return True
    return templates is None or any(
        fits(template, instructions_in(turns)) for template in templates
    )


@lru_cache(maxsize=1024)
def fits(template: str, instructions: str) -> bool:
    """Return whether instructions fit a template, by greedy wildcard matching over sentences."""
    sentences, at, wildcard = sentences_of(instructions), 0, None
    for entry in template.split():
        if entry in (ANY, ANY_PLAIN):
            wildcard = entry
            continue
        places = range(at, len(sentences))
        found = next((place for place in places if sentences[place].fits(entry)), None)
        if found is None or not _may_skip(wildcard, sentences[at:found]):
            return False
        at, wildcard = found + 1, None
    return _may_skip(wildcard, sentences[at:])


def _may_skip(wildcard: str | None, sentences: Sequence[Sentence]) -> bool:
    if wildcard == ANY_PLAIN:
        return all(sentence.is_plain for sentence in sentences)
    return wildcard == ANY or not sentences
