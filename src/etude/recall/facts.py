"""One owner's standing facts. An index never holds two users', so it cannot mix them up."""

import re
from collections.abc import Sequence

import numpy as np
from sqlalchemy import Connection, func, select

from etude.recall.collection import Collection, Document
from etude.recall.keywords import Mask
from etude.recall.ranking import Signals, rank
from etude.store.facts import load_facts
from etude.store.schema import facts

ALIKE = 0.24
"""In meaning, as "lives in Bath" is to "has moved to Rome"."""

_SUBJECT = re.compile(r"^(?:(?:the )?user(?:['’]s)? |用户的?)", re.IGNORECASE)


def without_subject(text: str) -> str:
    """Nearly every fact starts with "the user", which would make them all look alike."""
    return _SUBJECT.sub("", text)


def rank_own(signals: Signals, among: Mask, k: int) -> list[tuple[int, float]]:
    """A user has few facts, and each has few words to share, so meaning alone may bring one in."""
    found, alike = dict(rank(signals, among, k)), np.flatnonzero(among & (signals.meaning >= ALIKE))
    for row, meaning in signals.best(alike, signals.meaning[alike], k):
        found.setdefault(row, meaning / 2)
    return list(found.items())[:k]


class OwnedFacts(Collection):
    def __init__(self, owner: str) -> None:
        self.kind = f"fact-{owner}"
        self._owner = owner

    def revision(self, db: Connection) -> tuple[object, ...]:
        query = select(func.count(), func.max(facts.c.id)).where(facts.c.owner == self._owner)
        return tuple(db.execute(query).one())

    def documents(self, db: Connection) -> list[Document]:
        standing = load_facts(db, owner=self._owner, superseded_by=None)
        return [
            Document(str(f.id), "", without_subject(f.text), f.scope, digest=str(f.id))
            for f in standing
        ]

    def bodies(self, db: Connection, names: Sequence[str]) -> dict[str, str]:
        query = select(facts.c.id, facts.c.quote).where(facts.c.id.in_(list(map(int, names))))
        return {str(id): quote for id, quote in db.execute(query)}
