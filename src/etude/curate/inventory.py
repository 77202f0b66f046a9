"""The active skills, with what curation has to know of each."""

from collections import Counter
from dataclasses import dataclass, field
from functools import cached_property

from etude.curate.links import dependants
from etude.curate.merge.blocks import MarkdownBlock, blocks_of
from etude.curate.similarity.units import ComparedText
from etude.lifecycle.curation import is_persons
from etude.recall.terms import terms
from etude.skills.front_matter import SkillDocument, Value, parse_front_matter
from etude.skills.skill import PERSON, Skill
from etude.skills.standard import MAIN_FILE
from etude.skills.strategy import strategy_in
from etude.skills.workflow import FILE_NAME, Workflow, parse_workflow
from etude.store.curations import CurationKind
from etude.store.transaction import Transaction

APPENDIX = "<!-- Added by `etude curate`. -->"
"""In a guide, what follows this came from the skills that it took the place of."""


@dataclass(eq=False)
class Member:
    skill: Skill
    is_persons: bool
    sources: frozenset[str]
    needed: str = ""
    """What would break without its name, if anything."""
    uses: int = 0
    spared: set[CurationKind] = field(default_factory=set)
    """The kinds of step that a person has rejected or undone for this version."""

    @property
    def name(self) -> str:
        return self.skill.name

    @cached_property
    def document(self) -> SkillDocument:
        return parse_front_matter(self.skill.files[MAIN_FILE], f"{self.name}/{MAIN_FILE}")

    @property
    def body(self) -> str:
        """What its author wrote."""
        return self.document.body.partition(APPENDIX)[0]

    @property
    def settings(self) -> dict[str, Value]:
        """Its other fields, such as a licence or the tools that it may use."""
        return {k: v for k, v in self.document.fields.items() if k not in ("name", "description")}

    @cached_property
    def blocks(self) -> list[MarkdownBlock]:
        return blocks_of(self.body)

    @cached_property
    def reading(self) -> ComparedText:
        if self.skill.form == "strategy":
            return ComparedText(strategy_in(self.skill).words, [])
        if self.skill.form == "workflow":
            steps = (" ".join(step.split()) for step in self.workflow.steps)
            return ComparedText(self.workflow.goal, blocks_of("".join(f"1. {s}\n" for s in steps)))
        return ComparedText(self.skill.description, self.blocks)

    @property
    def text(self) -> str:
        """As a model is shown it."""
        if self.skill.form == "strategy":
            return strategy_in(self.skill).words
        return f"{self.skill.description}\n\n{self.body.strip()}"

    def release(self) -> None:
        """Drop the parsed text, which takes many times the room of the text."""
        for name in ("reading", "blocks"):
            vars(self).pop(name, None)

    @cached_property
    def workflow(self) -> Workflow:
        return parse_workflow(self.skill.files[FILE_NAME], self.name)

    @property
    def description_terms(self) -> Counter[str]:
        return terms(self.skill.description)

    @cached_property
    def terms(self) -> Counter[str]:
        return terms(f"{self.skill.description}\n{self.body}")

    @property
    def place(self) -> tuple[object, ...]:
        """Only skills of one place are ever joined, so nothing moves to another user or project."""
        return self.skill.form, *sorted(self.skill.scope.items())

    @property
    def origin(self) -> tuple[bool, bool]:
        """Forgetting and exporting treat each origin differently, so one text never mixes two."""
        is_written = self.skill.author == PERSON
        return is_written, not is_written and bool(self.sources)


def precedence(member: Member) -> tuple[bool, bool, int]:
    """Return a sort key: of skills that say the same, the first stays."""
    return not member.needed, not member.is_persons, -member.uses


def load_members(db: Transaction) -> list[Member]:
    """Return the active skills, except those whose folder holds an unfinished edit."""
    present = [skill for skill in db.skills.load() if skill.state != "retired"]
    head_of = db.versions.heads()
    sources = db.skills.every_source()
    needed = {n: "it is run by name" for n, ways in db.usage.ways_used().items() if "run" in ways}
    needed |= {name: f"{by[0]} calls or names it" for name, by in dependants(present).items()}
    broken, used = db.checkouts.problems(), db.usage.tallies()
    return [
        Member(
            skill,
            is_persons(head_of[skill.name], skill.author),
            frozenset(sources[skill.name, skill.version]),
            needed.get(skill.name, ""),
            used[skill.name].uses if skill.name in used else 0,
        )
        for skill in present
        if skill.state == "active" and skill.name not in broken
    ]
