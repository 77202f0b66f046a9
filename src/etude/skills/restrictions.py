"""Limits that an author sets in Claude Code's fields, for which the standard has no room."""

from etude.skills.front_matter import parse_front_matter
from etude.skills.skill import Skill
from etude.skills.standard import MAIN_FILE

PERSON_ONLY = "disable-model-invocation"
_FIELDS = (PERSON_ONLY, "disallowed-tools")
_UNSET = ("", "false", "no", "off", "0", "null", "~", "[]")


def restrictions(skill: Skill) -> list[str]:
    """Return the restricting fields that a skill sets. A value that is not plainly a no counts."""
    main = skill.files.get(MAIN_FILE, b"")
    if not any(field.encode() in main for field in _FIELDS):
        return []
    document = parse_front_matter(main, f"{skill.name}/{MAIN_FILE}")
    return [field for field in _FIELDS if document.text(field).lower() not in _UNSET]


def is_person_only(skill: Skill) -> bool:
    """Return whether only a person may start it, so that no model may be offered it."""
    return PERSON_ONLY in restrictions(skill)
