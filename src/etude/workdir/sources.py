"""Finding the folders to take in: below a path, in a repository, or at each skill's origin."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

from etude.errors import EtudeError
from etude.skills.discovery import folder_name, skill_folder_of, skill_folders
from etude.skills.origin import Origin, is_git_url, location_of
from etude.skills.standard import MAIN_FILE
from etude.store.database import Store
from etude.workdir.git import Fetched, Fetcher, GitSource, parse_source


@dataclass(frozen=True)
class FoundFolder:
    name: str
    """Of the skill that it is to become."""
    folder: Path
    origin: Origin | None
    """None for a folder of the library itself."""
    earlier: Path | None = None
    """The folder at the commit that a teammate added, which this database has not seen."""

    @property
    def shown(self) -> str:
        return self.origin.location if self.origin and self.origin.commit else str(self.folder)


class Sources:
    """Whatever needs the network happens here, before the library is locked for writing."""

    def __init__(self, store: Store, scratch: Path, refused: list[str]) -> None:
        self._library, self._refused = store.folder.resolve(), refused
        # A team's database serves many machines, whose projects are not at the same commit.
        self._project = None if store.url else self._library.parent
        self._fetcher = Fetcher(scratch)
        self.origins: Mapping[str, Origin] = store.versions.origins()

    def below(self, source: str) -> list[FoundFolder]:
        """Return the skill folders at or below a path or a git URL, or raise EtudeError."""
        if is_git_url(source):
            found = self._in_repository(self._fetcher.fetch(parse_source(source)))
        else:
            found = self._on_disk(skill_folder_of(Path(source).expanduser()))
        # A skill that was given another name keeps it.
        names = {origin.location: name for name, origin in self.origins.items()}
        for at, item in enumerate(found):
            own = self.origins.get(item.name)
            if item.origin and not (own and own.location == item.origin.location):
                found[at] = replace(item, name=names.get(item.origin.location, item.name))
        return list(map(self._with_earlier, found))

    def at_origins(self, names: Sequence[str]) -> list[FoundFolder]:
        """Return what is now at each skill's origin. Those that cannot be reached are refused."""
        found = []
        for name in names:
            try:
                found.append(self._with_earlier(self._at_origin(name)))
            except EtudeError as error:
                if str(error) not in self._refused:  # Many skills share a repository.
                    self._refused.append(str(error))
        return found

    def _on_disk(self, path: Path) -> list[FoundFolder]:
        if not path.is_dir():
            cause = "is not a folder" if path.exists() else "does not exist"
            raise EtudeError(
                f"{path} {cause}. Name a folder with a {MAIN_FILE}, or a folder of those."
            )
        found = []
        for folder in skill_folders(path, self._library, self._refused):
            origin = Origin(location=location_of(folder, self._project))
            is_own = folder.resolve().is_relative_to(self._library)
            found.append(FoundFolder(folder_name(folder), folder, None if is_own else origin))
        return found

    def _in_repository(self, fetched: Fetched) -> list[FoundFolder]:
        reasons: list[str] = []
        top = skill_folder_of(fetched.folder())
        found = []
        for folder in skill_folders(top, self._library, reasons, fetched.root):
            origin = Origin(location=fetched.location_of(folder), commit=fetched.commit)
            found.append(FoundFolder(folder.name, folder, origin))
        repository = GitSource(fetched.source.url).location
        self._refused += [reason.replace(str(fetched.root), repository) for reason in reasons]
        return found

    def _at_origin(self, name: str) -> FoundFolder:
        if not (origin := self.origins.get(name)):
            raise EtudeError(f"{name} has no origin. `etude add` its folder or its URL.")
        if is_git_url(origin.location):
            fetched = self._fetcher.fetch(parse_source(origin.location))
            now = Origin(location=origin.location, commit=fetched.commit)
            return FoundFolder(name, fetched.folder(), now)
        if not ((folder := origin.folder(self._library)) and folder.is_dir()):
            raise EtudeError(
                f"{name} came from {origin.location}, which is gone. `etude add` its new place."
            )
        return FoundFolder(name, folder, Origin(location=origin.location))

    def _with_earlier(self, found: FoundFolder) -> FoundFolder:
        known = self.origins.get(found.name)
        if not (known and known.commit and not known.base and found.origin):
            return found
        if known.commit == found.origin.commit and known.location == found.origin.location:
            return replace(found, earlier=found.folder)
        # After a forced push the commit may be gone. Every difference is then a conflict.
        with suppress(EtudeError):
            source = replace(parse_source(known.location), ref=known.commit)
            return replace(found, earlier=self._fetcher.fetch(source).folder())
        return found
