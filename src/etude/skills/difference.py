"""How two versions of a skill differ."""

import re
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from difflib import SequenceMatcher, unified_diff
from itertools import groupby
from typing import Literal

from etude.skills.skill import Skill
from etude.text.tokens import ALPHANUMERIC

MAX_LINES = 5_000
"""Comparing lines takes quadratic time, so longer files are only said to differ."""
MAX_WORDS = 2_000
"""Likewise for the words of changed lines. Past this, whole lines are marked."""
MIN_SIMILARITY = 0.5
"""Of changed lines, for their words to be marked."""

_WORD = re.compile(rf"\d+\.\d+|{ALPHANUMERIC}+|\s+|.")


@dataclass(frozen=True)
class FileChange:
    path: str
    change: Literal["added", "removed", "changed", "made executable", "no longer executable"]
    diff: str = ""
    """A unified diff. Empty for binary and very long files."""


@dataclass(frozen=True)
class DiffLine:
    change: Literal["kept", "removed", "added"]
    number: int
    """In the old text if it was removed, and otherwise in the new."""
    pieces: Sequence[tuple[str, bool]]
    """Its text, cut into parts, each with whether that part is what changed."""


def difference(old: Skill, new: Skill) -> list[FileChange]:
    """Return the changes to each file, in order of path."""
    changes = []
    for path in sorted(old.files.keys() | new.files.keys()):
        before, after = old.files.get(path), new.files.get(path)
        if before != after:
            labels = f"{old.version}/{path}", f"{new.version}/{path}"
            diff = _unified(before or b"", after or b"", labels)
            if before is None:
                changes.append(FileChange(path, "added", diff))
            elif after is None:
                changes.append(FileChange(path, "removed", diff))
            else:
                changes.append(FileChange(path, "changed", diff))
        if path in new.executables - old.executables:
            changes.append(FileChange(path, "made executable"))
        elif path in old.executables - new.executables and after is not None:
            changes.append(FileChange(path, "no longer executable"))
    return changes


def hunks(before: bytes, after: bytes, *, context: int = 3) -> list[list[DiffLine]]:
    """Return the changed lines among their neighbours. Empty for binary and very long files."""
    old, new = _lines(before, after)
    found = []
    for group in SequenceMatcher(None, old, new).get_grouped_opcodes(context):
        lines = []
        for tag, i, i_end, j, j_end in group:
            if tag == "equal":
                lines += [DiffLine("kept", n + 1, [(new[n], False)]) for n in range(j, j_end)]
            else:
                removed, added = _mark_changed_words(old[i:i_end], new[j:j_end])
                lines += [DiffLine("removed", n, pieces) for n, pieces in enumerate(removed, i + 1)]
                lines += [DiffLine("added", n, pieces) for n, pieces in enumerate(added, j + 1)]
        found.append(lines)
    return found


def _mark_changed_words(*sides: list[str]) -> Iterator[list[list[tuple[str, bool]]]]:
    """Yield each side's lines in pieces, by a word diff. Lines with little in common stay whole."""
    old, new = words = [_WORD.findall("\n".join(side)) for side in sides]
    changed: tuple[set[int], set[int]] = set(), set()
    if old and new and len(old) + len(new) <= MAX_WORDS:
        matcher = SequenceMatcher(None, old, new)
        if matcher.ratio() >= MIN_SIMILARITY:
            for tag, i, i_end, j, j_end in matcher.get_opcodes():
                if tag != "equal":
                    changed[0].update(range(i, i_end))
                    changed[1].update(range(j, j_end))
    for side, its_words, its_changes in zip(sides, words, changed, strict=True):
        lines: list[list[tuple[str, bool]]] = [[]]
        flagged = [(at in its_changes, word) for at, word in enumerate(its_words)]
        for is_changed, run in groupby(flagged, lambda pair: pair[0]):
            first, *rest = "".join(word for _, word in run).split("\n")
            lines[-1].append((first, is_changed))
            lines += [[(text, is_changed)] for text in rest]
        yield lines if side else []


def _unified(before: bytes, after: bytes, labels: tuple[str, str]) -> str:
    return "\n".join(unified_diff(*_lines(before, after), *labels, lineterm=""))


def _lines(before: bytes, after: bytes) -> tuple[list[str], list[str]]:
    """Return the lines of both files, or none if either is binary or very long.

    A byte-order mark is kept, since adding one is a change.
    """
    if any(b"\0" in content or content.count(b"\n") > MAX_LINES for content in (before, after)):
        return [], []
    old, new = (
        [line.decode(errors="replace") for line in content.splitlines()]
        for content in (before, after)
    )
    return old, new
