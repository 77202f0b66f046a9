"""Which lessons a request to a coding agent calls for. Their conditions are left to the agent."""

import re
from collections.abc import Callable, Container

from etude.episodes.episode import Scope
from etude.progress import silently
from etude.recall.embedder import load_embedder
from etude.recall.index import Index
from etude.recall.skills import ActiveSkills
from etude.store.database import Store
from etude.strategies.index import IndexedStrategy, StrategyHit, StrategyIndex
from etude.strategies.selector import Selector, authority, both_ends, first_and_last
from etude.text import lexicon
from etude.text.clauses import sentences

MAX_LESSONS = 4
MAX_STANDING = 4  # With the lessons, under the 10,000 characters that a client passes on whole
ENDS = 1000  # characters at each end of a long prompt
MAX_SENTENCES = 6

SITUATION_BAR, RECALL_BAR = 0.33, 0.44
"""Above those of `advise` and `recall`: all talk of programming is a little alike in meaning."""
SHARE_OF_BEST = 0.6

# Any request to a coding agent may hold these: "run the server" is no case of "run the tests".
_SAYS_NOTHING = lexicon.regex("rules.too_general", re.IGNORECASE)


class _ActiveLessons(ActiveSkills):
    """Without the other skills, which may be thousands."""

    kind = "lesson"
    form = "strategy"


class LessonSelector:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._by_situation, self._by_text = StrategyIndex(store), Index(store, _ActiveLessons())

    def entries(self) -> dict[str, IndexedStrategy]:
        return self._by_situation.catalogue().entries

    def refresh(self) -> None:
        self._by_situation.refresh(silently)
        self._by_text.refresh()

    def for_prompt(
        self,
        words: str,
        scope: Scope,
        is_new: Callable[[IndexedStrategy], bool] = lambda entry: True,
        without: Container[str] = (),
    ) -> list[IndexedStrategy]:
        """Return the lessons and standing rules for a prompt: by authority, then the nearest.

        Those named in `without` reach the agent in another way, and take no other's place.
        """
        selector = Selector(
            self._by_situation, scope, allows=lambda e: is_new(e) and e.name not in without
        )
        standing, _ = selector.standing(MAX_STANDING)
        lessons = []
        # With no lesson to find, the embedder need not be loaded.
        if any(not entry.is_standing for entry in selector.eligible(self.entries().values())):
            # Each sentence may ask for something else.
            parts = sentences(_SAYS_NOTHING.sub(" ", both_ends(words, ENDS)))
            parts = first_and_last(parts, MAX_SENTENCES)
            hits = [hit for part in parts for hit in self._matches(part, scope)]
            hits = [hit for hit in hits if hit.entry.name not in without]
            lessons = [hit.entry for hit in selector.recall(hits, MAX_LESSONS)]
        return sorted([*lessons, *standing], key=authority)

    def _matches(self, text: str, scope: Scope) -> list[StrategyHit]:
        """Return the lessons that are near a sentence, by their situation or by their whole text.

        A situation finds "does it compile?", and only the whole text finds "pytest hangs".
        """
        has_meaning = load_embedder(self._store.settings.embedder, self._store.folder)
        bar, recall_bar = (SITUATION_BAR, RECALL_BAR) if has_meaning else (0, 0)
        bar = max(bar, self._by_situation.bar(scope))
        alike = self._by_situation.search(text, 3 * MAX_LESSONS, scope)
        recalled = self._by_text.search(text, MAX_LESSONS, scope)
        entries = self.entries()
        hits = [hit for hit in alike if hit.likeness >= bar]
        for document, score in recalled:
            if score >= recall_bar and document.name in entries:
                hits.append(StrategyHit(entries[document.name], score))
        hits = [hit for hit in hits if _is_a_lesson(hit.entry)]
        least = SHARE_OF_BEST * max((hit.likeness for hit in hits), default=0)
        return [hit for hit in hits if hit.likeness >= least]


def _is_a_lesson(entry: IndexedStrategy) -> bool:
    return not entry.is_standing and entry.strategy.kind != "parent"
