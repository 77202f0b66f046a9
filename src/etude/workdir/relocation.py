"""When a project's folder is moved or renamed with its library, the `project` labels go along.

`skills/` names a project by a relative path, so it only has to be read again. Episodes that stayed
behind would teach each skill a second time, whatever a person had decided about it.
"""

from dataclasses import replace
from pathlib import Path

from etude.store.database import Store
from etude.store.transaction import Transaction
from etude.workdir.records import home_of


def follow_move(store: Store) -> None:
    if store.url:  # Its working copies are in many places.
        return
    home = home_of(store.folder)
    with store.reading() as db:
        if db.checkouts.home() == home:
            return
    with store.writing() as db:
        if (old := db.checkouts.home()) and old != home:
            db.checkouts.clear_stamps()
            for summary in db.episodes.summaries():
                if (project := Path(summary.scope.get("project", ""))).is_relative_to(old):
                    label = str(home / project.relative_to(old))
                    db.arrivals.rescope(summary.id, {**summary.scope, "project": label})
            for name in db.clearances.private():
                _move_private_skill(db, name, old, home)
        db.checkouts.set_home(home)


def _move_private_skill(db: Transaction, name: str, old: Path, home: Path) -> None:
    """Give the new label to a skill that has no folder from which to read it."""
    skill, head = db.skills.find(name), db.versions.head(name)
    project = skill.scope.get("project", "")
    if head and Path(project).is_relative_to(old):
        label = str(home / Path(project).relative_to(old))
        moved = db.versions.add(replace(skill, scope={**skill.scope, "project": label}), "learning")
        db.versions.set_sources(moved, db.skills.sources_of(skill))
        key = head.key and head.key.replace(project, label)
        db.versions.move_head(head, replace(head, version=moved.version, key=key))


def has_moved(store: Store) -> bool:
    """Return whether the library has moved since it was last used."""
    return store.checkouts.home() not in (None, home_of(store.folder))
