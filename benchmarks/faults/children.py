"""Work in a forked process. It starts in milliseconds, since its parent has imported everything."""

import json
import os
import signal
import sys
import traceback
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NoReturn

PATIENCE_SECONDS = 3600

Tell = Callable[[object], None]
"""Sends the parent one JSON value, which arrives even if the child is killed the moment after."""


@dataclass(frozen=True)
class Ending:
    told: list[Any]
    killed_by: signal.Signals | None
    error: str | None
    """The traceback of an exception that ended it."""
    peak_mb: float

    def finished(self) -> list[Any]:
        """What it told, if it ran to its end."""
        if self.killed_by or self.error:
            raise RuntimeError(self.error or f"A child was ended by {self.killed_by.name}")
        return self.told


class Child:
    """Runs `work(tell, *arguments)`."""

    def __init__(self, work: Callable[..., object], *arguments: object) -> None:
        sys.stdout.flush()
        reading, writing = os.pipe()
        self._pid = os.fork()
        if not self._pid:
            os.close(reading)
            _run(writing, work, arguments)
        os.close(writing)
        self._pipe = os.fdopen(reading, "rb")

    def wait(self) -> Ending:
        with self._pipe:
            lines = [json.loads(line) for line in self._pipe if line.endswith(b"\n")]
        _, status, usage = os.wait4(self._pid, 0)
        return Ending(
            [value for kind, value in lines if kind == "told"],
            signal.Signals(os.WTERMSIG(status)) if os.WIFSIGNALED(status) else None,
            next((value for kind, value in lines if kind == "error"), None),
            usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10),
        )


def apart(work: Callable[..., object], *arguments: object) -> Any:
    """The result of `work(*arguments)`. The parent opens no library, so no child inherits one."""
    return Child(lambda tell: tell(work(*arguments))).wait().finished()[0]


def _run(pipe: int, work: Callable[..., object], arguments: tuple[object, ...]) -> NoReturn:
    with os.fdopen(pipe, "w") as out:

        def send(kind: str, value: object) -> None:
            out.write(json.dumps([kind, value]) + "\n")
            out.flush()

        try:
            signal.alarm(PATIENCE_SECONDS)
            work(lambda value: send("told", value), *arguments)
        except BaseException:
            send("error", traceback.format_exc())
        finally:
            os._exit(0)
