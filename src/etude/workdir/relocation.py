"""When a project's folder is moved or renamed with its library, the `project` labels go along.

`skills/` names a project by a relative path, so it only has to be read again. Episodes that stayed
behind would teach each skill a second time, whatever a person had decided about it.
"""

import os
from pathlib import Path

from sqlalchemy import Connection, delete, insert, select, update

from etude.lifecycle.outcomes import rescope
from etude.store.database import Store
from etude.store.episodes import summaries
from etude.store.schema import checkouts, keys
from etude.workdir.records import home_of

_HOME = keys.c.name == "home"


def follow_move(store: Store) -> None:
    if store.url:  # Its working copies are in many places.
        return
    home = home_of(store.folder)
    with store.reading() as db:
        if _last_home(db) == home:
            return
    with store.writing() as db:
        if (old := _last_home(db)) and old != home:
            db.execute(update(checkouts).where(checkouts.c.stamp.is_not(None)).values(stamp=""))
            for summary in summaries(db):
                if (project := Path(summary.scope.get("project", ""))).is_relative_to(old):
                    label = str(home / project.relative_to(old))
                    rescope(db, summary.id, {**summary.scope, "project": label})
        db.execute(delete(keys).where(_HOME))
        db.execute(insert(keys).values(name="home", value=os.fsencode(home)))


def has_moved(store: Store) -> bool:
    """Since it was last used."""
    with store.reading() as db:
        return _last_home(db) not in (None, home_of(store.folder))


def _last_home(db: Connection) -> Path | None:
    stored = db.scalar(select(keys.c.value).where(_HOME))
    return None if stored is None else Path(os.fsdecode(stored))
