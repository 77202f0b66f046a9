"""Finding the skill folders below a path."""

import os
from collections.abc import Iterator
from pathlib import Path

from etude.skills.folder import is_litter
from etude.skills.standard import MAIN_FILE, MAX_DEPTH

_NOT_SEARCHED = frozenset({"node_modules", ".venv"})


def skill_folder_of(path: Path) -> Path:
    """Return the folder of a skill's `SKILL.md`, and any other path as it is."""
    return path.parent if path.name.lower() == MAIN_FILE.lower() and path.is_file() else path


def folder_name(folder: Path) -> str:
    return folder.resolve().name if folder.name in ("", "..") else folder.name


def skill_folders(root: Path, library: Path, refused: list[str]) -> Iterator[Path]:
    """Yield the skill folders at or below `root`. The library's own are found only if asked for."""

    def unreadable(error: OSError) -> None:
        refused.append(f"{error.filename} cannot be read: {error.strerror}.")

    for place, subfolders, names in os.walk(root, onerror=unreadable):
        folder = Path(place)
        if any(name.lower() == MAIN_FILE.lower() for name in names):
            subfolders.clear()
            yield folder
        elif subfolders and len(folder.relative_to(root).parts) >= MAX_DEPTH:
            subfolders.clear()
            refused.append(f"{folder} is at the limit of {MAX_DEPTH} levels. Add it by itself.")
        elif subfolders:
            here = folder.resolve()
            kept = (name for name in subfolders if not (name in _NOT_SEARCHED or is_litter(name)))
            subfolders[:] = sorted(name for name in kept if here / name != library)
            for link in filter(Path.is_symlink, (folder / name for name in subfolders)):
                if not link.resolve().is_relative_to(root.resolve()):
                    refused.append(f"{link} is a link that leaves {root}. Add it by itself.")
