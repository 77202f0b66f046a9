"""Finding strategies by their situation: what they are for, and not what they say to do."""

import hashlib
import math
import re
from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

import numpy as np

from etude.episodes.episode import Scope, applies
from etude.progress import Progress
from etude.recall.collection import Collection, Document
from etude.recall.embedder import load_embedder
from etude.recall.index import Index
from etude.recall.keywords import Mask
from etude.recall.ranking import Signals
from etude.skills.skill import PERSON
from etude.skills.strategy import ALWAYS, FILE_NAME, Stored, parse_strategy, stored
from etude.store.database import Store
from etude.store.transaction import Transaction
from etude.strategies.parse import is_about_length
from etude.text import lexicon
from etude.text.amounts import limit_in
from etude.text.clauses import is_negative, telling_words, without_speaker
from etude.text.moods import MOODS, Mood
from etude.text.tokens import fold, has_han

KEYWORD_WEIGHT = 0.15
OTHER_LANGUAGE = 0.7
"""In a library of two languages, the one that the user speaks is preferred."""
LOWEST_BAR, BAR_PER_TENFOLD, FEW = 0.19, 0.062, 4
"""The likeness that chance seldom reaches. It rises with the number of strategies."""
GLOSSED = 0.8
"""An embedder that reads Chinese through a dictionary finds all of it less alike."""
CLOSE = 0.55
"""A likeness at which two phrases say much the same."""
AS_GOOD = 0.88
"""Of the best likeness."""

_EMPTY_VERB = re.compile(rf"^(?:{lexicon.pattern('situations.empty_verb')})")
_ABOUT_THE_AGENT = lexicon.regex("situations.about_the_agent")
_WAYS_TO_ASK = telling_words(lexicon.text("situations.ways_to_ask"))
_MOOD_LINKS = telling_words(lexicon.text("situations.mood_links"))


@dataclass(frozen=True)
class IndexedStrategy:
    strategy: Stored
    scope: Scope
    stored_at: float
    is_vouched_for: bool
    """Whether a person wrote or approved it."""
    situation: str
    moods: tuple[Mood, ...]
    """Those that are the whole of its situation."""
    version: int = 0

    @property
    def name(self) -> str:
        return self.strategy.name

    @property
    def priority(self) -> int:
        return self.strategy.priority or 0

    @cached_property
    def topic(self) -> frozenset[str]:
        """The situation's content words: equal for "asks for a refund" and "wants a refund"."""
        about = telling_words(self.situation) - _WAYS_TO_ASK or {self.situation}
        return frozenset(about | ({"not"} if is_negative(self.situation) else set()))

    @property
    def is_standing(self) -> bool:
        return self.strategy.when == ALWAYS

    @property
    def is_goal(self) -> bool:
        """Whether it is a goal of the conversation, which competes with others and lasts."""
        in_talk = self.strategy.channel in (None, "conversation")
        return self.strategy.kind == "goal" and in_talk and not self.is_standing

    @cached_property
    def action_words(self) -> frozenset[str]:
        return frozenset(telling_words(self.strategy.do))

    @property
    def watches_length(self) -> bool:
        return is_about_length(self.strategy.when)


@dataclass(frozen=True)
class StrategyHit:
    entry: IndexedStrategy
    likeness: float
    """From 0 to about 1."""
    leads: bool = False
    """Whether it is close to the text, and about as close as any."""


@dataclass
class StrategyCatalogue:
    """The active strategies, with those that are found in other ways than by likeness."""

    entries: dict[str, IndexedStrategy] = field(default_factory=dict)
    standing: list[IndexedStrategy] = field(default_factory=list)
    by_mood: list[IndexedStrategy] = field(default_factory=list)
    by_length: list[IndexedStrategy] = field(default_factory=list)
    about_itself: list[IndexedStrategy] = field(default_factory=list)
    """Those whose situation is something that "you" do."""
    sizes: Counter[frozenset[tuple[str, str]]] = field(default_factory=Counter)
    """By scope."""
    scripts: set[bool] = field(default_factory=set)
    """Whether some are in Chinese, and whether some are not."""


