"""Reading a request clause by clause, by a beam search over its clauses from left to right.

Each clause is one of a pipeline's templates, or is left over. One that is left over may be a
courtesy, or like the examples' asides. Any other is a doubt, since it may qualify the request.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from itertools import pairwise
from typing import NamedTuple

from etude.dsl.functions import Value
from etude.match.clauses import ASKING, BREAKS, POLITE, clauses_of, courtesies, is_like_asides
from etude.match.fields import fields_of, read_fields
from etude.match.slots import QUOTES, most_words, slot_value
from etude.match.templates import BREAK, QUESTION, Symbols, Templates, is_slot, statement
from etude.text.lexicon import CAUTION, words_among
from etude.text.tokens import Token, fold, has_han, stems, tokenize, words

MAX_CHARACTERS = 20_000
MAX_MOVES = 2000
MOVES_A_TOKEN = 10
MAX_WAYS = 100
"""Templates that let one clause be cut up in more ways than this say nothing about it."""
BEAM = 24
MAX_BLAMED = 40

_IDLE = re.compile(
    rf"{POLITE.pattern}|\b(?:thank you|thanks|thx|cheers"
    r"|(?:hi|hello|hey)(?: there)?|good (?:morning|afternoon|evening)"
    r"|the|my|our)\b|谢谢|[你您]好|[#:](?= ?\w)",
    re.IGNORECASE,
)
"""What may be passed over inside a clause, since it changes nothing."""

SlotSpan = tuple[str, int, int]
"""A slot, with where it starts and ends in the request."""


@dataclass(frozen=True)
class Parse:
    values: dict[str, Value]
    places: tuple[SlotSpan, ...]
    strength: tuple[int, int, bool]
    """The tokens that wordings account for, less those passed over, and if one does it alone."""
    doubts: tuple[str, ...] = ()
    """What the request does that no example did, as in `says "by Friday"`. It stops writes."""


class _Path(NamedTuple):
    position: int = 0
    symbols: Symbols = ()
    places: tuple[SlotSpan, ...] = ()
    passed_over: int = 0
    doubts: tuple[tuple[int, int], ...] = ()

    @property
    def state(self) -> str:
        return BREAK if self.symbols[-1:] in ((), (QUESTION,)) else self.symbols[-1]

    @property
    def rank(self) -> tuple[int, int, int]:
        explained = sum(symbol[0] != "{" for symbol in self.symbols)
        return -len(self.doubts), explained, -self.passed_over

    def then(self, symbol: str, position: int) -> "_Path":
        return self._replace(position=position, symbols=(*self.symbols, symbol))


def parse(templates: Templates, text: str) -> list[Parse]:
    """Return the best readings: none if no wording fits, and several if it is ambiguous."""
    if len(text) > MAX_CHARACTERS:
        return []
    fields = fields_of(text)
    if fields is None and not templates.request.is_json:
        found = _Parser(templates, _cut_up(text)).readings()
        best = max((_rank(reading) for reading in found), default=None)
        return list({repr(sorted(r.values.items())): r for r in found if _rank(r) == best}.values())
    if fields is None or not templates.request.is_json:
        return []
    values, unlike = read_fields(templates.request, fields)
    strength = (len(templates.request.fixed), 0, True)
    return [Parse(values, (), strength, tuple(unlike))] if len(unlike) < len(fields) else []


def understand(templates: Templates, text: str) -> list[Parse]:
    """Return the best readings, if they leave nothing in doubt."""
    return [reading for reading in parse(templates, text) if not reading.doubts]


def unexplained(templates: Templates, text: str) -> list[str]:
    """For a hand-back's reason: the words of caution, or the one word, in the way."""
    known = {word for word in CAUTION if set(words(word)) <= templates.follows.keys()}
    if cautious := sorted(words_among(text, CAUTION) - known, key=fold(text).find):
        return [re.findall(r"\w*n't", fold(text))[0] if w == "t" else w for w in cautious]
    for before, token in pairwise([Token(BREAK, 0, 0), *tokenize(text)[:MAX_BLAMED]]):
        if token.text.isalpha() and token.text not in templates.follows:
            usual = sorted(templates.follows.get(before.text, set()) - {BREAK})[:3]
            mended = (text[: token.start] + word + text[token.end :] for word in ["", *usual])
            if any(understand(templates, other) for other in mended):
                return [text[token.start : token.end]]
    return []


def _rank(reading: Parse) -> tuple[int, tuple[int, int, bool]]:
    return -len(reading.doubts), reading.strength


class _Text:
    """A request cut into tokens and clauses, which is the same for every pipeline."""

    def __init__(self, text: str) -> None:
        self.text, self.tokens = text, tokenize(text)
        self._starts = [token.start for token in self.tokens]
        self.breaks = {match.start() for match in BREAKS.finditer(text)}
        self.idle = {match.start(): self.token_at(match.end()) for match in _IDLE.finditer(text)}
        self.question = BREAK if ASKING.search(text) else QUESTION
        self.line_starts = {self.token_at(match.end()) for match in re.finditer("\n", text)}
        self.clauses = {self.token_at(place[0]): place for place in clauses_of(text)}

    @cached_property
    def courtesies(self) -> set[tuple[int, int]]:
        return courtesies(self.text, list(self.clauses.values()))

    def token_at(self, offset: int) -> int:
        return bisect_left(self._starts, offset)

    def ends_a_clause(self, position: int) -> bool:
        """Whether what comes before this token may be the end of a clause."""
        if position == len(self.tokens) or position in self.line_starts:
            return True
        return self.tokens[position].start in self.breaks or self.tokens[position].text == ":"


