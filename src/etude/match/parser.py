"""Reading a request clause by clause, by a beam search over its clauses from left to right.

Each clause is one of a pipeline's templates, or is left over. One that is left over may be a
courtesy, or like the examples' asides. Any other is a doubt, since it may qualify the request.
"""

import re
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from typing import NamedTuple

from etude.dsl.functions import Value
from etude.match.clauses import ASKING, BREAKS, POLITE, clauses_of, courtesies, is_like_asides
from etude.match.fields import fields_of, read_fields
from etude.match.slots import QUOTES, max_words, slot_value
from etude.match.templates import BREAK, QUESTION, Symbols, Templates, is_slot, statement
from etude.text import lexicon
from etude.text.stemming import stems
from etude.text.tokens import fold, has_han, tokenize

MAX_CHARACTERS = 20_000
MAX_MOVES = 2000
MOVES_PER_TOKEN = 10
MAX_WAYS = 100
"""Templates that let one clause be cut up in more ways than this say nothing about it."""
BEAM_WIDTH = 24

_IDLE = re.compile(
    rf"{POLITE.pattern}|{lexicon.pattern('courtesy.idle')}|[#:](?= ?\w)", re.IGNORECASE
)
"""What may be passed over inside a clause, since it changes nothing."""

SlotSpan = tuple[str, int, int]
"""A slot, with where it starts and ends in the request."""


@dataclass(frozen=True)
class Parse:
    """One reading of a request: the values of its slots, and how well the wordings explain it."""

    values: dict[str, Value]
    places: tuple[SlotSpan, ...]
    strength: tuple[int, int, bool]
    """The tokens that wordings account for, less those passed over, and if one does it alone."""
    doubts: tuple[str, ...] = ()
    """What the request does that no example did, as in `says "by Friday"`. It stops writes."""


class _Path(NamedTuple):
    """A partial reading, up to the token at `position`."""

    position: int = 0
    symbols: Symbols = ()
    places: tuple[SlotSpan, ...] = ()
    passed_over: int = 0
    doubts: tuple[tuple[int, int], ...] = ()

    @property
    def state(self) -> str:
        """Return the automaton's state, which is the last symbol read."""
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
        found = _Parser(templates, _tokenized(text)).readings()
        best = max((_rank(reading) for reading in found), default=None)
        tied = (reading for reading in found if _rank(reading) == best)
        distinct = {repr(sorted(reading.values.items())): reading for reading in tied}
        return list(distinct.values())
    if fields is None or not templates.request.is_json:
        return []
    values, unlike = read_fields(templates.request, fields)
    strength = (len(templates.request.fixed), 0, True)
    return [Parse(values, (), strength, tuple(unlike))] if len(unlike) < len(fields) else []


def understand(templates: Templates, text: str) -> list[Parse]:
    """Return the best readings, if they leave nothing in doubt."""
    return [reading for reading in parse(templates, text) if not reading.doubts]


def _rank(reading: Parse) -> tuple[int, tuple[int, int, bool]]:
    return -len(reading.doubts), reading.strength


class _TokenizedRequest:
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
        """Return whether what comes before this token may be the end of a clause."""
        if position == len(self.tokens) or position in self.line_starts:
            return True
        return self.tokens[position].start in self.breaks or self.tokens[position].text == ":"


_tokenized = lru_cache(maxsize=512)(_TokenizedRequest)


