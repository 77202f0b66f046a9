"""Taking in a person's skill folders."""

from dataclasses import dataclass, field, replace
from pathlib import Path

from etude.episodes.episode import Scope
from etude.errors import EtudeError
from etude.progress import Progress, silently
from etude.skills.call_graph import calls_among, cycle_in, cycle_message
from etude.skills.discovery import folder_name, skill_folder_of, skill_folders
from etude.skills.folder import as_skill, read_contents
from etude.skills.skill import PERSON, Skill
from etude.skills.standard import MAIN_FILE
from etude.store.database import Store
from etude.store.transaction import Transaction
from etude.store.versions import Head
from etude.workdir.export import exported_version
from etude.workdir.working_copy import changing_skills, sync


@dataclass
class AddReport:
    """The names of the skills that were read, by what became of them."""

    added: list[str] = field(default_factory=list)
    revised: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    warnings: dict[str, list[str]] = field(default_factory=dict)
    """By skill, how it breaks the standard."""
    callers: dict[str, list[str]] = field(default_factory=dict)
    """The programs that call a changed skill, each with what is now wrong with it."""
    refused: list[str] = field(default_factory=list)
    """Each folder that was not read, with the reason."""


def add_folders(store: Store, path: Path, scope: Scope, progress: Progress = silently) -> AddReport:
    """Add a skill folder, or all that are below a folder. Raises EtudeError if none can be read."""
    path, report = skill_folder_of(path.expanduser()), AddReport()
    if not path.is_dir():
        cause = "is not a folder" if path.exists() else "does not exist"
        raise EtudeError(f"{path} {cause}. Name a folder with a {MAIN_FILE}, or a folder of those.")
    folders = list(skill_folders(path, store.folder.resolve(), report.refused))
    sync(store)
    seen: dict[str, tuple[Path, str]] = {}
    callable_: dict[Path, Skill] = {}
    with changing_skills(store, progress) as db:
        spellings = {name.lower(): name for name in db.skills.names()}
        owners = db.versions.names_by_digest()
        for done, folder in enumerate(folders):
            progress("Reading skills", done, len(folders))
            try:
                contents = read_contents(folder)
                # An export may be older than its skill, and may lack some of it.
                if owner := owners.get(exported_version(folder, contents) or ""):
                    report.unchanged.append(owner)
                    continue
                skill, warnings = as_skill(folder_name(folder), contents, folder)
                first, digest = seen.get(skill.name, (folder, skill.digest))
                if digest != skill.digest:
                    raise EtudeError(f"{folder} has the name of {first}, and differs. Rename one.")
                if (other := spellings.setdefault(skill.name.lower(), skill.name)) != skill.name:
                    raise EtudeError(f"{folder} differs from {other} only in case. Rename it.")
            except EtudeError as error:
                report.refused.append(str(error))
                continue
            if first == folder:
                seen[skill.name] = folder, digest
                if skill.form in ("program", "pipeline"):
                    callable_[folder] = replace(skill, scope=scope)
                else:
                    _add(db, replace(skill, scope=scope), report)
                if warnings:
                    report.warnings[skill.name] = warnings
        for skill in _without_cycles(db, callable_, report):
            _add(db, skill, report)
    if not (report.added or report.revised or report.unchanged):
        nothing = f"There is no {MAIN_FILE} in or below {path}. Name a folder that holds skills."
        raise EtudeError("\n".join(report.refused) or nothing)
    return report


def _without_cycles(db: Transaction, new: dict[Path, Skill], report: AddReport) -> list[Skill]:
    """Return the skills that are in no cycle of calls, judged together so order is no matter."""
    stored = [s for s in db.skills.load(form="program") if s.state != "retired"] if new else []
    while True:
        graph = calls_among([*stored, *new.values()])
        cycles = {folder: cycle_in(graph, skill.name) for folder, skill in new.items()}
        if not any(cycles.values()):
            return list(new.values())
        report.refused += [f"{at}: {cycle_message(chain)}" for at, chain in cycles.items() if chain]
        new = {folder: skill for folder, skill in new.items() if not cycles[folder]}


def _add(db: Transaction, skill: Skill, report: AddReport) -> None:
    head = db.versions.head(skill.name)
    if head is None:
        db.versions.create_skill(Head(skill.name, 1, "active", PERSON, held=True), skill, "add")
        report.added.append(skill.name)
        return
    current = db.skills.find(skill.name)
    skill = replace(skill, scope=skill.scope or current.scope)
    new = head
    if any(getattr(skill, p) != getattr(current, p) for p in ("files", "executables", "scope")):
        new = replace(new, version=db.versions.add(skill, "add").version, held=True)
    if new != head or head.state != "active":
        new = replace(new, state="active", state_set_by=PERSON)
    db.versions.move_head(head, new)
    (report.unchanged if new == head else report.revised).append(skill.name)
