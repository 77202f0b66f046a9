"""The redactor for whatever a library stores."""

import os

from sqlalchemy import insert, select

from etude.episodes.redaction import Redactor
from etude.store.database import Store
from etude.store.schema import keys


def redactor_of(store: Store) -> Redactor:
    """Each library has a key of its own, made when it is first needed."""
    query = select(keys.c.value).where(keys.c.name == "redaction")
    with store.reading() as db:
        key = db.scalar(query)
    if key is None:
        with store.writing() as db:
            if (key := db.scalar(query)) is None:
                key = os.urandom(32)
                db.execute(insert(keys).values(name="redaction", value=key))
    return Redactor(key, store.settings.redact)
