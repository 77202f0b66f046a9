"""Where each coding agent looks for skills."""

import os
from pathlib import Path

from etude.errors import EtudeError

# Codex, OpenHands, Cursor and Gemini CLI all read .agents/skills, so one export serves the four.
FOLDERS = {
    "claude-code": ".claude/skills",
    "codex": ".agents/skills",
    "openhands": ".agents/skills",
    "hermes": None,
    "cursor": ".agents/skills",
    "gemini-cli": ".agents/skills",
}
_CLIENT_HOMES = (".agents", ".claude", ".codex", ".cursor", ".gemini", ".hermes", ".openhands")

CLAUDE_CODE_FIELDS = frozenset(
    {
        "agent",
        "argument-hint",
        "arguments",
        "background",
        "context",
        "disable-model-invocation",
        "disallowed-tools",
        "effort",
        "hooks",
        "model",
        "paths",
        "shell",
        "user-invocable",
        "when_to_use",
    }
)
"""What Claude Code reads in front matter beyond the standard."""


def client_named(typed: str) -> str:
    """Return a client's standard name, from any usual way to type it."""
    client = "-".join(typed.lower().replace("_", " ").split())
    return {"claude": "claude-code", "gemini": "gemini-cli"}.get(client, client)


def client_folder(client: str, for_user: bool) -> Path:
    """Return a client's folder in this project or, with `for_user`, for all the user's projects."""
    client = client_named(client)
    if client not in FOLDERS:
        raise EtudeError(f"There is no client {client!r}. Choose from {', '.join(FOLDERS)}.")
    if for_user and client == "claude-code":
        from etude.episodes.discovery import client_home  # `etude --help` imports this module

        return client_home(client) / "skills"
    if folder := FOLDERS[client]:
        return (Path.home() if for_user else Path()) / folder
    # Hermes has no folder in a project.
    return Path(os.environ.get("HERMES_HOME") or "~/.hermes").expanduser() / "skills"


def is_claude_codes(folder: Path) -> bool:
    """Return whether Claude Code loads this folder, as a project's skills or as the user's."""
    is_projects = _whole(folder).parts[-2:] == (".claude", "skills")
    return is_projects or folder.resolve() == client_folder("claude-code", True).resolve()


def is_users_own(folder: Path) -> bool:
    """Return whether it is where a client looks for the skills of all the user's projects."""
    return any(folder.resolve() == client_folder(client, True).resolve() for client in FOLDERS)


def client_project(path: Path) -> Path | None:
    """Return the project, if the path is in a client's folder of one, such as `.cursor/skills`."""
    for folder in (_whole(path), _whole(path).parent):
        if folder.name == "skills" and folder.parent.name in _CLIENT_HOMES:
            return folder.parents[1]
    return None


def _whole(path: Path) -> Path:
    """Return the absolute path with its links unresolved, since a client knows it by that name."""
    return Path(os.path.normpath(path.absolute()))
