"""The skills that a new program may call, and the names and scopes that its functions get.

In a scope with a `site` label, each function that calls a tool implements a method of an
interface, and any other function is a composite, which holds on every site.
"""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass, field

from etude.dsl.phrases import listed
from etude.episodes.episode import Scope, applies
from etude.learn.learner import Namer
from etude.learn.programs.code import Functions, abstract, renamed
from etude.runtime.sandbox.linker import Catalogue
from etude.runtime.sandbox.typecheck import skill_stub
from etude.skills.call_graph import implements, program_of
from etude.skills.program import FILE_NAME, RESERVED, Program, function_name
from etude.skills.skill import Skill, skill_markdown
from etude.text.stemming import stems
from etude.text.tokens import name_words

AUTHOR = "program-writer"
SITE = "site"
NEAREST = 5
MAX_NAME = 40  # the standard allows 64, and a site and a number may be added


class Namespace:
    """The active skills, as seen from one scope."""

    def __init__(self, skills: Iterable[Skill], scope: Scope) -> None:
        self.catalogue, self.scope = Catalogue(skills), scope
        here = [skill for skill in self.catalogue.skills.values() if applies(skill.scope, scope)]
        programs = [program_of(skill) for skill in here if skill.form == "program"]
        self.methods = {program.name: program for program in programs if program.is_abstract}
        names = (implements(skill) or function_name(skill.name) for skill in here)
        resolved = {name: self.catalogue.resolve(name, scope) for name in names}
        self.callable = {name: skill for name, skill in resolved.items() if skill}
        """By the name that each is called by."""

    @property
    def missing(self) -> Functions:
        """The methods of an interface that have no implementation here."""
        return {name: method for name, method in self.methods.items() if name not in self.callable}

    def with_skills(self, skills: Iterable[Skill]) -> "Namespace":
        return Namespace([*self.catalogue.skills.values(), *skills], self.scope)

    def reached_from(self, name: str) -> list[str]:
        """Return this name, and every name that calling it may lead to."""
        found = [name]
        for reached in found:
            if (skill := self.callable.get(reached)) and skill.form == "program":
                found += [callee for callee in program_of(skill).callees if callee not in found]
        return found

    def nearest(self, request: str, but: Collection[str]) -> list[str]:
        """Return the names to tell a writer of: the interface, and the nearest skills."""

        def likeness(name: str) -> int:
            return len(set(stems(request)) & set(stems(self.callable[name].description)))

        names = [name for name in sorted(self.callable) if name not in but]
        others = sorted((n for n in names if n not in self.methods), key=likeness, reverse=True)
        return [name for name in names if name in self.methods or name in others[:NEAREST]]

    def shown(self, name: str) -> str:
        """Return a skill's stub, or its code if the writer of a missing method must see it."""
        skill = self.callable[name]
        if skill.form != "program":
            return f"{skill_stub(name, skill)}  # {' '.join(skill.description.split())}"
        program = renamed(program_of(skill), name)
        waits = not self.missing.keys().isdisjoint(program.callees)
        return (program if waits else abstract(program)).source.strip()


@dataclass
class Bundle:
    """The functions that are written for one kind of task, as skills."""

    suite: str
    """The id of the episode that it began with. It names its tests, and ends its skills' keys."""
    scope: Scope
    namer: Namer
    sources: frozenset[str]
    names: dict[str, str] = field(default_factory=dict)
    """The name of each function's skill."""
    keys: dict[str, str] = field(default_factory=dict)
    """By the name of the skill."""
    interface: dict[str, str] = field(default_factory=dict)
    """The name of the abstract skill of each method that it brings into being."""

    def named(
        self, functions: Functions, namespace: Namespace, tools: Collection[str]
    ) -> dict[str, str]:
        """Return what each function is to be called, so that it takes no skill's or tool's name."""
        return {
            name: name if name in self.names else self._claim(program, namespace, tools)
            for name, program in functions.items()
        }

    def skills(self, functions: Functions, namespace: Namespace) -> list[Skill]:
        def holds_anywhere(name: str) -> bool:
            if name in namespace.methods or name in self.interface:
                return True
            if program := functions.get(name):
                return not program.named_tools and all(map(holds_anywhere, program.callees))
            return name in namespace.callable and SITE not in namespace.callable[name].scope

        anywhere = {label: value for label, value in self.scope.items() if label != SITE}
        skills = []
        for called, program in functions.items():
            if called in self.interface:
                skills.append(program_skill(self.interface[called], abstract(program), anywhere))
            name = self.names[called]
            method = "" if function_name(name) == called else called
            scope = anywhere if not method and holds_anywhere(called) else self.scope
            skills.append(program_skill(name, renamed(program, function_name(name)), scope, method))
        return skills

    def _claim(self, program: Program, namespace: Namespace, tools: Collection[str]) -> str:
        wish = _slug(program.name)
        if function_name(wish) in {*tools, *RESERVED}:
            wish += "-task"
        site = self.scope.get(SITE)
        uses_tools = bool(program.named_tools) or not set(tools).isdisjoint(program.callees)
        if program.name in namespace.methods:
            called = program.name
        else:
            name = self._choose(wish, program.name)
            called = function_name(name)
            if not (site and uses_tools):
                self.names[called] = name
                return called
            self.interface[called] = name
        self.names[called] = self._choose(f"{_slug(called)}-{_slug(site or '')}", f"{called} here")
        return called

    def _choose(self, wish: str, what: str) -> str:
        name = self.namer(wish, key := f"{what} {self.suite}", self.sources)
        self.keys[name] = key
        return name


def _slug(name: str) -> str:
    """Return a name in lower-case letters, digits and hyphens, as the standard asks."""
    slug = "-".join(filter(str.isascii, name_words(name)))
    return slug[:MAX_NAME].strip("-") or "local"


def program_skill(name: str, program: Program, scope: Scope, method: str = "") -> Skill:
    description = " ".join(re.split(r"\n\s*\n", program.docstring)[0].split())
    lines = [program.docstring]
    if program.is_abstract:
        lines.append("This is a method of an interface. Each site has its own implementation.")
    else:
        calls = listed([f"`{callee}`" for callee in (*program.callees, *program.named_tools)])
        lines.append(f"It is in [{FILE_NAME}]({FILE_NAME}), and calls {calls or 'nothing'}.")
    lines.append(f"```python\n{program.signature}\n```")
    files = {
        "SKILL.md": skill_markdown(name, description, "\n\n".join(lines), method),
        FILE_NAME: program.source.encode(),
    }
    return Skill(name, description, "program", files, AUTHOR, scope)
