"""Links in a skill's text: those that lead nowhere, and those that lead to other skills."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from urllib.parse import unquote

from markdown_it import MarkdownIt

from etude.skills.call_graph import calls_among
from etude.skills.folder import MAX_MAIN_BYTES
from etude.skills.skill import Skill
from etude.skills.standard import MAIN_FILE
from etude.text.decoding import decode_text

_MARKDOWN = MarkdownIt()
_MAY_LINK = re.compile(r"\][(:](?!\s?(https?:|#))")  # parsing is slow, and most files need none
_NOT_A_FILE = re.compile(r"^([a-z][a-z0-9+.-]*:|/|~|$)|[{}<>$*\[\]]|\.\.\.", re.IGNORECASE)
_COMPOUND = re.compile(r"\b[a-z0-9]++(?:[-_][a-z0-9]++)+", re.ASCII | re.IGNORECASE)
_SINGLED_OUT = re.compile(
    r"(?:\.\./|skills/|[`「“$]/?|\bskill_view\W+)([\w-]++)|\b(\w++)\W{1,3}skill\b"
)


def broken_links(files: Mapping[str, bytes], beside: Callable[[str], bool]) -> Iterator[str]:
    """Yield the dead links in `SKILL.md` and the Markdown it leads to. The rest may be templates.

    `beside` says whether a path exists among the skill's neighbours, which it may link to.
    """
    reached = [MAIN_FILE]
    for path in reached:
        for target, line in _links(files[path]).items():
            found = posixpath.normpath(posixpath.join(posixpath.dirname(path), target))
            link = f"{path}:{line} links to {target}"
            if found.split("/")[:2] == ["..", ".."]:
                yield f"{link}, which is outside the folder of skills"
            elif found.startswith("../") and beside(found.removeprefix("../")):
                continue
            elif not holds(files, found) and not holds(files, posixpath.normpath(target)):
                yield f"{link}, which does not exist"
            elif found in files and found.endswith(".md") and found not in reached:
                reached.append(found)


def dependants(skills: Sequence[Skill]) -> dict[str, list[str]]:
    """Return, by name, the other skills that call a skill, link to it or name it.

    A name of one word counts only where it is set apart, as in "the pdf skill" or `../pdf/`.
    """
    names, calls = {skill.name for skill in skills}, calls_among(skills)
    found: defaultdict[str, list[str]] = defaultdict(list)
    for skill in skills:
        named = set(calls.get(skill.name, ()))
        for content in skill.files.values():
            if b"\0" not in content:
                text = decode_text(content[:MAX_MAIN_BYTES], errors="replace")
                named.update(_COMPOUND.findall(text), map("".join, _SINGLED_OUT.findall(text)))
        for name in (named & names) - {skill.name}:
            found[name].append(skill.name)
    return dict(found)


def holds(files: Collection[str], path: str) -> bool:
    """Return whether a path is one of these files, or a folder of them."""
    return path == "." or path in files or any(file.startswith(f"{path}/") for file in files)


def _links(content: bytes) -> dict[str, int]:
    """Return the relative paths that a text links to, each with the line where it first does."""
    text = decode_text(content[:MAX_MAIN_BYTES], errors="replace")
    found: dict[str, int] = {}
    if not _MAY_LINK.search(text):
        return found
    for block in _MARKDOWN.parse(text):
        line = block.map[0] + 1 if block.map else 1
        for token in block.children or ():
            line += token.type in ("softbreak", "hardbreak")
            address = str(token.attrs.get("href") or token.attrs.get("src") or "")
            target = unquote(re.split("[#?]", address)[0])
            # A bare word, as in [title](url), is a placeholder.
            if not _NOT_A_FILE.search(target) and re.search("[./]", target):
                found.setdefault(target, line)
    return found
