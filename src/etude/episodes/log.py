"""One log being read: where the reader is, and what it has had to pass over."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from functools import partial
from pathlib import Path
from typing import Any

from etude.episodes.archives import is_archive, member_texts
from etude.episodes.episode import Episode
from etude.episodes.files import files_of, reading_text
from etude.episodes.records import CHUNK, JsonEntry, Scanner
from etude.episodes.tables import CsvTable, header_in
from etude.episodes.times import parse_time
from etude.episodes.transcript import Transcript
from etude.text.decoding import storable

MAX_LISTED = 100  # problems of one file
MAX_CAUSE = 400  # characters, since a cause may quote the log

# A start outside these is a placeholder, a duration or a misreading. Retention would count from it.
EARLIEST_START = datetime(2000, 1, 1, tzinfo=UTC)
MAX_AHEAD = timedelta(days=366)

NO_REQUEST = "a run has no request from a user, so it teaches nothing. Log the user's messages too"


def describe_loss(cause: str) -> str:
    return f"part of a run is missing, so it teaches no write: {cause}"


@dataclass
class Log:
    path: Path
    pages: tuple[Path, ...] = ()
    """The other files of an export whose runs may go on from one file to the next."""
    entry: JsonEntry = field(default=JsonEntry(None, 1, 0))
    problems: list[str] = field(default_factory=list)
    unlisted: int = 0
    """How many more problems there were."""
    faults: int = 0
    left_out: Counter[str] = field(default_factory=Counter)
    hint: str = ""
    """What to tell the user if the log gives no episode."""
    file: Path | None = None
    histories: dict[str, list[Any]] = field(default_factory=dict)
    """The messages so far of recent runs, by the id that a later record may go on from."""
    offset: int = 0
    first_line: int = 1
    """Where to start, if the lines before were read at another time."""
    format: str = ""
    """Of what has been read, then or now."""
    is_run_by_run: bool = True
    """Whether each record so far was read without regard to the others."""
    is_table: bool = False
    is_partial: bool = False
    """Whether a run was found to lack its request, a call or some other part."""

    def entries(self, advance: Callable[[int], None]) -> Iterator[JsonEntry]:
        """Yield the log's records, telling `advance` how many bytes have been read."""
        done = 0

        def advance_within(before: int, taken: int) -> None:
            advance(before + taken)

        for file in files_of(self.path, *self.pages):
            self.file, watch = file, partial(advance_within, done)
            if is_archive(file):
                for read in member_texts(file, watch):
                    yield from Scanner(read, self.fault)
            else:
                with reading_text(file, watch, self.offset) as read:
                    yield from self._records(file, read)
            done += file.stat().st_size

    def _records(self, file: Path, read: Callable[[int], str]) -> Iterable[JsonEntry]:
        """Return the records of a file of JSON, or the rows of one of CSV."""
        unread = [read(CHUNK)]
        header = None if self.offset else header_in(unread[0], file)

        def read_from_start(size: int) -> str:
            return unread.pop() if unread else read(size)

        if header is None:
            return Scanner(read_from_start, self.fault, self.first_line)
        self.is_table = True
        self.is_run_by_run = False  # A later row cannot be read without the header
        return CsvTable(read_from_start, self.fault, header)

    @property
    def source(self) -> str:
        return storable(f"{self.file if self.pages else self.path}:{self.entry.line}")

    def fault(self, line: int, cause: str) -> None:
        """Count a bad record, and report it."""
        self.faults += 1
        self.report(f"{self.file or self.path}:{line}", cause)

    def report(self, place: str, cause: str) -> None:
        """List a problem, unless too many are listed already."""
        if len(self.problems) < MAX_LISTED:
            self.problems.append(storable(f"{place}: {cause:.{MAX_CAUSE}}"))
        else:
            self.unlisted += 1

    def lose(self, place: str, cause: str) -> None:
        """Report that a run lacks something, so that the log does not count as read."""
        self.is_partial = True
        self.report(place, cause)

    def episodes(self, transcript: Transcript, facts: dict[str, Any]) -> list[Episode]:
        """Return the transcript as one episode, or as none if the agent never answered.

        Every reader's runs pass through here, so this is where their losses are reported.
        """
        facts = {"source": self.source, **facts}
        self._report_losses(transcript, facts["source"], facts.get("in_session", False))
        if not transcript.last_reply:
            if transcript.turns:
                self.left_out["tasks with no reply from the agent"] += 1
            return []
        transcript.offer(facts.get("tools", ()))
        facts["tools"] = tuple(transcript.tools.values())
        facts["started_at"] = self._start(facts)
        facts["incomplete"] = bool(
            facts.get("incomplete") or transcript.losses or transcript.strays
        )
        return [Episode(turns=transcript.close(), **facts)]

    def _report_losses(self, transcript: Transcript, place: str, in_session: bool) -> None:
        if transcript.strays:
            self.left_out["tool results that answer no call"] += transcript.strays
        # In a coding session a result may outlast its task, and a harness may start a task.
        has_request = any(turn.text for turn in transcript.turns if turn.role == "user")
        if transcript.losses:
            self.lose(place, describe_loss(transcript.losses[0]))
        elif transcript.strays and not in_session:
            self.lose(place, describe_loss("it has a tool's result, but not the call"))
        elif transcript.last_reply and not (has_request or in_session):
            self.lose(place, NO_REQUEST)

    def _start(self, facts: dict[str, Any]) -> datetime | None:
        """Return when a run began. Unreadable times are counted, and the first is shown."""
        timestamp = facts.get("started_at")
        if timestamp in (None, "") or isinstance(timestamp, datetime):
            return timestamp or None
        moment = parse_time(timestamp)
        if moment and EARLIEST_START <= moment < datetime.now(UTC) + MAX_AHEAD:
            return moment
        reason = "start times that cannot be read"
        # Nobody can change how a coding agent writes its times.
        if not self.left_out[reason] and not facts.get("in_session"):
            self.report(
                facts["source"],
                f"the time {timestamp!r:.60} is no clear, recent date, so the run is dated by when "
                "it is stored. Write it as 2026-01-31T09:30:00Z",
            )
        self.left_out[reason] += 1
        return None
