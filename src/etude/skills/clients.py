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
