"""A library in service: its kill switch, and how its skills are faring."""

import time
from collections import Counter
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from etude.errors import EtudeError
from etude.lifecycle.monitor import suspensions
from etude.location import shown
from etude.store.audits import AuditCounts
from etude.store.database import Store, library_exists, writing_unopened

if TYPE_CHECKING:
    from etude.library.opened import OpenLibrary

MAX_CAUSES = 3


@dataclass(frozen=True)
class SkillHealth:
    audits: AuditCounts = field(default_factory=AuditCounts)
    hand_backs: dict[str, int] = field(default_factory=dict)
    """The commonest causes, in words, with how many uses ended so. The commonest is first."""
    suspension: str | None = None

    def lines(self) -> list[str]:
        """Return a sentence about its audits and one about its hand-backs, where it has any."""
        lines, audits = [], self.audits
        if audits.total:
            agreed = f"{audits.same:,} of {audits.total:,}"
            lines.append(f"Audits: the model made the same writes in {agreed}.")
        if self.hand_backs:
            causes = ", ".join(f"{cause} ({count:,})" for cause, count in self.hand_backs.items())
            lines.append(f"Hand-backs: {causes}.")
        return lines


@dataclass(frozen=True)
class Operations:
    paused_at: float | None
    """In seconds since 1970. None if the library is not paused."""
    skills: dict[str, SkillHealth]
    """By name, for those that were audited, have handed back or are suspended."""
    writes: dict[str, int]
    """In the last hour, by tool, for those that have an hourly limit."""


def set_paused(location: str, is_paused: bool) -> bool:
    """Pause or resume a library, and return whether that is a change.

    It reads neither the settings nor `skills/`, so that no fault there can disable the switch.
    """
    if not library_exists(location):
        raise EtudeError(f"There is no library at {shown(location)}. Name one with --library.")
    with writing_unopened(location) as db:
        return db.controls.set_paused(is_paused, time.time())


def settings_problem(location: str) -> str | None:
    """Return why a library cannot be opened, which stops Etude as a pause does."""
    try:
        Store(location)
    except EtudeError as error:
        return str(error)
    return None


def is_paused(opened: "OpenLibrary") -> bool:
    return opened.store.controls.paused_at() is not None


def operations_at(location: str) -> Operations | None:
    """Return the state of the library at a location, or None if there is none."""
    return operations_of(Store(location)) if library_exists(location) else None


def operations_of(store: Store) -> Operations:
    with store.reading() as db:
        audits, causes, suspended = db.audits.counts(), db.uses.causes(), suspensions(db)
        skills = {
            name: SkillHealth(
                audits.get(name, AuditCounts()),
                _commonest(causes.get(name, Counter())),
                suspended.get(name),
            )
            for name in sorted({*audits, *causes, *suspended})
        }
        writes = db.controls.writes_in_last_hour(time.time())
        return Operations(db.controls.paused_at(), skills, writes)


def health_of(store: Store, name: str) -> SkillHealth:
    return operations_of(store).skills.get(name, SkillHealth())


def _commonest(causes: Counter[str]) -> dict[str, int]:
    return {name.lower().replace("_", " "): count for name, count in causes.most_common(MAX_CAUSES)}
