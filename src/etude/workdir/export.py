"""Writing the active skills where a client looks, among folders that belong to others.

A folder there is one of three kinds. One that an export wrote has a receipt, and is replaced or
removed. One that a skill was added from is *adopted*: it gets that skill's changes, and stays the
person's. Any other is left alone.
"""

import os
from collections.abc import Container, Iterator, Mapping, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, field
from itertools import count
from pathlib import Path

from etude.episodes.episode import Scope, applies
from etude.errors import EtudeError, unusable_folder_error
from etude.progress import Progress, silently
from etude.skills.clients import CLAUDE_CODE_FIELDS, client_project, is_claude_codes
from etude.skills.folder import (
    EXPORT_FILE,
    Contents,
    clear_scratch,
    read_as,
    read_contents,
    replace_folder,
    update_folder,
)
from etude.skills.front_matter import parse_front_matter
from etude.skills.origin import Origin
from etude.skills.restrictions import restrictions
from etude.skills.sanitise import strict
from etude.skills.skill import PERSON, Skill
from etude.skills.standard import MAIN_FILE, standard_name
from etude.store.database import Store
from etude.workdir.clearance import check_skills
from etude.workdir.receipts import ExportReceipt, files_digest, library_mark, read_receipt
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
    staying: list[str] = field(default_factory=list)
    """The adopted folders of skills that are no part of the export. A client still loads them."""
    private: dict[str, str] = field(default_factory=dict)
    """The skills that were left out for text that may be someone's own, each with the reason."""
    dry_run: bool = False


