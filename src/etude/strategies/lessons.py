"""Which lessons a request to a coding agent calls for. Their conditions are left to the agent."""

import re
from collections.abc import Callable

from etude.episodes.episode import Scope, applies
from etude.progress import silently
from etude.recall.embedder import load_embedder
from etude.recall.index import Index
from etude.recall.skills import ActiveSkills
from etude.store.database import Store
from etude.strategies.index import IndexedStrategy, StrategyIndex
from etude.text.clauses import sentences

MAX_LESSONS = 4
MAX_STANDING = 4  # With the lessons, under the 10,000 characters that a client passes on whole
ENDS = 1000  # characters at each end of a long prompt, where a request stands beside a pasted log
MAX_SENTENCES = 6

SITUATION_BAR, RECALL_BAR = 0.33, 0.44
"""Above those of `advise` and `recall`: all talk of programming is a little alike in meaning."""
SHARE_OF_BEST = 0.6

# Any request to a coding agent may hold these: "run the server" is no case of "run the tests".
_SAYS_NOTHING = re.compile(r"(?i)\b(?:run|code|project)\b|运行|代码|项目")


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
    ) -> list[IndexedStrategy]:
        """By priority, then a person's before a learner's, then the nearest."""
        new = [one for one in self.entries().values() if applies(one.scope, scope) and is_new(one)]
        standing = [entry for entry in new if entry.is_standing]
        standing.sort(key=lambda entry: (*_authority(entry), -entry.stored_at))
        near = self._near(words, scope) if len(new) > len(standing) else []
        found = filter(is_new, near[:MAX_LESSONS])
        return sorted([*found, *standing[:MAX_STANDING]], key=_authority)

    def _near(self, words: str, scope: Scope) -> list[IndexedStrategy]:
        """Nearest first. Each sentence may ask for something else."""
        words = words if len(words) <= 2 * ENDS else f"{words[:ENDS]}\n{words[-ENDS:]}"
        parts, half = sentences(_SAYS_NOTHING.sub(" ", words)), MAX_SENTENCES // 2
        parts = parts if len(parts) <= MAX_SENTENCES else [*parts[:half], *parts[-half:]]
        best: dict[str, float] = {}
        for part in parts:
            found = self._matches(part, scope)
            least = SHARE_OF_BEST * max((score for _, score in found), default=0)
            for name, score in found:
                if score >= max(least, best.get(name, 0)):
                    best[name] = score
        entries = self.entries()
        return [entries[n] for n in sorted(best, key=lambda name: -best[name]) if n in entries]

    def _matches(self, text: str, scope: Scope) -> list[tuple[str, float]]:
        """A situation finds "does it compile?", and only the whole text finds "pytest hangs"."""
        has_meaning = load_embedder(self._store.settings.embedder, self._store.folder)
        bar, recall_bar = (SITUATION_BAR, RECALL_BAR) if has_meaning else (0, 0)
        bar = max(bar, self._by_situation.bar(scope))
        alike = self._by_situation.search(text, 3 * MAX_LESSONS, scope)
        recalled = self._by_text.search(text, MAX_LESSONS, scope)
        found = [(one.entry.name, one.likeness) for one in alike if one.likeness >= bar]
        found += [(one.name, score) for one, score in recalled if score >= recall_bar]
        entries = self.entries()
        return [(name, score) for name, score in found if _is_a_lesson(entries.get(name))]


def _is_a_lesson(entry: IndexedStrategy | None) -> bool:
    return entry is not None and not entry.is_standing and entry.strategy.kind != "parent"


def _authority(entry: IndexedStrategy) -> tuple[int, bool]:
    return -(entry.strategy.priority or 0), not entry.is_vouched_for
