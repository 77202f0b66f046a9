"""The tools. Their docstrings are what a model is told."""

import json
import re
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, Any, Self, TypeVar

from etude.browser.chromium import SETTLE_SECONDS, Chromium
from etude.browser.targets import Target, element_for, quoted, tree_of
from etude.errors import EtudeError

if TYPE_CHECKING:
    from playwright.sync_api import ElementHandle, Page

T = TypeVar("T")

MAX_TREE = 40_000  # characters
MAX_OPTIONS_SHOWN = 30

_TYPED_INTO = (
    "textarea, [contenteditable], input:not([type=button], [type=submit], [type=reset], "
    "[type=image], [type=file], [type=checkbox], [type=radio])"
)
# The middle of an element may lie under another, or between two lines of a link.
_UNCOVERED_POINT = """element => {
  element.scrollIntoViewIfNeeded();
  const box = element.getBoundingClientRect(), shares = [.5, .3, .7, .1, .9, .03, .97];
  for (const part of element.getClientRects()) for (const a of shares) for (const b of shares) {
    const x = part.left + a * part.width, y = part.top + b * part.height;
    if (element.contains(element.getRootNode().elementFromPoint(x, y)))
      return {x: x - box.left - element.clientLeft, y: y - box.top - element.clientTop};
  }
}"""


class Browser:
    """One Chromium, started at the first call. `seconds` limits each load and each action."""

    def __init__(
        self, chromium: str | None = None, *, headless: bool = True, seconds: float = 10
    ) -> None:
        self._settings = (chromium, headless, seconds)
        self._patience = min(seconds, SETTLE_SECONDS)
        self._started: Chromium | None = None
        # Playwright takes over its thread's event loop, so it gets a thread of its own.
        self._thread = ThreadPoolExecutor(1, "etude-browser")

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    @property
    def tools(self) -> dict[str, Callable[..., object]]:
        """The six tools as plain functions, by name."""
        own = (self.open_page, self.read_page, self.click, self.type_text, self.select, self.press)
        return {tool.__name__: tool for tool in own}

    def close(self) -> None:
        """A later call starts again, with a fresh profile."""
        started, self._started = self._started, None
        if started:
            self._thread.submit(started.close).result()

    def evaluate(self, script: str, argument: object = None) -> Any:
        """Run JavaScript in the page, to set up or check a task. Agents are not given this."""
        return self._in_browser_thread(
            lambda chromium: _current_page(chromium).evaluate(script, argument)
        )

    def open_page(self, url: str) -> dict[str, Any]:
        """Go to an http or https address, and read the page."""
        if not isinstance(url, str) or not re.match(r"https?://[^\s/]", url, re.IGNORECASE):
            raise EtudeError(f"{url!r} is not opened: an address starts with http:// or https://.")

        def go(chromium: Chromium) -> None:
            response = chromium.page.goto(url)
            if response and response.status >= 400:
                raise EtudeError(f"{url} answered with status {response.status}.")
            chromium.settle()

        self._in_browser_thread(go)
        return self.read_page()

    def read_page(self, within: str = "") -> dict[str, Any]:
        """What the page shows now, as a tree of elements with a role and a name.

        On a long page, `within` keeps only the parts that have this text.
        """

        def read(chromium: Chromium) -> dict[str, Any]:
            page = _current_page(chromium)
            tree, left = _truncate_tree(_filter_tree(tree_of(page), within.casefold()), MAX_TREE)
            note = {"note": "The rest is left out. Use `within` to read it."} if left < 0 else {}
            return {"title": page.title(), "url": page.url, "elements": tree, **note}

        return self._in_browser_thread(read)

    def click(
        self,
        name: str = "",
        role: str = "",
        within: str = "",
        nth: int | None = None,
        confirm: bool = False,
    ) -> str:
        """Click the element with this name or role, as read_page shows them.

        If several fit, add `within`, a text in the same row or section, or `nth`, from 1.
        With `confirm`, say yes if the page asks whether you are sure.
        """

        def click(element: "ElementHandle") -> None:
            element.click(position=element.evaluate(_UNCOVERED_POINT))

        return self._act(Target(name, role, within, nth), click, confirm)

    def type_text(
        self, text: str, name: str = "", role: str = "", within: str = "", nth: int | None = None
    ) -> str:
        """Replace what a field holds. It is found as for click. A date field takes YYYY-MM-DD."""

        def enter(element: "ElementHandle") -> None:
            whole = str(text)
            takes_keys = element.evaluate("field => typeof field.selectionStart === 'number'")
            # Suggestions and live searches wait for a key, so the last character is one.
            last = whole[-1:] if takes_keys and whole[-1:].isprintable() else ""
            element.fill(whole.removesuffix(last))
            if last:
                element.type(last)

        return self._act(Target(name, role, within, nth, _TYPED_INTO), enter)

    def select(
        self, option: str | list[str], name: str = "", within: str = "", nth: int | None = None
    ) -> str:
        """Choose an option of a drop-down, or several of a list box. It is found as for click."""

        def choose(element: "ElementHandle") -> None:
            wanted = [str(label) for label in (option if isinstance(option, list) else [option])]
            labels, takes_many = element.evaluate(
                "list => [[...list.options].map(option => option.label), list.multiple]"
            )
            if len(wanted) != 1 and not takes_many:
                raise EtudeError("This list takes exactly one option.")
            element.select_option(index=[_option_index(label, labels) for label in wanted])

        return self._act(Target(name, "", within, nth, "select"), choose)

    def press(self, key: str) -> str:
        """Press a key in whatever has the focus: Enter, Tab, Escape, ArrowDown, Control+a."""
        return self._change(lambda page: page.keyboard.press(key))

    def _act(
        self, target: Target, action: Callable[["ElementHandle"], None], confirm: bool = False
    ) -> str:
        return self._change(lambda page: action(element_for(page, target, self._patience)), confirm)

    def _change(self, action: Callable[["Page"], None], confirm: bool = False) -> str:
        def change(chromium: Chromium) -> str:
            page = _current_page(chromium)
            before, chromium.notes, chromium.accepts_dialogs = page.url, [], confirm is True
            try:
                action(page)
                chromium.settle()
            finally:
                chromium.accepts_dialogs = False
            moved = chromium.page.url.partition("#")[0] != before.partition("#")[0]
            outcome = "Done. Another page is open." if moved else "Done."
            return " ".join([outcome, *chromium.notes])

        return self._in_browser_thread(change)

    def _in_browser_thread(self, work: Callable[[Chromium], T]) -> T:
        def run() -> T:
            try:
                self._started = self._started or Chromium(*self._settings)
                return work(self._started)
            except Exception as error:
                if not type(error).__module__.startswith("playwright"):
                    raise
                raise EtudeError(_explain_failure(str(error))) from None

        return self._thread.submit(run).result()


