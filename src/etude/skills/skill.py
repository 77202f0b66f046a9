"""A skill: an Agent Skills folder, with a state, an author and evidence."""

import hashlib
import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

from etude.episodes.episode import Frozen, Scope
from etude.skills.front_matter import Value, render
from etude.skills.inert import inert
from etude.skills.standard import MAX_LENGTHS

Form = Literal["guide", "strategy", "workflow", "pipeline", "program"]
State = Literal["candidate", "active", "retired"]

PERSON = "person"
"""The author of whatever a person wrote or edited. Any other author is a learner's name."""


class Evidence(Frozen):
    """What the gate found when it tested one version of a skill."""

    support: int = 0
    """The distinct tasks, or conversations, that bear on it."""
    precision: float | None = None
    lower_bound: float | None = None
    summary: str = ""
    verified_by: Literal["environment", "recordings"] | None = None
    """Where a program was tested."""
    lacks: str | None = None
    """Why it is not admitted, and what would change that."""


@dataclass(frozen=True)
class Skill:
    """One version of a skill. The files are its body: `SKILL.md`, and what its form adds."""

    name: str
    description: str
    form: Form
    files: Mapping[str, bytes]
    author: str
    scope: Scope = field(default_factory=dict)
    state: State = "candidate"
    evidence: Evidence | None = None
    version: int = 0
    """Counted from 1 by the store; 0 until stored."""
    executables: frozenset[str] = frozenset()
    """The paths of the files that may be run."""

    @property
    def digest(self) -> str:
        return content_digest(self.files, self.executables)


@dataclass(frozen=True)
class Draft:
    """What a learner hands in. It becomes active unless its evidence says what it lacks."""

    skill: Skill
    key: str
    """The learner's own name for the thing learned, by which it is known when learned again."""
    sources: frozenset[str]
    """The ids of the episodes that it came from."""


def content_digest(files: Mapping[str, bytes], executables: frozenset[str]) -> str:
    """Return the SHA-256 of a skill's files and their modes.

    It is blind to the line ends of text files, which git changes from one checkout to the next.
    """
    digest = hashlib.sha256()
    for path, content in sorted(files.items()):
        if b"\0" not in content:
            content = content.replace(b"\r\n", b"\n")
        digest.update(f"{path}\0{path in executables:d}\0{len(content)}\0".encode())
        digest.update(content)
    return digest.hexdigest()


def skill_markdown(name: str, description: str, body: str, implements: str = "") -> bytes:
    """Return a learned skill's `SKILL.md`: valid, and harmless to load, whatever the text holds."""
    description, limit = inert(description.strip()) or name, MAX_LENGTHS["description"]
    if len(description) > limit:
        description, body = f"{description[: limit - 1]}…", f"{description}\n\n{body.strip()}"
    body = re.sub(r"\r\n?", "\n", body.strip()).replace("\0", "\ufffd")
    fields: dict[str, Value] = {"name": name, "description": description}
    if implements:
        fields["metadata"] = {"implements": inert(implements)}
    return render(fields, f"\n{inert(body)}\n")
