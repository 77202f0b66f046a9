"""Why a set-up may not work. Nothing that a settings file names is ever run to find out."""

import os
import re
import shutil
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path

from etude.errors import EtudeError
from etude.library.coding.learner import is_learning
from etude.library.coding.setup.files import SettingsFile
from etude.library.coding.setup.places import (
    TITLES,
    ClientPaths,
    Hook,
    hooks_in,
    library_in,
    places_around,
)
from etude.library.coding.spool import Spool, SpoolStep
from etude.tools.mcp_servers import is_etude

STEPS: dict[SpoolStep, str] = {
    "prompt": "prompt hook",
    "tool": "tool hook",
    "stop": "stop hook",
    "learner": "learner",
}
STUCK_SECONDS = 60  # in the queue, with no learner at work


@dataclass
class Installation:
    places: ClientPaths
    events: list[str] = field(default_factory=list)
    has_server: bool = False
    library: Path | None = None
    problems: list[str] = field(default_factory=list)
    """Each with its next step."""


@dataclass(frozen=True)
class Activity:
    """Of one step."""

    last_ran: float | None
    """Without a problem."""
    last_failed: float | None
    problem: str

    @property
    def is_failing(self) -> bool:
        return (self.last_failed or 0) > (self.last_ran or 0)


def installations() -> list[Installation]:
    """Return the set-ups that bear on the current folder, and any that cannot be read."""
    found = []
    for places in (places for client in TITLES for places in places_around(client)):
        try:
            installed = _examined(places)
        except EtudeError as error:
            installed = Installation(places, problems=[str(error)])
        if installed.events or installed.has_server or installed.problems:
            found.append(installed)
    hooked = [installed for installed in found if installed.events]
    for_user = {installed.places.client for installed in hooked if not installed.places.project}
    for installed in hooked:
        if installed.places.project and installed.places.client in for_user:
            installed.problems.append(
                f"{installed.places.title} has hooks for this project and for all, so both run. "
                f"Run `etude uninstall {installed.places.client}`, with or without --user."
            )
    return found


def activity_of(spool: Spool, step: SpoolStep) -> Activity:
    ran, failed = spool.read(f"{step}.ran"), spool.read(f"{step}.problem")
    return Activity(ran and ran.at, failed and failed.at, failed.text if failed else "")


def problems_at(spool: Spool) -> Iterator[str]:
    if not all(os.access(path, os.W_OK) for path in (spool.library, spool.folder) if path.exists()):
        yield f"The hooks cannot write in {spool.library}. Make it writable."
    for step, name in STEPS.items():
        if (activity := activity_of(spool, step)).is_failing:
            yield f"The {name} failed when it last ran. {activity.problem}"
    notes = filter(None, (spool.read(f"queue/{path.name}") for path in spool.queued()))
    if any(note.at < time.time() - STUCK_SECONDS for note in notes) and not is_learning(spool):
        yield (
            "Transcripts are waiting, and no learner is at work. The end of the agent's next turn "
            "starts one. If they still wait after that, run `etude learn --from CLIENT`."
        )


def _examined(places: ClientPaths) -> Installation:
    hooks_file, servers_file = SettingsFile(places.hooks), SettingsFile(places.servers)
    hooks, server = list(hooks_in(hooks_file)), servers_file.get(*places.server_entry)
    found = Installation(places, [hook.event for hook in hooks], is_etude(server))
    commands = [hook.words for hook in hooks]
    if found.has_server:
        commands.append([str(server.get("command")), *map(str, server["args"])])
    if not commands:
        return found
    again = f"Run `etude install {places.arguments}` again."
    libraries = list(dict.fromkeys(filter(None, map(library_in, commands))))
    found.library = libraries[0] if libraries else None
    missing = [f"the {event} hook" for event in places.events if event not in found.events]
    if server is None:
        missing.append("the MCP server")
    if missing:
        found.problems.append(f"{places.title} lacks {', '.join(missing)}. {again}")
    for python in dict.fromkeys(words[0] for words in commands):
        if not shutil.which(python):
            found.problems.append(f"{places.title} is set to run {python}, which is gone. {again}")
    for library in libraries:
        if not library.is_dir():
            found.problems.append(f"{places.title} is set to use {library}, which is gone. {again}")
    is_codex = places.client == "codex"
    found.problems += _of_codex(places, hooks) if is_codex else _of_claude_code(places)
    return found


def _of_claude_code(places: ClientPaths) -> Iterator[str]:
    paths = [ClientPaths(places.client, None).hooks]
    folder = (places.project or Path.cwd()) / ".claude"
    paths += [folder / "settings.json", folder / "settings.local.json"]
    if off := _deciding(paths, ("disableAllHooks",), True):
        yield f"{off} sets disableAllHooks, so no hook runs. Remove that setting."


def _of_codex(places: ClientPaths, hooks: list[Hook]) -> Iterator[str]:
    own = ClientPaths(places.client, None).servers
    if off := _deciding([own, places.servers], ("features", "hooks"), False):
        yield f"{off} sets hooks = false under [features], so no hook runs. Remove that line."
    config = SettingsFile(own)
    if places.project:
        around = (places.project, *places.project.parents)
        levels = (config.get("projects", str(folder), "trust_level") for folder in around)
        if next(filter(None, levels), None) != "trusted":
            yield (
                f"Codex does not trust {places.project}, so it ignores the settings there. "
                "Start Codex in that folder, and trust it when asked."
            )
    if skipped := [hook.event for hook in hooks if not _is_trusted(hook, places, config)]:
        yield (
            f"Codex skips hooks that you have not trusted and enabled: {', '.join(skipped)}. "
            "Start Codex, and open /hooks."
        )


def _is_trusted(hook: Hook, places: ClientPaths, config: SettingsFile) -> bool:
    """Return whether Codex ever trusted the hook. Only it can tell if that has changed since."""
    _, event, group, _, at = hook.place
    name = re.sub(r"(?<=.)(?=[A-Z])", "_", event).lower()
    keys = (f"{path}:{name}:{group}:{at}" for path in (places.hooks, places.hooks.resolve()))
    states = [("hooks", "state", key) for key in keys]
    return any(
        config.get(*state, "trusted_hash") and config.get(*state, "enabled") is not False
        for state in states
    )


def _deciding(paths: list[Path], place: tuple[str, ...], value: bool) -> Path | None:
    """Return the last file that has a setting, if it gives it this value."""
    settings = [(path, SettingsFile(path).get(*place)) for path in paths]
    last = next(((path, set_to) for path, set_to in reversed(settings) if set_to is not None), None)
    return last[0] if last and last[1] is value else None