def _current_page(chromium: Chromium) -> "Page":
    if chromium.page.url == "about:blank":
        raise EtudeError("No page is open. Call open_page first.")
    return chromium.page


def _explain_failure(message: str) -> str:
    """Return Playwright's error in words that an agent can act on.

    Playwright gives the cause of a timeout only in the log under its message.
    """
    if "Timeout" in message and "click action done" not in message:
        if "intercepts pointer events" in message:
            return "Something covers the element, so nothing was done. Close that first."
        if state := re.search(r"element is (not (?:enabled|editable|visible))", message):
            return f"The element is {state[1]}, so nothing was done."
    cause = re.sub(r"^\w+\.\w+: (Error: )?", "", message.partition("\n")[0])
    return f"The browser failed: {cause.rstrip('.')}."


def _option_index(option: str, labels: list[str]) -> int:
    """Return the index of the one label that is the option, ignoring case only if need be."""
    for form in (str, str.casefold):
        sought = form(" ".join(option.split()))
        places = [at for at, label in enumerate(labels) if form(" ".join(label.split())) == sought]
        if len(places) > 1:
            raise EtudeError(f"{len(places)} options are called {quoted(option)}. None was chosen.")
        if places:
            return places[0]
    shown = ", ".join(map(quoted, labels[:MAX_OPTIONS_SHOWN]))
    if len(labels) > MAX_OPTIONS_SHOWN:
        shown += ", …"
    raise EtudeError(f"There is no option {quoted(option)}. The options are: {shown}.")


def _filter_tree(nodes: list[dict[str, Any]], text: str) -> list[dict[str, Any]]:
    """Return the nodes that hold the text, under their ancestors."""
    kept = []
    for node in nodes:
        if any(text in part.casefold() for part in [node["name"], *node.get("cells", ())]):
            kept.append(node)
        elif children := _filter_tree(node.get("children", []), text):
            kept.append(node | {"children": children})
    return kept


def _truncate_tree(nodes: list[dict[str, Any]], room: int) -> tuple[list[dict[str, Any]], int]:
    """Return the start of a tree, and the room that is left: below zero if any was cut."""
    kept = []
    for node in nodes:
        own = {key: value for key, value in node.items() if key != "children"}
        if (room := room - len(json.dumps(own, ensure_ascii=False))) < 0:
            break
        children, room = _truncate_tree(node.get("children", []), room)
        kept.append(own | ({"children": children} if children else {}))
    return kept, room
