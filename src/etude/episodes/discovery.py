"""Where coding agents keep a project's transcripts."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path

from etude.episodes.files import is_superseded, subagents_of
from etude.episodes.log import Log
from etude.episodes.metadata import project_label
from etude.episodes.values import at
from etude.errors import EtudeError
from etude.location import place_in_repository

HOMES = {"claude-code": ("CLAUDE_CONFIG_DIR", ".claude"), "codex": ("CODEX_HOME", ".codex")}
"""For each client, the variable that names its folder, and the usual one."""

MAX_FOLDER_NAME = 200  # past this, Claude Code cuts a project's name and adds a hash
MAX_OPENING_ROWS = 200


def find_transcripts(client: str, project: Path) -> list[Path]:
    """Return a client's transcripts of conversations begun in a project's folder or below it.

    So are those of its other worktrees and clones, and not those of another repository inside it.
    """
    root = Path(project_label(project))
    if client not in HOMES:
        raise EtudeError(f"Cannot look for transcripts of {client!r}. Choose {' or '.join(HOMES)}.")
    if client == "claude-code":
        home = client_home(client) / "projects"
        place, found = home / _folder_name(root), list(_claude_code_transcripts(home, root))
    else:
        home = client_home(client)
        place, found = home / "sessions", list(_codex_transcripts(home, root))
    variable, _ = HOMES[client]
    if not found:
        raise EtudeError(
            f"Found no {client} transcripts for {root} in {place}. Run this in the folder where "
            f"you use {client}, set {variable} if it keeps its files elsewhere, or name the files."
        )
    return found


def client_home(client: str) -> Path:
    variable, default = HOMES[client]
    return Path(os.environ.get(variable) or Path.home() / default).expanduser()


def _folder_name(project: Path) -> str:
    """Return the name of the folder in which Claude Code keeps a project's transcripts."""
    # JavaScript counts a character beyond U+FFFF as two.
    name = re.sub("[^A-Za-z0-9]", lambda c: "--" if c[0] > "\uffff" else "-", str(project))
    return name[:MAX_FOLDER_NAME]


def _claude_code_transcripts(home: Path, project: Path) -> Iterator[Path]:
    name = _folder_name(project)
    folders = [f for f in home.glob("*/") if f.name.startswith(name) or _is_akin(f, project)]
    for path in sorted(path for folder in folders for path in folder.glob("*.jsonl")):
        # shop-api and shop/api get the same folder, so the transcript itself decides.
        cwd = _working_directory(path)
        is_in_project = _is_in_project(cwd, project) if cwd else path.parent.name == name
        if is_in_project:
            yield from [path, *subagents_of(path)]


def _is_akin(folder: Path, project: Path) -> bool:
    """Return whether a folder of transcripts is for another checkout, judging by one of them."""
    begun_in = filter(None, map(_working_directory, folder.glob("*.jsonl")))
    cwd = next(begun_in, None) if place_in_repository(project) else None
    return cwd is not None and _is_in_project(cwd, project)


def _codex_transcripts(home: Path, project: Path) -> Iterator[Path]:
    for folder in ("sessions", "archived_sessions"):
        for path in sorted((home / folder).rglob("rollout-*.jsonl*")):
            if path.suffix in (".jsonl", ".zst") and not is_superseded(path):
                cwd = _working_directory(path)
                if cwd and _is_in_project(cwd, project):
                    yield path


def _working_directory(transcript: Path) -> Path | None:
    """Return the working directory that a transcript's first rows name, if they do."""
    with suppress(EtudeError, OSError):
        for row in islice(Log(transcript).entries(lambda _: None), MAX_OPENING_ROWS):
            cwd = at(row.value, "cwd") or at(row.value, "payload", "cwd")
            if isinstance(cwd, str):
                return Path(project_label(cwd))
    return None


def _is_in_project(cwd: Path, project: Path) -> bool:
    """Return whether a folder is within the project, and not within a repository nested in it."""
    if not cwd.is_relative_to(project):
        ours, theirs = place_in_repository(project), place_in_repository(cwd)
        return bool(ours and theirs and ours[0] == theirs[0] and theirs[1].is_relative_to(ours[1]))
    between = [cwd, *cwd.parents][: len(cwd.parts) - len(project.parts)]
    return not any((folder / ".git").is_dir() for folder in between)
