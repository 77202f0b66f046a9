"""Which words of a text are someone's own, since too few tasks and users had them.

It is the thresholding that k-anonymity uses, by term. A term is a word, a number of three digits or
more, a code, an email address, or a pair that may be a name: `Ann Lee`, `ann_lee` or `李安`.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Iterator, Set
from dataclasses import dataclass, field
from functools import lru_cache
from itertools import compress, pairwise

from pydantic import JsonValue

from etude.episodes.episode import Episode
from etude.text import lexicon
from etude.text.lexicon import is_content
from etude.text.stemming import singular, stems, uninflected
from etude.text.tokens import HAN, fold, has_han
from etude.text.values import CAPITALISED, CHUNK, DATE, EMAIL

MIN_TASKS = 3
"""So many tasks, of so many users, must have had a term for it to be no one's own."""
MIN_DIGITS = 3
IDENTIFYING_DIGITS = 5
"""A phone number, a postcode or an account's id has at least this many."""
MAX_ATTEMPTS = 5
"""Runs that open and end alike, and take more routes than this, are more than one task."""
NEARLY_ALL = 0.8
"""An identifier that this share of a skill's episodes had is the procedure's, and no person's."""
FEW_TERMS = 200
"""So few are quicker to look for, one by one, than a text is to cut into words."""

_Routes = defaultdict[object, dict[frozenset[str], int]]
"""For each request and last call, the sets of calls seen so far, numbered."""

_USER_FIELD = lexicon.regex("fields.user", re.IGNORECASE)
_CHUNK = re.compile(CHUNK)
_NAMES = re.compile(rf"[A-Z][a-z]+ {CAPITALISED}")
_HAN_RUN = re.compile(f"[{HAN}]+")
_ESCAPE = re.compile(r"\\+(?:u([0-9a-fA-F]{4})|[nrt])")


@dataclass
class _Mentions:
    """Where one term stood."""

    episodes: set[str] = field(default_factory=set)
    tasks: set[object] = field(default_factory=set)
    speakers: set[object] = field(default_factory=set)


def terms_in(text: str) -> set[str]:
    """Return the terms of a text, folded and in the singular."""
    text = _unescaped(text)
    terms = set[str]().union(*map(_terms_of_chunk, set(_CHUNK.findall(fold(text)))))
    for name in set(_NAMES.findall(text)):
        pairs = pairwise(name.lower().split())
        terms.update(" ".join(pair) for pair in pairs if all(map(is_content, pair)))
    for run in _HAN_RUN.findall(text) if has_han(text) else ():
        terms.update(filter(is_content, run))
        terms.update("".join(pair) for pair in pairwise(run) if all(map(is_content, pair)))
    return terms


def is_identifier(term: str) -> bool:
    """Return whether a term may lead to one person, however many tasks were about them."""
    is_long = sum(map(str.isdigit, term)) >= IDENTIFYING_DIGITS
    return "@" in term or (is_long and not re.match(rf"{DATE}|\d+\.\d+$", term))


def texts_of(episode: Episode) -> Iterator[str]:
    """Yield all the text in an episode that a learner may see."""
    yield from (turn.text for turn in episode.turns)
    for call in episode.calls:
        yield from (call.name, call.result or "", *strings_in(call.arguments))
    for tool in episode.tools:
        yield from (tool.name, tool.description, *strings_in(tool.parameters))
    yield from strings_in(episode.goal.model_dump(mode="json") if episode.goal else None)
    yield from (*episode.scope.values(), episode.task_id or "", episode.source)


def said_in(episode: Episode) -> Iterator[str]:
    """Yield the instructions and the user's words. A result may list every customer's name."""
    return (turn.text for turn in episode.turns if turn.role != "assistant")


def user_of(episode: Episode) -> str | None:
    """Return the user that the log names: by a label, or in an argument such as `customer_id`."""
    if "user" in episode.scope:
        return episode.scope["user"]
    arguments = (pair for call in episode.calls for pair in call.arguments.items())
    named = (value for name, value in arguments if _USER_FIELD.search(f".{name}"))
    return next((str(value) for value in named if isinstance(value, str | int)), None)


