"""A person's edit of a skill: its fields, a preview of what would change, and saving it."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from etude.episodes.episode import Call
from etude.errors import EtudeError
from etude.library.holds import Hold, holds_on
from etude.library.opened import OpenLibrary, Seen
from etude.library.skill_text import ShownChange, changes, editable_texts
from etude.lifecycle import edits
from etude.lifecycle.fields import SkillField as SkillField
from etude.lifecycle.fields import fields_of as fields_of
from etude.lifecycle.fields import texts_with
from etude.progress import Progress, silently
from etude.skills.drift import drift_in, retold
from etude.skills.folder import read_contents
from etude.skills.skill import Skill
from etude.skills.standard import MAIN_FILE
from etude.store.transaction import Transaction
from etude.text.tokens import counted
from etude.verify.cases import written
from etude.verify.impact import Impact as Impact
from etude.verify.impact import impact_of


@dataclass(frozen=True)
class SkillEdit:
    texts: Mapping[str, str] = field(default_factory=dict)
    """Whole files, by path."""
    values: Mapping[str, str] = field(default_factory=dict)
    """Of fields, by key. They are set after the files."""
    retell: bool = False
    """Whether to tell `SKILL.md` afresh, though it had drifted before this edit."""


@dataclass(frozen=True)
class EditPreview:
    """What would come of saving an edit, in the place of the version in use."""

    edit: Skill
    changes: list[ShownChange]
    impact: Impact | None
    drift: list[str]
    cautions: list[str]
    """What else saving it would do."""


def preview_edit(
    opened: OpenLibrary, seen: Seen, wanted: SkillEdit, progress: Progress = silently
) -> EditPreview:
    """Return what an edit would change. Raises EtudeError if it could not be saved."""
    policy = opened.policy
    edits.take_in_before(opened.store, seen.name, seen.version)
    with opened.store.reading() as db:
        edits.check_view(db, *seen)
        current, edit = db.skills.find(seen.name), _edited(opened, db, seen, wanted)
        if edit.files == current.files:
            return EditPreview(edit, [], None, [], [])
        edits.check_may_replace(db, edit)
        impact = impact_of(db, current, edit, policy, progress)
        drift = drift_in(edit, policy.is_write, edits.origin_of(db, seen.name, seen.version))
    cautions = list(_cautions(opened, seen.name))
    return EditPreview(edit, changes(current, edit, policy), impact, drift, cautions)


def _cautions(opened: OpenLibrary, name: str) -> Iterator[str]:
    """Yield what an edit lifts, since Etude takes a person's version to be read and meant."""
    if reason := opened.store.clearances.private([name]).get(name):
        yield f"Saving it puts its text in skills/. So far it was kept out, since {reason}."
    if rules := holds_on(opened, [name]).get(name, Hold()).rules:
        yield f"Saving it lets it write again, which the strategy {', '.join(rules)} had stopped."


def save_edit(opened: OpenLibrary, seen: Seen, wanted: SkillEdit, approve: bool = False) -> Skill:
    """Put an edit to use, unless the skill changed after it was seen. Return the version in use."""
    with opened.changing_skills(seen) as db:
        edits.put_to_use(db, _edited(opened, db, seen, wanted), seen.version, approve=approve)
        return db.skills.find(seen.name)


def only_changes(wanted: SkillEdit, base: Skill) -> SkillEdit:
    """Return the edit without the files and the fields that it leaves as they are in `base`."""
    stored, shown = editable_texts(base, wanted.texts), {f.key: f.text for f in fields_of(base)}
    texts = {path: text for path, text in wanted.texts.items() if text != stored.get(path)}
    values = {key: text for key, text in wanted.values.items() if text != shown.get(key)}
    return SkillEdit(texts, values, wanted.retell)


def texts_in_folder(folder: Path, skill: Skill) -> dict[str, str]:
    """Return the files in which a copy of a skill's folder differs from the skill."""
    if not (folder / MAIN_FILE).is_file():
        raise EtudeError(f"{folder} has no {MAIN_FILE}. Name a copy of the skill's folder.")
    files = read_contents(folder).files
    texts = {p: edits.text_of(c) for p, c in files.items() if c != skill.files.get(p)}
    others = [path for path, text in texts.items() if text is None]
    if others := others or sorted(skill.files.keys() - files.keys()):
        raise EtudeError(
            f"{folder / others[0]} is missing, or is not a text that can be compared. "
            "Make that change in skills/."
        )
    return {path: text for path, text in texts.items() if text is not None}


def impact_between(
    opened: OpenLibrary, old: Skill, new: Skill, progress: Progress = silently
) -> Impact | None:
    with opened.store.reading() as db:
        return impact_of(db, old, new, opened.policy, progress)


def impact_in_words(impact: Impact) -> str:
    replayed = counted(impact.replayed, "recorded episode")
    if not impact.written_in:
        return (
            f"Neither version writes in any of {replayed}, so they cannot show what would change."
        )
    differ = f"differ in {len(impact.changed):,}" if impact.changed else "be the same in all"
    return (
        f"Replayed on {replayed}, it writes in {impact.written_in:,}, before or after the change. "
        f"Its writes would {differ} of those."
    )


def writes_in_words(writes: Sequence[Call]) -> str:
    return ", then ".join(map(written, writes)) or "no write"


def _edited(opened: OpenLibrary, db: Transaction, seen: Seen, wanted: SkillEdit) -> Skill:
    """Return the new version. `SKILL.md` follows what runs, unless a person has a say in it."""
    base, is_write = db.skills.find_version(seen.name, seen.version), opened.policy.is_write
    edit = edits.edited(base, wanted.texts)
    if texts := texts_with(edit, only_changes(wanted, base).values):
        edit = edits.edited(edit, texts)
    if wanted.retell:
        return retold(edit, is_write, edits.origin_of(db, seen.name, seen.version))
    is_untouched = edit.files[MAIN_FILE] == base.files[MAIN_FILE] and edit.files != base.files
    return retold(edit, is_write, base) if is_untouched and not drift_in(base, is_write) else edit
