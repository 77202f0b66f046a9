"""The tools, as a program's writer and the type checker are told of them."""

import inspect
from collections import defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass

from etude.episodes.episode import Call
from etude.runtime.sandbox.typecheck import stub, tool_stub
from etude.skills.program import CALL_TOOL, Parameter, is_plain_name
from etude.tools.toolbox import Tool, Toolbox


@dataclass(frozen=True)
class Signatures:
    parameters: Mapping[str, list[str]]
    stubs: Mapping[str, str]
    docstrings: Mapping[str, str]

    def __str__(self) -> str:
        lines = []
        for name, line in self.stubs.items():
            notes = [" ".join(self.docstrings.get(name, "").split())]
            if not is_plain_name(name):
                notes.append(f"Call it as {CALL_TOOL}({name!r}, ...).")
            note = " ".join(filter(None, notes))
            lines.append(line.removesuffix(" -> Any: ...") + (note and f"  # {note}"))
        return "\n".join(lines)


def of_functions(tools: Mapping[str, Tool]) -> Signatures:
    return Signatures(
        Toolbox(tools).parameters,
        {name: tool_stub(name, tool) for name, tool in tools.items()},
        {name: inspect.getdoc(tool) or "" for name, tool in tools.items()},
    )


def of_calls(calls: Iterable[Call]) -> Signatures:
    """Infer signatures: a parameter is optional if a call lacked it, and typed if all agree."""
    by_tool: defaultdict[str, list[Call]] = defaultdict(list)
    for call in calls:
        by_tool[call.name].append(call)
    found = {name: _parameters(made) for name, made in sorted(by_tool.items())}
    return Signatures(
        {name: [parameter.name for parameter in parameters] for name, parameters in found.items()},
        {name: stub(name, parameters) for name, parameters in found.items()},
        {},
    )


def _parameters(calls: list[Call]) -> list[Parameter]:
    calls = [call for call in calls if not call.failed] or calls
    parameters = []
    for name in dict.fromkeys(name for call in calls for name in call.arguments):
        given = [call.arguments[name] for call in calls if name in call.arguments]
        kinds = {type(value).__name__ for value in given}
        kinds = {"float"} if kinds == {"int", "float"} else kinds
        kind = kinds.pop() if len(kinds) == 1 else None
        parameters.append(Parameter(name, kind, "..." if len(given) < len(calls) else None))
    return parameters
