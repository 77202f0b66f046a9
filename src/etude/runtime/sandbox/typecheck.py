"""Checking a program's types against its tools and skills, without running it."""

import ast
import inspect
import keyword
import os
import re
from collections.abc import Iterable
from functools import lru_cache

from etude.runtime.sandbox.builtins import MODULE, NAMES
from etude.runtime.sandbox.interpreter import pool
from etude.skills.call_graph import pipeline_of, program_of
from etude.skills.program import Parameter, Program, function_name
from etude.skills.skill import Skill
from etude.tools.toolbox import Tool

_ALWAYS = """\
from typing import Any
class HandBack(Exception): ...
ToolError = RuntimeError
etude_anything: Any
def call_tool(name: str, /, *args: Any, **kwargs: Any) -> Any: ...
"""
_PLAIN_TYPE = re.compile(r"(?:str|int|float|bool|list|dict|None|Any|[\[\],| ])+")


def type_errors(program: Program, stubs: Iterable[str]) -> list[str]:
    """Return each error as `line 3: what is wrong`. A callee that has no stub is an error too."""
    return list(_errors_in(program, "\n".join(stubs)))


@lru_cache(maxsize=256)
def _errors_in(program: Program, stubs: str) -> list[str]:
    from pydantic_monty import MontyError, MontyTypingError

    checkout = pool(os.getpid()).checkout(
        type_check=True, type_check_stubs=_ALWAYS + stubs, type_check_format="concise"
    )
    with checkout as session:
        try:
            # The whole text is checked first, and then its first line ends the run.
            session.feed_run(f"assert len([])\n{_without_imports(program)}")
        except MontyTypingError as error:
            found = re.findall(r"^.*?:(\d+):\d+: error\[.*?\] (.*)", error.display(), re.M)
            return [f"line {int(line) - 1}: {message}" for line, message in found]
        except MontyError:
            pass
    return []


def stub(name: str, parameters: Iterable[Parameter], takes_more: bool = False) -> str:
    """Return a function's signature for the type checker.

    Types other than JSON's become `Any`, as does the result, whose shape a stub cannot know.
    """
    written, is_optional = [], False
    for parameter in parameters:
        if not parameter.name.isidentifier() or keyword.iskeyword(parameter.name):
            takes_more = True
            continue
        if is_optional and parameter.default is None and "*" not in written:
            written.append("*")
        is_optional |= parameter.default is not None
        kind = parameter.annotation if _PLAIN_TYPE.fullmatch(parameter.annotation or "") else "Any"
        written.append(f"{parameter.name}: {kind}{'' if parameter.default is None else ' = ...'}")
    if takes_more:
        written.append("**more: Any")
    return f"def {function_name(name)}({', '.join(written)}) -> Any: ..."


def tool_stub(name: str, tool: Tool) -> str:
    try:
        found = inspect.signature(tool).parameters.values()
    except ValueError:  # Some built-in functions have no signature
        return stub(name, [], takes_more=True)
    parameters = [
        Parameter(p.name, _written(p.annotation), None if p.default is p.empty else "...")
        for p in found
        if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)
    ]
    return stub(name, parameters, any(p.kind is p.VAR_KEYWORD for p in found))


def skill_stub(name: str, skill: Skill) -> str:
    """Return a skill's stub.

    `name` is what it is called by: its own, or that of the method which it implements.
    """
    if skill.form == "program":
        return stub(name, program_of(skill).parameters)
    request = pipeline_of(skill).request
    slots = request.slots.items() if request else ()
    return stub(name, [Parameter(k, None, None if slot.required else "...") for k, slot in slots])


def _written(annotation: object) -> str:
    return annotation if isinstance(annotation, str) else inspect.formatannotation(annotation)


def _without_imports(program: Program) -> str:
    """Return the source without two imports, and with its lines where they were.

    The checker knows no module `sandbox`, and wants `__future__` on the first line.
    """
    lines = program.source.split("\n")
    for node in program.tree.body:
        if isinstance(node, ast.ImportFrom) and node.module in (MODULE, "__future__"):
            names = [alias.asname or alias.name for alias in node.names if alias.name in NAMES]
            first, last = node.lineno - 1, node.end_lineno or node.lineno
            lines[first:last] = [""] * (last - first)
            lines[first] = "; ".join(f"{name} = etude_anything" for name in names)
    return "\n".join(lines)
