"""The first schema."""

from typing import Any

import sqlalchemy as sa
from alembic import op

from etude.store.columns import Embedding, Integer, Json, StoredText

revision = "0001"
down_revision = None

Kind = type[sa.types.TypeEngine[Any]] | sa.types.TypeEngine[Any]


def upgrade() -> None:
    _episodes()
    _skills()
    _models()
    _studies()
    _curations()
    _uses()
    _feedback()
    _conversations()
    _facts()
    _work()
    op.create_table("counters", _key("name"), _required("value", Integer))
    op.create_table("keys", _key("name"), _required("value", sa.LargeBinary))
    op.create_table(
        "journal",
        _key("key"),
        _key("position", Integer),
        _required("stored_at", sa.Float),
        _required("task"),
        _required("scope", Json),
        _required("call", Json),
    )
    op.create_index("ix_journal_stored_at", "journal", ["stored_at"])
    op.create_table(
        "vectors",
        _key("model"),
        _key("text_digest"),
        sa.Column("vector", sa.LargeBinary),
        sa.Column("embedding", Embedding),
    )


def _episodes() -> None:
    op.create_table(
        "episodes",
        _key("id"),
        _required("stored_at", sa.Float),
        sa.Column("started_at", sa.Float),
        _required("task"),
        _required("scope", Json),
        sa.Column("success", sa.Boolean),
        sa.Column("judged_by", StoredText),
        _required("tools"),
        _required("size", Integer),
        _required("body", sa.LargeBinary),
        _required("by_etude", sa.Boolean),
        sa.Column("conversation", StoredText),
        _required("moment", sa.Float),
        _required("alike"),
    )
    op.create_index("ix_episodes_alike", "episodes", ["alike", "moment"])
    op.create_index("ix_episodes_conversation", "episodes", ["conversation"])
    op.create_index("ix_episodes_stored_at", "episodes", ["stored_at"])
    op.create_index("ix_episodes_started_at", "episodes", ["started_at"])
    op.create_table(
        "episode_prefixes",
        _key("prefix"),
        _key("episode"),
        sa.ForeignKeyConstraint(["episode"], ["episodes.id"], ondelete="CASCADE"),
        sqlite_with_rowid=False,
    )
    op.create_index("ix_episode_prefixes_episode", "episode_prefixes", ["episode"])
    op.create_table("forgotten", _key("digest"))


def _skills() -> None:
    op.create_table(
        "skills",
        _key("name"),
        _required("version", Integer),
        _required("state"),
        _required("state_set_by"),
        sa.Column("learner", StoredText),
        sa.Column("key", StoredText),
        _required("held", sa.Boolean),
        _required("revision", Integer),
    )
    op.create_index("ix_skills_revision", "skills", ["revision"])
    op.create_table(
        "versions",
        _key("skill"),
        _key("version", Integer),
        _required("created_at", sa.Float),
        *map(_required, ("author", "form", "description")),
        _required("scope", Json),
        _required("digest"),
        _required("executables", Json),
        _required("via"),
        _required("person_only", sa.Boolean),
        sa.ForeignKeyConstraint(["skill"], ["skills.name"], ondelete="CASCADE"),
    )
    _of_a_version("marks", _required("mark"))
    _of_a_version("files", _key("path"), _required("content", sa.LargeBinary))
    _of_a_version("evidence", _key("kind"), _required("body", Json))
    _of_a_version("provenance", _key("episode"))
    op.create_index("ix_provenance_episode", "provenance", ["episode"])
    seen = ("stamp", "digest", "record", "next_record", "problem")
    op.create_table(
        "checkouts", _key("copy"), _key("name"), *(sa.Column(name, StoredText) for name in seen)
    )
    op.create_table("learned_digests", _key("digest"))


def _models() -> None:
    op.create_table(
        "model_calls",
        _key("id", Integer),
        _required("started_at", sa.Float),
        *map(_required, ("purpose", "role", "model")),
        *(_required(name, Integer) for name in ("input_tokens", "output_tokens")),
    )
    op.create_table("replies", _key("key"), _required("text"), _required("failed", sa.Boolean))
    op.create_table(
        "reply_sources",
        _key("reply"),
        _key("episode"),
        sa.ForeignKeyConstraint(["reply"], ["replies.key"], ondelete="CASCADE"),
    )


def _conversations() -> None:
    op.create_table(
        "conversations",
        _key("id"),
        _key("part"),
        _required("stored_at", sa.Float),
        _required("scope", Json),
        _required("state", Json),
    )
    op.create_index("ix_conversations_stored_at", "conversations", ["stored_at"])


