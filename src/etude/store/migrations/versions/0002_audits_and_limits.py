"""Audits, hourly limits, cached tokens, the causes of hand-backs, and the words of episodes.

From this format on, an episode's body may also hold its tools, its cached tokens and whether its
log lost a part. Each has a default, so older bodies are read as they are.
"""

import json

import sqlalchemy as sa
from alembic import op

from etude.errors import Damaged
from etude.serialisation import decompressed
from etude.store.columns import Integer, StoredText, batches
from etude.store.episode_rows import searched_words

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _audits()
    _recent_writes()
    _cached_tokens()
    op.add_column("uses", sa.Column("cause", StoredText))
    _words_of_episodes()


def _words_of_episodes() -> None:
    op.add_column("episodes", sa.Column("words", StoredText, nullable=False, server_default=""))
    id, body = sa.column("id", StoredText), sa.column("body", sa.LargeBinary)
    episodes, db = sa.table("episodes", id, body, sa.column("words", StoredText)), op.get_bind()
    fill = episodes.update().where(id == sa.bindparam("episode"))
    for some in batches(db.scalars(sa.select(id)).all()):
        rows = db.execute(sa.select(id, body).where(id.in_(some)))
        db.execute(fill, [{"episode": row.id, "words": _words_in(row.body)} for row in rows])


def _words_in(body: bytes) -> str:
    try:
        return searched_words(json.loads(decompressed(body)).get("turns", ()))
    except Damaged:  # The library must still open, for `etude check` to report it
        return ""


def _cached_tokens() -> None:
    op.add_column("uses", _count("carried_cached"))
    op.add_column("uses", _count("carried_written"))
    op.add_column("uses", sa.Column("cached_share", sa.Float))
    op.add_column("model_calls", sa.Column("cached_tokens", Integer))
    op.add_column("model_calls", _count("cache_write_tokens"))


def _count(name: str) -> sa.Column[int]:
    return sa.Column(name, Integer, nullable=False, server_default="0")


def _audits() -> None:
    op.create_table(
        "audits",
        sa.Column("id", Integer, primary_key=True),
        sa.Column("skill", StoredText, nullable=False),
        sa.Column("version", Integer, nullable=False),
        sa.Column("at", sa.Float, nullable=False, index=True),
        sa.Column("key", StoredText, nullable=False, unique=True),
        sa.Column("position", Integer, nullable=False),
        sa.Column("agreement", StoredText),
        sa.Column("turns", Integer, nullable=False),
        sa.Column("input_tokens", Integer, nullable=False),
        sa.Column("output_tokens", Integer, nullable=False),
        sa.ForeignKeyConstraint(
            ["skill", "version"], ["versions.skill", "versions.version"], ondelete="CASCADE"
        ),
        sqlite_autoincrement=True,
    )
    op.create_index("ix_audits_version", "audits", ["skill", "version"])


def _recent_writes() -> None:
    op.create_table(
        "recent_writes",
        sa.Column("id", Integer, primary_key=True),
        sa.Column("tool", StoredText, nullable=False),
        sa.Column("at", sa.Float, nullable=False),
        sa.Column("call", StoredText, index=True),
    )
    op.create_index("ix_recent_writes_tool", "recent_writes", ["tool", "at"])
