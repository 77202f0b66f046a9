"""Reading a request by a pipeline's grammar, so that every word of it is explained."""

import re
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cache
from itertools import pairwise

from etude.dsl.functions import Value
from etude.language.lexicon import CAUTION, words_among
from etude.language.tokens import Token, fold, tokenize, words
from etude.match.slots import slot_value
from etude.match.templates import BREAK, BREAKS, QUESTION, Grammar, Symbols, is_slot, statement

MAX_TOKENS = 2000
MAX_CHARACTERS = 20_000
MAX_MOVES = 20_000
MAX_WAYS = 100
"""Wordings that let a request be cut up in more ways than this say nothing about it."""
MAX_BLAMED = 40

_ASKING = re.compile(r"\b(?:can|could|would) you\b|请|麻烦", re.IGNORECASE)
_IDLE = re.compile(
    rf"{_ASKING.pattern}|\b(?:thank you|thanks|thx|please|pls|kindly|cheers"
    r"|(?:hi|hello|hey)(?: there)?|good (?:morning|afternoon|evening)"
    r"|the|my|our)\b|谢谢|[你您]好|[#:](?= ?\w)",
    re.IGNORECASE,
)
"""What may be passed over, since it changes nothing."""


@dataclass(frozen=True)
class Reading:
    values: dict[str, Value]
    places: tuple[tuple[str, int, int], ...]
    """Each slot, with where it starts and ends in the request."""
    strength: tuple[int, int, bool]
    """The tokens that wordings account for, less those passed over, and if one does it alone."""


@dataclass(frozen=True)
class _Path:
    position: int = 0
    state: str = BREAK
    symbols: Symbols = ()
    places: tuple[tuple[str, int, int], ...] = ()
    passed_over: int = 0

    def then(self, symbol: str, position: int) -> "_Path":
        state = BREAK if symbol == QUESTION else symbol
        return replace(self, position=position, state=state, symbols=(*self.symbols, symbol))


def understand(grammar: Grammar, text: str) -> list[Reading]:
    """The best readings: none if a word is unexplained, and several if it is ambiguous."""
    if len(text) > MAX_CHARACTERS:
        return []
    found = list(_Reader(grammar, text).readings())
    best = max((reading.strength for reading in found), default=None)
    return list({repr(sorted(r.values.items())): r for r in found if r.strength == best}.values())


def unexplained(grammar: Grammar, text: str) -> list[str]:
    """For a hand-back's reason: the words of caution, or the one word, in the way."""
    known = {word for word in CAUTION if set(words(word)) <= grammar.follows.keys()}
    if cautious := sorted(words_among(text, CAUTION) - known, key=fold(text).find):
        return [re.findall(r"\w*n't", fold(text))[0] if w == "t" else w for w in cautious]
    if len(tokens := tokenize(text)) > MAX_TOKENS:
        return []
    for before, token in pairwise([Token(BREAK, 0, 0), *tokens[:MAX_BLAMED]]):
        if token.text.isalpha() and token.text not in grammar.follows:
            usual = sorted(grammar.follows.get(before.text, set()) - {BREAK})[:3]
            mended = (text[: token.start] + word + text[token.end :] for word in ["", *usual])
            if any(understand(grammar, other) for other in mended):
                return [text[token.start : token.end]]
    return []


class _Reader:
    def __init__(self, grammar: Grammar, text: str) -> None:
        self.grammar, self.text, self.tokens = grammar, text, tokenize(text)
        self.breaks = {match.start() for match in BREAKS.finditer(text)}
        self.idle = {match.start(): match.end() for match in _IDLE.finditer(text)}
        self.question = BREAK if _ASKING.search(text) else QUESTION
        self.value = cache(lambda name, *place: slot_value(grammar.slots[name], text, *place))

    def readings(self) -> list[Reading]:
        stack = [_Path()] if len(self.tokens) <= MAX_TOKENS else []
        ends: list[_Path] = []
        for _ in range(MAX_MOVES):
            if len(ends) > MAX_WAYS:
                break
            if not stack:
                return list(filter(None, map(self._reading, ends)))
            path = stack.pop()
            if path.position < len(self.tokens):
                stack += self._moves(path)
            elif self._may_break(path):
                ends.append(path)
        return []

    def _may_break(self, path: _Path) -> bool:
        return path.state == BREAK or BREAK in self.grammar.follows[path.state]

    def _moves(self, path: _Path) -> Iterator[_Path]:
        token, after = self.tokens[path.position], path.position + 1
        if token.start in self.breaks or token.text == ":":
            if self._may_break(path):
                yield path.then(self.question if token.text == "?" else BREAK, after)
            elif token.text == ",":
                yield replace(path, position=after)
            if token.start in self.breaks:
                return
        if token.text in self.grammar.follows[path.state]:
            yield path.then(token.text, after)
        if token.start in self.idle:
            past = sum(other.end <= self.idle[token.start] for other in self.tokens)
            yield replace(path, position=past, passed_over=path.passed_over + 1)
        for symbol in filter(is_slot, self.grammar.follows[path.state]):
            yield from self._fillings(path, symbol)

    def _fillings(self, path: _Path, symbol: str) -> Iterator[_Path]:
        name, following = symbol[1:-1], self.grammar.follows[symbol]
        start, slot_follows = self.tokens[path.position].start, any(map(is_slot, following))
        for position, last in enumerate(self.tokens[path.position :], path.position + 1):
            goes_on = slot_follows or all(
                token.text in (*following, ":")
                or token.start in self.breaks
                or token.start in self.idle
                for token in self.tokens[position : position + 1]
            )
            if goes_on and self.value(name, start, last.end) is not None:
                places = (*path.places, (name, start, last.end))
                yield replace(path.then(symbol, position), places=places)

    def _reading(self, path: _Path) -> Reading | None:
        values: dict[str, Value] = {}
        for name, start, end in path.places:
            value = self.value(name, start, end)
            if fold(str(values.setdefault(name, value))) != fold(str(value)):
                return None
        if not self.grammar.explains(path.symbols):
            return None
        explained = sum(symbol[0] != "{" for symbol in path.symbols)
        exact = statement(path.symbols) in self.grammar.wordings
        return Reading(values, path.places, (explained, -path.passed_over, exact))