class ActiveStrategies(Collection):
    kind = "strategy"

    def __init__(self) -> None:
        self.catalogue = StrategyCatalogue()
        self._read: dict[tuple[str, float, str], tuple[IndexedStrategy, Document, bool]] = {}

    def revision(self, db: Transaction) -> int:
        return db.skills.revision()

    def documents(self, db: Transaction) -> list[Document]:
        new, read = StrategyCatalogue(), {}
        for name, at, author, approver, scope, content, version in db.catalogue.offered_files(
            FILE_NAME
        ):
            key = name, at, approver
            if not (known := self._read.get(key)):
                strategy = stored(parse_strategy(content, name), name)
                when = situation_of(strategy.when)
                is_vouched_for = PERSON in (author, approver)
                entry = IndexedStrategy(
                    strategy, scope, at, is_vouched_for, when, moods_in(when), version
                )
                known = entry, _document(entry), entry.watches_length
            entry, _, watches_length = read[key] = known
            new.entries[name] = entry
            new.sizes[frozenset(scope.items())] += 1
            new.scripts.add(has_han(entry.situation))
            if entry.is_standing:
                new.standing.append(entry)
            if entry.moods:
                new.by_mood.append(entry)
            if watches_length:
                new.by_length.append(entry)
            said = fold(entry.strategy.when)
            if entry.is_vouched_for and entry.situation != said and _ABOUT_THE_AGENT.match(said):
                new.about_itself.append(entry)
        self.catalogue, self._read = new, read
        return [document for _, document, _ in read.values()]


class StrategyIndex:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._collection = ActiveStrategies()
        self._index = Index(store, self._collection, _rank)

    def catalogue(self) -> StrategyCatalogue:
        """Return the active strategies of every scope. This needs no embedder."""
        self._index.documents()
        return self._collection.catalogue

    def search(
        self, text: str, k: int, scope: Scope, form: str = "", said: str = ""
    ) -> list[StrategyHit]:
        """Return the nearest strategies, however far. `form` is "goal", "how" or "standing".

        If the text is not the user's own, `said` is, and shows which language they speak.
        """
        ranked = self._index.search(text, k, scope, form=form)
        known, is_chinese = self._collection.catalogue, has_han(said or text)
        other = OTHER_LANGUAGE if is_chinese in known.scripts else 1
        found = [
            (entry, likeness * (1 if has_han(entry.situation) == is_chinese else other))
            for document, likeness in ranked
            if (entry := known.entries.get(document.name))
        ]
        found.sort(key=lambda pair: -pair[1])
        least = max(CLOSE, AS_GOOD * found[0][1]) if found else CLOSE
        return [StrategyHit(entry, likeness, likeness >= least) for entry, likeness in found]

    def bar(self, scope: Scope, text: str = "") -> float:
        """Return the likeness to a text that a strategy needs."""
        sizes = self._collection.catalogue.sizes.items()
        size = sum(count for labels, count in sizes if applies(dict(labels), scope))
        bar = LOWEST_BAR + BAR_PER_TENFOLD * math.log10(max(size / FEW, 1))
        return bar * self.reach(text) if size else bar

    def reach(self, text: str) -> float:
        """Return the likeness that a text reaches, as a share of what English would."""
        if not has_han(text):
            return 1
        embedder = load_embedder(self._store.settings.embedder, self._store.folder)
        return GLOSSED if embedder and embedder.legibility(text) < 1 else 1

    def refresh(self, progress: Progress) -> None:
        self._index.refresh(progress)


def situation_of(when: str) -> str:
    """Return a "when" without its speaker, and without any limit, which is checked apart."""
    text = without_speaker(re.sub(r"^(?:when(?:ever)?|if) ", "", fold(when)))
    text, limit = _EMPTY_VERB.sub("", text), limit_in(text)
    return (text.replace(limit.text, "").strip() if limit else "") or text


def moods_in(situation: str) -> tuple[Mood, ...]:
    """Return the moods that are the whole of a situation."""
    named = tuple(mood for mood in MOODS if mood.names.search(situation))
    for mood in named:
        situation = mood.names.sub(" ", situation)
    return named if named and telling_words(situation) <= _MOOD_LINKS else ()


def _document(entry: IndexedStrategy) -> Document:
    strategy = entry.strategy
    form = "standing" if entry.is_standing else "goal" if strategy.kind == "goal" else "how"
    text = strategy.words if entry.is_standing else entry.situation
    digest = hashlib.sha256(f"{entry.name}\0{text}".encode(errors="replace")).hexdigest()[:32]
    return Document(entry.name, "", text, entry.scope, digest, form)


def _rank(signals: Signals, among: Mask, k: int) -> list[tuple[int, float]]:
    """Rank by meaning, and a little by keywords: a message seldom has its situation's words."""
    keywords = signals.summary.cosine
    likeness = signals.meaning + KEYWORD_WEIGHT * keywords if signals.legibility else keywords
    rows = np.flatnonzero(among & (likeness > 0))
    return signals.best(rows, likeness[rows], k)
