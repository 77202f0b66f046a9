"""Finding the active skills that bear on a text."""

import hashlib
import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from etude.episodes.episode import Scope, applies
from etude.recall.collection import Collection, Document
from etude.recall.index import Index
from etude.skills.skill import Form, Skill
from etude.store.database import Store
from etude.store.transaction import Transaction
from etude.text.decoding import decode_text


@dataclass(frozen=True)
class Match:
    name: str
    score: float
    """Up to 1. Higher is a closer match."""
    description: str


class ActiveSkills(Collection):
    kind = "skill"
    translates_queries = True
    form: Form | None = None
    """If given, only skills of this form."""

    def revision(self, db: Transaction) -> Hashable:
        return db.skills.revision()

    def documents(self, db: Transaction, names: Sequence[str] | None = None) -> list[Document]:
        rows = db.catalogue.offered(names, self.form)
        return [
            Document(name, _title(name), text, scope, _digest(name, text, digest), form)
            for name, text, scope, digest, form in rows
        ]

    def changes(self, db: Transaction, since: Any) -> dict[str, Document | None] | None:
        if (names := self._changed(db, since)) is None:
            return None
        return dict.fromkeys(names) | {
            document.name: document for document in self.documents(db, names)
        }

    def bodies(self, db: Transaction, names: Sequence[str]) -> dict[str, str]:
        return db.catalogue.main_texts(names)

    def _changed(self, db: Transaction, since: Any) -> list[str] | None:
        return db.skills.changed_since(since)


class SkillIndex:
    def __init__(self, store: Store) -> None:
        self._index = Index(store, ActiveSkills())

    def search(self, text: str, k: int, scope: Scope, form: str = "") -> list[Match]:
        found = self._index.search(text, k, scope, form=form)
        return [Match(skill.name, score, skill.description) for skill, score in found]

    def listing(self, scope: Scope) -> list[Document]:
        """Return every skill that a model may be offered in a scope."""
        return [skill for skill in self._index.documents() if applies(skill.scope, scope)]


class _WithTrial(ActiveSkills):
    trial: Skill | None = None

    def revision(self, db: Transaction) -> Hashable:
        return db.skills.revision(), self.trial and (self.trial.name, self.trial.description)

    def documents(self, db: Transaction, names: Sequence[str] | None = None) -> list[Document]:
        documents = super().documents(db, names)
        if not (trial := self.trial):
            return documents
        digest = _digest(trial.name, trial.description, trial.digest)
        return [
            replace(document, description=trial.description, digest=digest)
            if document.name == trial.name
            else document
            for document in documents
        ]

    def bodies(self, db: Transaction, names: Sequence[str]) -> dict[str, str]:
        bodies = super().bodies(db, names)
        if self.trial and self.trial.name in bodies:
            bodies[self.trial.name] = decode_text(self.trial.files["SKILL.md"], errors="replace")
        return bodies

    def _changed(self, db: Transaction, since: Any) -> list[str] | None:
        seen, last_trial = since
        tried = [last_trial[0]] if last_trial else []
        if self.trial:
            tried.append(self.trial.name)
        return None if (names := db.skills.changed_since(seen)) is None else [*names, *tried]


class TrialIndex:
    """Recall as it would be with another version of one skill."""

    def __init__(self, store: Store) -> None:
        self._skills = _WithTrial()
        self._index = Index(store, self._skills)

    def names(self, text: str, k: int, scope: Scope, trial: Skill | None) -> list[str]:
        self._skills.trial = trial
        return [skill.name for skill, _ in self._index.search(text, k, scope)]

    def close(self) -> None:
        """Take the last trial out of the stored index."""
        if self._skills.trial:
            self._skills.trial = None
            self._index.refresh()


def _title(name: str) -> str:
    return re.sub(r"[-_]", " ", name)


def _digest(*parts: str) -> str:
    return hashlib.sha256("\0".join(parts).encode()).hexdigest()[:32]