_cut_up = lru_cache(maxsize=512)(_Text)


class _Parser:
    def __init__(self, templates: Templates, cut: _Text) -> None:
        self.templates, self.cut = templates, cut
        self.moves_left = MAX_MOVES + MOVES_A_TOKEN * len(cut.tokens)
        self._values: dict[SlotSpan, Value] = {}

    def readings(self) -> list[Parse]:
        beams = {0: [_Path()]}
        for position in range(len(self.cut.tokens)):
            paths = sorted(beams.pop(position, ()), key=lambda path: path.rank, reverse=True)
            for onward in self._ways_on(position) if paths else ():
                joined = (_joined(path, onward) for path in paths[:BEAM])
                beams.setdefault(onward.position, []).extend(joined)
        ends = beams.get(len(self.cut.tokens), []) if self.moves_left > 0 else []
        return list(filter(None, map(self._reading, ends)))

    def _ways_on(self, position: int) -> list[_Path]:
        """Return each way to account for the clause that starts here."""
        cut = self.cut
        if cut.tokens[position].start in cut.breaks:
            return [_Path(position + 1)]
        ways = self._as_template(position)
        if place := cut.clauses.get(position):
            end, request = cut.token_at(place[1]), self.templates.request
            if place in cut.courtesies or is_like_asides(
                cut.text, place, request.asides, self.templates.intents
            ):
                ways.append(_Path(end, passed_over=1))
            else:
                ways.append(_Path(end, doubts=(place,)))
        return ways

    def _as_template(self, position: int) -> list[_Path]:
        stack, found = [_Path(position)], []
        while stack and self.moves_left > 0:
            self.moves_left -= 1
            path = stack.pop()
            may_end = path.position > position and self.cut.ends_a_clause(path.position)
            if may_end and (ended := self._ended(path)):
                found.append(ended)
            if path.position < len(self.cut.tokens):
                stack += self._moves(path, may_end and bool(ended))
            if len(found) > MAX_WAYS:
                self.moves_left = 0
        return found

    def _ended(self, path: _Path) -> _Path | None:
        templates, mark = self.templates, self.cut.tokens[path.position : path.position + 1]
        if path.symbols and not (
            BREAK in templates.follows[path.state] and templates.may_be_a_clause(path.symbols)
        ):
            return None
        is_marked = bool(mark) and path.position not in self.cut.line_starts
        ending = self.cut.question if is_marked and mark[0].text == "?" else BREAK
        return path.then(ending, path.position + is_marked)

    def _moves(self, path: _Path, has_ended: bool) -> Iterator[_Path]:
        token, after = self.cut.tokens[path.position], path.position + 1
        if token.start in self.cut.breaks:
            if token.text == "," and not has_ended:
                yield path._replace(position=after)
            return
        follows = self.templates.follows[path.state]
        if token.text in follows:
            yield path.then(token.text, after)
        if token.start in self.cut.idle:
            past = self.cut.idle[token.start]
            yield path._replace(position=past, passed_over=path.passed_over + 1)
        for symbol in filter(is_slot, follows):
            yield from self._fillings(path, symbol)

    def _fillings(self, path: _Path, symbol: str) -> Iterator[_Path]:
        name, following, cut = symbol[1:-1], self.templates.follows[symbol], self.cut
        start, slot_follows = cut.tokens[path.position].start, any(map(is_slot, following))
        is_quoted = cut.text[start - 1 : start] in QUOTES
        words_left = None if is_quoted else most_words(self.templates.slots[name])
        for position in range(path.position + 1, len(cut.tokens) + 1):
            last, upcoming = cut.tokens[position - 1], cut.tokens[position : position + 1]
            goes_on = slot_follows or cut.ends_a_clause(position)
            goes_on = goes_on or upcoming[0].text in following or upcoming[0].start in cut.idle
            if goes_on and self._value((name, start, last.end)) is not None:
                places = (*path.places, (name, start, last.end))
                yield path.then(symbol, position)._replace(places=places)
            if words_left is not None and upcoming:
                words_left -= upcoming[0].start > last.end or has_han(last.text)
                if words_left < 0:
                    return

    def _value(self, filling: SlotSpan) -> Value:
        if filling not in self._values:
            name, start, end = filling
            text, reserved = self.cut.text, self.templates.request.reserved
            is_free = not reserved or set(reserved).isdisjoint(stems(text[start:end]))
            slot = self.templates.slots[name]
            self._values[filling] = slot_value(slot, text, start, end) if is_free else None
            self.moves_left -= 1
        return self._values[filling]

    def _reading(self, path: _Path) -> Parse | None:
        values: dict[str, Value] = {}
        for filling in path.places:
            value = self._value(filling)
            if fold(str(values.setdefault(filling[0], value))) != fold(str(value)):
                return None
        if not self.templates.explains(path.symbols):
            return None
        exact = statement(path.symbols) in self.templates.wordings
        doubts = tuple(f'says "{self.cut.text[a:b]:.80}"' for a, b in path.doubts)
        return Parse(values, path.places, (*path.rank[1:], exact), doubts)


def _joined(path: _Path, onward: _Path) -> _Path:
    return _Path(
        onward.position,
        path.symbols + onward.symbols,
        path.places + onward.places,
        path.passed_over + onward.passed_over,
        path.doubts + onward.doubts,
    )
