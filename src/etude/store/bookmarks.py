"""The bookmarks of the logs that were read, each under a digest of its path."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict

from sqlalchemy import Connection, delete, insert, select

from etude.episodes.bookmarks import Bookmark
from etude.store.columns import batches
from etude.store.schema import bookmarks


def load_bookmarks(db: Connection, keys: Sequence[str]) -> dict[str, Bookmark]:
    queries = (select(bookmarks).where(bookmarks.c.key.in_(part)) for part in batches(keys))
    return {key: Bookmark(**mark) for query in queries for key, mark in db.execute(query)}


def save_bookmarks(db: Connection, marks: Mapping[str, Bookmark]) -> None:
    for part in batches(sorted(marks)):
        db.execute(delete(bookmarks).where(bookmarks.c.key.in_(part)))
        rows = [{"key": key, "mark": asdict(marks[key])} for key in part]
        db.execute(insert(bookmarks), rows)
