"""Whether a conversation's instructions are those that a skill was learned under.

Instructions are fixed text with variable stretches. A skill keeps only a template of digests, one
for each sentence, such as `1f3a09c2 77b0e5d1:0,2 *`. After a colon come the places, among the
sentence's names and numbers, that varied. A star stands for sentences that were each run's own.
"""

import hashlib
import re
from collections.abc import Collection, Sequence
from functools import lru_cache
from itertools import dropwhile
from typing import NamedTuple

from etude.episodes.episode import Turn
from etude.language.tokens import HAN
from etude.language.values import CHUNK

ANY = "*"

_SENTENCE_END = re.compile(r"\n+|(?<=[.!?])\s+|(?<=[。！？])")
_VALUE = re.compile(
    rf"(?<![^\W{HAN}])(?=[^\s{HAN}]{{0,60}}[\d@_]){CHUNK}"
    r"|(?<=\S )[A-Z][a-z]+(?: [A-Z][a-z]+)*\b"
    r"|<REDACTED[^>]{0,40}>"
)


class Sentence(NamedTuple):
    skeleton: str
    """With a mark in place of each name, number and identifier."""
    values: tuple[str, ...]

    def entry(self, free: Collection[int]) -> str:
        """Return its digest, leaving out the values at these places."""
        fixed = [value for at, value in enumerate(self.values) if at not in free]
        digest = hashlib.sha256(ascii((self.skeleton, fixed)).encode()).hexdigest()[:8]
        return f"{digest}:{','.join(map(str, sorted(free)))}" if free else digest


def instructions_in(turns: Sequence[Turn]) -> str:
    """Return every system and developer message, wherever in the conversation it stands."""
    return "\n".join(turn.text for turn in turns if turn.is_instruction)


@lru_cache(maxsize=64)
def sentences_of(instructions: str) -> tuple[Sentence, ...]:
    texts = (" ".join(text.split()) for text in _SENTENCE_END.split(instructions))
    return tuple(
        Sentence(_VALUE.sub("\0", text), tuple(_VALUE.findall(text))) for text in texts if text
    )


def fits_any(templates: Sequence[str] | None, turns: Sequence[Turn]) -> bool:
    """Whether a skill with these templates applies. With None, it applies under any.

    Many logs leave the system prompt out. A skill from those cannot know the opening one, and the
    caller's choice of library stands, but any later instruction is still new to it.
    """
    if templates is not None and "" in templates:
        since = dropwhile(lambda turn: turn.role != "user", turns)
        if not any(turn.is_instruction for turn in since):
            return True
    return templates is None or any(fits(one, instructions_in(turns)) for one in templates)


@lru_cache(maxsize=1024)
def fits(template: str, instructions: str) -> bool:
    sentences, at, may_skip = sentences_of(instructions), 0, False
    for entry in template.split():
        if entry == ANY:
            may_skip = True
            continue
        free = [int(place) for place in re.findall(r"\d{1,6}", entry.partition(":")[2])]
        places = range(at, len(sentences) if may_skip else min(at + 1, len(sentences)))
        found = next((place for place in places if sentences[place].entry(free) == entry), None)
        if found is None:
            return False
        at, may_skip = found + 1, False
    return may_skip or at == len(sentences)
