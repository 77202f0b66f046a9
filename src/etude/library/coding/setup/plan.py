"""What installing or uninstalling would change. Nothing is written until a plan is applied."""

import json
import shlex
import shutil
import sys
from contextlib import suppress
from dataclasses import dataclass, field
from pathlib import Path
from typing import Literal

from etude.errors import EtudeError
from etude.library.coding.learner import prepare
from etude.library.coding.setup.files import SettingsFile
from etude.library.coding.setup.json_text import JsonPath
from etude.library.coding.setup.places import (
    EVENTS,
    MATCHERS,
    ClientPaths,
    Hook,
    hooks_in,
    library_in,
)
from etude.library.coding.spool import COMMAND, Spool, digest
from etude.library.opened import OpenLibrary
from etude.llm.models import NO_MODEL
from etude.location import server_of, shown
from etude.skills.standard import standard_name
from etude.skills.strategy import FILE_NAME as STRATEGY_FILE
from etude.store.database import Store
from etude.tools.mcp_servers import is_etude
from etude.workdir.export import exports_in, for_client, keep_exported

TIMEOUT = 30  # seconds, after which the client ends a hook that has failed to end itself


@dataclass(frozen=True)
class FileEdit:
    path: Path
    verb: Literal["add", "change", "remove"]
    what: str
    command: str = ""


@dataclass
class InstallPlan:
    places: ClientPaths
    library: Path
    hooks: SettingsFile
    servers: SettingsFile
    changes: list[FileEdit] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    url: str | None = None
    """Of the library, if its folder is a working copy."""

    @property
    def record(self) -> str:
        """The name of the spool's file that lists what was there before Etude was."""
        return f"before-{digest(str(self.places.hooks))}.json"

    @property
    def is_installed(self) -> bool:
        return any(hooks_in(self.hooks)) or is_etude(self.servers.get(*self.places.server_entry))


def plan_install(places: ClientPaths, library: Path, url: str | None = None) -> InstallPlan:
    """Return what installing would change. With a `url`, the folder becomes its working copy."""
    if places.project == Path.home().resolve():
        raise EtudeError(
            "This is your home folder. Run this in a project, or add --user for all projects."
        )
    plan = _empty_plan(places, library)
    plan.url = url
    if url and shown(url) != shown(server_of(library) or ""):
        plan.changes.append(FileEdit(library, "add", f"a working copy of {shown(url)}"))
    elif library.exists():
        present = {path.name for path in exports_in(places.skills, library)}
        for name in for_client(_store_of(plan), places.skills):
            if standard_name(name) not in present and not (places.skills / name).exists():
                plan.changes.append(FileEdit(places.skills, "add", f"the skill {name}"))
    else:
        plan.changes.append(FileEdit(library, "add", "an empty library"))
    for event in places.events:
        _add_hook(plan, event)
    _add_server(plan)
    return plan


def install(plan: InstallPlan) -> None:
    """Carry out a plan. The library comes first, so that no hook is ever without one."""
    before, spool = _empty_plan(plan.places, plan.library), Spool(plan.library)
    store = _store_of(plan)
    if not before.is_installed:
        spool.write(plan.record, json.dumps(sorted(_present(before))))
    for file in (plan.hooks, plan.servers):
        if file.is_changed:
            file.save()
    plan.notes += keep_exported(store, plan.places.skills).refused
    prepare(store)


def plan_uninstall(places: ClientPaths, library: Path) -> InstallPlan:
    """Return what uninstalling would change. `library` serves if the settings name none."""
    plan = _empty_plan(places, library)
    if not plan.is_installed:
        return plan
    hooks, server = list(hooks_in(plan.hooks)), plan.servers.get(*places.server_entry)
    plan.library = library_in(hooks[0].words if hooks else server["args"]) or library
    kept = _before(plan)
    for hook in reversed(hooks):  # so that the positions of the others hold
        is_alone = len(plan.hooks.get(*hook.place[:-1])) == 1
        _remove(plan.hooks, hook.place[:3] if is_alone else hook.place, kept)
    plan.changes += [FileEdit(places.hooks, "remove", f"the {hook.event} hook") for hook in hooks]
    if is_etude(server):
        _remove(plan.servers, places.server_entry, kept)
        plan.changes.append(FileEdit(places.servers, "remove", "the MCP server etude"))
    for folder, is_edited in exports_in(places.skills, plan.library).items():
        if str(folder) in kept or (folder / STRATEGY_FILE).exists():
            continue  # `etude export` wrote it
        if is_edited:
            plan.notes.append(f"{folder} stays, since it was edited.")
        else:
            plan.changes.append(FileEdit(folder, "remove", f"the skill {folder.name}"))
    return plan


