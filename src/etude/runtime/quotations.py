"""Reading the agent's statement against one call: what it quotes, and what is left over."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

from etude.dsl.functions import Value
from etude.dsl.naming import MAX_MARK, is_identifier
from etude.episodes.episode import Call
from etude.runtime.decision_point import DecisionPoint
from etude.text import lexicon
from etude.text.assent import RESERVATIONS, without_pleasantries
from etude.text.clauses import sentences
from etude.text.lexicon import COURTESY, GRAMMAR
from etude.text.quoting import Terms, figures_in, is_number, spellings_of, terms_of
from etude.text.tokens import fold, has_han
from etude.text.values import CHUNK

VALUE = "#"
"""Stands for a value that the statement quotes."""
CENTS = 100
HAN_PHRASE = 3
"""In characters. A Chinese reservation is often two of them, as 无法 is."""

Field = tuple[str, Value]
"""A plain value, with the name that it stands under."""

_EDGE = "."
_IDLE = frozenset(terms_of(" ".join([*COURTESY, lexicon.text("assent.links")])))
_GRAMMAR = frozenset(terms_of(" ".join(GRAMMAR))) - RESERVATIONS
_YES_OR_NO = lexicon.regex("assent.yes_or_no")
_NUMBERING = re.compile(r"^[\s*#]*\d\d?(?:[.)](?=[\s*])|、)", re.MULTILINE)
_NAME = re.compile(r"(?<=[a-z,] )[A-Z][a-z]+(?: [A-Z][a-z]+)*")


@dataclass
class Leftover:
    """What a statement says besides the values of a call and of its records."""

    words: list[str] = field(default_factory=list)
    phrases: set[str] = field(default_factory=set)
    """Each reservation and number with the word after it, and how amounts are marked: `$#`."""


def leftover(point: DecisionPoint, call: Call, quotes: Collection[str]) -> Leftover:
    """Return what the call does not account for in the statement.

    Of the numbers and ids in the call's records, only those of the fields in `quotes` count.
    """
    runs = _roles(point, call, quotes)
    known = {term for run in runs for term in run} - RESERVATIONS
    phrases = {run: VALUE for run in runs if len(run) > 1}  # One may hold a "no"
    names, found = names_given(point), Leftover()
    for sentence in sentences(_NUMBERING.sub("", point.statement)):
        text = _YES_OR_NO.sub(" ", fold(sentence))
        found.phrases.update(figure.marks for figure in figures_in(text) if figure.marks)
        terms = masked(terms_of(text), phrases)
        terms = [VALUE if term in known else term for term in terms if term not in _IDLE]
        for at, term in enumerate(terms):
            if term in RESERVATIONS or is_number(term):
                found.phrases.add(_phrase_at(terms, at))
            elif term != VALUE and term not in names:
                found.words.append(term)
    return found


def wording_of(point: DecisionPoint, call: Call, quotes: Collection[str]) -> set[str]:
    """Return the statement's trigrams, with each value's role in its place: "to #recipient ."."""
    roles = _roles(point, call, quotes)
    parts = {t: role for run, role in reversed(roles.items()) for t in run if _is_telling(t)}
    given = names_given(point)
    parts |= dict.fromkeys(given, VALUE)
    fields = fields_about(point, call.arguments)
    names = given | terms_in([value for name, value in fields if "name" in name])
    found: set[str] = set()
    for sentence in sentences(without_pleasantries(_NUMBERING.sub("", point.statement), names)):
        said = (parts.get(term, term) for term in masked(terms_of(sentence), roles))
        terms = [_EDGE, *said, _EDGE]
        found.update(" ".join(terms[at : at + 3]) for at in range(len(terms) - 2))
    return found


def _roles(point: DecisionPoint, call: Call, quotes: Collection[str]) -> dict[Terms, str]:
    """Return each way to quote a value, with its argument as `#name` or its field as `#.name`."""
    given = [(f"{VALUE}{name}", value) for name, value in fields_in(call.arguments)]
    for name, value in fields_about(point, call.arguments):
        if name in quotes or not any(map(str.isdigit, str(value))):
            given.append((f"{VALUE}.{name.replace(' ', '_')}", value))
    roles: dict[Terms, str] = {}
    for role, value in given:
        for run in spellings_of(value):
            roles.setdefault(run, role)
    return roles


def _is_telling(term: str) -> bool:
    """Return whether a part of a value may stand for the whole, as "lamp" does for "desk lamp"."""
    return not has_han(term) and term not in _GRAMMAR and term not in RESERVATIONS


def names_given(point: DecisionPoint) -> set[str]:
    """Return the terms of the names that the user gave, and no record has."""
    return set(terms_of(" ".join(_NAME.findall("\n".join(point.said))))) - terms_in_results(point)


def _phrase_at(terms: Sequence[str], at: int) -> str:
    """Return a term with the next word of substance, which says what it denies or counts."""
    length = HAN_PHRASE if has_han(terms[at]) else 2
    return " ".join([term for term in terms[at:] if term not in _GRAMMAR][:length])


def masked(terms: Terms, marks: Mapping[Terms, str]) -> list[str]:
    """Return the terms with its mark in place of each of these runs, the longest first."""
    lengths = sorted(set(map(len, marks)), reverse=True)
    found, at = [], 0
    while at < len(terms):
        run = next((terms[at : at + n] for n in lengths if terms[at : at + n] in marks), ())
        found.append(marks[run] if run else terms[at])
        at += len(run) or 1
    return found


def fields_about(point: DecisionPoint, arguments: Value) -> list[Field]:
    """Return the values of the records that some arguments are about, with their sums."""
    wanted = {str(value) for _, value in fields_in(arguments) if spellings_of(value)}
    found: list[Field] = []
    for calls in point.records.values():
        fields = list(fields_in(_about(calls, wanted)))
        found += [*fields, *_worked_out(fields)]
    return found


def _worked_out(fields: Sequence[Field]) -> Iterator[Field]:
    """Yield the sum of each field's amounts, and each that may be in cents as a whole unit."""
    amounts = defaultdict(list)
    for name, value in fields:
        if type(value) in (int, float) and not is_identifier(name, value):
            amounts[name].append(value)
    for name, own in amounts.items():
        yield name, round(sum(own), 2)
        cents = (value for value in own if isinstance(value, int) and value >= CENTS)
        yield from ((f"{name} in hundreds", value / CENTS) for value in cents)


