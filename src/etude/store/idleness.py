"""What trimming has to know: when skills were used, and when they could have been."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable

from sqlalchemy import Connection, func, select

from etude.episodes.episode import Scope, applies
from etude.skills.skill import Skill
from etude.store.schema import episodes, evidence, provenance, skills, uses, versions
from etude.store.skills import IN_USE, of_version
from etude.store.versions import set_finding

EXPORTED = "exported"

ScopeLabel = tuple[str, str]


class Occasions:
    """The conversations in which some skill of a form was used, so that Etude was looking."""

    def __init__(self, db: Connection) -> None:
        c = uses.c
        query = select(versions.c.form, c.thread, c.scope, c.at).join(versions, of_version(uses))
        self._by_label: defaultdict[tuple[str, ScopeLabel | None], list[tuple[float, Scope]]]
        self._by_label = defaultdict(list)
        self._times: dict[tuple[str, frozenset[ScopeLabel]], list[float]] = {}
        seen = set()
        for form, thread, scope, at in db.execute(query.where(c.way != "run").order_by(c.at)):
            if (form, thread) not in seen:
                seen.add((form, thread))
                for label in (None, *scope.items()):
                    self._by_label[form, label].append((at, scope))

    def count(self, form: str, scope: Scope, since: float) -> int:
        """Of those in which a skill of this scope applied."""
        key = form, frozenset(scope.items())
        if key not in self._times:
            fewest = min((self._by_label[form, one] for one in (None, *scope.items())), key=len)
            self._times[key] = [at for at, labels in fewest if applies(scope, labels)]
        return len(self._times[key]) - bisect_left(self._times[key], since)


def times_used(db: Connection) -> dict[str, list[float]]:
    """By name, oldest first. A use that the holdout withheld shows that it was wanted."""
    found = defaultdict(list)
    for name, at in db.execute(select(uses.c.skill, uses.c.at).order_by(uses.c.at)):
        found[name].append(at)
    return dict(found)


def settled_at(db: Connection) -> dict[str, float]:
    """When each version in use was written or, if later, last gained an episode.

    Those that came through `skills/` are left out: their uses are in a teammate's library.
    """
    sourced = provenance.join(episodes, episodes.c.id == provenance.c.episode)
    newest = select(func.max(episodes.c.stored_at)).select_from(sourced)
    columns = skills.c.name, versions.c.created_at, newest.where(of_version(provenance)).label("at")
    query = select(*columns).select_from(skills.join(versions))
    rows = db.execute(query.where(IN_USE, versions.c.via != "pull"))
    return {name: max(written, learned or 0) for name, written, learned in rows}


def note_export(db: Connection, written: Iterable[Skill]) -> None:
    known = exported(db)
    present = set(map(tuple, db.execute(select(versions.c.skill, versions.c.version))))
    for skill in written:
        if skill.name not in known and (skill.name, skill.version) in present:
            set_finding(db, skill.name, skill.version, EXPORTED, {})


def exported(db: Connection) -> set[str]:
    """The skills of which any version has been written where a client reads it."""
    return set(db.scalars(select(evidence.c.skill).where(evidence.c.kind == EXPORTED)))
