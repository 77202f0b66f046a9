"""Which skills call which."""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import TYPE_CHECKING

from etude.skills import program
from etude.skills.front_matter import as_text, parse_front_matter
from etude.skills.program import Program, function_name, parse_program
from etude.skills.skill import PERSON, Skill
from etude.skills.standard import MAIN_FILE

if TYPE_CHECKING:
    from etude.skills.pipeline import Pipeline

OPENINGS_OF_FORMAT_1 = (b'{"format": 1,', b'{\n  "format": 1,')


def program_of(skill: Skill) -> Program:
    place = f"{skill.name}/{program.FILE_NAME}"
    return parse_program(skill.files[program.FILE_NAME], skill.name, place)


def pipeline_of(skill: Skill) -> "Pipeline":
    return _pipeline(skill.files["pipeline.json"], f"{skill.name}/pipeline.json")


def lacks_preconditions(skill: Skill) -> bool:
    """Return whether it is a whole task that was learned in format 1. A person's own is theirs."""
    if skill.form != "pipeline" or skill.author == PERSON:
        return False
    content = skill.files["pipeline.json"].replace(b"\r", b"")
    return content.startswith(OPENINGS_OF_FORMAT_1) and pipeline_of(skill).request is not None


@lru_cache(maxsize=512)
def _pipeline(content: bytes, place: str) -> "Pipeline":
    from etude.skills.pipeline import parse_pipeline

    return parse_pipeline(content, place)


def implements(skill: Skill) -> str:
    """Return the interface's method that this skill is one scope's implementation of, or ""."""
    if b"implements" not in skill.files[MAIN_FILE]:  # parsing thousands of them takes seconds
        return ""
    metadata = parse_front_matter(skill.files[MAIN_FILE], skill.name).fields.get("metadata")
    method = as_text(metadata.get("implements", "")).strip() if isinstance(metadata, dict) else ""
    return function_name(method) if method else ""


def calls_among(skills: Iterable[Skill]) -> dict[str, list[str]]:
    """Return, for each skill's name, the names of the skills that it may call in some scope."""
    runnable = {s.name: s for s in skills if s.form in ("program", "pipeline")}
    by_function_name: dict[str, list[Skill]] = {}
    for skill in runnable.values():
        for name in {function_name(skill.name), implements(skill)}:
            by_function_name.setdefault(name, []).append(skill)
    graph: dict[str, list[str]] = {name: [] for name in runnable}
    for skill in runnable.values():
        if skill.form != "program":
            continue
        for name in program_of(skill).callees:
            for callee in by_function_name.get(name, ()):
                if _may_share_scope(skill, callee):
                    graph[skill.name].append(callee.name)
    return graph


def _may_share_scope(caller: Skill, callee: Skill) -> bool:
    return all(caller.scope.get(label, value) == value for label, value in callee.scope.items())


def cycle_through(skill: Skill, others: Iterable[Skill]) -> list[str]:
    """Return a chain of calls from this version of a skill back to it, or an empty list."""
    return cycle_in(calls_among([*others, skill]), skill.name)


def cycle_in(graph: Mapping[str, list[str]], name: str) -> list[str]:
    """Return the shortest chain from `name` back to it, if any, by breadth-first search."""
    chains, seen = [[name]], set()
    for chain in chains:
        for callee in graph.get(chain[-1], ()):
            if callee == name:
                return [*chain, callee]
            if callee not in seen:
                seen.add(callee)
                chains.append([*chain, callee])
    return []


def cycle_message(chain: Iterable[str]) -> str:
    return f"Skills may not call each other in a cycle: {' → '.join(chain)}. Remove one call."
