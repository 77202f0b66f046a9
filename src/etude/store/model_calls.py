"""The record of model calls, and the replies that are kept so that none is paid for twice."""

from collections.abc import Sequence
from dataclasses import dataclass

from sqlalchemy import Integer, cast, delete, exists, func, insert, select

from etude.episodes.episode import Usage
from etude.store.repository import Repository, reads, writes, writes_alongside
from etude.store.schema import episodes, model_calls, replies, reply_sources
from etude.store.usage import TokenTotals
from etude.store.uses import DAY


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


@dataclass(frozen=True)
class DailyCalls:
    """The calls that one model answered on one day."""

    day: int
    model: str
    is_in_a_task: bool
    totals: TokenTotals


class ModelCallRepository(Repository):
    """The record of model calls, and the cache of their replies."""

    @writes_alongside
    def add(self, call: ModelCall) -> None:
        row = {**vars(call), **call.usage.model_dump()}
        del row["usage"]
        self._db.execute(insert(model_calls), row)

    @reads
    def kept_reply(self, key: str) -> CachedReply | None:
        row = self._db.execute(select(replies.c.text, replies.c.failed).filter_by(key=key)).first()
        return CachedReply(*row) if row else None

    @writes_alongside
    def keep_reply(self, key: str, sources: frozenset[str], reply: CachedReply) -> None:
        self._db.execute(delete(replies).filter_by(key=key))
        self._db.execute(insert(replies).values(key=key, text=reply.text, failed=reply.failed))
        if sources:
            self._db.execute(
                insert(reply_sources), [{"reply": key, "episode": id} for id in sources]
            )

    @writes
    def erase_orphaned_replies(self) -> None:
        """Delete the replies whose episodes are gone, and those that do not say where from."""
        c = reply_sources.c
        orphaned = select(c.reply).where(~exists().where(episodes.c.id == c.episode))
        key = replies.c.key
        self._db.execute(delete(replies).where(key.in_(orphaned) | key.not_in(select(c.reply))))

    @reads
    def daily(self, since: float, without: Sequence[str]) -> list[DailyCalls]:
        """Return the totals by day and model, leaving out the purposes in `without`."""
        c = model_calls.c
        is_in_a_task = (c.role == "agent") & (c.purpose != "redo")  # which tests an edit
        keys = cast(c.started_at // DAY, Integer), c.model, is_in_a_task
        cached = func.coalesce(c.cached_tokens, 0)  # For a cost, the full price flatters least.
        tokens = c.input_tokens, cached, c.cache_write_tokens, c.output_tokens
        query = select(*keys, func.count(), *map(func.sum, tokens))
        query = query.where(c.started_at >= since, c.purpose.not_in(without)).group_by(*keys)
        return [
            DailyCalls(day, model, in_a_task, TokenTotals(*map(int, sums)))
            for day, model, in_a_task, *sums in self._db.execute(query)
        ]

    @reads
    def paid(self) -> tuple[int, int]:
        """Return how many model calls were answered, and their tokens."""
        tokens = model_calls.c.input_tokens + model_calls.c.output_tokens
        calls, total = self._db.execute(
            select(func.count(), func.sum(tokens)).where(tokens > 0)
        ).one()
        return calls, total or 0
