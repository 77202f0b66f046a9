"""Audits, hourly limits, cached tokens, and the causes of hand-backs.

From this format on, an episode's body may also hold its tools, its cached tokens and whether its
log lost a part. Each has a default, so older bodies are read as they are.
"""

import sqlalchemy as sa
from alembic import op

from etude.store.columns import Integer, StoredText

revision = "0002"
down_revision = "0001"


def upgrade() -> None:
    _audits()
    _recent_writes()
    _cached_tokens()
    op.add_column("uses", sa.Column("cause", StoredText))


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
