"""Writing the active skills where a client looks, among folders that belong to others."""

import hashlib
import os
from collections.abc import Container, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from pydantic import BaseModel, ValidationError

from etude.episodes.episode import Scope, applies
from etude.errors import EtudeError, unusable_folder_error
from etude.progress import Progress, silently
from etude.skills.folder import EXPORT_FILE, Contents, clear_scratch, read_contents, replace_folder
from etude.skills.restrictions import restrictions
from etude.skills.sanitise import strict
from etude.skills.skill import Skill
from etude.skills.standard import standard_name
from etude.store.database import Store
from etude.workdir.working_copy import sync


@dataclass
class ExportReport:
    """The names of the exported folders, by what became of them."""

    folder: Path
    written: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    removed: list[str] = field(default_factory=list)
    """Written by an earlier export, for skills that are no longer part of it."""
    notes: dict[str, list[str]] = field(default_factory=dict)
    """By skill, how its folder differs from the library's version."""
    refused: list[str] = field(default_factory=list)
    """Each folder that was left as it is, with the reason."""
    scoped: list[str] = field(default_factory=list)
    """The skills with a scope, which no client checks, unless the folder is in their project."""
    withheld: dict[str, list[str]] = field(default_factory=dict)
    """The skills that were left out, each with the restrictions that it would have lost."""


class _Receipt(BaseModel):
    """Left in each exported folder, to know it later for Etude's, and for unedited."""

    library: str
    """A hash of the way from here to the library, which is the same in every clone."""
    source: str
    digest: str


def export_skills(
    store: Store,
    folder: Path,
    scope: Scope | None = None,
    progress: Progress = silently,
    adding: Container[str] | None = None,
) -> ExportReport:
    """Make `folder` hold the active skills, or those of them that apply in `scope`.

    With `adding`, only those skills get a new folder. Others are just kept up to date.
    """
    folder = folder.expanduser()
    if folder.resolve().is_relative_to((store.folder / "skills").resolve()):
        raise EtudeError(f"{folder} is the library's own working copy. Export to another folder.")
    if folder.exists() and not folder.is_dir():
        raise EtudeError(f"{folder} is a file. Name a folder to export to.")
    sync(store)
    with _alone(store, folder) as scratch:
        report, exported = _export(store, scratch, scope, progress, adding)
    store.versions.note_export(exported)
    return report


@contextmanager
def _alone(store: Store, folder: Path) -> Iterator[Path]:
    """Yield a scratch folder within `folder`, while no other export of this library runs."""
    from filelock import FileLock

    scratch, place = folder / f".etude-{_mark(store.folder, folder)}", store.folder
    try:
        store.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(store.folder / "etude.db.exporting"):
            place = folder
            folder.mkdir(parents=True, exist_ok=True)
            clear_scratch(scratch)
            try:
                yield scratch
            finally:
                clear_scratch(scratch)
    except OSError as error:
        raise unusable_folder_error(error, place) from None


def _export(
    store: Store,
    scratch: Path,
    scope: Scope | None,
    progress: Progress,
    adding: Container[str] | None,
) -> tuple[ExportReport, list[Skill]]:
    folder = scratch.parent
    with store.reading() as db:
        active = db.skills.load(state="active")
        known = frozenset(db.versions.names_by_digest())
        held = db.skills.held_names()
    chosen = [skill for skill in active if scope is None or applies(skill.scope, scope)]
    withheld = {skill.name: fields for skill in chosen if (fields := restrictions(skill))}
    chosen = [skill for skill in chosen if skill.name not in withheld]
    scoped = [skill.name for skill in chosen if not _applies_in(skill, folder)]
    report = ExportReport(folder, scoped=scoped, withheld=withheld)
    named = {
        name: skill
        for name, skill in _by_folder_name(chosen).items()
        if adding is None or skill.name in adding or _receipt(folder / name)
    }
    export = _Export(_mark(store.folder, folder), known, held, scratch, report)
    for done, (name, skill) in enumerate(named.items()):
        progress("Writing skills", done, len(named))
        export.write(folder / name, skill)
    for other in sorted(folder.iterdir()):
        if other.name not in named:
            export.remove_if_ours(other)
    return report, list(named.values())


def for_client(store: Store, folder: Path) -> list[str]:
    """Return the skills that a client with hooks gets as folders. Lessons come by its hook."""
    active = store.skills.load(state="active")
    fitting = (skill for skill in active if skill.form != "strategy" and not restrictions(skill))
    return [skill.name for skill in fitting if _applies_in(skill, folder)]


