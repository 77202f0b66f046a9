"""What one round of learning leaves to the next: its results, and whether another is due."""

import time
from collections.abc import Collection, Mapping, Sequence

from sqlalchemy import Connection, bindparam, delete, insert, select

from etude.store.columns import insert_new
from etude.store.schema import counters, derived, jobs

UNLEARNED, BEGUN, ENDED, ERASURES = "unlearned", "rounds begun", "rounds ended", "erasures"

_VALUE = select(counters.c.value).where(counters.c.name == bindparam("name"))


class Outdated(Exception):
    """Episodes were erased or skills learned while a round ran, so it must start again."""


def note_news(db: Connection) -> None:
    """The episodes have changed. It seldom writes, so that writers seldom conflict over it."""
    if not _count(db, UNLEARNED):
        _set(db, UNLEARNED, 1)


def has_news(db: Connection) -> bool:
    """Whether the episodes have changed since the start of the last round that ended."""
    return bool(_count(db, UNLEARNED)) or _count(db, ENDED) < _count(db, BEGUN)


def begin_round(db: Connection) -> int:
    number = _count(db, BEGUN) + _count(db, UNLEARNED)
    _set(db, BEGUN, number)
    _set(db, UNLEARNED, 0)
    return number


def end_round(db: Connection, number: int) -> None:
    _set(db, ENDED, max(number, _count(db, ENDED)))


def erasures(db: Connection) -> int:
    return _count(db, ERASURES)


def check_no_erasure(db: Connection, erasures_at_start: int) -> None:
    if erasures(db) != erasures_at_start:
        raise Outdated


def erase_derived(db: Connection) -> None:
    """All of it can be derived again, so none of it need say which episodes it quotes."""
    db.execute(delete(derived))
    db.execute(delete(jobs).where(jobs.c.is_derived))
    _set(db, ERASURES, erasures(db) + 1)


def load_derived(db: Connection, keys: Sequence[str]) -> dict[str, bytes]:
    query = select(derived.c.body).where(derived.c.key == bindparam("key"))
    return {key: body for key in keys if (body := db.scalar(query, {"key": key}))}


def save_derived(db: Connection, results: Mapping[str, tuple[str, bytes]]) -> None:
    """By key, the learner and what it found."""
    rows = [
        {"key": key, "learner": learner, "stored_at": time.time(), "body": body}
        for key, (learner, body) in results.items()
    ]
    insert_new(db, derived, rows)


def drop_derived(db: Connection, learners: Sequence[str], used: Collection[str], at: float) -> None:
    """What a round that began at that time had no use for."""
    c = derived.c
    old: Sequence[str] = db.scalars(
        select(c.key).where(c.learner.in_(learners), c.stored_at < at)
    ).all()
    if rows := [{"old": key} for key in old if key not in used]:
        db.execute(delete(derived).where(c.key == bindparam("old")), rows)


def _count(db: Connection, name: str) -> int:
    return int(db.scalar(_VALUE, {"name": name}) or 0)


def _set(db: Connection, name: str, value: int) -> None:
    db.execute(delete(counters).where(counters.c.name == name))
    db.execute(insert(counters), {"name": name, "value": value})
