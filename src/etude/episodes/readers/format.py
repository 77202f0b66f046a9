"""The two shapes that a log format takes."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Protocol

from etude.episodes.episode import Episode
from etude.episodes.log import Log
from etude.episodes.values import Record


@dataclass(frozen=True)
class RunFormat:
    """Each record holds a whole run."""

    name: str
    recognises: Callable[[Record], bool]
    read: Callable[[Record, Log], list[Episode]]
    unwrap: Callable[[Record], Record] = lambda record: record
    """Returns the run that `read` is given, for a format that puts it in an envelope."""


class EventReader(Protocol):
    def add(self, record: Record, /) -> list[Episode]:
        """Take in a record, and return the episodes that it completes."""

    def finish(self) -> list[Episode]:
        """Return the episodes that are still open when the log ends."""


@dataclass(frozen=True)
class EventFormat:
    """A run is spread over many records."""

    name: str
    recognises: Callable[[Record], bool]
    start: Callable[[Log], EventReader]
    is_paged: Callable[[Record], bool] = lambda record: False
    """Whether a record is from a listing, in which its run may go on in another file."""


Format = RunFormat | EventFormat
