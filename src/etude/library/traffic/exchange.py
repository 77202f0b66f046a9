"""One request to a model, and what came back. It holds no header that could carry a key."""

from dataclasses import dataclass, field
from datetime import UTC, datetime
from functools import cached_property

from etude.episodes.episode import Call
from etude.episodes.values import Record, at
from etude.library.traffic.labels import Labels
from etude.library.traffic.wire.bodies import MAX_BODY, decompressed, events_in, object_in
from etude.library.traffic.wire.protocol import Wire
from etude.lifecycle.active import Proposal

OVERHEAD = 2000  # bytes that an exchange takes, apart from its bodies
MAX_ERROR = 10_000  # bytes of a reply that are searched for an error's cause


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
        return object_in(body) if _is_whole(body) else self.wire.assembled(events_in(body))

    def late_error(self) -> object:
        """Return the error in a reply with the status 200, which a gateway may send at once."""
        if self.made or self.status != 200 or not 0 < len(self.heard) <= MAX_ERROR:
            return None
        body = self.reply_body()
        for event in [object_in(body)] if _is_whole(body) else events_in(body):
            if error := event.get("error") or at(event, "response", "error"):
                return error
            if event.get("type") == "error":
                return event
        return None


def _is_whole(body: bytes) -> bool:
    return body.lstrip().startswith(b"{")  # Some servers give a stream no content type
