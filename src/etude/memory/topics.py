"""Reading what a user asks to have forgotten, and striking it from texts. Nothing here does I/O.

A request is an imperative at the start of a clause, so "don't forget that…" and "did you forget
that…" are none. Code decides this, since an erasure cannot be taken back.
"""

import re
import zlib
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass

from etude.episodes.episode import Turn
from etude.memory.wording import SENTENCE_END, frame, own_sentences, subject
from etude.recall.terms import is_pair, terms
from etude.store.facts import Fact
from etude.text import lexicon
from etude.text.clauses import is_question
from etude.text.tokens import fold

FORGOTTEN = "[forgotten]"
MAX_REQUEST = 500  # characters of a sentence. A longer one is pasted text
ROOT = 6  # letters of a stem that count, since the stemmer keeps "allergy" and "allergic" apart

_CLAUSE_START = re.compile(r"^\W*|[,;] ?| - ")


@dataclass(frozen=True)
class Topic:
    """Hashes of terms, so that one can be stored without its words. An empty one is everything."""

    words: frozenset[int] = frozenset()
    """A text on the topic has all of these."""
    pairs: frozenset[int] = frozenset()
    """Of Chinese characters. It also has one of these, or 吃素 would be found in 吃维生素."""

    @classmethod
    def of(cls, text: str, leaving_out: frozenset[str] = frozenset()) -> "Topic":
        found = terms(text).keys() - leaving_out
        pairs = set(filter(is_pair, found))
        return cls(_hashes(found - pairs), _hashes(pairs))

    def is_within(self, other: "Topic") -> bool:
        return self.words <= other.words and bool(not self.pairs or self.pairs & other.pairs)


@dataclass(frozen=True)
class ForgetRequest:
    about: str
    """In the user's words, such as "i'm vegetarian". It is empty for everything."""

    @property
    def topic(self) -> Topic:
        return Topic.of(lexicon.regex("facts.topic_filler").sub(" ", self.about))

    def matching(self, facts: Sequence[Fact]) -> list[Fact]:
        """Return the facts with all of the request's words, or else with all that tell."""
        topic = self.topic
        telling = Topic(topic.words - _hashes(frame()), topic.pairs)
        facts = [fact for fact in facts if not self._is_about_another(fact, not telling.words)]
        by_text = [(fact, Topic.of(fact.text)) for fact in facts]
        found = [fact for fact, said in by_text if topic.is_within(said)]
        if not found and telling.words:
            found = [fact for fact, said in by_text if telling.is_within(said)]
        return found or [fact for fact in facts if topic.is_within(Topic.of(fact.quote))]

    def may_mean(self, fact: Fact) -> bool:
        """Return whether a fact could be the request in other words.

        One that has some of its words, but not most, differs in the rest, as two allergies do.
        """
        telling = self.topic.words - _hashes(frame())
        shared = telling & Topic.of(fact.text).words
        differs = bool(shared) and 2 * len(shared) <= len(telling)
        return not differs and not self._is_about_another(fact, is_vague=False)

    def _is_about_another(self, fact: Fact, is_vague: bool) -> bool:
        """Return whether users speak of themselves, and the fact is about their wife or dog."""
        others = lexicon.regex("facts.others")
        if others.search(self.about) or not lexicon.regex("facts.first_person").search(self.about):
            return False
        return bool(others.search(fold(fact.text)) if is_vague else subject(fact.text))


def forget_requests(message: str) -> list[ForgetRequest]:
    return [request for sentence in own_sentences(message) for request in _requests_in(sentence)]


def struck(text: str, topics: Sequence[Topic]) -> str:
    """Return the text with a marker in place of each sentence on any of the topics."""
    if not topics:
        return text
    parts = SENTENCE_END.split(text)
    for at, part in enumerate(parts):
        if part.strip() and any(topic.is_within(Topic.of(part)) for topic in topics):
            parts[at] = FORGOTTEN
    return "".join(parts)


def without_forgotten(turns: Sequence[Turn], earlier: Iterable[Topic] = ()) -> list[Turn]:
    """Return the turns with the `earlier` topics struck, and those that the user asks to forget.

    A request strikes all before it, itself, and the reply, which tends to repeat it.
    """
    topics, kept, replies = list(earlier), list[Turn](), list[Turn]()

    def strike(turn: Turn) -> Turn:
        if not topics or turn.role == "system":
            return turn
        return turn.model_copy(update={"text": struck(turn.text, topics)})

    for turn in reversed(turns):
        replies.append(turn)
        if turn.role == "user":
            topics += [request.topic for request in forget_requests(turn.text)]
            kept += map(strike, replies)
            replies = []
    kept += map(strike, replies)
    return kept[::-1]


def _requests_in(sentence: str) -> Iterator[ForgetRequest]:
    if len(sentence) > MAX_REQUEST:
        return
    sentence = fold(sentence)
    if is_question(sentence) and not lexicon.regex("facts.may_i_ask").search(sentence):
        return
    for start in (boundary.end() for boundary in _CLAUSE_START.finditer(sentence)):
        if lexicon.regex("facts.not_meant").search(sentence[:start]):
            return
        if lexicon.regex("facts.forget_everything").match(sentence, start):
            yield ForgetRequest("")
            return
        if found := lexicon.regex("facts.forget").match(sentence, start):
            if not lexicon.regex("facts.for_a_while").search(sentence):
                yield from _listed(next(filter(None, found.groups())))
            return


def _listed(words: str) -> Iterator[ForgetRequest]:
    """Yield each thing in "I smoke and that I drink", up to where the sentence moves on."""
    parts = filter(None, map(str.strip, lexicon.regex("facts.topic_end").split(words)))
    for number, part in enumerate(parts):
        if number and not lexicon.regex("facts.next_topic").match(part):
            return
        if (request := ForgetRequest(part)).topic.words:  # "Forget I said that" names nothing
            yield request


def _hashes(found: Iterable[str]) -> frozenset[int]:
    roots = (term[:ROOT] if term.isalpha() else term for term in found)
    return frozenset(zlib.crc32(root.encode()) for root in roots)
