"""The steps of curation: planned, applied and undone.

A step holds names, versions and states. The text that it would put to use is a proposed version
like any other, so it can be reviewed, and it goes when its episodes are forgotten.
"""

import json
from typing import Literal

from sqlalchemy import Executable, Text, cast, func, insert, select, update

from etude.episodes.episode import Frozen
from etude.skills.skill import State
from etude.store.repository import Repository, reads, writes
from etude.store.schema import curations
from etude.store.versions import HistoryEntry

CurationKind = Literal["merge", "generalise", "trim", "retire", "restore"]
CurationStatus = Literal["planned", "applied", "undone", "rejected", "lapsed"]


class Terms(Frozen):
    """Which version of a skill is in use, and on what terms."""

    version: int
    digest: str
    """A number alone would not do, since it is given again after a version is erased."""
    state: State
    state_set_by: str
    held: bool


class CurationMove(Frozen):
    name: str
    before: Terms
    after: Terms


class CurationStep(Frozen):
    kind: CurationKind
    keeper: str | None
    """The skill that takes the place of the others."""
    moves: tuple[CurationMove, ...]
    """One for each skill that the step changes or rests on."""
    reason: str
    """Figures and names, and none of a skill's text."""
    needs_person: bool
    is_new: bool = False
    """Whether the keeper was made for this step."""
    status: CurationStatus = "planned"
    number: int = 0
    run: int = 0
    """Steps that were applied together share it."""
    at: float = 0
    """When it was planned or, once it has been, applied."""

    @property
    def retired(self) -> list[str]:
        return [move.name for move in self.moves if move.after.state == "retired"]

    @property
    def rewrite(self) -> CurationMove | None:
        """The move that puts new text to use."""
        moves = (m for m in self.moves if m.name == self.keeper and m.before != m.after)
        return next(moves, None)


def steps_with(field: str, value: str) -> Executable:
    """Return the query for the steps that have this field, oldest first."""
    written = json.dumps({field: value}).strip("{}")
    has_it = cast(curations.c.step, Text).contains(written, autoescape=True)
    return select(curations).where(has_it).order_by(curations.c.id)


class CurationRepository(Repository):
    """The steps of curation. `lifecycle/curation.py` plans, applies and undoes them."""

    @reads
    def load(self, *statuses: CurationStatus) -> list[CurationStep]:
        """Return the steps, oldest first. With no status named, return all of them."""
        query = select(curations).order_by(curations.c.id)
        return [step for step in self._loaded(query) if not statuses or step.status in statuses]

    @reads
    def proposing(self, name: str, version: int) -> CurationStep | None:
        """Return the planned step that this version is the text of."""
        query = steps_with("keeper", name)
        for step in self._loaded(query):
            move = step.rewrite
            if (
                step.status == "planned"
                and move
                and (move.name, move.after.version) == (name, version)
            ):
                return step
        return None

    @reads
    def next_run(self) -> int:
        return (self._db.scalar(select(func.max(curations.c.run))) or 0) + 1

    @reads
    def terms_of(self, name: str) -> Terms | None:
        if not (head := self._owner.versions.head(name)):
            return None
        digest = next(
            entry.digest
            for entry in self._owner.versions.history(name)
            if entry.version == head.version
        )
        standing = {"state": head.state, "state_set_by": head.state_set_by, "held": head.held}
        return Terms.model_validate({"version": head.version, "digest": digest} | standing)

    @reads
    def has_version(self, name: str, terms: Terms) -> bool:
        return self.entry(name, terms) is not None

    @reads
    def entry(self, name: str, terms: Terms) -> HistoryEntry | None:
        """Return the version that these terms name, unless it was erased."""
        wanted = terms.version, terms.digest
        return next(
            (e for e in self._owner.versions.history(name) if (e.version, e.digest) == wanted), None
        )

    @writes
    def save(self, step: CurationStep) -> CurationStep:
        """Store a step, and return it with its number."""
        body = step.model_dump(mode="json", exclude={"number", "run", "at"})
        row = {"run": step.run, "applied_at": step.at, "step": body}
        if step.number:
            self._db.execute(update(curations).filter_by(id=step.number), row)
            return step
        number = self._db.scalar(insert(curations).returning(curations.c.id), row)
        return step.model_copy(update={"number": number})

    def _loaded(self, query: Executable) -> list[CurationStep]:
        return [
            self._settled(CurationStep(**row.step, number=row.id, run=row.run, at=row.applied_at))
            for row in self._db.execute(query).all()
        ]

    def _settled(self, step: CurationStep) -> CurationStep:
        """Return the step as rejected, if a person has rejected its text."""
        if step.status != "planned" or not (move := step.rewrite):
            return step
        entry, head = self.entry(move.name, move.after), self._owner.versions.head(move.name)
        is_retired = step.is_new and head and head.state == "retired"
        is_rejected = is_retired or (entry and entry.mark == "rejected")
        return step.model_copy(update={"status": "rejected"}) if is_rejected else step
