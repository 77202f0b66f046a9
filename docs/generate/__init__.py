"""Writes the pages that come from the code."""

from pathlib import Path

DOCS = Path(__file__).resolve().parents[1]
PINNED = DOCS.parent / "tests" / "public.txt"
"""All that has ever been public. `make reference` adds to it, and never takes anything out."""


def pinned() -> dict[str, list[str]]:
    lines = PINNED.read_text("utf-8").splitlines()
    return {name: parts.split() for name, _, parts in (line.partition(" =") for line in lines)}