def export_skills(
    store: Store,
    folder: Path,
    scope: Scope | None = None,
    progress: Progress = silently,
    adding: Container[str] | None = None,
    *,
    dry_run: bool = False,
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
    check_skills(store)  # A library on a server may have no working copy, and so no sync.
    with nullcontext() if dry_run else _alone(store, folder):
        export = _Export(store, ExportReport(folder, dry_run=dry_run))
        exported = export.run(scope, progress, adding)
    if not dry_run:
        store.versions.note_export(exported)
    return export.report


def for_client(store: Store, folder: Path) -> list[str]:
    """Return the skills that a client with hooks gets as folders. Lessons come by its hook."""
    active, held = store.skills.load(state="active"), store.skills.held_names()
    is_for_claude = is_claude_codes(folder)
    return [
        skill.name
        for skill in active
        if skill.form != "strategy"
        and _applies_in(skill, folder)
        and (not restrictions(skill) or (is_for_claude and is_trusted(skill, held)))
    ]


def keep_exported(store: Store, folder: Path) -> ExportReport:
    names = set(for_client(store, folder))
    if names or folder.exists():
        return export_skills(store, folder, adding=names)
    return ExportReport(folder)


def exports_in(folder: Path, library: Path) -> dict[Path, bool]:
    """Return the folders that a library exported, each with whether it has been edited since."""
    receipts = {path: read_receipt(path) for path in sorted(folder.glob("*/"))}
    mark = library_mark(library, folder)
    return {path: r.is_edited(path) for path, r in receipts.items() if r and r.library == mark}


def is_trusted(skill: Skill, held: Container[str]) -> bool:
    """Return whether all that it runs or grants is a person's."""
    return skill.author == PERSON or skill.name in held


class _Export:
    """One export. For a dry run it fills in the report, and writes nothing."""

    def __init__(self, store: Store, report: ExportReport) -> None:
        self.report, self._store, self._folder = report, store, report.folder
        self._mark = library_mark(store.folder, self._folder)
        self._scratch = _scratch_in(self._folder, store)
        self._is_for_claude = is_claude_codes(self._folder)
        with store.reading() as db:
            self._active = db.skills.load(state="active")
            # By its versions' digests, a library knows its folders after a move.
            self._known = frozenset(db.versions.names_by_digest())
            self._held = db.skills.held_names()
            self._private = db.clearances.private()
            self._origins = db.versions.origins()
        self._present = sorted(self._folder.iterdir()) if self._folder.is_dir() else []
        self._adopted = _adopted(self._present, self._origins, store.folder)

    def run(
        self, scope: Scope | None, progress: Progress, adding: Container[str] | None
    ) -> list[Skill]:
        """Export the skills, and return those that the folder is meant to hold."""
        report = self.report
        chosen = [skill for skill in self._active if scope is None or applies(skill.scope, scope)]
        report.private = {s.name: self._private[s.name] for s in chosen if s.name in self._private}
        chosen = [skill for skill in chosen if skill.name not in report.private]
        report.withheld = {s.name: lost for s in chosen if (lost := self._lost_restrictions(s))}
        chosen = [skill for skill in chosen if skill.name not in report.withheld]
        report.scoped = [skill.name for skill in chosen if not _applies_in(skill, self._folder)]
        staying = self._adopted.keys() - {skill.name for skill in chosen}
        report.staying = sorted(self._adopted[name].name for name in staying)
        adopted = [skill for skill in chosen if skill.name in self._adopted]
        others = [skill for skill in chosen if skill.name not in self._adopted]
        named = {
            name: skill
            for name, skill in _by_folder_name(others).items()
            if adding is None or skill.name in adding or read_receipt(self._folder / name)
        }
        self._write_back(adopted, progress)
        for done, (name, skill) in enumerate(named.items()):
            progress("Writing skills", done, len(named))
            self._write(self._folder / name, skill)
        for other in self._present:
            if other.name not in named:
                self._remove_if_ours(other)
        return [*adopted, *named.values()]

    def _lost_restrictions(self, skill: Skill) -> list[str]:
        keeps_fields = self._is_for_claude or skill.name in self._adopted
        return [] if keeps_fields and is_trusted(skill, self._held) else restrictions(skill)

    def _contents(self, skill: Skill, name: str) -> tuple[Contents, list[str]]:
        """Return the folder to write, and each way in which it differs from the skill."""
        if is_trusted(skill, self._held):
            is_verbatim = skill.name in self._adopted
            if is_verbatim or (self._is_for_claude and _has_claude_code_fields(skill)):
                # Writing the fields again would lose their types, such as a hook's timeout.
                contents = Contents(skill.files, skill.executables)
                if is_verbatim or name == skill.name:
                    return contents, []
                return contents.named(name), [f"written as {name}"]
        return strict(skill, name, skill.name in self._held)

    def _write(self, folder: Path, skill: Skill) -> None:
        contents, notes = self._contents(skill, folder.name)
        receipt = ExportReceipt(
            library=self._mark, source=skill.digest, digest=files_digest(contents)
        )
        old = read_receipt(folder)
        if os.path.lexists(folder):
            if not old or (old.library != self._mark and old.source not in self._known):
                self.report.refused.append(
                    f"{folder} was not written by this library, so {skill.name} is not exported. "
                    "If it is the same skill, `etude add` it. If not, move that folder away."
                )
                return
            if self._refuses_edited(folder, old):
                return
        if notes:
            self.report.notes[skill.name] = notes
        if old and (old.source, old.digest) == (receipt.source, receipt.digest):
            self.report.unchanged.append(folder.name)
            return
        if not self.report.dry_run:
            files = {**contents.files, EXPORT_FILE: receipt.content}
            replace_folder(folder, Contents(files, contents.executables), self._scratch)
        self.report.written.append(folder.name)

    def _write_back(self, skills: Sequence[Skill], progress: Progress) -> None:
        """Bring adopted folders up to date, each of which is then the base of its next merge."""
        bases = {}
        for done, skill in enumerate(skills):
            progress("Updating adopted skills", done, len(skills))
            origin = self._origins[skill.name]
            try:
                self._update_adopted(self._adopted[skill.name], skill, origin)
            except EtudeError as error:
                self.report.refused.append(str(error))
                continue
            if origin.base != skill.digest:
                bases[skill.name] = origin.model_copy(update={"base": skill.digest})
        if bases and not self.report.dry_run:
            with self._store.writing() as db:
                for name, origin in bases.items():
                    db.versions.set_origin(name, origin)

    def _update_adopted(self, folder: Path, skill: Skill, origin: Origin) -> None:
        found, (contents, _) = read_as(skill.name, folder), self._contents(skill, folder.name)
        if found.digest == contents.digest:
            self.report.unchanged.append(folder.name)
            return
        if found.digest != origin.base:
            raise EtudeError(
                f"{folder} has changes that the library lacks, so it is left as it is. "
                f"`etude update {skill.name}` merges them in. Then export again."
            )
        if not self.report.dry_run:
            if (written := read_contents(folder)) != found:  # It has another name there.
                main = parse_front_matter(written.files[MAIN_FILE], str(folder / MAIN_FILE))
                contents = contents.named(main.text("name"))
            update_folder(folder, written, contents)
        self.report.written.append(folder.name)

    def _remove_if_ours(self, folder: Path) -> None:
        old = read_receipt(folder)
        if old and old.library == self._mark and not self._refuses_edited(folder, old):
            if not self.report.dry_run:
                replace_folder(folder, None, self._scratch)
            self.report.removed.append(folder.name)

    def _refuses_edited(self, folder: Path, receipt: ExportReceipt) -> bool:
        if edited := receipt.is_edited(folder):
            self.report.refused.append(
                f"{folder} was edited since it was exported, so it is left as it is. "
                "`etude add` the folder to keep the edit, or else delete it. Then export again."
            )
        return edited


@contextmanager
def _alone(store: Store, folder: Path) -> Iterator[None]:
    """Make the folder, and keep any other export of this library waiting."""
    from filelock import FileLock

    scratch, place = _scratch_in(folder, store), store.folder
    try:
        store.folder.mkdir(parents=True, exist_ok=True)
        with FileLock(store.folder / "etude.db.exporting"):
            place = folder
            folder.mkdir(parents=True, exist_ok=True)
            clear_scratch(scratch)
            try:
                yield
            finally:
                clear_scratch(scratch)
    except OSError as error:
        raise unusable_folder_error(error, place) from None


def _scratch_in(folder: Path, store: Store) -> Path:
    return folder / f".etude-{library_mark(store.folder, folder)}"


def _adopted(
    entries: Sequence[Path], origins: Mapping[str, Origin], library: Path
) -> dict[str, Path]:
    """Return, by skill, each origin that is one of these entries or, for a client, lies below one.

    The entry may be a link. One that an export wrote, or that is hidden, holds no origin.
    """
    visible = (entry for entry in entries if not entry.name.startswith("."))
    targets = {Path(os.path.realpath(e)): e for e in visible if not read_receipt(e)}
    adopted = {}
    for name, origin in origins.items():
        if (source := origin.folder(library)) and source.is_dir():
            for holder in (source, *source.parents):
                entry = targets.get(holder)
                if entry and (holder == source or client_project(entry)):
                    adopted[name] = entry / source.relative_to(holder)
                    break
    return adopted


def _has_claude_code_fields(skill: Skill) -> bool:
    document = parse_front_matter(skill.files[MAIN_FILE], f"{skill.name}/{MAIN_FILE}")
    return not CLAUDE_CODE_FIELDS.isdisjoint(document.fields)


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