class TermCounts:
    """Which episodes, tasks and users had each term. A word is followed only until it is common."""

    def __init__(
        self,
        terms: Set[str] | None,
        episodes: Iterable[tuple[str, Episode]],
        texts: Callable[[Episode], Iterable[str]] = texts_of,
        names: Set[str] = frozenset(),
    ) -> None:
        """Count these terms, or with None all that there are. `episodes` come with their ids.

        Identifiers, and the terms that are `names`, are followed to the end.
        """
        self._mentions: defaultdict[str, _Mentions] = defaultdict(_Mentions)
        self._counted: set[str] = set()
        self.speakers = MIN_TASKS
        """How many must have had a term: fewer, where most episodes are from one or two users.

        A library with one user is that person's own, so there only tasks are counted.
        """
        common: set[str] = set()
        left = None if terms is None else set(terms)
        users: Counter[str | None] = Counter()
        routes: _Routes = defaultdict(dict)
        for id, episode in episodes:
            if left is not None and not left:
                return
            self._counted.add(id)
            task, user = _task_of(episode, routes), user_of(episode)
            users[user] += 1
            text = "\n".join(texts(episode))
            for term in _terms_had(text) - common if left is None else _terms_among(left, text):
                mentions = self._mentions[term]
                mentions.episodes.add(id)
                mentions.tasks.add(task)
                mentions.speakers.add(user or episode.conversation or task)
                if self._is_common(mentions) and not (term in names or is_identifier(term)):
                    common.add(term)
                    if left:
                        left.remove(term)
        if users.pop(None, 0) < users.total():
            self.speakers = min(MIN_TASKS, len(users))

    @property
    def terms(self) -> Set[str]:
        """Those that some episode had."""
        return self._mentions.keys()

    def rare(
        self, terms: Set[str], among: Set[str] | None = None, fewest: int = MIN_TASKS
    ) -> set[str]:
        """Return the terms that too few tasks or users had, one of them `among` these episodes.

        A term that no episode had is Etude's own word, or a model's.
        """
        return {
            term
            for term in terms
            if term in self._mentions
            if not self._is_common(self._mentions[term], fewest)
            if among is None or not among.isdisjoint(self._mentions[term].episodes)
        }

    def personal(
        self, terms: Set[str], sources: Set[str], names: Set[str] = frozenset()
    ) -> set[str]:
        """Return the identifiers and `names` that only some of a skill's sources had."""
        stored = self._counted & sources
        return {
            term
            for term in self.terms & {*filter(is_identifier, terms), *names}
            if 0 < len(stored & self._mentions[term].episodes) < NEARLY_ALL * len(stored)
        }

    def _is_common(self, mentions: _Mentions, fewest: int = MIN_TASKS) -> bool:
        speakers = min(fewest, self.speakers)
        return len(mentions.tasks) >= fewest and len(mentions.speakers) >= speakers


def strings_in(data: JsonValue) -> Iterator[str]:
    """Yield the keys and the values of some data, as text."""
    if isinstance(data, dict):
        yield from data
    if isinstance(data, dict | list):
        for item in data.values() if isinstance(data, dict) else data:
            yield from strings_in(item)
    elif data is not None:
        yield str(data)


def _task_of(episode: Episode, routes: _Routes) -> object:
    """Return what is equal for attempts at one task, which ask the same and end on one call."""
    if episode.task_id:
        return episode.task_id
    keys = [call.key for call in episode.calls]
    ends = (episode.task, *keys[-1:])
    number = routes[ends].setdefault(frozenset(keys), len(routes[ends]))
    return ends, number // MAX_ATTEMPTS


def _terms_among(wanted: Set[str], text: str) -> set[str]:
    """Return the wanted terms that a text had. For a few, only likely lines are cut up."""
    if len(wanted) <= FEW_TERMS:
        text = _unescaped(text)
        lines, folded = text.split("\n"), fold(text)
        starts = [start for start in map(_start_of, wanted) if start in folded]
        if not starts:
            return set()
        may_hold = re.compile("|".join(map(re.escape, starts))).search
        text = "\n".join(compress(lines, map(may_hold, folded.split("\n"))))
    return _terms_had(text) & wanted


@lru_cache(maxsize=1024)
def _start_of(term: str) -> str:
    """Return what each inflection of a term begins with: "cities" and "city" share "cit"."""
    first = term.partition(" ")[0]
    return first.removesuffix("y") or first


def _unescaped(text: str) -> str:
    """Return a text without the escapes of JSON, in which a result may be."""
    return _ESCAPE.sub(lambda found: chr(int(found[1], 16)) if found[1] else "\n", text)


def _terms_had(text: str) -> set[str]:
    """Return its terms, with their stems and parts, which a learner may keep in their place."""
    terms = terms_in(text)
    return terms.union(*map(_parts_of, terms))


@lru_cache(maxsize=65536)
def _parts_of(term: str) -> frozenset[str]:
    parts = [uninflected(term)] if term.isalpha() else stems(term)
    return frozenset(filter(_says_something, parts))


@lru_cache(maxsize=65536)
def _terms_of_chunk(chunk: str) -> frozenset[str]:
    runs = (singular(run) if run.isalpha() else run for run in re.split(r"[\W_]+", chunk))
    codes = (code for code in re.split("[/:@]", chunk) if any(map(str.isdigit, code)))
    terms = set(filter(_says_something, [*runs, *codes, *re.findall(EMAIL, chunk)]))
    for pair in pairwise(chunk.split("_")):  # as in a user's id, ann_lee_4471
        if all(word.isalpha() and is_content(word) for word in pair):
            terms.add(" ".join(pair))
    return frozenset(terms)


def _says_something(term: str) -> bool:
    if term.isalpha():
        return len(term) > 1 and is_content(term)
    return len(term) >= MIN_DIGITS
