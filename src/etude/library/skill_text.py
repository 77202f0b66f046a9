"""A skill as a person reads it: in words, as Python, as a diagram, or beside another version."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from etude.errors import EtudeError
from etude.library.opened import OpenLibrary
from etude.lifecycle import edits
from etude.lifecycle.fields import fields_of
from etude.skills.call_graph import pipeline_of, program_of
from etude.skills.diagram import mermaid
from etude.skills.difference import DiffLine, difference, hunks
from etude.skills.explanation import in_words
from etude.skills.folder import FORM_FILES
from etude.skills.front_matter import as_text, parse_front_matter
from etude.skills.skill import PERSON, Skill
from etude.skills.standard import MAIN_FILE
from etude.skills.strategy import strategy_in
from etude.tools.policy import Policy

MAX_FILES_COMPARED = 30
OWN_FILES = (*FORM_FILES, MAIN_FILE)
"""The files that say what a skill does. Any others are its resources."""


@dataclass(frozen=True)
class ShownText:
    """A skill in words. Steps are told from the file that runs, since either may be edited."""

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

    @property
    def is_in_words(self) -> bool:
        """Whether it is about what the skill does, and not about one of its files."""
        return not self.how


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
    steps = in_words(skill, policy.is_write).strip()
    return ShownText(steps, "" if written == steps else written, fields=fields)


def changes(old: Skill, new: Skill, policy: Policy) -> list[ShownChange]:
    """Return how two versions differ. Steps come first and in words, since JSON is hard to read."""
    found = []
    was, now = (_plain_steps(side, policy).encode() for side in (old, new))
    if was and now and (steps := hunks(was, now, context=2)):
        found.append(ShownChange("What it does", "", steps))
    is_folded = bool(found)
    if old.scope != new.scope:
        scopes = ("\n".join(map("=".join, s.scope.items())) or "everywhere" for s in (old, new))
        found.append(ShownChange("Where it applies", "", hunks(*map(str.encode, scopes))))
    for count, file in enumerate(difference(old, new)):
        sides = (side.files.get(file.path, b"") for side in (old, new))
        lines = hunks(*sides) if file.diff and count < MAX_FILES_COMPARED else []
        found.append(ShownChange(file.path, file.change, lines, is_folded))
    return found


def _plain_steps(skill: Skill, policy: Policy) -> str:
    """Return the steps without the marks of Etude's own Markdown, or a strategy's parts.

    The steps only sum up the preconditions, so each follows, that a change to one may show.
    """
    if skill.form == "strategy":
        return "\n".join(f"{label}: {text}" for label, text in text_of(skill, policy).parts)
    steps = in_words(skill, policy.is_write)
    if checks := [field for field in fields_of(skill) if field.group == "Preconditions"]:
        lines = (f"- {field.label} {field.text or 'anything'}" for field in checks)
        steps += "\n\n## Each precondition\n\n" + "\n".join(lines)
    plain = re.sub(r"^## |\*\*(?=Write:)|(?<=Write:)\*\*|`", "", steps, flags=re.MULTILINE)
    return re.sub(r"^( *)- ", r"\1\1\1• ", plain, flags=re.MULTILINE)


def editable_texts(skill: Skill, paths: Iterable[str]) -> dict[str, str]:
    """Return these files as an editor shows them, less any that is missing, binary or too long."""
    texts = {path: edits.text_of(skill.files[path]) for path in paths if path in skill.files}
    return {path: text for path, text in texts.items() if text is not None}


def python_source(opened: OpenLibrary, skill: Skill) -> str:
    """Return a program's source, or a pipeline written as a program."""
    from etude.runtime.codegen.function import as_python

    if skill.form == "program":
        return program_of(skill).source
    if skill.form != "pipeline":
        raise EtudeError(f"{skill.name} is a {skill.form}. Only pipelines and programs are Python.")
    active = opened.store.skills.load(state="active")
    persons = [other.name for other in active if other.author == PERSON]
    return as_python(skill, opened.policy.is_write, persons)


def mermaid_diagram(opened: OpenLibrary, skill: Skill) -> str:
    if skill.form != "pipeline":
        raise EtudeError(f"{skill.name} is a {skill.form}, and only a pipeline can be drawn.")
    return mermaid(pipeline_of(skill), opened.policy.is_write)
