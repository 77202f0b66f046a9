"""What the names in a program stand for: a skill that applies in the scope, or else a tool."""

from collections import defaultdict
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field
from graphlib import CycleError, TopologicalSorter

from etude.dsl.phrases import listed
from etude.episodes.episode import Scope, applies
from etude.errors import EtudeError
from etude.skills.call_graph import cycle_message, implements, pipeline_of, program_of
from etude.skills.program import function_name
from etude.skills.skill import PERSON, Skill


class Catalogue:
    """The skills that may be called. Of two with one name, the later counts."""

    def __init__(self, skills: Iterable[Skill]) -> None:
        self.skills = {s.name: s for s in skills if s.form in ("program", "pipeline")}
        self._answering: defaultdict[str, list[Skill]] = defaultdict(list)
        for skill in self.skills.values():
            if skill.form == "program" and program_of(skill).is_abstract:
                continue
            for name in {function_name(skill.name), implements(skill)} - {""}:
                self._answering[name].append(skill)

    def answering(self, name: str) -> list[Skill]:
        """Return the skill of this name and the implementations of this method, in every scope."""
        return self._answering.get(function_name(name), [])

    def resolve(self, name: str, scope: Scope) -> Skill | None:
        """Return the skill with the narrowest scope that applies. Raise `EtudeError` for a tie."""
        fitting = [skill for skill in self.answering(name) if applies(skill.scope, scope)]
        labels = max((len(skill.scope) for skill in fitting), default=0)
        best = [skill for skill in fitting if len(skill.scope) == labels]
        if len(best) > 1:
            raise EtudeError(
                f"{name} could mean {listed([skill.name for skill in best], 'or')} in this scope. "
                "Retire one, or give it a narrower scope."
            )
        return best[0] if best else None


@dataclass
class Linked:
    """A skill, with all that it may call."""

    skill: Skill
    skills: dict[str, Skill] = field(default_factory=dict)
    """By the name that they are called by."""
    tools: list[str] = field(default_factory=list)
    missing: list[str] = field(default_factory=list)
    """The names that are neither a skill in this scope nor a tool at hand."""


def link(skill: Skill, catalogue: Catalogue, scope: Scope, tools: Collection[str]) -> Linked:
    """Return a skill with all that it may call, by breadth-first search. A cycle is an error.

    A learned skill never takes a tool's name, or learning would change what programs mean.
    """
    linked, wanted, pending = Linked(skill), [], [skill]
    order = TopologicalSorter[str]()
    for caller in pending:
        if caller.form == "pipeline":
            wanted += pipeline_of(caller).tools
            continue
        wanted += program_of(caller).named_tools
        for name in program_of(caller).callees:
            callee = catalogue.resolve(name, scope)
            if callee is None or (name in tools and callee.author != PERSON):
                wanted.append(name)
                continue
            order.add(callee.name, caller.name)
            if name not in linked.skills:
                linked.skills[name] = callee
                pending.append(callee)
    try:
        order.prepare()
    except CycleError as error:
        raise EtudeError(cycle_message(error.args[1])) from None
    for name in dict.fromkeys(wanted):
        (linked.tools if name in tools else linked.missing).append(name)
    return linked
