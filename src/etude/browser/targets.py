"""Finding the one element that some words describe."""

import json
import time
from dataclasses import asdict, dataclass
from difflib import get_close_matches
from functools import cache
from importlib.resources import files
from typing import TYPE_CHECKING, Any

from etude.errors import EtudeError

if TYPE_CHECKING:
    from playwright.sync_api import ElementHandle, Page

MAX_LISTED = 8


@dataclass(frozen=True)
class Target:
    name: str = ""
    role: str = ""
    within: str = ""
    nth: int | None = None
    among: str = ""
    """A selector for the elements that the action can work on."""

    def __post_init__(self) -> None:
        for key in ("name", "role", "within"):
            if not isinstance(getattr(self, key), str):
                raise EtudeError(f"`{key}` must be text, as read_page shows it.")
        if self.nth is not None and (type(self.nth) is not int or self.nth < 1):
            raise EtudeError("`nth` must be a whole number, counting from 1.")
        if not (self.name.strip() or self.role or self.among):
            raise EtudeError("Say which element: give its `name`, its `role`, or both.")

    def __str__(self) -> str:
        within = f" within {quoted(self.within)}" if self.within else ""
        return _describe(self.role or ("field" if self.among else "element"), self.name) + within


def quoted(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)


def tree_of(page: "Page") -> list[dict[str, Any]]:
    tree: list[dict[str, Any]] = json.loads(
        page.evaluate(f"JSON.stringify({_page_script()}.tree())")
    )
    return tree


def element_for(page: "Page", target: Target, patience: float) -> "ElementHandle":
    """Return the one element that fits the target, or raise EtudeError.

    One that is not there yet is waited for. One of several is never guessed at.
    """
    deadline = time.monotonic() + patience
    script = f"""target => {{
      const {{found, others}} = {_page_script()}.find(target);
      const chosen = target.nth ? found[target.nth - 1] : found.length === 1 && found[0];
      const brief = nodes => nodes.map(node => [node.role, node.name]);
      return chosen ? chosen.element : {{found: brief(found), others: brief(others)}};
    }}"""
    while True:
        handle = page.evaluate_handle(script, asdict(target))
        if element := handle.as_element():
            return element
        seen = handle.json_value()
        if seen["found"] or time.monotonic() > deadline:
            raise EtudeError(_explain_no_match(target, seen["found"], seen["others"]))
        page.wait_for_timeout(100)


def _explain_no_match(target: Target, found: list[list[str]], others: list[list[str]]) -> str:
    if found and target.nth:
        return f"There is no {target} number {target.nth}: the page has {len(found)}."
    if found:
        return (
            f"The {target} is ambiguous, so nothing was done. It could be: {_describe_all(found)}. "
            "Add `name` or `role`, `within` (a text in the same row or section), or `nth`."
        )
    close = get_close_matches(target.name, {name for _, name in others}, cutoff=0.5)
    near = []
    if target.name:
        near = [[role, name] for role, name in others if name in close or target.name in name]
    if not near:
        near = [[role, name] for role, name in others if role == target.role or target.among]
    if near:
        return f"There is no {target}. The nearest are: {_describe_all(near)}."
    return f"There is no {target}. Call read_page to see what there is."


def _describe_all(nodes: list[list[str]]) -> str:
    more = f", and {len(nodes) - MAX_LISTED} more" if len(nodes) > MAX_LISTED else ""
    return ", ".join(_describe(role, name[:80]) for role, name in nodes[:MAX_LISTED]) + more


def _describe(role: str, name: str) -> str:
    return f"{role} {quoted(name)}" if name else role


@cache
def _page_script() -> str:
    return f"({files('etude.browser').joinpath('page.js').read_text(encoding='utf-8')})()"
