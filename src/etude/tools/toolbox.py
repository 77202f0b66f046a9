"""A user's Python functions, as tools."""

import inspect
import json
from collections.abc import Callable, Iterable, Mapping
from functools import cached_property

from pydantic_core import to_jsonable_python

from etude.episodes.episode import Call
from etude.episodes.results import data_in, reports_error
from etude.errors import EtudeError

Tool = Callable[..., object]
Tools = Iterable[Tool] | Mapping[str, Tool]


class ProgramCall(Call):
    """A program sees the text "94103" as text, where a pipeline has learned to read a number."""


class Toolbox:
    def __init__(self, tools: Tools) -> None:
        if isinstance(tools, Mapping):
            named = list(tools.items())
        elif isinstance(tools, Iterable) and not isinstance(tools, str):
            named = [(getattr(tool, "__name__", ""), tool) for tool in tools]
        else:
            raise EtudeError("`tools` must be a list of functions, or a dict of them by name.")
        self.functions: dict[str, Tool] = {}
        for name, tool in named:
            if not name or not callable(tool):
                raise EtudeError(f"{tool!r} is not a named function. Give tools as a dict by name.")
            if self.functions.setdefault(name, tool) != tool:
                raise EtudeError(f"Two tools are named {name}. Give tools as a dict by name.")

    @cached_property
    def parameters(self) -> dict[str, list[str]]:
        """For each tool, those that a program may give by position."""
        return {name: _positional_names(tool) for name, tool in self.functions.items()}

    def require_plain(self) -> None:
        for name, tool in self.functions.items():
            if inspect.iscoroutinefunction(tool):
                raise EtudeError(f"{name} is an async function. Use `await library.asolve(...)`.")

    def call(self, call: Call) -> Call:
        """Return the call with its result. An exception in the tool becomes a failed result."""
        try:
            value = self._start(call)
            if inspect.isawaitable(value):
                raise TypeError(f"{call.name} returned an awaitable, which needs asolve")
            return _with_value(call, value)
        except Exception as error:
            return _with_error(call, error)

    async def acall(self, call: Call) -> Call:
        try:
            value = self._start(call)
            return _with_value(call, await value if inspect.isawaitable(value) else value)
        except Exception as error:
            return _with_error(call, error)

    def _start(self, call: Call) -> object:
        # A copy, since a tool may change what it is given, and results are shared.
        return self.functions[call.name](**call.model_copy(deep=True).arguments)


def offered_tools(tools: Iterable[object]) -> dict[str, object]:
    """Return tools by name, from schemas in any provider's shape, functions, or mere names."""
    if isinstance(tools, Mapping):
        return dict(tools)
    found: dict[str, object] = {}
    for tool in tools:
        name = tool if isinstance(tool, str) else getattr(tool, "__name__", "")
        if isinstance(tool, Mapping):
            tool = tool.get("function", tool)
            name = tool.get("name", "") if isinstance(tool, Mapping) else ""
        found[str(name)] = tool
    return found


def format_call(call: Call) -> str:
    """Return a call as one line, such as `get_order(id="A1")`."""
    given = (f"{k}={json.dumps(v, ensure_ascii=False)}" for k, v in call.arguments.items())
    return f"{call.name}({', '.join(given)})"


def as_result(value: object) -> str:
    """Return a tool's value as text: a string as it is, and anything else as JSON."""
    if isinstance(value, str):
        return value
    return json.dumps(to_jsonable_python(value, fallback=_jsonable_fallback), ensure_ascii=False)


def _positional_names(tool: Tool) -> list[str]:
    try:
        parameters = inspect.signature(tool).parameters.values()
    except ValueError:  # Some built-in functions have no signature
        return []
    return [
        parameter.name
        for parameter in parameters
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
    ]


def _with_value(call: Call, value: object) -> Call:
    result = as_result(value)
    failed = reports_error(result)
    if isinstance(call, ProgramCall) and isinstance(value, str) and not failed:
        data = data_in(value)
        if data != value and not isinstance(data, dict | list):
            result = json.dumps(value, ensure_ascii=False)
    return _with_result(call, result, failed)


def _with_result(call: Call, result: str, failed: bool) -> Call:
    return Call(name=call.name, arguments=call.arguments, result=result, failed=failed, id=call.id)


def _jsonable_fallback(value: object) -> object:
    """Return a value that Pydantic cannot write, as a dict or else as text.

    Database rows act as mappings without being them.
    """
    return dict(value) if hasattr(value, "keys") else str(value)  # type: ignore[call-overload]


def _with_error(call: Call, error: Exception) -> Call:
    message = str(error) or type(error).__name__
    if isinstance(call, ProgramCall) and isinstance(error, TimeoutError | ConnectionError):
        message = repr(error)  # which names its kind, so that its outcome counts as unknown
    return _with_result(call, f"Error: {message}", failed=True)
