"""The record of model calls, and the replies that are kept so that none is paid for twice."""

from dataclasses import dataclass

from sqlalchemy import Connection, delete, exists, insert, select

from etude.episodes.episode import Usage
from etude.store.database import Store
from etude.store.schema import episodes, model_calls, replies, reply_sources


@dataclass(frozen=True)
class ModelCall:
    purpose: str
    role: str
    model: str
    usage: Usage
    started_at: float


@dataclass(frozen=True)
class CachedReply:
    text: str
    """The reply or, if it failed, why."""
    failed: bool = False


def record_call(store: Store, call: ModelCall) -> None:
    row = {**vars(call), **call.usage.model_dump()}
    del row["usage"]
    store.alongside(lambda db: db.execute(insert(model_calls), row))


def kept_reply(store: Store, key: str) -> CachedReply | None:
    with store.reading() as db:
        row = db.execute(select(replies.c.text, replies.c.failed).filter_by(key=key)).first()
    return CachedReply(*row) if row else None


def keep_reply(store: Store, key: str, sources: frozenset[str], reply: CachedReply) -> None:
    def keep(db: Connection) -> None:
        db.execute(delete(replies).filter_by(key=key))
        db.execute(insert(replies).values(key=key, text=reply.text, failed=reply.failed))
        if sources:
            db.execute(insert(reply_sources), [{"reply": key, "episode": id} for id in sources])

    store.alongside(keep)


def erase_orphaned_replies(db: Connection) -> None:
    """Those that came from an episode that is gone, and those that do not say where from."""
    c = reply_sources.c
    orphaned = select(c.reply).where(~exists().where(episodes.c.id == c.episode))
    key = replies.c.key
    db.execute(delete(replies).where(key.in_(orphaned) | key.not_in(select(c.reply))))
