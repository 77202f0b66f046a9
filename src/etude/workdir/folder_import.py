"""Taking in a person's skill folders: from a path or a git URL, or again from their origins."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import get_args

from etude.episodes.episode import Scope
from etude.errors import EtudeError
from etude.progress import Progress, silently
from etude.skills.call_graph import calls_among, cycle_in, cycle_message
from etude.skills.folder import EXPORT_FILE, Contents, as_skill, read_as
from etude.skills.front_matter import parse_front_matter
from etude.skills.inert import inert
from etude.skills.origin import is_git_url
from etude.skills.skill import PERSON, Skill
from etude.skills.standard import MAIN_FILE, standard_name
from etude.store.database import Store
from etude.store.transaction import Transaction
from etude.store.versions import Head
from etude.workdir.git import parse_source
from etude.workdir.receipts import ExportReceipt, files_digest, read_receipt
from etude.workdir.sources import FoundFolder, Sources
from etude.workdir.three_way import Side
from etude.workdir.updates import SkillUpdate, UpdatePlanner
from etude.workdir.working_copy import changing_skills, sync


@dataclass
class AddReport:
    """The names of the skills that were read, by what became of them."""

    added: list[str] = field(default_factory=list)
    revised: list[str] = field(default_factory=list)
    unchanged: list[str] = field(default_factory=list)
    notes: dict[str, list[str]] = field(default_factory=dict)
    """By skill, what became of a person's edits or of its origin."""
    warnings: dict[str, list[str]] = field(default_factory=dict)
    """By skill, how it breaks the standard."""
    callers: dict[str, list[str]] = field(default_factory=dict)
    """The programs that call a changed skill, each with what is now wrong with it."""
    refused: list[str] = field(default_factory=list)
    """Each folder that was not taken in, with the reason."""


def add_folders(
    store: Store,
    source: str,
    scope: Scope,
    progress: Progress = silently,
    *,
    name: str | None = None,
    prefer: Side | None = None,
) -> AddReport:
    """Add the skill folders at or below a path or a git URL. Raises EtudeError if none can be."""
    if prefer not in (None, *get_args(Side)):
        raise EtudeError(f'prefer is {prefer!r}. Give "mine" or "theirs".')
    report = AddReport()
    shown = parse_source(source).location if is_git_url(source) else source
    sync(store)
    with TemporaryDirectory() as scratch:
        progress("Finding skills", 0, 1)
        found = Sources(store, Path(scratch), report.refused).below(source)
        if name is not None:
            if len(found) > 1:
                raise EtudeError(f"{shown} holds {len(found):,} skills. With --as, name just one.")
            found = [replace(item, name=name) for item in found]
        _Import(store, scope, prefer, report).run(found, progress)
    if not (report.added or report.revised or report.unchanged):
        nothing = f"There is no {MAIN_FILE} in or below {shown}. Name a folder that holds skills."
        raise EtudeError("\n".join(report.refused) or nothing)
    return report


def update_from_origins(
    store: Store, names: Sequence[str], progress: Progress = silently, prefer: Side | None = None
) -> AddReport:
    """Merge in what is new at the origins of these skills, or of all that are not retired."""
    report = AddReport()
    sync(store)
    for name in names:
        store.skills.find(name)  # which names the nearest, if there is none
    with TemporaryDirectory() as scratch:
        sources, heads = Sources(store, Path(scratch), report.refused), store.versions.heads()
        wanted = list(names)
        for name, origin in sorted(sources.origins.items()):
            if names or heads[name].state == "retired":
                continue
            if origin.is_gone(store.folder):  # such as a download that was deleted
                report.notes[name] = [f"came from {origin.location}, which is gone"]
            else:
                wanted.append(name)
        progress("Finding skills", 0, 1)
        found = sources.at_origins(list(dict.fromkeys(wanted)))
        _Import(store, {}, prefer, report, activates=False).run(found, progress)
    return report


def _runs_or_grants(skill: Skill) -> bool:
    document = parse_front_matter(skill.files[MAIN_FILE], skill.name)
    grants = "hooks" in document.fields or "allowed-tools" in document.fields
    return grants or bool(skill.executables) or inert(document.body) != document.body