class _Parser:
    def __init__(self, templates: Templates, source: _TokenizedRequest) -> None:
        self.templates, self.source = templates, source
        self.moves_left = MAX_MOVES + MOVES_PER_TOKEN * len(source.tokens)
        self._values: dict[SlotSpan, Value] = {}

    def readings(self) -> list[Parse]:
        """Return every whole reading, by beam search. Return none if it runs out of moves."""
        beams = {0: [_Path()]}
        for position in range(len(self.source.tokens)):
            paths = sorted(beams.pop(position, ()), key=lambda path: path.rank, reverse=True)
            if not paths:
                continue
            for onward in self._ways_onward(position):
                joined = (_joined(path, onward) for path in paths[:BEAM_WIDTH])
                beams.setdefault(onward.position, []).extend(joined)
        ends = beams.get(len(self.source.tokens), []) if self.moves_left > 0 else []
        return list(filter(None, map(self._reading, ends)))

    def _ways_onward(self, position: int) -> list[_Path]:
        """Return each way to account for the clause that starts here."""
        source = self.source
        if source.tokens[position].start in source.breaks:
            return [_Path(position + 1)]
        ways = self._as_template(position)
        if place := source.clauses.get(position):
            end, request = source.token_at(place[1]), self.templates.request
            if place in source.courtesies or is_like_asides(
                source.text, place, request.asides, self.templates.intents
            ):
                ways.append(_Path(end, passed_over=1))
            else:
                ways.append(_Path(end, doubts=(place,)))
        return ways

    def _as_template(self, position: int) -> list[_Path]:
        """Return each way to read a clause from here, by depth-first search of the automaton."""
        stack, found = [_Path(position)], []
        while stack and self.moves_left > 0:
            self.moves_left -= 1
            path = stack.pop()
            may_end = path.position > position and self.source.ends_a_clause(path.position)
            ended = self._ended(path) if may_end else None
            if ended:
                found.append(ended)
            if path.position < len(self.source.tokens):
                stack += self._moves(path, has_ended=ended is not None)
            if len(found) > MAX_WAYS:
                self.moves_left = 0
        return found

    def _ended(self, path: _Path) -> _Path | None:
        """Return the path with its clause closed, or None if no clause can end so."""
        templates, mark = self.templates, self.source.tokens[path.position : path.position + 1]
        if path.symbols and not (
            BREAK in templates.follows[path.state] and templates.may_be_a_clause(path.symbols)
        ):
            return None
        is_marked = bool(mark) and path.position not in self.source.line_starts
        ending = self.source.question if is_marked and mark[0].text == "?" else BREAK
        return path.then(ending, path.position + is_marked)

    def _moves(self, path: _Path, has_ended: bool) -> Iterator[_Path]:
        """Yield the path after each use of the next token: as a word, skipped, or in a slot."""
        token, after = self.source.tokens[path.position], path.position + 1
        if token.start in self.source.breaks:
            if token.text == "," and not has_ended:
                yield path._replace(position=after)
            return
        follows = self.templates.follows[path.state]
        if token.text in follows:
            yield path.then(token.text, after)
        if token.start in self.source.idle:
            past = self.source.idle[token.start]
            yield path._replace(position=past, passed_over=path.passed_over + 1)
        for symbol in filter(is_slot, follows):
            yield from self._fillings(path, symbol)

    def _fillings(self, path: _Path, symbol: str) -> Iterator[_Path]:
        """Yield the path after each stretch from here that can be the slot's value."""
        name, following, source = symbol[1:-1], self.templates.follows[symbol], self.source
        start, slot_follows = source.tokens[path.position].start, any(map(is_slot, following))
        is_quoted = source.text[start - 1 : start] in QUOTES
        words_left = None if is_quoted else max_words(self.templates.slots[name])
        for position in range(path.position + 1, len(source.tokens) + 1):
            last, upcoming = source.tokens[position - 1], source.tokens[position : position + 1]
            goes_on = slot_follows or source.ends_a_clause(position)
            goes_on = goes_on or upcoming[0].text in following or upcoming[0].start in source.idle
            if goes_on and self._value((name, start, last.end)) is not None:
                places = (*path.places, (name, start, last.end))
                yield path.then(symbol, position)._replace(places=places)
            if words_left is not None and upcoming:
                words_left -= upcoming[0].start > last.end or has_han(last.text)
                if words_left < 0:
                    return

    def _value(self, filling: SlotSpan) -> Value:
        """Return the value of a slot that this stretch fills, or None if it does not fit."""
        if filling not in self._values:
            name, start, end = filling
            text, reserved = self.source.text, self.templates.request.reserved
            is_free = not reserved or set(reserved).isdisjoint(stems(text[start:end]))
            slot = self.templates.slots[name]
            self._values[filling] = slot_value(slot, text, start, end) if is_free else None
            self.moves_left -= 1
        return self._values[filling]

    def _reading(self, path: _Path) -> Parse | None:
        """Return a path as a reading, unless a slot has two values or no wording explains it."""
        values: dict[str, Value] = {}
        for filling in path.places:
            value = self._value(filling)
            if fold(str(values.setdefault(filling[0], value))) != fold(str(value)):
                return None
        if not self.templates.explains(path.symbols):
            return None
        exact = statement(path.symbols) in self.templates.wordings
        doubts = tuple(f'says "{self.source.text[a:b]:.80}"' for a, b in path.doubts)
        return Parse(values, path.places, (*path.rank[1:], exact), doubts)


def _joined(path: _Path, onward: _Path) -> _Path:
    return _Path(
        onward.position,
        path.symbols + onward.symbols,
        path.places + onward.places,
        path.passed_over + onward.passed_over,
        path.doubts + onward.doubts,
    )
