"""One log being read: where the reader is, and what it has had to pass over."""

from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from etude.episodes.episode import Episode
from etude.episodes.files import files_of, reading_text
from etude.episodes.records import JsonEntry, Scanner
from etude.episodes.transcript import Transcript
from etude.text.decoding import storable

MAX_LISTED = 100  # problems of one file
MAX_CAUSE = 400  # characters, since a cause may quote the log


@dataclass
class Log:
    path: Path
    entry: JsonEntry = field(default=JsonEntry(None, 1, 0))
    problems: list[str] = field(default_factory=list)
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

    def entries(self, advance: Callable[[int], None]) -> Iterator[JsonEntry]:
        """Yield the log's JSON records, telling `advance` how many bytes have been read."""
        for file in files_of(self.path):
            self.file = file
            with reading_text(file, advance, self.offset) as read:
                yield from Scanner(read, self.fault, self.first_line)

    @property
    def source(self) -> str:
        return storable(f"{self.path}:{self.entry.line}")

    def fault(self, line: int, cause: str) -> None:
        """Count a bad record, and list it unless too many are listed already."""
        self.faults += 1
        if self.faults <= MAX_LISTED:
            self.problems.append(storable(f"{self.file or self.path}:{line}: {cause:.{MAX_CAUSE}}"))

    def episodes(self, transcript: Transcript, facts: dict[str, Any]) -> list[Episode]:
        """Return the transcript as one episode, or as none if the agent never answered."""
        if transcript.strays:
            self.left_out["tool results that answer no call"] += transcript.strays
        if not transcript.last_reply:
            if transcript.turns:
                self.left_out["tasks with no reply from the agent"] += 1
            return []
        transcript.offer(facts.get("tools", ()))
        facts = {"source": self.source, **facts, "tools": tuple(transcript.tools.values())}
        return [Episode(turns=transcript.close(), **facts)]
