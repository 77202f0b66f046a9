"""What every page has to hand."""

import hmac
import logging
import secrets
import threading
import time
from collections.abc import Collection, Sequence
from pathlib import Path

from starlette.responses import HTMLResponse, Response

from etude.errors import EtudeError
from etude.library.opened import OpenLibrary
from etude.library.operations import is_paused
from etude.library.versions import count_waiting
from etude.serve.review.render import render

PATIENCE = 0.2  # seconds that a page waits for skills/ to be read
LULL = 2  # seconds with no request

log = logging.getLogger("etude")


class PageRequest(dict[str, str]):
    """The parts of a request's path, and its query or form. One that is missing is empty."""

    def __missing__(self, key: str) -> str:
        return ""

    def number(self, key: str, default: int = 0) -> int:
        return int(self[key]) if self[key].isdecimal() and len(self[key]) < 10 else default

    def choice(self, key: str, among: Collection[str]) -> str:
        return self[key] if self[key] in among else ""


class Site:
    def __init__(self, opened: OpenLibrary, experiments: Sequence[Path]) -> None:
        self.opened, self.policy, self.experiments = opened, opened.policy, experiments
        self._token = secrets.token_urlsafe()
        self._syncing = threading.Lock()
        self._sync_cost = 0.0
        self._next_sync: threading.Timer | None = None

    def page(self, template: str, status: int = 200, /, **values: object) -> Response:
        count = count_waiting(self.opened)
        common = {"waiting": count, "token": self._token, "library": self.opened.name}
        common["is_paused"] = is_paused(self.opened)
        # Episodes must not outlast `etude forget` in a browser's cache.
        headers = {"Cache-Control": "no-store"}
        return HTMLResponse(render(template, common | values), status, headers)

    def problem(
        self, message: str, status: int, texts: dict[str, str] | None = None, name: str = ""
    ) -> Response:
        """Return an error page. It reads nothing, since the library may be what is wrong."""
        values = {"message": message, "texts": texts or {}, "name": name}
        common = {"waiting": 0, "is_paused": False, "library": self.opened.name}
        return HTMLResponse(render("problem.html", common | values), status)

    def check_token(self, asked: PageRequest) -> None:
        if not hmac.compare_digest(asked["token"].encode(), self._token.encode()):
            raise EtudeError("This page was opened before `etude ui` was last started.")

    def freshen(self) -> None:
        """Take in edits of skills/. Where that has proved slow, it is left until a lull."""
        if self._next_sync:
            self._next_sync.cancel()
        is_slow = self._sync_cost > PATIENCE
        timer = self._next_sync = threading.Timer(LULL if is_slow else 0, self._sync)
        timer.daemon = True
        timer.start()
        timer.join(0 if is_slow else PATIENCE)

    def _sync(self) -> None:
        if not self._syncing.acquire(blocking=False):
            return
        started = time.thread_time()
        try:
            self.opened.sync()
        except EtudeError as error:
            log.warning("etude: %s", error)
        finally:
            self._sync_cost = time.thread_time() - started
            self._syncing.release()
