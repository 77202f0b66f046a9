"""The audits: tasks whose writes were left to the model, and whether it made the skill's."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from sqlalchemy import bindparam, func, insert, select, update

from etude.store.columns import batches
from etude.store.repository import Repository, reads, writes
from etude.store.schema import audits, versions
from etude.store.uses import Use

Agreement = Literal["same", "partly", "different"]
"""Whether the model made Etude's calls, only some of them or others besides, or none."""

_IS_COMPARED = audits.c.agreement.is_not(None)
_AMONG = select(*audits.c["key", "skill", "agreement"]).where(  # It runs for each request
    audits.c.key.in_(bindparam("keys", expanding=True))
)


@dataclass(frozen=True)
class AuditCounts:
    """A skill's audits, over all its versions."""

    same: int = 0
    partly: int = 0
    different: int = 0

    @property
    def total(self) -> int:
        return self.same + self.partly + self.different


class AuditRepository(Repository):
    @writes
    def add_turn(self, key: str, position: int, forgone: Use, now: float) -> None:
        """Add a turn that a skill would have made to its audit, which the first turn opens.

        `position` rises from turn to turn, so a retried turn is not counted again.
        """
        c, skill = audits.c, {"skill": forgone.skill, "version": forgone.version}
        if not self._db.scalar(select(versions.c.version).filter_by(**skill)):
            return  # It has been erased since.
        cost = {
            "turns": 1,
            "input_tokens": forgone.input_tokens,
            "output_tokens": forgone.output_tokens,
        }
        if self._db.scalar(select(c.id).filter_by(key=key)):
            sums = {name: c[name] + more for name, more in cost.items()}
            later = update(audits).where(c.key == key, c.position < position)
            self._db.execute(later.values(position=position, **sums))
        else:
            row = {"key": key, "position": position, "at": now, **skill, **cost}
            self._db.execute(insert(audits), row)

    @writes
    def set_agreement(self, key: str, agreement: Agreement) -> None:
        self._db.execute(update(audits).filter_by(key=key).values(agreement=agreement))

    @reads
    def among(self, keys: Sequence[str]) -> dict[str, tuple[str, Agreement | None]]:
        """Return the skill and the agreement so far of each audit with one of these keys."""
        rows = (row for part in batches(keys) for row in self._db.execute(_AMONG, {"keys": part}))
        return {key: (skill, agreement) for key, skill, agreement in rows}

    @reads
    def last_id(self, name: str) -> int:
        return self._db.scalar(select(func.max(audits.c.id)).filter_by(skill=name)) or 0

    @reads
    def last_disagreed(self, name: str) -> bool:
        c = audits.c
        latest = select(c.agreement).where(c.skill == name, _IS_COMPARED).order_by(c.id.desc())
        return self._db.scalar(latest.limit(1)) not in (None, "same")

    @reads
    def disagreements(self, name: str, after: int, limit: int) -> tuple[list[bool], int]:
        """Return whether each of the latest audits disagreed, oldest first, and how many precede.

        Only those with ids above `after` count.
        """
        c = audits.c
        own = (c.skill == name, c.id > after, _IS_COMPARED)
        latest = select(c.agreement).where(*own).order_by(c.id.desc()).limit(limit)
        faults = [agreement != "same" for agreement in self._db.scalars(latest)][::-1]
        count = self._db.scalar(select(func.count()).where(*own)) or 0
        return faults, count - len(faults)

    @reads
    def counts(self) -> dict[str, AuditCounts]:
        """Return the counts of each skill that has been audited, by its name."""
        c = audits.c
        query = select(c.skill, c.agreement, func.count()).where(_IS_COMPARED)
        found: dict[str, dict[str, int]] = defaultdict(dict)
        for name, agreement, count in self._db.execute(query.group_by(c.skill, c.agreement)):
            found[name][agreement] = count
        return {name: AuditCounts(**counts) for name, counts in found.items()}
