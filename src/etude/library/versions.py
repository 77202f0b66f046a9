"""One version of a skill, as the queue and the skill's page both show it."""

import re
from dataclasses import dataclass

from etude.lifecycle.edits import view_of
from etude.lifecycle.monitor import suspensions
from etude.skills.call_graph import program_of
from etude.skills.difference import DiffLine, difference, hunks
from etude.skills.explanation import in_words
from etude.skills.front_matter import as_text, parse_front_matter
from etude.skills.skill import Skill
from etude.skills.standard import MAIN_FILE
from etude.skills.strategy import strategy_in
from etude.store.curations import CurationStep
from etude.store.evaluations import StoredEvaluation
from etude.store.transaction import Transaction
from etude.store.versions import HistoryEntry
from etude.tools.policy import Policy

MAX_FILES_COMPARED = 30


@dataclass(frozen=True)
class ShownVersion:
    skill: Skill
    current: Skill
    entry: HistoryEntry
    status: str
    suspension: str | None
    step: CurationStep | None
    """The step of curation that it is the text of."""
    tests: list[StoredEvaluation]
    view: str

    @property
    def is_current(self) -> bool:
        return self.skill.version == self.current.version


@dataclass(frozen=True)
class ShownText:
    """What runs is told from the file that runs, since a person may have edited either."""

    markdown: str = ""
    notes: str = ""
    """Its `SKILL.md`, where it says something else."""
    parts: tuple[tuple[str, str], ...] = ()
    source: str = ""
    fields: tuple[tuple[str, str], ...] = ()


@dataclass(frozen=True)
class ShownChange:
    title: str
    how: str
    hunks: list[list[DiffLine]]
    is_folded: bool = False


def version_of(db: Transaction, name: str, number: int = 0) -> ShownVersion:
    current = db.skills.find(name)
    skill = current if number in (0, current.version) else db.skills.find_version(name, number)
    entry = next(one for one in db.versions.history(name) if one.version == skill.version)
    is_held_up = skill is current and skill.state == "candidate"
    suspension = suspensions(db).get(name) if is_held_up else None
    status = "suspended" if suspension else status_of(entry, current)
    step = db.curations.proposing(name, skill.version)
    tests = db.evaluations.of_skill(name).get(skill.version, [])
    view = view_of(db, name, skill.version)
    return ShownVersion(skill, current, entry, status, suspension, step, tests, view)


def status_of(entry: HistoryEntry, current: Skill) -> str:
    return current.state if entry.version == current.version else entry.mark or "replaced"


def text_of(skill: Skill, policy: Policy) -> ShownText:
    document = parse_front_matter(skill.files[MAIN_FILE], f"{skill.name}/{MAIN_FILE}")
    written = document.body.strip()
    others = [key for key in document.fields if key not in ("name", "description")]
    fields = tuple((key, as_text(document.fields[key])) for key in others)
    if skill.form == "program":
        source = program_of(skill).source.strip()
        return ShownText(written, source="" if source in written else source, fields=fields)
    if skill.form == "guide":
        return ShownText(written, fields=fields)
    if skill.form == "strategy":
        strategy = strategy_in(skill)
        parts = (*strategy.parts, ("in a prompt", strategy.words))
        return ShownText(notes=written, parts=parts, fields=fields)
    steps = in_words(skill, policy.is_write)
    return ShownText(steps, "" if written == steps else written, fields=fields)


def changes(old: Skill, new: Skill, policy: Policy) -> list[ShownChange]:
    """Steps are compared in words first, since their JSON is hard to read."""
    found = []
    was, now = (_unmarked(in_words(one, policy.is_write)).encode() for one in (old, new))
    if was and now and (steps := hunks(was, now, context=2)):
        found.append(ShownChange("What it does", "", steps))
    is_folded = bool(found)
    if old.scope != new.scope:
        scopes = ("\n".join(map("=".join, s.scope.items())) or "everywhere" for s in (old, new))
        found.append(ShownChange("Where it applies", "", hunks(*map(str.encode, scopes))))
    for count, file in enumerate(difference(old, new)):
        sides = (one.files.get(file.path, b"") for one in (old, new))
        lines = hunks(*sides) if file.diff and count < MAX_FILES_COMPARED else []
        found.append(ShownChange(file.path, file.change, lines, is_folded))
    return found


def _unmarked(steps: str) -> str:
    """Without the marks that Etude's own Markdown has."""
    plain = re.sub(r"^## |\*\*(?=Write:)|(?<=Write:)\*\*|`", "", steps, flags=re.MULTILINE)
    return re.sub(r"^( *)- ", r"\1\1\1• ", plain, flags=re.MULTILINE)