def keep_exported(store: Store, folder: Path) -> ExportReport:
    names = set(for_client(store, folder))
    if names or folder.exists():
        return export_skills(store, folder, adding=names)
    return ExportReport(folder)


def exports_in(folder: Path, library: Path) -> dict[Path, bool]:
    """Return the folders that a library exported, each with whether it has been edited since."""
    receipts = {path: _receipt(path) for path in sorted(folder.glob("*/"))}
    mark = _mark(library, folder)
    return {path: _is_edited(path, r) for path, r in receipts.items() if r and r.library == mark}


def exported_version(folder: Path, contents: Contents) -> str | None:
    """Return the digest of the version that a folder was exported from, if it is unedited."""
    receipt = _receipt(folder)
    return receipt.source if receipt and receipt.digest == _digest(contents) else None


def _mark(library: Path, folder: Path) -> str:
    way = Path(os.path.relpath(library.resolve(), folder.resolve())).as_posix()
    return hashlib.sha256(os.fsencode(way)).hexdigest()[:16]


def _applies_in(skill: Skill, folder: Path) -> bool:
    """Return whether a client that loads this folder is sure to be within the skill's scope."""
    project = skill.scope.get("project", "")
    is_inside = Path(project).is_absolute() and folder.resolve().is_relative_to(project)
    return applies(skill.scope, {"project": project} if is_inside else {})


def _by_folder_name(skills: Sequence[Skill]) -> dict[str, Skill]:
    """Return the skills by folder name: its own if standard, or else the nearest free one."""
    named = {skill.name: skill for skill in skills if skill.name == standard_name(skill.name)}
    for skill in [skill for skill in skills if skill.name not in named]:
        wishes = (standard_name(skill.name, f"-{n}" if n > 1 else "") for n in count(1))
        named[next(wish for wish in wishes if wish not in named)] = skill
    return dict(sorted(named.items()))


@dataclass(frozen=True)
class _Export:
    library: str
    known: frozenset[str]
    """The digests of the library's versions, by which it knows its folders after a move."""
    held: frozenset[str]
    scratch: Path
    report: ExportReport

    def write(self, folder: Path, skill: Skill) -> None:
        contents, notes = strict(skill, folder.name, skill.name in self.held)
        receipt = _Receipt(library=self.library, source=skill.digest, digest=_digest(contents))
        old = _receipt(folder)
        if os.path.lexists(folder):
            if not old or (old.library != self.library and old.source not in self.known):
                self.report.refused.append(
                    f"{folder} was not written by this library, so {skill.name} is not exported. "
                    "Move that folder away, or rename the skill."
                )
                return
            if self._edited(folder, old):
                return
        if notes:
            self.report.notes[skill.name] = notes
        if old and (old.source, old.digest) == (receipt.source, receipt.digest):
            self.report.unchanged.append(folder.name)
            return
        files = {**contents.files, EXPORT_FILE: f"{receipt.model_dump_json(indent=2)}\n".encode()}
        replace_folder(folder, Contents(files, contents.executables), self.scratch)
        self.report.written.append(folder.name)

    def remove_if_ours(self, folder: Path) -> None:
        old = _receipt(folder)
        if old and old.library == self.library and not self._edited(folder, old):
            replace_folder(folder, None, self.scratch)
            self.report.removed.append(folder.name)

    def _edited(self, folder: Path, receipt: _Receipt) -> bool:
        if edited := _is_edited(folder, receipt):
            self.report.refused.append(
                f"{folder} was edited since it was exported, so it is left as it is. "
                "To keep the edit, `etude add` the folder. Then delete it, and export again."
            )
        return edited


def _is_edited(folder: Path, receipt: _Receipt) -> bool:
    try:
        return _digest(read_contents(folder)) != receipt.digest
    except EtudeError:
        return True


def _digest(contents: Contents) -> str:
    """Return a digest without executable bits, which some file systems and archives lose."""
    return Contents(contents.files).digest


def _receipt(folder: Path) -> _Receipt | None:
    path = folder / EXPORT_FILE
    if folder.is_symlink() or not path.is_file():
        return None
    try:
        with path.open("rb") as file:
            return _Receipt.model_validate_json(file.read(4096))
    except ValidationError:
        return None
