"""Telling the blocks that tools inject into a message from the XML or HTML that a person wrote.

An injected block is an element whose name has several words, such as `<workspace_state>`. Either
that name says what a harness adds, or the block is prose on lines of its own at one end of the
message, and the person's words make no mention of it.
"""

import re
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from functools import lru_cache
from typing import Literal, NamedTuple

from etude.text import lexicon
from etude.text.tokens import has_han, name_words

Author = Literal["person", "harness", "either"]

MIN_PROSE_WORDS = 3
MAX_MENTION = 2000  # characters at each end of a request that are searched for a mention
MAX_GAP = 200  # of white space between a block and the words before it

OPENING = re.compile(r"<([A-Za-z][\w:-]{0,60})( [^<>\n]{0,200})?>")
CLOSING = re.compile(r"</([A-Za-z][\w:-]{0,60})( \w{1,30})?>")
OF_A_DOCUMENT = re.compile(r" (?:class|style|id|xmlns\S*)=")
OF_SEVERAL_WORDS = re.compile(r"[^\W_]+(?:[-_ ][^\W_]+)+")
ENDS_ITS_LINE = re.compile(r"[ \t\r]*(?:\n|\Z)")


class TextPiece(NamedTuple):
    """A stretch of a message. Where either may have written it, the person's words decide."""

    text: str
    author: Author
    name: str = ""

    def is_injected(self, words: str) -> bool:
        if self.author == "either":
            return bool(words) and not self.is_meant_by(words)
        return self.author == "harness"

    def is_meant_by(self, words: str) -> bool:
        """Return whether a person's words point at this block, or use a word of its name."""
        ends = CLOSING.sub("", OPENING.sub("", _ends_of(words)))
        stems = (word.removesuffix("s") for word in name_words(self.name) if len(word) > 2)
        return bool(lexicon.regex("blocks.pointing").search(ends)) or any(s in ends for s in stems)


class _Element(NamedTuple):
    name: str
    attributes: str
    start: int
    end: int
    body: str


def names_a_harness(name: str) -> bool:
    """Return whether a tag's name says that it holds what a harness adds, such as a reminder."""
    return _is_named("blocks.harness", name)


def pieces_of(text: str) -> list[TextPiece]:
    """Return the text, cut at each block that a harness may have written."""
    elements = list(_elements(text)) if "</" in text else []
    bounds = [0, *(bound for element in elements for bound in (element.start, element.end))]
    gaps = [text[a:b] for a, b in zip(bounds[::2], [*bounds[1::2], len(text)], strict=True)]
    worded = [at for at, gap in enumerate(gaps) if gap.strip()]
    has_pronoun = bool(elements) and lexicon.regex("blocks.pronoun").search(
        _ends_of(" ".join(gaps))
    )
    pieces, fences = [], 0
    for at, (element, before) in enumerate(zip(elements, gaps, strict=False)):
        fences += before.count("```")
        is_quoted = fences % 2 or before.endswith("`")
        is_introduced = before[-MAX_GAP:].rstrip().endswith((":", "："))
        is_named = element.name in before or element.name in gaps[at + 1]
        is_at_an_end = not worded or at < worded[0] or at >= worded[-1]
        author: Author = "person"
        if not (is_quoted or is_introduced or is_named):
            if names_a_harness(element.name):
                author = "harness"
            elif (
                is_at_an_end
                and not has_pronoun
                and _has_harness_form(element, text, is_alone=not worded)
            ):
                author = "either"
        block = text[element.start : element.end]
        pieces += [TextPiece(before, "person"), TextPiece(block, author, element.name)]
    return [piece for piece in (*pieces, TextPiece(gaps[-1], "person")) if piece.text]


def _ends_of(words: str) -> str:
    return f"{words[:MAX_MENTION]}\n{words[-MAX_MENTION:]}".lower()


def _elements(text: str) -> Iterator[_Element]:
    """Yield the outermost elements. A person who only mentions a tag does not close it."""
    closings = defaultdict(list)
    for tag in CLOSING.finditer(text):
        closings[tag[1]].append(tag)
    position = 0
    for tag in OPENING.finditer(text):
        same = closings[tag[1]]
        after = bisect_left(same, tag.end(), key=lambda closing: closing.start())
        if tag.start() >= position and after < len(same):
            closing, position = same[after], same[after].end()
            name, body = tag[1] + (closing[2] or ""), text[tag.end() : closing.start()]
            yield _Element(name, tag[2] or "", tag.start(), position, body)


def _has_harness_form(element: _Element, text: str, is_alone: bool) -> bool:
    """Return whether an element is laid out as an injected block, and not as a document."""
    starts_its_line = element.start == 0 or text[element.start - 1] == "\n"
    if not (starts_its_line and ENDS_ITS_LINE.match(text, element.end)):
        return False
    if not OF_SEVERAL_WORDS.fullmatch(element.name) or OF_A_DOCUMENT.search(element.attributes):
        return False
    body = element.body.strip()
    if body.startswith(("<", "{", "[")):  # Beside a person's words, data is theirs
        return is_alone and not _is_named("blocks.request", element.name)
    is_prose = len(body.split(maxsplit=MIN_PROSE_WORDS)) >= MIN_PROSE_WORDS or has_han(body)
    return is_prose and not _is_named("blocks.request", element.name)


@lru_cache(maxsize=512)
def _is_named(entry: str, name: str) -> bool:
    if not OF_SEVERAL_WORDS.fullmatch(name):
        return False
    return bool(lexicon.regex(entry).search(" ".join(name_words(name))))