def _facts() -> None:
    op.create_table(
        "facts",
        _key("id", Integer),
        _required("owner"),
        _required("scope", Json),
        *map(_required, ("text", "author")),
        _required("said_at", sa.Float),
        *map(_required, ("quote", "source", "message")),
        sa.Column("superseded_by", Integer),
        sqlite_autoincrement=True,
    )
    for column in ("owner", "said_at", "message", "superseded_by"):
        op.create_index(f"ix_facts_{column}", "facts", [column])
    op.create_table("heard", _key("digest"))


def _studies() -> None:
    op.create_table(
        "studies",
        _key("id", Integer),
        *map(_required, ("learner", "scope_key", "episode")),
        sa.Column("contrast", StoredText),
        _required("task"),
        _required("success", sa.Boolean),
        _required("findings", Json),
        sa.ForeignKeyConstraint(["episode"], ["episodes.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["contrast"], ["episodes.id"], ondelete="CASCADE"),
    )
    op.create_index("ix_studies_scope_key", "studies", ["scope_key"], postgresql_using="hash")
    for column in ("episode", "contrast"):
        op.create_index(f"ix_studies_{column}", "studies", [column])


def _curations() -> None:
    op.create_table(
        "curations",
        _key("id", Integer),
        _required("run", Integer),
        _required("applied_at", sa.Float),
        _required("step", Json),
    )


def _uses() -> None:
    tokens = ("input_tokens", "output_tokens", "added_tokens", "carried_tokens")
    op.create_table(
        "uses",
        _key("id", Integer),
        _required("skill"),
        _required("version", Integer),
        _required("at", sa.Float),
        _required("way"),
        _required("scope", Json),
        *map(_required, ("thread", "anchor")),
        _required("position", Integer),
        sa.Column("episode", StoredText),
        _required("withheld", sa.Boolean),
        _required("holdout", sa.Float),
        _required("calls", Json),
        sa.Column("first_call", StoredText),
        _required("taken", sa.Float),
        _required("wrote", sa.Boolean),
        sa.Column("ending", StoredText),
        *(_required(name, sa.Float) for name in ("odds", "turns")),
        *(_required(name, Integer) for name in tokens),
        sa.ForeignKeyConstraint(
            ["skill", "version"], ["versions.skill", "versions.version"], ondelete="CASCADE"
        ),
        sa.ForeignKeyConstraint(["episode"], ["episodes.id"], ondelete="CASCADE"),
        sqlite_autoincrement=True,
    )
    op.create_table("added_prompts", _key("day", Integer), _required("tokens", Integer))
    op.create_index("ix_uses_at", "uses", ["at"])
    op.create_index("ix_uses_first_call", "uses", ["first_call"])
    op.create_index("ix_uses_version", "uses", ["skill", "version"])
    op.create_index("ix_uses_occasion", "uses", ["thread", "anchor"])
    op.create_index("ix_uses_episode", "uses", ["episode", "anchor"])


def _feedback() -> None:
    op.create_table(
        "feedback",
        _key("id", Integer),
        _required("at", sa.Float),
        sa.Column("episode", StoredText),
        sa.Column("skill", StoredText),
        sa.Column("version", Integer),
        _required("scope", Json),
        sa.Column("adopted", sa.Boolean),
        sa.Column("said_by", StoredText),
        _required("note"),
        sa.ForeignKeyConstraint(["episode"], ["episodes.id"], ondelete="CASCADE"),
        sa.ForeignKeyConstraint(["skill"], ["skills.name"], ondelete="CASCADE"),
        sqlite_autoincrement=True,
    )
    for column in ("at", "episode", "skill"):
        op.create_index(f"ix_feedback_{column}", "feedback", [column])


def _work() -> None:
    op.create_table("bookmarks", _key("key"), _required("mark", Json))
    op.create_table(
        "derived",
        _key("key"),
        _required("learner"),
        _required("stored_at", sa.Float),
        _required("body", sa.LargeBinary),
    )
    op.create_table(
        "jobs",
        _key("id"),
        _required("root"),
        _required("at", sa.Float),
        _required("work"),
        _required("body", sa.LargeBinary),
        _required("scope", Json),
        _required("is_derived", sa.Boolean),
        _required("progress", Json),
        sa.Column("result", sa.LargeBinary),
        sa.Column("error", StoredText),
    )
    op.create_index("ix_jobs_root", "jobs", ["root"])


def _of_a_version(table: str, *columns: sa.Column[Any]) -> None:
    version = sa.ForeignKeyConstraint(
        ["skill", "version"], ["versions.skill", "versions.version"], ondelete="CASCADE"
    )
    op.create_table(table, _key("skill"), _key("version", Integer), *columns, version)


def _key(name: str, kind: Kind = StoredText) -> sa.Column[Any]:
    return sa.Column(name, kind, primary_key=True)


def _required(name: str, kind: Kind = StoredText) -> sa.Column[Any]:
    return sa.Column(name, kind, nullable=False)
