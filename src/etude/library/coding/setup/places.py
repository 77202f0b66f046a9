"""Where each client keeps its hooks, MCP servers and skills, and which entries are Etude's."""

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from etude.episodes.discovery import HOMES, client_home
from etude.errors import EtudeError
from etude.library.coding.setup.files import SettingsFile
from etude.library.coding.spool import COMMAND
from etude.location import up_to_root
from etude.skills.clients import client_folder, client_named

TITLES = {"claude-code": "Claude Code", "codex": "Codex"}

EVENTS = {
    "UserPromptSubmit": "prompt",
    "Stop": "stop",
    "SessionEnd": "end",  # Stop does not fire for a turn that was interrupted
    "SessionStart": "start",
    # Text from PreToolUse would reach the model no sooner: it comes with the call's result.
    "PostToolUse": "tool",
    "PostToolUseFailure": "tool",
}
"""The client's name for each event, and Etude's."""

MATCHERS = {"PostToolUse": "Bash"}
"""A command can go wrong and still exit with 0. Another tool that works needs no lesson."""


@dataclass(frozen=True)
class ClientPaths:
    client: str
    project: Path | None
    """None for all of the user's projects."""

    @property
    def title(self) -> str:
        return TITLES[self.client]

    @property
    def events(self) -> list[str]:
        """Codex has no event for a failure. Its PostToolUse follows any command."""
        return [e for e in EVENTS if (self.client, e) != ("codex", "PostToolUseFailure")]

    @property
    def arguments(self) -> str:
        """The arguments of the commands that install and uninstall it."""
        return self.client if self.project else f"{self.client} --user"

    @property
    def folder(self) -> Path:
        return self.project / HOMES[self.client][1] if self.project else client_home(self.client)

    @property
    def hooks(self) -> Path:
        if self.client == "codex":
            return self.folder / "hooks.json"
        # The commands name this machine's Python, so they go in the file that is not committed.
        return self.folder / ("settings.local.json" if self.project else "settings.json")

    @property
    def servers(self) -> Path:
        if self.client == "codex":
            return self.folder / "config.toml"
        if self.project:
            return self.project / ".mcp.json"
        is_moved = os.environ.get(HOMES[self.client][0])
        return (self.folder if is_moved else Path.home()) / ".claude.json"

    @property
    def server_entry(self) -> tuple[str, str]:
        return "mcp_servers" if self.client == "codex" else "mcpServers", "etude"

    @property
    def skills(self) -> Path:
        return (self.project or Path()) / client_folder(self.client, not self.project)


@dataclass(frozen=True)
class Hook:
    """One of Etude's, as a settings file has it."""

    place: tuple[str, str, int, str, int]
    words: list[str]

    @property
    def event(self) -> str:
        return self.place[1]


def places_for(client: str, for_user: bool) -> ClientPaths:
    if (name := client_named(client)) not in TITLES:
        raise EtudeError(
            f"Etude has hooks for {' and '.join(TITLES)}, and not for {client!r}. "
            "Another client can use `etude mcp` and `etude export`."
        )
    return ClientPaths(name, None if for_user else Path.cwd().resolve())


def places_around(client: str) -> list[ClientPaths]:
    """Return the places that may bear on the current folder, nearest first."""
    projects = [path for path in up_to_root(Path.cwd().resolve()) if path != Path.home().resolve()]
    return [ClientPaths(client, project) for project in (*projects, None)]


def hooks_in(file: SettingsFile) -> Iterator[Hook]:
    """Yield Etude's hooks in a file, whichever Python and library they name."""
    events = file.get("hooks")
    if not isinstance(events, dict):
        return
    for event in events:
        for group in _positions(file.get("hooks", event)):
            for at in _positions(file.get("hooks", event, group, "hooks")):
                place = "hooks", event, group, "hooks", at
                with suppress(ValueError):
                    words = shlex.split(str(file.get(*place, "command")))
                    if tuple(words[1:5]) == (*COMMAND, "hook"):
                        yield Hook(place, words)


def library_in(words: list[str]) -> Path | None:
    named = words[words.index("--library") + 1 :] if "--library" in words else []
    return Path(named[0]).expanduser() if named else None


def _positions(value: object) -> range:
    return range(len(value) if isinstance(value, list) else 0)
