"""The library's `hooks/` folder. A hook can write here while the database is locked or damaged.

It holds paths, digests, times and active lessons, and nothing else from a conversation.
"""

import hashlib
import json
import os
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal, NamedTuple

COMMAND = ("-P", "-m", "etude")
"""How Python runs a hook. Without -P, the project's files could shadow Etude's libraries."""

SpoolStep = Literal["prompt", "tool", "stop", "learner"]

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


class ShownLesson(NamedTuple):
    """A use that is yet to be recorded in the library."""

    name: str
    tokens: int


class Spool:
    def __init__(self, library: Path) -> None:
        self.library = library
        self.folder = library / "hooks"
        self.learner_lock = self.folder / "learner.lock"

    def write(self, name: str, text: str) -> None:
        """Write a file whole or not at all. It never makes the library's own folder."""
        path = self._made_ready(name)
        draft = path.with_name(f".{path.name}.{os.getpid()}")
        draft.write_text(text, encoding="utf-8", errors="backslashreplace")
        draft.replace(path)

    def append(self, name: str, lines: Iterable[str]) -> None:
        """Add lines in one write, since the hooks of parallel calls run together."""
        with self._made_ready(name).open("a", encoding="utf-8") as file:
            file.write("".join(f"\n{line}" for line in lines))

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
        if conversation:
            self.append(f"conversations/{digest(conversation)}", digests)

    def unsettle(self, conversation: str) -> None:
        self.write(f"conversations/{digest(conversation)}", "")

    def note_occasion(self, conversation: str, occasion: object, withheld: Iterable[str]) -> None:
        """Note a conversation's latest prompt, and the lessons that the holdout keeps from it."""
        occasion = occasion or self._noted(digest(conversation)).get("occasion")
        noted = {"occasion": occasion, "withheld": sorted(withheld)}
        self.write(f"conversations/{digest(conversation)}.json", json.dumps(noted))

    def withheld(self, conversation: str) -> list[str]:
        names: list[str] = self._noted(digest(conversation)).get("withheld", [])
        return names

    def add_shown(self, conversation: str, shown: ShownLesson) -> None:
        self.append(f"conversations/{digest(conversation)}.shown", [json.dumps(shown)])

    def take_shown(self) -> Iterator[tuple[dict[str, Any], list[ShownLesson]]]:
        """Yield, once, what each conversation was shown, with the occasion of its latest prompt."""
        for path in self.folder.glob("conversations/*.shown"):
            if occasion := self._noted(path.stem).get("occasion"):
                with suppress(FileNotFoundError, ValueError):  # Another process may have taken it
                    lines = path.read_text(encoding="utf-8").split("\n")[1:]
                    path.unlink()
                    yield occasion, [ShownLesson(*json.loads(line)) for line in lines]

    def tidy(self) -> None:
        for path in self.folder.glob("conversations/*"):
            with suppress(FileNotFoundError):
                if path.stat().st_mtime < time.time() - CONVERSATION_DAYS * 86400:
                    path.unlink()

    def _noted(self, key: str) -> dict[str, Any]:
        note = self.read(f"conversations/{key}.json")
        with suppress(ValueError):
            return dict(json.loads(note.text)) if note else {}
        return {}

    def _made_ready(self, name: str) -> Path:
        path = self.folder / name
        self.folder.mkdir(0o700, exist_ok=True)
        if not (ignored := self.folder / ".gitignore").exists():
            ignored.write_text("*\n", encoding="utf-8")
        path.parent.mkdir(exist_ok=True)
        return path


def digest(text: str) -> str:
    return hashlib.sha256(text.encode(errors="backslashreplace")).hexdigest()[:20]
