"""What every process must agree on before it writes: the pause, and the last hour's writes."""

from sqlalchemy import delete, func, insert, select

from etude.store.repository import Repository, reads, writes
from etude.store.schema import counters, recent_writes

HOUR = 3600

_IS_PAUSE = counters.c.name == "paused"
_PAUSED_AT = select(counters.c.value).where(_IS_PAUSE)


class ControlRepository(Repository):
    @reads
    def paused_at(self) -> int | None:
        """Return when the library was paused, in seconds since 1970, or None if it is not."""
        moment: int | None = self._db.scalar(_PAUSED_AT)
        return moment

    @writes
    def set_paused(self, is_paused: bool, now: float) -> bool:
        """Pause or resume the library, and return whether that is a change."""
        if is_paused == (self.paused_at() is not None):
            return False
        if is_paused:
            self._db.execute(insert(counters).values(name="paused", value=int(now)))
        else:
            self._db.execute(delete(counters).where(_IS_PAUSE))
        return True

    @writes
    def count_write(self, tool: str, call: str | None, per_hour: int, now: float) -> bool:
        """Count a write and return True, or return False if the last hour has had its share.

        A call whose id has been counted is a retry, and passes without being counted again.
        """
        c = recent_writes.c
        self._db.execute(delete(recent_writes).where(c.tool == tool, c.at <= now - HOUR))
        if per_hour and call and self._db.scalar(select(c.id).filter_by(call=call).limit(1)):
            return True
        count = self._db.scalar(select(func.count()).where(c.tool == tool)) or 0
        if count >= per_hour:
            return False
        self._db.execute(insert(recent_writes).values(tool=tool, at=now, call=call))
        return True

    @reads
    def writes_in_last_hour(self, now: float) -> dict[str, int]:
        c = recent_writes.c
        query = select(c.tool, func.count()).where(c.at > now - HOUR).group_by(c.tool)
        return dict(self._db.execute(query).all())
