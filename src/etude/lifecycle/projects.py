"""All worktrees and clones of a repository are one project, whose sessions teach together."""

import re
from collections.abc import Iterable
from pathlib import Path

from etude.episodes.episode import Call, Episode
from etude.location import in_main_checkout, place_in_repository
from etude.store.database import Store
from etude.workdir.records import home_of


class ProjectFolders:
    """The one folder under which the library knows each checkout."""

    def __init__(self, store: Store) -> None:
        self._store = store
        self._projects: dict[str, str] = {}

    def placed(self, episode: Episode) -> Episode:
        """Return a coding session as if it had taken place in its project's folder."""
        folder, known = episode.scope.get("project"), self._projects
        if not (folder and episode.in_session):
            return episode
        if folder not in known:
            known[folder] = _project_of(self._store, Path(folder), known.values()) or folder
        return episode if known[folder] == folder else _moved(episode, folder, known[folder])


def _project_of(store: Store, folder: Path, met: Iterable[str]) -> str | None:
    """Return the checkout that holds the library, or else a known one, or else the main one."""
    if not (place := place_in_repository(folder)):
        return None
    home = home_of(store.folder)
    if (ours := place_in_repository(home)) and ours[0] == place[0]:
        root = home.parents[len(ours[1].parts) - 1] if ours[1].parts else home
        return str(root / place[1])
    stored = {scope.get("project", "") for _, _, scope, _ in store.episodes.tasks(0)}
    known = [str(folder)] if str(folder) in stored else [*sorted(stored), *met]
    same = (label for label in known if place_in_repository(Path(label)) == place)
    return next(same, str(in_main_checkout(folder)))


def _moved(episode: Episode, old: str, new: str) -> Episode:
    folder = re.compile(rf"{re.escape(old)}(?![\w.-])")

    def moved(call: Call) -> Call:
        arguments = {
            name: folder.sub(lambda _: new, value) if isinstance(value, str) else value
            for name, value in call.arguments.items()
        }
        return call.model_copy(update={"arguments": arguments})

    turns = [t.model_copy(update={"calls": tuple(map(moved, t.calls))}) for t in episode.turns]
    scope = episode.scope | {"project": new}
    return episode.model_copy(update={"turns": tuple(turns), "scope": scope})