@dataclass
class _Import:
    store: Store
    scope: Scope
    prefer: Side | None
    report: AddReport
    activates: bool = True
    _first: dict[str, tuple[FoundFolder, str]] = field(default_factory=dict)
    """By name, the first folder that had it, and its digest."""
    _receipts: dict[str, tuple[Path, ExportReceipt]] = field(default_factory=dict)
    """By name, each edited export with the receipt that it has once its edit is stored."""

    def run(self, found: Sequence[FoundFolder], progress: Progress) -> None:
        callable_: dict[str, SkillUpdate] = {}
        with changing_skills(self.store, progress) as db:
            spellings = {name.lower(): name for name in db.skills.names()}
            owners, broken = db.versions.names_by_digest(), db.checkouts.problems()
            for done, item in enumerate(found):
                progress("Reading skills", done, len(found))
                try:
                    if (other := spellings.setdefault(item.name.lower(), item.name)) != item.name:
                        raise EtudeError(
                            f"{item.shown} differs from {other} only in case. Rename it."
                        )
                    update = self._plan(db, item, owners)
                    if update and (problem := broken.get(update.result.name)):
                        raise EtudeError(f"{item.shown} waits for an unfinished edit. {problem}")
                except EtudeError as error:
                    self.report.refused.append(str(error).replace(str(item.folder), item.shown))
                    continue
                if update and update.result.form in ("program", "pipeline"):
                    callable_[item.shown] = update
                elif update:
                    self._store(db, update)
            for update in self._without_cycles(db, callable_):
                self._store(db, update)
        for name in (*self.report.revised, *self.report.unchanged):
            if name in self._receipts:
                folder, receipt = self._receipts[name]
                (folder / EXPORT_FILE).write_bytes(receipt.content)

    def _plan(
        self, db: Transaction, found: FoundFolder, owners: dict[str, str]
    ) -> SkillUpdate | None:
        """Return what a folder changes, or None if it is an unedited export or a second copy."""
        contents, receipt = read_as(found.name, found.folder), read_receipt(found.folder.resolve())
        owner = owners.get(receipt.source) if receipt else None
        if receipt and owner and found.name == found.folder.name:
            # An export may be older than its skill, and may lack some of it.
            if receipt.digest == files_digest(contents):
                self.report.unchanged.append(owner)
                return None
            if found.name == standard_name(owner):
                found = replace(found, name=owner)
        skill, warnings = as_skill(found.name, contents, found.folder)
        first, digest = self._first.setdefault(skill.name, (found, skill.digest))
        if digest != skill.digest:
            raise EtudeError(
                f"{found.shown} has the name of {first.shown}, and differs. Rename one."
            )
        if first is not found:
            return None
        if not (head := db.versions.head(skill.name)):
            update = SkillUpdate(skill, skill, found.origin)
        elif receipt and owner == skill.name:
            update = self._planner(db, head, found).from_export(skill, receipt)
            self._renew(found, receipt, skill.name, contents)
        else:
            update = self._planner(db, head, found).from_folder(skill, self.scope)
        is_fetched = found.origin is not None and found.origin.commit is not None
        if is_fetched and skill.digest not in owners and _runs_or_grants(skill):
            update.notes.append("it has commands, scripts or permissions, so read it before use")
        if warnings:
            self.report.warnings[skill.name] = warnings
        return update

    def _planner(self, db: Transaction, head: Head, found: FoundFolder) -> UpdatePlanner:
        return UpdatePlanner(db, self.store.folder, head, found, self.prefer)

    def _renew(self, found: FoundFolder, old: ExportReceipt, name: str, edit: Contents) -> None:
        """Note that an edited export now holds a stored version, so an export may replace it."""
        new = old.model_copy(update={"source": edit.digest, "digest": files_digest(edit)})
        self._receipts[name] = found.folder, new

    def _without_cycles(self, db: Transaction, new: dict[str, SkillUpdate]) -> list[SkillUpdate]:
        """Return the skills in no cycle of calls, judged together so that order is no matter."""
        stored = [s for s in db.skills.load(form="program") if s.state != "retired"] if new else []
        while True:
            skills = {at: replace(update.result, scope=self.scope) for at, update in new.items()}
            graph = calls_among([*stored, *skills.values()])
            cycles = {at: cycle_in(graph, skill.name) for at, skill in skills.items()}
            if not any(cycles.values()):
                return list(new.values())
            self.report.refused += [f"{at}: {cycle_message(c)}" for at, c in cycles.items() if c]
            new = {at: update for at, update in new.items() if not cycles[at]}

    def _store(self, db: Transaction, update: SkillUpdate) -> None:
        name, report = update.result.name, self.report
        if head := db.versions.head(name):
            new = self._revised(db, head, update)
            db.versions.move_head(head, new)
            (report.unchanged if new == head else report.revised).append(name)
        else:
            skill = replace(update.result, scope=self.scope)
            db.versions.create_skill(Head(name, 1, "active", PERSON, held=True), skill, "add")
            report.added.append(name)
        if update.origin:
            db.versions.set_origin(
                name, update.origin.model_copy(update={"base": update.incoming.digest})
            )
        if update.notes:
            report.notes[name] = update.notes

    def _revised(self, db: Transaction, head: Head, update: SkillUpdate) -> Head:
        """Store the versions that an update needs, and return the head that puts it to use."""
        current, incoming = db.skills.find(head.name), update.incoming
        scope, is_merged = self.scope or current.scope, update.result.digest != incoming.digest
        is_base = update.origin is not None or head.name in self._receipts
        is_stored = any(entry.digest == incoming.digest for entry in db.versions.history(head.name))
        if is_merged and is_base and not is_stored:
            # It is never in use, but it is the base of the next merge.
            base = db.versions.add(replace(incoming, scope=scope), "add")
            db.versions.set_mark(head.name, base.version, "superseded")
        new = head
        if (update.result.digest, scope) != (current.digest, current.scope):
            skill = replace(update.result if is_merged else incoming, scope=scope)
            version = db.versions.add(skill, "edit" if is_merged else "add").version
            new = replace(new, version=version, held=True)
        if self.activates and (new != head or head.state != "active"):
            new = replace(new, state="active", state_set_by=PERSON)
        return new
