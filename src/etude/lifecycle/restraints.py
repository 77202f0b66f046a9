"""What the library knows, and a request does not show, that keeps a pipeline from writing.

That is a rule which a person taught, a user's own preference, and what was said and done
earlier in the conversation.
"""

import re
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import lru_cache

from etude.episodes.episode import Call, Episode, Scope, applies
from etude.episodes.redaction import Redactor
from etude.errors import EtudeError
from etude.match.definitions import stems_in, verb_of
from etude.runtime.causes import Cause
from etude.runtime.runnable import Runnable
from etude.runtime.stepper import HandBack
from etude.skills.strategy import parse_strategy
from etude.store.approvals import StoredRule
from etude.store.database import Store
from etude.store.preferences import stored_preferences
from etude.text import lexicon
from etude.text.tokens import fold
from etude.tools.policy import Policy

MAX_EARLIER_TASKS = 200

_DENIAL = re.compile(rf"{lexicon.pattern('negation.word')}|{lexicon.pattern('negation.pronoun')}")


class TaughtRules:
    """The rules that people taught, by their words. They are loaded again when a skill changes.

    Only a model can follow a rule. So a learned pipeline makes no write that one speaks of, until a
    person has approved the pipeline with that rule in place.
    """

    def __init__(self, store: Store) -> None:
        self._store = store
        self._loaded: tuple[int | None, dict[str, list[StoredRule]]] = None, {}

    def against(self, skill: Runnable, policy: Policy) -> list[StoredRule]:
        """Return the rules, of any scope, that stop a pipeline's writes."""
        verbs = _verbs_of(skill, policy)
        if not verbs:
            return []
        by_word = self._by_word()
        speaking = [rule for verb in sorted(verbs) for rule in by_word.get(verb, ())]
        read_at = self._last_read(skill) if speaking else 0
        return [rule for rule in speaking if rule.taught_at > read_at]

    def _last_read(self, skill: Runnable) -> float:
        """Return when a person last approved or edited a pipeline. Their own is never stopped."""
        approved_at = self._store.approvals.latest(skill.name)
        if skill.is_learned:
            return approved_at
        head = self._store.versions.head(skill.name)
        if not (head and head.learner):
            return float("inf")
        history = self._store.versions.history(skill.name)
        return max([approved_at, *(e.created_at for e in history if e.version == skill.version)])

    def objection(
        self, skill: Runnable, scope: Scope, policy: Policy, conversation: str | None = None
    ) -> HandBack | None:
        """Return a hand-back if a rule, or this user's own preference, speaks of its writes.

        No approval lifts a preference, since the operator has not read it.
        """
        for rule in self.against(skill, policy):
            if applies(rule.scope, scope):
                reason = (
                    f"the strategy {rule.name} speaks of what {skill.name} writes. "
                    f"If the two agree, run `etude approve {skill.name}`"
                )
                return HandBack(reason, cause=Cause.TAUGHT_OTHERWISE)
        if not (verbs := _verbs_of(skill, policy)):
            return None
        for preference in stored_preferences(self._store.facts, scope, conversation):
            if not verbs.isdisjoint(stems_in(preference.text)):
                reason = f"a preference of this user speaks of what {skill.name} writes"
                return HandBack(reason, cause=Cause.TAUGHT_OTHERWISE)
        return None

    def _by_word(self) -> dict[str, list[StoredRule]]:
        revision = self._store.skills.revision()
        if revision != self._loaded[0]:
            by_word = defaultdict(list)
            for rule in self._store.approvals.rules():
                for word in _words_of(rule.content):
                    by_word[word].append(rule)
            self._loaded = revision, by_word
        return self._loaded[1]


def _verbs_of(skill: Runnable, policy: Policy) -> set[str]:
    return {verb_of(tool) for tool in skill.tools if policy.is_write(tool)}


@lru_cache(maxsize=20_000)
def _words_of(content: bytes) -> frozenset[str]:
    try:
        strategy = parse_strategy(content, "")
    except EtudeError:  # It is in no prompt either
        return frozenset()
    return stems_in(" ".join([strategy.words, strategy.when, strategy.do]))


@dataclass(frozen=True)
class EarlierTasks:
    """The stored episodes of one conversation, which the caller may have left out of this turn."""

    episodes: Sequence[Episode] = ()
    redactor: Redactor | None = None

    @classmethod
    def of(cls, store: Store, conversation: str | None, scope: Scope) -> "EarlierTasks":
        if conversation is None:
            return cls()
        ids = store.episodes.ids_in(conversation, scope, MAX_EARLIER_TASKS)
        return cls(list(store.episodes.load(ids)), store.redactor()) if ids else cls()

    def repeat(self, write: Call) -> HandBack | None:
        """Return a hand-back if this very write was made before, and did not fail."""
        key = self.redactor.call(write).key if self.redactor else write.key
        made = (call for episode in self.episodes for call in episode.calls)
        if any(call.key == key and call.result is not None and not call.failed for call in made):
            reason = f"{write.name} was called with these arguments earlier in the conversation"
            return HandBack(reason, cause=Cause.WRITE_REPEATED)
        return None

    def denial(self) -> HandBack | None:
        """Return a hand-back if a request that no pipeline explained denied anything."""
        for episode in self.episodes:
            was_explained = bool(episode.goal and episode.goal.skill)
            if not was_explained and (denied := _DENIAL.search(fold(episode.task))):
                reason = f'an earlier request said "{denied[0]}", and may bear on this one'
                return HandBack(reason, cause=Cause.UNCLEAR_REQUEST)
        return None
