"""What an arm has done, one line for each step. A step counts once its line is whole on disk."""

import json
import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Literal, TypeVar

from pydantic import BaseModel, ConfigDict, Field, JsonValue, TypeAdapter

from etude.errors import EtudeError

FORMAT = 1


class _Step(BaseModel):
    model_config = ConfigDict(frozen=True)

    episodes: tuple[str, ...] = ()
    """Those that it added to the arm's library."""
    paid: tuple[int, int] = (0, 0)
    """All the calls and tokens in that library's record when it ended."""


class LogHeader(_Step):
    step: Literal["opening"] = "opening"
    format: int = FORMAT
    setup: dict[str, JsonValue]
    """Whatever must stay the same for the later steps to belong with the earlier ones."""


class StudyEntry(_Step):
    """One round of learning."""

    step: Literal["study"] = "study"
    after: int
    """How many tasks had been tried."""
    calls: int
    tokens: int
    cut_short: bool = False
    """By the budget for learning."""


class TrialEntry(_Step):
    step: Literal["trial"] = "trial"
    request: str
    kind: str = ""
    solved: bool
    status: str
    reason: str = ""
    answer: str | None = None
    calls: int
    tokens: int
    repairs: int = 0
    skills: tuple[str, ...] = ()
    measures: dict[str, float] = {}


LogEntry = LogHeader | StudyEntry | TrialEntry
S = TypeVar("S", bound=LogEntry)
_STEP: TypeAdapter[LogEntry] = TypeAdapter(Annotated[LogEntry, Field(discriminator="step")])


@dataclass(frozen=True)
class Results:
    """Of one arm, with a trial for each task."""

    trials: Sequence[TrialEntry]
    studies: Sequence[StudyEntry]


class RunLog:
    def __init__(self, path: Path) -> None:
        self.path = path
        content = path.read_bytes() if path.exists() else b""
        self._size = content.rfind(b"\n") + 1  # What follows was cut short
        lines = content[: self._size].splitlines()
        self.steps = [self._parsed(line, number) for number, line in enumerate(lines, 1)]

    def all(self, kind: type[S]) -> list[S]:
        return [step for step in self.steps if isinstance(step, kind)]

    def enter(self, step: LogEntry) -> None:
        line = json.dumps({"step": step.step} | step.model_dump(), ensure_ascii=False)
        self.path.touch(0o600)  # It holds tasks, so it is for its owner alone
        with self.path.open("ab") as file:
            file.truncate(self._size)
            self._size += file.write(f"{line}\n".encode(errors="replace"))
            file.flush()
            os.fsync(file.fileno())
        self.steps.append(step)

    def _parsed(self, line: bytes, number: int) -> LogEntry:
        try:
            values = json.loads(line)
            if values.get("format", FORMAT) > FORMAT:
                raise EtudeError(f"{self.path} was written by a newer Etude. Upgrade Etude.")
            return _STEP.validate_python(values)
        except (ValueError, AttributeError, TypeError):
            raise EtudeError(
                f"{self.path}:{number} is damaged. Delete {self.path.parent} to run that arm anew."
            ) from None
