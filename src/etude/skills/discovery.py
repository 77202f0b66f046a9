"""Finding the skill folders below a path."""

import os
from collections import deque
from collections.abc import Iterator
from pathlib import Path

from etude.skills.clients import client_project, is_users_own
from etude.skills.folder import is_litter
from etude.skills.standard import MAIN_FILE, MAX_DEPTH

_NOT_SEARCHED = frozenset({"node_modules", ".venv"})


def skill_folder_of(path: Path) -> Path:
    """Return the folder of a skill's `SKILL.md`, and any other path as it is."""
    return path.parent if path.name.lower() == MAIN_FILE.lower() and path.is_file() else path


def folder_name(folder: Path) -> str:
    return folder.resolve().name if folder.name in ("", "..") else folder.name


def skill_folders(
    root: Path, library: Path, refused: list[str], bounds: Path | None = None
) -> Iterator[Path]:
    """Yield the skill folders at or below `root`. The library's own are found only if asked for.

    Links are followed last, so that a folder is found once, and by its own name if it has one here.
    They must stay within `bounds`, which by default is `root`. Installers fill a client's folder
    with links, so there it is the project, and the user's own such folder has no bounds.
    """
    if bounds is None and not is_users_own(root):
        bounds = client_project(root) or root
    visited: set[Path] = set()
    tops = deque([root])
    while tops:
        top = tops.popleft()
        target = Path(os.path.realpath(top))
        if top is not root and bounds and not target.is_relative_to(bounds.resolve()):
            refused.append(f"{top} is a link that leaves {bounds}. Add it by itself.")
        elif top is root or not root.resolve().is_relative_to(target):
            yield from _walk(top, root, library, visited, tops, refused)


def _walk(
    top: Path, root: Path, library: Path, visited: set[Path], links: deque[Path], refused: list[str]
) -> Iterator[Path]:
    """Yield the skill folders that are reached through no further link, and queue the links."""

    def unreadable(error: OSError) -> None:
        refused.append(f"{error.filename} cannot be read: {error.strerror}.")

    for place, subfolders, names in os.walk(top, onerror=unreadable):
        folder = Path(place)
        if (here := folder.resolve()) in visited:
            subfolders.clear()
            continue
        visited.add(here)
        if any(name.lower() == MAIN_FILE.lower() for name in names):
            subfolders.clear()
            yield folder
        elif subfolders and len(folder.relative_to(root).parts) >= MAX_DEPTH:
            subfolders.clear()
            refused.append(f"{folder} is at the limit of {MAX_DEPTH} levels. Add it by itself.")
        else:
            kept = (name for name in subfolders if not (name in _NOT_SEARCHED or is_litter(name)))
            subfolders[:] = sorted(name for name in kept if here / name != library)
            links.extend(filter(Path.is_symlink, (folder / name for name in subfolders)))
            if folder.name == "skills":
                missing = (folder / name for name in sorted(names) if not is_litter(name))
                refused += [
                    f"{link} is a link that leads nowhere. Remove it, or install that skill again."
                    for link in missing
                    if not link.exists()
                ]
