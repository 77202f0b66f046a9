"""A skill as other programs may be given it: within the standard, and harmless to load."""

from collections.abc import Mapping
from dataclasses import replace

from etude.skills.folder import Contents
from etude.skills.front_matter import SkillDocument, Value, as_text, parse_front_matter, render
from etude.skills.inert import inert
from etude.skills.skill import PERSON, Skill
from etude.skills.standard import FIELDS, MAIN_FILE, MAX_LENGTHS, faults

_HARMLESS_FIELDS = frozenset(FIELDS) - {"allowed-tools"}


def strict(skill: Skill, name: str, is_held: bool = False) -> tuple[Contents, list[str]]:
    """Return the folder to export as `name`, and each way in which it differs from the skill.

    In a skill that a person holds, whatever runs or grants is theirs: proposals are disarmed.
    """
    notes = [] if name == skill.name else [f"written as {name}"]
    if skill.author != PERSON and not is_held:
        skill, disarmed = disarm(skill)
        notes += disarmed
    files = dict(skill.files)
    document = _document(skill)
    if not document.plain or faults(name, document):
        files[MAIN_FILE] = render(_standard_fields(skill, name, document, notes), document.body)
        if document.commented:
            notes.append("left out the comments in its front matter")
    return Contents(files, skill.executables), notes


def disarm(skill: Skill, current: Skill | None = None) -> tuple[Skill, list[str]]:
    """Return a learner's or agent's skill less what a client would run or grant, with notes.

    The fields, files and body that it only carries over from the `current` version stay.
    """
    document = _document(skill)
    old = _document(current) if current else None
    old_fields = old.fields if old else {}
    old_files = current.files if current else {}
    armed = [
        field
        for field, value in document.fields.items()
        if field not in _HARMLESS_FIELDS and value != old_fields.get(field)
    ]
    dropped = [
        path
        for path, content in skill.files.items()
        if is_loaded(path) and content != old_files.get(path)
    ]
    files = {path: content for path, content in skill.files.items() if path not in dropped}
    notes = [f"left out {what}, as no person wrote this version" for what in armed + dropped]
    fields = {
        field: _inert(value) for field, value in document.fields.items() if field not in armed
    }
    body = document.body if old and old.body == document.body else inert(document.body)
    if (fields, body) != (document.fields, document.body):
        files[MAIN_FILE] = render(fields, body) if fields else body.encode()
    if body != document.body:
        notes.append("disabled commands that a client would run on loading it")
    runnable = current.executables if current else frozenset()
    executables = frozenset(path for path in runnable if files.get(path) == old_files[path])
    if lost := skill.executables - executables:
        notes.append(f"not marked as executable: {', '.join(sorted(lost))}")
    return replace(skill, files=files, executables=executables), notes


def is_loaded(path: str) -> bool:
    """Return whether a client may act on this file unasked: as hooks, servers, or another skill."""
    parts = path.lower().split("/")
    return (
        any(part.startswith(".") for part in parts)
        or parts[0] in ("agents", "hooks", "mcp.json", "plugin.json")
        or (parts[-1] == MAIN_FILE.lower() and path != MAIN_FILE)
    )


def _document(skill: Skill) -> SkillDocument:
    return parse_front_matter(skill.files[MAIN_FILE], f"{skill.name}/{MAIN_FILE}")


def _inert(value: Value) -> Value:
    if isinstance(value, dict):
        return {inert(key): _inert(item) for key, item in value.items()}
    return [_inert(item) for item in value] if isinstance(value, list) else inert(value)


def _standard_fields(
    skill: Skill, name: str, document: SkillDocument, notes: list[str]
) -> Mapping[str, Value]:
    """Return the front matter within the standard, and add each change to `notes`.

    What the standard has no room for moves into `metadata`.
    """
    fields: dict[str, Value] = {"name": name, "description": document.description or name}
    if not document.text("description"):
        notes.append("took its description from its first line")
    metadata: dict[str, Value] = {}
    moved: dict[str, Value] = {}
    for field, value in document.fields.items():
        if field == "metadata" and isinstance(value, dict):
            metadata = {key: as_text(item) for key, item in value.items()}
            if metadata != value:
                notes.append("wrote nested metadata as JSON text")
        elif field == "allowed-tools" and isinstance(value, list):
            fields[field] = " ".join(map(as_text, value))
        elif field not in FIELDS or (field == "metadata" and value):
            moved[field] = value
        elif field not in fields and value:
            fields[field] = as_text(value)
    if document.text("name") not in ("", name, skill.name):
        moved["original-name"] = document.text("name")
    for field, limit in MAX_LENGTHS.items():
        if len(text := as_text(fields.get(field, ""))) > limit:
            moved[f"full-{field}"], fields[field] = text, f"{text[: limit - 1]}…"
    if moved:
        notes.append(f"moved into metadata, where clients ignore it: {', '.join(moved)}")
    for field, value in moved.items():
        while field in metadata:
            field = f"original-{field}"
        metadata[field] = as_text(value)
    return fields | {"metadata": metadata} if metadata else fields
