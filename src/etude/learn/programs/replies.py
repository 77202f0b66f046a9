"""Reading what a program's writer replied. Each flaw is an EtudeError, for the writer to read."""

from collections.abc import Sequence
from dataclasses import dataclass

from etude.episodes.episode import Call, Episode
from etude.errors import EtudeError
from etude.learn.programs.code import Functions, functions_in, lacks_argument, reachable, renamed
from etude.learn.programs.lints import foreknown, lints
from etude.learn.programs.namespace import Namespace
from etude.learn.programs.signatures import Signatures
from etude.runtime.sandbox.typecheck import skill_stub, stub, type_errors
from etude.skills.call_graph import program_of
from etude.skills.program import Program
from etude.verify.cases import parse_call

MAX_COMPLAINTS = 4


@dataclass
class Reader:
    namespace: Namespace
    tools: Signatures

    def induced(
        self, code: str, called: str, told: Sequence[str], runs: Sequence[Episode]
    ) -> tuple[Functions, Call]:
        """Return the new functions, and the one call that the first run is rewritten as."""
        functions = functions_in(code, self.tools.parameters)
        known = {name: skill for name, skill in self.namespace.callable.items() if name in told}
        entries = functions | {
            name: program_of(skill) for name, skill in known.items() if skill.form == "program"
        }
        if not entries:
            raise EtudeError("the code defines no function")
        call = parse_call(called, {k: _names(entry) for k, entry in entries.items()})
        if isinstance(call, str):
            raise EtudeError(call)
        if lacking := lacks_argument(call, entries[call.name]):
            raise EtudeError(lacking)
        if call.name in self.tools.stubs and call.name in functions:
            name = f"{call.name}_task"  # Within it, the old name now means the tool
            functions[name] = renamed(functions[call.name], name)
            call = call.model_copy(update={"name": name})
        _complain(foreknown(call, runs[0]))
        return self.checked(functions, {}, told, call, runs), call

    def checked(
        self,
        defined: Functions,
        before: Functions,
        told: Sequence[str],
        call: Call,
        runs: Sequence[Episode],
    ) -> Functions:
        """Return the functions that the call reaches, but for a model's copy of a tool or skill."""
        own = {k: program for k, program in defined.items() if k not in (*self.tools.stubs, *told)}
        roots = [call.name] if call.name in own else self.namespace.reached_from(call.name)
        functions = reachable(own, roots)
        promised = self.namespace.methods | before
        stubs = {name: skill_stub(name, skill) for name, skill in self.namespace.callable.items()}
        stubs |= {name: stub(name, program.parameters) for name, program in functions.items()}
        stubs |= self.tools.stubs
        found = [f"{name} is missing too" for name in roots if name not in stubs]
        for name, program in functions.items():
            found += lints(program, call, runs)
            if name in promised and _names(program) != _names(promised[name]):
                found.append(f"{name} must keep its signature, {promised[name].signature}")
            further = (reached for c in program.callees for reached in self._reached(c, functions))
            if name in further:
                found.append(f"{name} ends up calling itself")
            needed = [stubs[callee] for callee in program.callees if callee in stubs]
            found += [f"{name}, {error}" for error in type_errors(program, needed)]
        _complain(found)
        return functions

    def _reached(self, name: str, functions: Functions) -> list[str]:
        roots = [name] if name in functions else self.namespace.reached_from(name)
        return [] if name in self.tools.stubs else list(reachable(functions, roots))


def _names(program: Program) -> list[str]:
    return [parameter.name for parameter in program.parameters]


def _complain(found: Sequence[str]) -> None:
    if found:
        raise EtudeError("; ".join(found[:MAX_COMPLAINTS]))
