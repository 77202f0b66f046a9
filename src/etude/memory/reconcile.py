"""Deciding what a new text is to the stored ones: the one step for lessons, strategies and facts.

The model only names a relation. It writes nothing, so each stored text keeps one author.
"""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel

from etude.llm.models import BadReply, Models
from etude.llm.questions import Question, Role
from etude.llm.work import Asking, answered
from etude.text.tokens import fold

NEAREST = 4
"""How many stored texts to ask recall for."""

ReconcileChange = Literal["add", "agree", "update", "remove"]
CHANGES: dict[str, ReconcileChange] = {
    "different": "add",
    "same": "agree",
    "improves": "update",
    "contradicts": "remove",
}


@dataclass(frozen=True)
class ReconcileVerdict:
    change: ReconcileChange
    """`update`: the new text should take the stored one's place. `remove`: it speaks against it."""
    target: int | None = None
    """The position of that stored text. None for `add`."""


class ReconcileComparison(BaseModel):
    reason: str
    closest: int
    relation: Literal["different", "same", "improves", "contradicts"]


def reconcile(
    models: Models, new: str, nearest: Sequence[str], sources: frozenset[str] = frozenset()
) -> ReconcileVerdict:
    """Return what a new text is to the nearest. No model is asked about a repeat, or with none.

    A reply that cannot be used means `add`, which loses nothing. `sources` are the episodes that
    any of the texts came from. Raises ModelError if the model is out of reach or of budget.
    """
    return answered(reconciling(new, nearest, "learner", sources), models)


def reconciling(
    new: str, nearest: Sequence[str], role: Role, sources: frozenset[str] = frozenset()
) -> Asking[ReconcileVerdict]:
    """`reconcile`, for work that yields its questions."""
    marks = list(map(fingerprint, nearest))
    if fingerprint(new) in marks:
        return ReconcileVerdict("agree", marks.index(fingerprint(new)))
    if not nearest:
        return ReconcileVerdict("add")

    def check(reply: ReconcileComparison) -> str | None:
        is_known = reply.relation == "different" or 1 <= reply.closest <= len(nearest)
        return None if is_known else f"closest must be a number from 1 to {len(nearest)}"

    stored = "\n".join(f"{n}. {' '.join(text.split())}" for n, text in enumerate(nearest, 1))
    data = {"stored": stored, "new": new}
    try:
        reply: ReconcileComparison = yield Question(
            "reconcile", role, data, ReconcileComparison, check, sources=sources
        )
    except BadReply:
        return ReconcileVerdict("add")
    change = CHANGES[reply.relation]
    return ReconcileVerdict(change, None if change == "add" else reply.closest - 1)


def fingerprint(text: str) -> str:
    """Return a hash that is equal for texts that differ only in case, spacing or a final stop."""
    plain = " ".join(fold(text).split()).rstrip(".")
    return hashlib.sha256(plain.encode(errors="replace")).hexdigest()[:16]
