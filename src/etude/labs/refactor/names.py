"""A fragment's name and description: a model's if there is one, and otherwise from its calls."""

from collections.abc import Iterable

from pydantic import BaseModel

from etude.dsl.phrases import listed
from etude.labs.refactor.dataflow import names_in
from etude.labs.refactor.extract import CodeFragment
from etude.learn.text_skills import name_from
from etude.lifecycle.admission import learned_by, names_in_use
from etude.lifecycle.approval import REFACTORING
from etude.llm.errors import ModelError
from etude.llm.models import Models
from etude.llm.questions import Question
from etude.skills.call_graph import program_of
from etude.skills.program import function_name, is_plain_name
from etude.skills.skill import Skill
from etude.store.transaction import Transaction
from etude.text.tokens import name_words

MAX_DESCRIPTION = 300


class Naming(BaseModel):
    description: str
    name: str


class FragmentNamer:
    def __init__(self, db: Transaction, models: Models, programs: Iterable[Skill]) -> None:
        self.notes: list[str] = []
        self._models = models.for_learning()
        self._known = {old.key: db.skills.find(old.name) for old in learned_by(db, REFACTORING)}
        self._taken = set(map(function_name, names_in_use(db)))
        self._sources = {}
        for skill in programs:
            self._sources[skill.name] = db.skills.sources_of(skill)
            # It must not be mistaken for a tool, nor be hidden by a variable.
            self._taken |= {name for _, name, _ in names_in([program_of(skill).tree])}
            self._taken.update(program_of(skill).named_tools)

    def name(self, fragment: CodeFragment, key: str) -> tuple[str, str] | None:
        """Return a name and description.

        An earlier fragment keeps its own, or has none if retired.
        """
        if (known := self._known.get(key)) and known.author == REFACTORING:
            if known.state == "retired":
                return None
            return known.name, known.description
        first = fragment.uses[0]
        used = {name for _, name, _ in names_in(first.nodes)}
        calls = [name for name in first.program.callees if name in used]
        wish = " ".join(calls[:1] + calls[1:][-1:]) or f"shared {' '.join(first.inputs[:2])}"
        does = f"Calls {listed(calls)}" if calls else "Computes a value"
        naming = Naming(name=wish, description=f"{does}, as {listed(fragment.skills[:3])} do.")
        naming = self._asked(fragment) or naming
        stem = name_from(" ".join(name_words(naming.name)), "shared-steps")
        choices = (stem, f"{stem}-steps", *(f"{stem}-{n}" for n in range(2, len(self._taken) + 3)))
        name = next(choice for choice in choices if self._is_free(function_name(choice)))
        self._taken.add(function_name(name))
        return name, " ".join(naming.description.split())

    def _is_free(self, name: str) -> bool:
        return name not in self._taken and is_plain_name(name)

    def _asked(self, fragment: CodeFragment) -> Naming | None:
        def check(naming: Naming) -> str | None:
            if not 0 < len(naming.description.strip()) <= MAX_DESCRIPTION:
                return "the description must be one short sentence"
            return None if name_from(naming.name, "") else "the name must be English words"

        if not self._models.has("learner"):
            return None
        calls = dict.fromkeys(fragment.call(use, "f") for use in fragment.uses[:3])
        data = {"function": fragment.function("f"), "calls": "\n".join(calls)}
        sources = frozenset().union(*(self._sources[name] for name in fragment.skills))
        try:
            return self._models.ask(Question("name", "learner", data, Naming, check, 200, sources))
        except ModelError as error:
            self.notes.append(f"A fragment is named after its calls, since no model did: {error}")
            return None
