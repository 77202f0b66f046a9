"""Starting Chromium, and keeping track of the page that is in front."""

import os
import shutil
import time
from contextlib import ExitStack, suppress
from typing import TYPE_CHECKING

from etude.errors import EtudeError, needing_extra

if TYPE_CHECKING:
    from playwright.sync_api import Dialog, Page, Request

SETTING = "ETUDE_CHROMIUM"
PROGRAMS = ("chromium", "chromium-browser", "google-chrome", "chrome")
FLAGS = (
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
)
SETTLE_SECONDS = 2

_UNTIL_STILL = """limit => new Promise(resolve => {
  const end = () => { watcher.disconnect(); resolve(); };
  let timer = setTimeout(end, 40);
  const watcher = new MutationObserver(() => { clearTimeout(timer); timer = setTimeout(end, 40); });
  watcher.observe(document, {subtree: true, childList: true, attributes: true});
  setTimeout(end, limit);
})"""


def find_chromium(given: str | None = None) -> str:
    """Return the path of the Chromium that is given, set in the environment, or on PATH."""
    wanted = given or os.environ.get(SETTING)
    candidates = (wanted,) if wanted else PROGRAMS
    for program in candidates:
        if found := shutil.which(program):
            return found
    where = f"at {wanted}" if wanted else "on PATH"
    raise EtudeError(f"There is no Chromium {where}. Install it, or set {SETTING} to its path.")


class Chromium:
    """A fresh profile, with no cookies or history. Only the thread that made it may use it."""

    def __init__(self, program: str | None, headless: bool, seconds: float) -> None:
        with needing_extra("browser", "Driving a browser"):
            from playwright.sync_api import sync_playwright
        program = find_chromium(program)
        is_root = hasattr(os, "geteuid") and os.geteuid() == 0  # root cannot have the sandbox
        with ExitStack() as stack:
            browser = stack.enter_context(sync_playwright()).chromium.launch(
                executable_path=program, headless=headless, args=FLAGS, chromium_sandbox=not is_root
            )
            stack.callback(browser.close)
            self._context = browser.new_context(accept_downloads=False)
            self.close = stack.pop_all().close
        self.accepts_dialogs = False
        self.notes: list[str] = []
        """What happened besides the action itself, for the agent to hear of."""
        self._loading: set[Request] = set()
        self._context.set_default_timeout(1000 * seconds)
        self._context.on("dialog", self._answer_dialog)
        self._context.on("request", lambda request: self._loading.add(request))
        self._context.on("requestfinished", lambda request: self._loading.discard(request))
        self._context.on("requestfailed", lambda request: self._loading.discard(request))

    @property
    def page(self) -> "Page":
        """The newest tab, as when a person follows a link that opens one."""
        pages = self._context.pages
        return pages[-1] if pages else self._context.new_page()

    def settle(self) -> None:
        """Wait a little for the page to stop loading and changing."""
        from playwright.sync_api import Error

        deadline = time.monotonic() + SETTLE_SECONDS
        while (left := deadline - time.monotonic()) > 0:
            page, was_loading = self.page, bool(self._loading)
            with suppress(Error):  # the page was replaced meanwhile
                page.evaluate(_UNTIL_STILL, 1000 * left)
                if not (was_loading or self._loading) and page is self.page:
                    return
        self._loading.clear()  # a stream that never ends must not delay every action

    def _answer_dialog(self, dialog: "Dialog") -> None:
        if self.accepts_dialogs or dialog.type in ("alert", "beforeunload"):
            self.notes.append(f"The page said: {dialog.message}")
            dialog.accept()
        else:
            self.notes.append(f"The page asked, and was told no: {dialog.message}")
            dialog.dismiss()
