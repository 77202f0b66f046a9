"""The three-way merge of a skill's folder: a person's edits with what changed at its origin."""

import re
from dataclasses import dataclass, field
from typing import Literal

from etude.skills.folder import Contents
from etude.text.decoding import decode_text
from etude.workdir.git import merge_text

Side = Literal["mine", "theirs"]

SHOWN = 60  # characters of a line

_GIT_SIDES = {"mine": "ours", "theirs": "theirs"}
_CONFLICT = re.compile(r"^<{7} ours\n(.*)(?s:.*?)^={7}\n(.*)", re.MULTILINE)


@dataclass
class MergedFolder:
    contents: Contents
    conflicts: list[str] = field(default_factory=list)
    """Each file that both sides changed in one place, in words."""


def merge_folders(base: Contents, mine: Contents, theirs: Contents, prefer: Side) -> MergedFolder:
    """Return the changes of both sides, with the preferred side's wherever they conflict."""
    files, conflicts, sides = {}, [], (base, mine, theirs)
    for path in sorted(mine.files.keys() | theirs.files.keys()):
        old, ours, new = (_comparable(side.files.get(path)) for side in sides)
        if new in (old, ours):
            content = mine.files.get(path)
        elif ours == old:
            content = theirs.files.get(path)
        elif ours is None or new is None or b"\0" in (old or b"") + ours + new:
            content = (mine if prefer == "mine" else theirs).files.get(path)
            cause = "deleted on one side" if None in (ours, new) else "not text"
            conflicts.append(f"{path}, which is {cause}")
        else:
            content, is_clean = merge_text(old or b"", ours, new, None)
            if not is_clean:
                conflicts.append(f"{path}{_first_conflict(content)}")
                content, _ = merge_text(old or b"", ours, new, _GIT_SIDES[prefer])
            if b"\r\n" in mine.files[path]:
                content = content.replace(b"\n", b"\r\n")
        if content is not None:
            files[path] = content
    changed = (mine.executables ^ base.executables) | (theirs.executables ^ base.executables)
    executables = (base.executables ^ changed).intersection(files)
    return MergedFolder(Contents(files, executables), conflicts)


def _comparable(content: bytes | None) -> bytes | None:
    """Return a text with plain line ends, since git and editors change those unasked."""
    if content is None or b"\0" in content:
        return content
    return content.replace(b"\r\n", b"\n")


def _first_conflict(marked: bytes) -> str:
    found = _CONFLICT.search(decode_text(marked, errors="replace"))
    if not found:
        return ""
    lines = (line[:SHOWN] for line in found.groups())
    ours, theirs = (
        "nothing" if line.startswith(("=" * 7, ">" * 7)) else repr(line) for line in lines
    )
    return f", where you have {ours} and it has {theirs}"
