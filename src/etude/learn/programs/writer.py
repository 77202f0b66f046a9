"""Asking a model for a program, or for its correction. A reply that has a lint is sent back."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from pydantic import BaseModel

from etude.episodes.episode import Call, Episode
from etude.errors import EtudeError
from etude.learn.programs import plain
from etude.learn.programs.code import Functions, functions_in, text_of
from etude.learn.programs.namespace import SITE, Namespace
from etude.learn.programs.replies import Reader
from etude.learn.programs.signatures import Signatures
from etude.llm.models import Models
from etude.llm.questions import Question, Text
from etude.verify.cases import episode_of, written
from etude.verify.postconditions import CaseOutcome

REPLY_TOKENS = 2000


class ProgramRevision(BaseModel):
    code: str


class Induction(ProgramRevision):
    call: str


Reply = TypeVar("Reply", bound=BaseModel)


@dataclass
class ProgramWriter:
    models: Models
    namespace: Namespace
    tools: Signatures
    runs: Sequence[Episode]
    """Good runs to show. The first is the one to rewrite."""

    def induce(self) -> tuple[Functions, Call]:
        """Return the new functions, and the one call that the first run is rewritten as."""

        def read(reply: Induction | Text) -> tuple[Functions, Call]:
            if isinstance(reply, Text):
                return reader.induced(reply.root, plain.call_in(reply.root), told, self.runs)
            return reader.induced(reply.code, reply.call, told, self.runs)

        reader, told = (
            Reader(self.namespace, self.tools),
            self.namespace.nearest(self.runs[0].task, but=()),
        )
        if self.models.has("writer"):
            skills, tokens = map(self.namespace.shown, told), self.models.prompt_tokens
            return read(
                self._ask(plain.question(self.runs, self.tools, skills, tokens), read, self.runs)
            )
        tokens = self.models.prompt_tokens // len(self.runs)
        data = self._setting(told)
        if others := [plain.as_script(run, tokens) for run in self.runs[1:]]:
            data["other_runs_of_this_kind"] = "\n\n".join(others)
        data["run"] = plain.as_script(self.runs[0], tokens)
        return read(self._ask(_question("induce", data, Induction), read, self.runs))

    def revise(self, functions: Functions, entry: Call, fault: CaseOutcome) -> Functions:
        def read(reply: ProgramRevision) -> Functions:
            new = functions | functions_in(reply.code, self.tools.parameters)
            runs = [*self.runs, good, did]
            checked = Reader(self.namespace, self.tools).checked(new, functions, told, entry, runs)
            if checked == functions:
                raise EtudeError("the code is unchanged")
            return checked

        case, tokens = fault.case, self.models.prompt_tokens // 2
        recorded = [case.ground] if isinstance(case.ground, Episode) else []
        good = recorded[0] if recorded and not case.is_failure else self.runs[-1]
        did = episode_of(case.request, fault.made, "", {})
        told = self.namespace.nearest(self.runs[0].task, but=functions)
        data = self._setting(told) | {
            "code": text_of(functions.values()),
            "a_good_run": plain.as_script(good, tokens),
            "test": written(case.call),
            "what_the_code_did": plain.as_script(did, tokens),
            "what_was_wrong": fault.why,
        }
        return read(
            self._ask(_question("hone", data, ProgramRevision), read, [*self.runs, *recorded])
        )

    def _setting(self, told: Sequence[str]) -> dict[str, str]:
        sections = {
            "tools": str(self.tools),
            "site": self.namespace.scope.get(SITE, ""),
            "skills": "\n\n".join(map(self.namespace.shown, told)),
            "missing_methods": text_of(self.namespace.missing.values()),
        }
        return {name: text for name, text in sections.items() if text}

    def _ask(
        self,
        question: Question[Reply],
        read: Callable[[Reply], object],
        runs: Sequence[Episode],
    ) -> Reply:
        def check(reply: Reply) -> str | None:
            try:
                read(reply)
            except EtudeError as error:
                return str(error)
            return None

        sources = frozenset(run.id for run in runs)
        return self.models.ask(replace(question, check=check, sources=sources))


def _question(prompt: str, data: dict[str, str], output: type[Reply]) -> Question[Reply]:
    return Question(prompt, "learner", data, output, max_tokens=REPLY_TOKENS)
