"""What can be searched: skills, episodes or facts, each seen as documents."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from etude.episodes.episode import Scope
from etude.store.transaction import Transaction

MAX_SUMMARY = 2_000  # characters
MAX_BODY = 20_000


@dataclass(frozen=True, slots=True)
class Document:
    name: str
    title: str
    description: str
    scope: Scope
    digest: str
    """Changes whenever the summary or the body does."""
    form: str = ""
    """Which sort it is, in a collection that has several."""

    @property
    def summary(self) -> str:
        """What it is about. Both keywords and vectors are taken from this."""
        return ". ".join(filter(None, (self.title, self.description)))[:MAX_SUMMARY]


class Collection(ABC):
    kind: str
    translates_queries = False
    """Whether a Chinese query is also asked in English, and the surer answer is taken."""

    @abstractmethod
    def revision(self, db: Transaction) -> Hashable:
        """Return a value that is cheap to get, and different whenever the documents are."""

    @abstractmethod
    def documents(self, db: Transaction) -> list[Document]: ...

    def changes(self, db: Transaction, since: Any) -> Mapping[str, Document | None] | None:
        """Return what may have come or gone since a revision, or None if only a full list tells."""
        return None

    def bodies(self, db: Transaction, names: Sequence[str]) -> dict[str, str]:
        """Return the longer texts, by name. They give keywords only, and are read only once."""
        return {}
