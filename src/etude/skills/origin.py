"""Where a person's skill was added from."""

import re
from pathlib import Path

from etude.episodes.episode import Frozen

IN_PROJECT = "./"

_URL = re.compile(r"[A-Za-z][A-Za-z\d+.-]+://|[\w.-]+@[\w.-]+:")


class Origin(Frozen):
    location: str
    """A git URL, a path in the project that starts with `./`, or an absolute path."""
    commit: str | None = None
    """In a repository, a commit at which the folder held the base."""
    base: str | None = None
    """The digest of the version that the origin last held. It is the base of the next merge."""

    @property
    def is_shared(self) -> bool:
        """Whether the location means the same to a teammate."""
        return is_git_url(self.location) or self.location.startswith(IN_PROJECT)

    def folder(self, library: Path) -> Path | None:
        """Return its folder on this machine, unless it is a URL or a link out of the project."""
        if is_git_url(self.location):
            return None
        project = library.resolve().parent
        folder = (project / self.location).resolve()
        return None if self.is_shared and not folder.is_relative_to(project) else folder

    def is_gone(self, library: Path) -> bool:
        folder = self.folder(library)
        return folder is not None and not folder.exists()


def is_git_url(source: str) -> bool:
    """Return whether it has a scheme, or is written as `git@host:path`."""
    return bool(_URL.match(source))


def location_of(folder: Path, project: Path | None) -> str:
    """Return a folder's location, with links resolved. One in the project moves with it."""
    folder = folder.resolve()
    if project and folder.is_relative_to(project):
        return IN_PROJECT + folder.relative_to(project).as_posix()
    return str(folder)