def uninstall(plan: InstallPlan) -> None:
    kept, places = _before(plan), plan.places
    for file in (plan.hooks, plan.servers):
        if not file.is_changed:
            continue
        if file.is_blank and str(file.path) not in kept and not file.path.is_symlink():
            file.path.unlink()
        else:
            file.save()
    for change in plan.changes:
        if change.path.parent == places.skills:
            shutil.rmtree(change.path)
    for folder in _folders(places):
        if str(folder) not in kept:
            with suppress(OSError):  # It is not empty
                folder.rmdir()
    (Spool(plan.library).folder / plan.record).unlink(missing_ok=True)


def _store_of(plan: InstallPlan) -> Store:
    return OpenLibrary(plan.url or plan.library, NO_MODEL, workdir=plan.url and plan.library).store


def _empty_plan(places: ClientPaths, library: Path) -> InstallPlan:
    return InstallPlan(places, library, SettingsFile(places.hooks), SettingsFile(places.servers))


def _add_hook(plan: InstallPlan, event: str) -> None:
    """Plan a hook. One that is there keeps its place, and all else that the person set in it."""
    file, name = plan.hooks, EVENTS[event]
    words = [sys.executable, *COMMAND, "hook", name, "--library", str(plan.library)]
    if name == "stop":
        words += ["--skills", str(plan.places.skills)]
    command, what = shlex.join(words), f"the {event} hook"
    if old := next((hook for hook in hooks_in(file) if hook.event == event), None):
        if old.words != words:
            file.put((*old.place, "command"), command)
            plan.changes.append(FileEdit(file.path, "change", what, command))
        if "compact" in old.words[:6]:
            _run_at_every_start(file, old)
        return
    # Clients allow a session's end a few seconds at most, and warn of a longer timeout.
    hook = {"type": "command", "command": command, "timeout": 3 if name == "end" else TIMEOUT}
    group = {"matcher": MATCHERS[event]} if event in MATCHERS else {}
    groups = file.get("hooks", event)
    end = len(groups) if isinstance(groups, list) else 0
    file.put(("hooks", event, end), group | {"hooks": [hook]})
    plan.changes.append(FileEdit(file.path, "add", what, command))


def _run_at_every_start(file: SettingsFile, hook: Hook) -> None:
    """Free a hook that ran only after compaction. Any other hook of its group keeps the matcher."""
    group, entry = hook.place[:3], dict(file.get(*hook.place))
    if len(file.get(*group, "hooks")) > 1:
        file.remove(hook.place)
        file.put((*group[:2], len(file.get(*group[:2]))), {"hooks": [entry]})
    elif file.get(*group, "matcher") is not None:
        file.remove((*group, "matcher"))


def _add_server(plan: InstallPlan) -> None:
    file, place, project = plan.servers, plan.places.server_entry, plan.places.project or "."
    args = [*COMMAND, "mcp", "--library", str(plan.library), "--scope", f"project={project}"]
    new, old = {"command": sys.executable, "args": args}, file.get(*place)
    command, what = shlex.join([sys.executable, *args]), "the MCP server etude"
    if old is None:
        file.put(place, new)
        plan.changes.append(FileEdit(file.path, "add", what, command))
    elif not is_etude(old):
        plan.notes.append(f"{file.path} has an MCP server of yours named etude, which stays.")
    elif differing := [key for key in new if old.get(key) != new[key]]:
        for key in differing:
            file.put((*place, key), new[key])
        plan.changes.append(FileEdit(file.path, "change", what, command))


def _remove(file: SettingsFile, place: JsonPath, kept: set[str]) -> None:
    """Remove a value, and each list or table that it leaves empty, unless the person had it so."""
    file.remove(place)
    while (place := place[:-1]) and file.get(*place) in ([], {}) and _key(file, place) not in kept:
        file.remove(place)


def _present(plan: InstallPlan) -> set[str]:
    """Return which exist of the folders, files, tables and lists that installing may make."""
    places = plan.places
    paths = [*_folders(places), places.hooks, places.servers]
    paths += exports_in(places.skills, plan.library)
    holders: list[tuple[SettingsFile, JsonPath]] = [
        (plan.servers, places.server_entry[:1]),
        (plan.hooks, ("hooks",)),
        *((plan.hooks, ("hooks", event)) for event in EVENTS),
    ]
    keys = {_key(file, place) for file, place in holders if file.get(*place) is not None}
    return keys | {str(path) for path in paths if path.exists()}


def _before(plan: InstallPlan) -> set[str]:
    note = Spool(plan.library).read(plan.record)
    with suppress(ValueError, TypeError):
        return set(json.loads(note.text) if note else ())
    return set()


def _folders(places: ClientPaths) -> list[Path]:
    """Return the folders that installing may make, inner ones first."""
    return [places.skills, places.skills.parent, places.folder]


def _key(file: SettingsFile, place: JsonPath) -> str:
    return f"{file.path}: {'.'.join(map(str, place))}"
