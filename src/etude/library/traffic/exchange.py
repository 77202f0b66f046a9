"""One request to a model, and what came back. It holds no header that could carry a key."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

from etude.episodes.episode import Call
from etude.episodes.values import Record
from etude.library.traffic.labels import Labels
from etude.library.traffic.wire.bodies import MAX_BODY, decompressed, events_in, object_in
from etude.library.traffic.wire.protocol import Wire
from etude.lifecycle.active import Proposal

OVERHEAD = 2000  # bytes that an exchange takes, apart from its bodies
REFUSALS = (400, 422)
"""The statuses with which a provider may refuse a turn of Etude's."""


@dataclass(eq=False)
class Exchange:
    wire: Wire
    labels: Labels
    asked: bytes
    asked_coding: str = ""
    started_at: datetime = field(default_factory=lambda: datetime.now(UTC))
    proposal: Proposal | None = None
    made: list[Call] = field(default_factory=list)
    """The calls with which Etude answered in the model's place."""
    status: int = 0
    """Of the reply; 0 until one begins."""
    coding: str = ""
    heard: bytearray = field(default_factory=bytearray)

    def begin_reply(self, status: int, coding: str | None = None) -> None:
        self.status, self.coding = status, coding or ""

    def hear(self, chunk: bytes) -> None:
        if len(self.heard) <= MAX_BODY:
            self.heard += chunk

    @cached_property
    def size(self) -> int:
        """The bytes that it takes once ended. A proposal holds the conversation again."""
        return OVERHEAD + len(self.heard) + len(self.asked) * (2 if self.proposal else 1)

    def request(self) -> Record:
        return object_in(decompressed(self.asked, self.asked_coding))

    def reply_body(self) -> bytes:
        return decompressed(bytes(self.heard), self.coding)

    def reply(self) -> Record | None:
        """Return the model's whole reply, or None if the stream broke off."""
        body = self.reply_body()
        is_whole = body.lstrip().startswith(b"{")  # Some servers give a stream no content type
        return object_in(body) if is_whole else self.wire.assembled(events_in(body))
