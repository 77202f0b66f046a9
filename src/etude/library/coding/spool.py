"""The library's `hooks/` folder. A hook can write here while the database is locked or damaged.

It holds paths, digests and times, and nothing that was said in a conversation.
"""

import hashlib
import json
import os
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Literal, NamedTuple

COMMAND = ("-P", "-m", "etude")
"""How Python runs a hook. Without -P, the project's files could shadow Etude's libraries."""

SpoolStep = Literal["prompt", "stop", "learner"]

CONVERSATION_DAYS = 30  # for which clients keep a conversation that may be resumed


class SpoolNote(NamedTuple):
    at: float
    text: str


class QueuedTranscript(NamedTuple):
    """A transcript in the queue."""

    transcript: str
    skills: str = ""
    """The client's folder of skills, to be kept up to date."""
    may_be_empty: bool = False


class Spool:
    def __init__(self, library: Path) -> None:
        self.library = library
        self.folder = library / "hooks"
        self.learner_lock = self.folder / "learner.lock"

    def write(self, name: str, text: str) -> None:
        """Write a file whole or not at all. It never makes the library's own folder."""
        path = self.folder / name
        self.folder.mkdir(exist_ok=True)
        if not (ignored := self.folder / ".gitignore").exists():
            ignored.write_text("*\n", encoding="utf-8")
        path.parent.mkdir(exist_ok=True)
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        draft.replace(path)

    def read(self, name: str) -> SpoolNote | None:
        path = self.folder / name
        try:
            return SpoolNote(
                path.stat().st_mtime, path.read_text(encoding="utf-8", errors="replace")
            )
        except OSError:
            return None

    def note(self, step: SpoolStep, problem: str = "") -> None:
        """Note how a step ended. If that cannot be written, `etude status` sees so itself."""
        with suppress(OSError):
            self.write(f"{step}.{'problem' if problem else 'ran'}", problem)

    def enqueue(self, waiting: QueuedTranscript) -> None:
        """Queue a transcript. One that is queued twice waits once."""
        self.write(f"queue/{digest(repr(waiting))}.new", json.dumps(waiting._asdict()))

    def queued(self) -> list[Path]:
        return [path for end in ("new", "taken") for path in self.folder.glob(f"queue/*.{end}")]

    def take(self) -> dict[Path, QueuedTranscript]:
        """Return the queue. An entry stays until its file is deleted, and may be queued anew."""
        for path in self.folder.glob("queue/*.new"):
            path.replace(path.with_suffix(".taken"))
        taken = {}
        for path in sorted(self.folder.glob("queue/*.taken")):
            try:
                taken[path] = QueuedTranscript(**json.loads(path.read_bytes()))
            except (ValueError, TypeError):  # as a power cut may leave it
                path.unlink()
        return taken

    def settled(self, conversation: str) -> set[str]:
        """Return the digests of the lessons that a conversation has had."""
        note = self.read(f"conversations/{digest(conversation)}")
        return set(note.text.split()) if note else set()

    def settle(self, conversation: str, digests: Iterable[str]) -> None:
        self.write(f"conversations/{digest(conversation)}", "\n".join(sorted(digests)))

    def tidy(self) -> None:
        for path in self.folder.glob("conversations/*"):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - CONVERSATION_DAYS * 86400:
                    path.unlink()


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:20]
