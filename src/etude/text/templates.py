"""Matching a text against a template such as `Refund order {order_id}`, without guessing."""

import re
from collections import defaultdict
from collections.abc import Iterator, Sequence

from etude.text.lexicon import CAUTION, COURTESY, GRAMMAR, words_among
from etude.text.tokens import ALPHANUMERIC, HAN, Token, fold, has_han
from etude.text.values import NUMBER, is_plain, to_number

MAX_TEXT = 1000  # characters
MAX_VALUE = 12  # pieces, outside quotation marks

QUOTES = frozenset("\"'`")
FULL_STOPS = frozenset(".!")

_PIECE = re.compile(
    rf"[#$€£¥]?(?:{NUMBER}(?![-./@:+]?{ALPHANUMERIC})"
    rf"|{ALPHANUMERIC}+(?:[-./@:+'’]{ALPHANUMERIC}+)*)|[{HAN}]|\S"
)
_IS_CODE = re.compile(r"[\d@_]|\w\.\w\w|/.*/")
_NAMES_A_NUMBER = re.compile(r"number(?:_\d+)?")
_NAMES_A_CODE = re.compile(r"(?:\w+_)?(?:id|email|date)(?:_\d+)?")
_SMALL_WORDS = CAUTION | GRAMMAR | COURTESY

Template = Sequence[tuple[str, str | None]]
"""Pairs of literal text and the variable after it."""
TemplateValues = tuple[tuple[str, str], ...]


def pieces(text: str) -> list[Token]:
    """Return the words, whole identifiers, Chinese characters and marks of a text."""
    return [Token(fold(m.group()), m.start(), m.end()) for m in _PIECE.finditer(text)]


def is_code(piece: str) -> bool:
    """Return whether a piece is a number, an id, an address or a path, and not a word."""
    return _IS_CODE.search(piece) is not None and any(map(str.isalnum, piece))


def is_value(text: str) -> bool:
    """Return whether a text can be one value, with no qualifier or second request in it.

    It is either plain words, or names and codes: `12 partly` is a value and something more.
    """
    parts = [text[piece.start : piece.end] for piece in pieces(text)]
    if not parts or "\n" in text or not all(any(map(str.isalnum, part)) for part in parts):
        return False
    wording = "".join(part if has_han(part) else f" {part} " for part in parts if not is_code(part))
    plain = {not is_code(part) and part == part.lower() for part in parts}
    return len(plain) == 1 and not words_among(wording, _SMALL_WORDS)


def match(template: Template, text: str) -> dict[str, str] | None:
    """Return the values that make the template the text, if dynamic programming finds one way."""
    if len(text) > MAX_TEXT:
        return None
    given = pieces(text)
    while given and given[-1].text in FULL_STOPS:
        given.pop()
    literals = [[piece.text for piece in pieces(literal)] for literal, _ in template]
    while literals[-1] and literals[-1][-1] in FULL_STOPS:
        literals[-1].pop()
    ways: dict[int, list[TemplateValues]] = {0: [()]}
    for (_, name), literal, after in zip(template, literals, [*literals[1:], []], strict=True):
        quote = after[0] if after[:1] == literal[-1:] and QUOTES.intersection(after[:1]) else None
        reached: defaultdict[int, list[TemplateValues]] = defaultdict(list)
        for position, bindings in ways.items():
            start = position + len(literal)
            if [piece.text for piece in given[position:start]] != literal:
                continue
            if name is None:
                reached[start] += bindings
                continue
            for end, value in _values_at(text, given, start, quote):
                if _suits(name, value):
                    reached[end] += [(*binding, (name, value)) for binding in bindings]
        ways = {position: bindings[:2] for position, bindings in reached.items()}
    found = ways.get(len(given), [])
    if len(found) != 1:
        return None
    values = dict(reversed(found[0]))
    return values if all(fold(values[name]) == fold(value) for name, value in found[0]) else None


def _suits(name: str, value: str) -> bool:
    if _NAMES_A_NUMBER.fullmatch(name):
        return to_number(value) is not None
    return not (_NAMES_A_CODE.fullmatch(name) and is_plain(value))


def _values_at(
    text: str, given: Sequence[Token], start: int, quote: str | None
) -> Iterator[tuple[int, str]]:
    """Yield each value that can start at a piece, after its end. Quoted text is taken whole."""
    if quote:
        end = next((at for at in range(start, len(given)) if given[at].text == quote), start)
        if end > start:
            yield end, text[given[start].start : given[end - 1].end]
        return
    for end in range(start + 1, min(start + MAX_VALUE, len(given)) + 1):
        if is_value(value := text[given[start].start : given[end - 1].end]):
            yield end, value
