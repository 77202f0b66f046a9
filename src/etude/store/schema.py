"""The tables. Any change here needs a migration."""

from sqlalchemy import (
    Boolean,
    Column,
    Float,
    ForeignKey,
    ForeignKeyConstraint,
    Index,
    LargeBinary,
    MetaData,
    Table,
)

from etude.store.columns import Embedding, Integer, Json, StoredText

REVISION = "0002"

metadata = MetaData()


def _of_a_version() -> tuple[Column[str], Column[int], ForeignKeyConstraint]:
    """Return the start of the key of a row that goes when its version does."""
    return (
        Column("skill", StoredText, primary_key=True),
        Column("version", Integer, primary_key=True),
        ForeignKeyConstraint(
            ["skill", "version"], ["versions.skill", "versions.version"], ondelete="CASCADE"
        ),
    )


counters = Table(
    "counters",
    metadata,
    Column("name", StoredText, primary_key=True),
    Column("value", Integer, nullable=False),
)

episodes = Table(
    "episodes",
    metadata,
    Column("id", StoredText, primary_key=True),
    Column("stored_at", Float, nullable=False, index=True),
    Column("started_at", Float, index=True),
    Column("task", StoredText, nullable=False),
    Column("scope", Json, nullable=False),
    Column("success", Boolean),
    Column("judged_by", StoredText),
    Column("tools", StoredText, nullable=False),  # the names called, sorted, as a JSON list
    Column("size", Integer, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Column("by_etude", Boolean, nullable=False),
    Column("conversation", StoredText, index=True),  # a digest of its id
    Column("moment", Float, nullable=False),  # when it started or else, when it was stored
    Column(
        "alike", StoredText, nullable=False
    ),  # digests of its scope and its tools, and its standing
    Column("words", StoredText, nullable=False, server_default=""),  # folded, for search
    Index("ix_episodes_alike", "alike", "moment"),
)

episode_prefixes = Table(
    "episode_prefixes",
    metadata,
    Column("prefix", StoredText, primary_key=True),
    Column("episode", ForeignKey("episodes.id", ondelete="CASCADE"), primary_key=True, index=True),
    sqlite_with_rowid=False,
)

forgotten = Table(
    "forgotten",
    metadata,
    Column("digest", StoredText, primary_key=True),
)

keys = Table(
    "keys",
    metadata,
    Column("name", StoredText, primary_key=True),
    Column("value", LargeBinary, nullable=False),
)

skills = Table(
    "skills",
    metadata,
    Column("name", StoredText, primary_key=True),
    Column("version", Integer, nullable=False),  # the one in use, which need not be the newest
    Column("state", StoredText, nullable=False),
    Column("state_set_by", StoredText, nullable=False),
    Column("learner", StoredText),
    Column("key", StoredText),
    Column("held", Boolean, nullable=False, default=False),  # by a person: learners only propose
    Column("revision", Integer, nullable=False, default=0, index=True),  # of its last change
)

versions = Table(
    "versions",
    metadata,
    Column("skill", ForeignKey("skills.name", ondelete="CASCADE"), primary_key=True),
    Column("version", Integer, primary_key=True),
    Column("created_at", Float, nullable=False),
    Column("author", StoredText, nullable=False),
    Column("form", StoredText, nullable=False),
    Column("description", StoredText, nullable=False),
    Column("scope", Json, nullable=False),
    Column("digest", StoredText, nullable=False),
    Column("executables", Json, nullable=False, default=[]),
    Column("via", StoredText, nullable=False, default="learning"),
    Column("person_only", Boolean, nullable=False, default=False),  # no model may start it
)

marks = Table(
    "marks",
    metadata,
    *_of_a_version(),
    Column("mark", StoredText, nullable=False),  # why this version is not the one in use
)

files = Table(
    "files",
    metadata,
    *_of_a_version(),
    Column("path", StoredText, primary_key=True),
    Column("content", LargeBinary, nullable=False),
)

evidence = Table(
    "evidence",
    metadata,
    *_of_a_version(),
    Column("kind", StoredText, primary_key=True),
    Column("body", Json, nullable=False),
)

provenance = Table(
    "provenance",
    metadata,
    *_of_a_version(),
    Column("episode", StoredText, primary_key=True, index=True),
)

# What each folder of a working copy held when it was last seen. A row outlives an erased skill,
# so that its folder is known for a leftover and not for a new skill.
checkouts = Table(
    "checkouts",
    metadata,
    Column("copy", StoredText, primary_key=True),  # empty in a library that is a folder
    Column("name", StoredText, primary_key=True),
    Column("stamp", StoredText),  # of its files' sizes and times; null if there was no folder
    Column("digest", StoredText),
    Column("record", StoredText),
    Column("next_record", StoredText),  # set while Etude is writing the folder
    Column("problem", StoredText),
)

# Of every version that no person wrote. One that `versions` lacks was erased, and an old commit
# must not bring it back.
learned_digests = Table(
    "learned_digests",
    metadata,
    Column("digest", StoredText, primary_key=True),
)

journal = Table(
    "journal",
    metadata,
    Column("key", StoredText, primary_key=True),
    Column("position", Integer, primary_key=True),
    Column("stored_at", Float, nullable=False, index=True),
    Column("task", StoredText, nullable=False),  # a digest
    Column("scope", Json, nullable=False),
    Column("call", Json, nullable=False),
)

# What one part of Etude keeps between the turns of a conversation.
conversations = Table(
    "conversations",
    metadata,
    Column("id", StoredText, primary_key=True),  # a digest of the conversation's id and its scope
    Column("part", StoredText, primary_key=True),
    Column("stored_at", Float, nullable=False, index=True),
    Column("scope", Json, nullable=False),
    Column("state", Json, nullable=False),
)

facts = Table(
    "facts",
    metadata,
    Column("id", Integer, primary_key=True),
    Column(
        "owner", StoredText, nullable=False, index=True
    ),  # a digest, or empty if it is for everyone
    Column("scope", Json, nullable=False),
    Column("text", StoredText, nullable=False),
    Column("author", StoredText, nullable=False),
    Column("said_at", Float, nullable=False, index=True),
    Column("quote", StoredText, nullable=False),
    Column("source", StoredText, nullable=False),
    Column("message", StoredText, nullable=False, index=True),  # a digest, as in `heard`
    Column("superseded_by", Integer, index=True),
    sqlite_autoincrement=True,  # A number that a person has noted never comes to mean another fact
)

# The messages and episodes that were searched for facts. A row outlives a forgotten fact, so that
# the fact is not found again.
heard = Table(
    "heard",
    metadata,
    Column("digest", StoredText, primary_key=True),
)

vectors = Table(
    "vectors",
    metadata,
    Column("model", StoredText, primary_key=True),
    Column("text_digest", StoredText, primary_key=True),
    Column("vector", LargeBinary),  # of terms. A row has either this or an embedding
    Column("embedding", Embedding),
)

model_calls = Table(
    "model_calls",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("started_at", Float, nullable=False),
    Column("purpose", StoredText, nullable=False),
    Column("role", StoredText, nullable=False),
    Column("model", StoredText, nullable=False),
    Column("input_tokens", Integer, nullable=False),
    Column("output_tokens", Integer, nullable=False),
    Column("cached_tokens", Integer),
    Column("cache_write_tokens", Integer, nullable=False, server_default="0"),
)

replies = Table(
    "replies",
    metadata,
    Column(
        "key", StoredText, primary_key=True
    ),  # a digest of the model's name and all that it was sent
    Column("text", StoredText, nullable=False),
    Column("failed", Boolean, nullable=False),
)

reply_sources = Table(
    "reply_sources",
    metadata,
    Column("reply", ForeignKey("replies.key", ondelete="CASCADE"), primary_key=True),
    Column("episode", StoredText, primary_key=True),
)

studies = Table(
    "studies",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("learner", StoredText, nullable=False),
    Column("scope_key", StoredText, nullable=False),
    Column("episode", ForeignKey("episodes.id", ondelete="CASCADE"), nullable=False, index=True),
    Column("contrast", ForeignKey("episodes.id", ondelete="CASCADE"), index=True),
    Column("task", StoredText, nullable=False),
    Column("success", Boolean, nullable=False),  # of `episode`, when it was studied
    Column("findings", Json, nullable=False),
    Index("ix_studies_scope_key", "scope_key", postgresql_using="hash"),  # It may be of any length
)

# What `etude curate` did, so that each step can be undone.
curations = Table(
    "curations",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("run", Integer, nullable=False),
    Column("applied_at", Float, nullable=False),
    Column("step", Json, nullable=False),
)

# A version of a skill serving one request, or being withheld from it. It holds nobody's words.
uses = Table(
    "uses",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("skill", StoredText, nullable=False),
    Column("version", Integer, nullable=False),
    Column("at", Float, nullable=False, index=True),
    Column("way", StoredText, nullable=False),
    Column("scope", Json, nullable=False),
    Column("thread", StoredText, nullable=False),  # a digest of the conversation
    Column("anchor", StoredText, nullable=False),  # a digest of the request
    Column("position", Integer, nullable=False),  # in the conversation, of the last turn counted
    Column("episode", ForeignKey("episodes.id", ondelete="CASCADE")),
    Column("withheld", Boolean, nullable=False),
    Column("holdout", Float, nullable=False),  # the chance that it had of being withheld
    Column("calls", Json, nullable=False),  # their ids
    Column("first_call", StoredText, index=True),
    Column("taken", Float, nullable=False, default=1),  # the share of them that the client made
    Column("wrote", Boolean, nullable=False),
    Column("ending", StoredText),
    Column("odds", Float, nullable=False),
    Column("turns", Float, nullable=False),
    Column("input_tokens", Integer, nullable=False),
    Column("output_tokens", Integer, nullable=False),
    Column("added_tokens", Integer, nullable=False),
    Column("carried_tokens", Integer, nullable=False),  # of its results, in the model's later turns
    Column("carried_cached", Integer, nullable=False, server_default="0"),  # read from the cache
    Column("carried_written", Integer, nullable=False, server_default="0"),  # written to it
    Column("cached_share", Float),  # of input_tokens; null if the provider's counts do not tell
    Column("cause", StoredText),  # of its hand-back
    ForeignKeyConstraint(
        ["skill", "version"], ["versions.skill", "versions.version"], ondelete="CASCADE"
    ),
    Index("ix_uses_version", "skill", "version"),
    Index("ix_uses_occasion", "thread", "anchor"),
    Index("ix_uses_episode", "episode", "anchor"),
    sqlite_autoincrement=True,  # The monitor tells by the id which uses are later
)

# A task whose writes were left to the model, to compare them with a skill's. It holds no words.
audits = Table(
    "audits",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("skill", StoredText, nullable=False),
    Column("version", Integer, nullable=False),
    Column("at", Float, nullable=False, index=True),
    Column("key", StoredText, nullable=False, unique=True),  # a digest of all before its write
    Column("position", Integer, nullable=False),  # in the task, of the last turn counted
    Column("agreement", StoredText),  # null until the model has written or replied
    Column("turns", Integer, nullable=False),  # that the skill would have made
    Column("input_tokens", Integer, nullable=False),
    Column("output_tokens", Integer, nullable=False),
    ForeignKeyConstraint(
        ["skill", "version"], ["versions.skill", "versions.version"], ondelete="CASCADE"
    ),
    Index("ix_audits_version", "skill", "version"),
    sqlite_autoincrement=True,  # The monitor tells by the id which audits are later
)

# The last hour's writes to each tool that has an hourly limit.
recent_writes = Table(
    "recent_writes",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("tool", StoredText, nullable=False),
    Column("at", Float, nullable=False),
    Column("call", StoredText, index=True),  # its id, if a retry can be told by that
    Index("ix_recent_writes_tool", "tool", "at"),
)

# What the library added to prompts for no one skill, such as the index of their names.
added_prompts = Table(
    "added_prompts",
    metadata,
    Column("day", Integer, primary_key=True),  # since 1970
    Column("tokens", Integer, nullable=False),
)

# Whether an output was adopted. It is about an episode, a skill, or both.
feedback = Table(
    "feedback",
    metadata,
    Column("id", Integer, primary_key=True),
    Column("at", Float, nullable=False, index=True),
    Column("episode", ForeignKey("episodes.id", ondelete="CASCADE"), index=True),
    Column("skill", ForeignKey("skills.name", ondelete="CASCADE"), index=True),
    Column("version", Integer),
    Column("scope", Json, nullable=False),
    Column("adopted", Boolean),
    Column("said_by", StoredText),
    Column("note", StoredText, nullable=False),
    sqlite_autoincrement=True,  # A judge's late label must not land on newer feedback
)

# How far each log has been read.
bookmarks = Table(
    "bookmarks",
    metadata,
    Column("key", StoredText, primary_key=True),  # a digest of its path, and of how it was read
    Column("mark", Json, nullable=False),
)

# What each part of the last round of learning found. Any row may be dropped at any time.
derived = Table(
    "derived",
    metadata,
    Column("key", StoredText, primary_key=True),  # a digest of all that it depends on
    Column("learner", StoredText, nullable=False),
    Column("stored_at", Float, nullable=False),
    Column("body", LargeBinary, nullable=False),
    info={"copied": False},
)

jobs = Table(
    "jobs",
    metadata,
    Column("id", StoredText, primary_key=True),
    Column("root", StoredText, nullable=False, index=True),
    Column("at", Float, nullable=False),
    Column("work", StoredText, nullable=False),
    Column("body", LargeBinary, nullable=False),
    Column("scope", Json, nullable=False),
    Column("is_derived", Boolean, nullable=False),
    Column("progress", Json, nullable=False),
    Column("result", LargeBinary),
    Column("error", StoredText),
    info={"copied": False},
)