def _about(data: Value, wanted: set[str]) -> Value:
    """Return the data without each item that has less of what is wanted than a sibling has.

    So of a customer's orders, only the one that a call names is left.
    """
    if isinstance(data, dict) and len(data) > 1 and all(is_identifier("", key) for key in data):
        data = [{"id": key, "": value} for key, value in data.items()]
    if isinstance(data, dict):
        return {key: _about(value, wanted) for key, value in data.items()}
    if not isinstance(data, list):
        return data
    held = [wanted.intersection(str(value) for _, value in fields_in(item)) for item in data]
    kinds = set(map(frozenset, held))
    return [
        _about(item, wanted)
        for item, own in zip(data, held, strict=True)
        if not any(own < other for other in kinds)
    ]


def fields_in(data: Value, name: str = "") -> Iterator[Field]:
    """Yield each plain value with its field's name. A long text gives its ids and names."""
    if isinstance(data, dict):
        for key, value in data.items():
            yield from fields_in(value, name if is_identifier("", key) or not key else key)
    elif isinstance(data, list):
        for value in data:
            yield from fields_in(value, name)
    elif isinstance(data, str) and len(data) > MAX_MARK:
        yield from ((name, chunk) for chunk in re.findall(CHUNK, data) if not chunk.islower())
    else:
        yield name, data


def terms_in_results(point: DecisionPoint) -> set[str]:
    """Return the terms of every record in the conversation."""
    return terms_in([value for _, value in fields_in(list(point.records.values()))])


def terms_in(values: Sequence[Value]) -> set[str]:
    return {term for value in values for run in spellings_of(value) for term in run}
