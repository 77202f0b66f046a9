"""Preconditions: what stayed the same in a skill's examples, and so must stay the same."""

import json
from functools import lru_cache
from typing import Literal

from pydantic import Field, FiniteFloat

from etude.episodes.episode import Frozen
from etude.errors import EtudeError
from etude.skills.json_layout import format_json

FORMAT = 1
FILE_NAME = "preconditions.json"
"""Beside a learned program. A pipeline holds its own."""

Type = Literal["null", "boolean", "number", "text", "list", "object"]
Range = tuple[FiniteFloat | None, FiniteFloat | None]
"""The least and the greatest that are allowed. Either may be open."""


class Invariant(Frozen):
    """Of one place in a tool's results. Whatever is left out is not checked."""

    types: tuple[Type, ...] = ()
    optional: bool = False
    never_empty: bool = False
    fewest: int = 0
    """Of the items of a list."""
    includes: tuple[str, ...] = ()
    """The labels that a list always held, or the words and numbers that a text did."""
    values: tuple[str | bool | int | FiniteFloat, ...] = ()
    digests: tuple[str, ...] = ()
    """Of further values, which may be someone's own."""
    range: Range | None = None
    units: tuple[str, ...] = ()
    """How a quantity is written, as in `$#` or `# kg`."""
    patterns: tuple[str, ...] = ()
    """The punctuation of an identifier, as in `#-#`."""
    age: Range | None = None
    """In days before today."""
    words: tuple[str, ...] = ()
    """If its prose was alike, the words that many tasks had."""
    novelty: float | None = Field(default=None, ge=0, le=1)
    """The share of its words that may be new."""
    longest: int | None = None
    """In words, or in the items of a list."""


Shape = dict[str, Invariant]
"""By path: `""` is the whole result, `.items[].price` a field, and `.*` any key of a map.

A text is taken apart too: `.Status` is what follows "Status:" on a line, and `.~` the other lines.
"""


class Preconditions(Frozen):
    unknown: bool = False
    """Whether they could not be derived, so that no write is made."""
    results: dict[str, Shape] | None = None
    """By tool. A write is made only if every result so far fits, and is from one of these."""
    request: Shape | None = None
    """Of a JSON request, whose fields are checked as a result's are."""
    instructions: tuple[str, ...] | None = None
    """The system prompts under which it applies, as digests. `""` is for logs that had none."""
    descriptions: dict[str, str] = {}
    """By tool, what the offered tools said about it, as digests."""


def dump_preconditions(preconditions: Preconditions) -> bytes:
    data = {"format": FORMAT, **preconditions.model_dump(mode="json", exclude_defaults=True)}
    return format_json(data).encode()


@lru_cache(maxsize=512)
def parse_preconditions(content: bytes, place: str) -> Preconditions:
    """Return the preconditions in a file, or raise `EtudeError` naming `place`."""
    try:
        data = dict(json.loads(content))
        if data.pop("format", None) != FORMAT:
            raise ValueError(f'this Etude reads "format": {FORMAT}')
        return Preconditions.model_validate(data)
    except (TypeError, ValueError, RecursionError) as error:
        raise EtudeError(f"{place}: {error!s:.400}. Correct it, or delete it.") from None
