"""The rules of the Agent Skills standard, and which paths a skill's folder may hold."""

import re
import unicodedata

from etude.errors import EtudeError
from etude.skills.front_matter import SkillDocument

MAIN_FILE = "SKILL.md"
FIELDS = ("name", "description", "license", "compatibility", "metadata", "allowed-tools")
MAX_NAME = 64
MAX_LENGTHS = {"description": 1024, "compatibility": 500}
MAX_DEPTH = 16
MAX_PART_BYTES = 255


def faults(name: str, document: SkillDocument) -> list[str]:
    """Return each way in which the `SKILL.md` of a folder called `name` breaks the standard."""
    found, fields = list(document.warnings), document.fields
    if name != standard_name(name):
        found.append(
            f"a name is at most {MAX_NAME} lowercase letters, digits and single hyphens, "
            f"such as {standard_name(name)}"
        )
    if fields or not document.warnings:
        found += [f"it has no `{field}`" for field in FIELDS[:2] if not document.text(field)]
    if document.text("name") not in ("", name):
        found.append(f"its `name` is {document.text('name')[:80]!r}, unlike its folder")
    for field, limit in MAX_LENGTHS.items():
        if (length := len(fields.get(field, ""))) > limit:
            found.append(f"its `{field}` has {length:,} characters, and the limit is {limit:,}")
    for field, value in fields.items():
        if field == "metadata":
            if not isinstance(value, dict) or not all(isinstance(v, str) for v in value.values()):
                found.append("its `metadata` should map names to text")
        elif field in FIELDS and not isinstance(value, str):
            found.append(f"its `{field}` should be one piece of text")
    if unknown := [field for field in fields if field not in FIELDS]:
        found.append(f"it has fields outside the standard: {', '.join(unknown)}")
    return found


def standard_name(name: str, suffix: str = "") -> str:
    """Return the nearest name that the standard allows, ending in `suffix`."""
    lowered = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", name).lower())
    stem = re.sub(r"[\W_]+", "-", lowered).strip("-")[: MAX_NAME - len(suffix)]
    stem = stem.encode()[: MAX_PART_BYTES - len(suffix)].decode(errors="ignore")
    return (stem.rstrip("-") or "skill") + suffix


def check_path(path: str) -> str:
    """Return `path` if it stays inside a skill's folder on every system, or raise EtudeError."""
    parts = path.split("/")
    if "\\" in path or re.match(r"/|[A-Za-z]:", path) or ".." in (p.rstrip(" ") for p in parts):
        cause = "leaves the skill's folder"
    elif len(parts) > MAX_DEPTH:
        cause = f"is nested deeper than the limit of {MAX_DEPTH} levels"
    elif re.search(r"[\x00-\x1f\x7f\ud800-\udfff]", path) or not all(
        part not in ("", ".") and len(part.encode()) <= MAX_PART_BYTES for part in parts
    ):
        cause = "is not a usable file name"
    else:
        return path
    raise EtudeError(f"The path {path[:200]!r} {cause}. Use one such as references/notes.md.")
