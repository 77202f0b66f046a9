"""The functions that a request offers to the model, in any of the three model APIs.

`tools` is only where they start. So that a prompt stays cached, later messages add and withdraw
tools, and these changes are applied here in order.
"""

import json
from collections.abc import Iterator
from contextlib import suppress
from functools import lru_cache
from typing import Any

from etude.episodes.episode import ToolDefinition
from etude.episodes.values import Malformed, Record, arguments_of, at, first, parse_if_json, text_of

SCHEMA_KEYS = (
    *("parameters", "input_schema", "inputSchema"),
    *("parametersJsonSchema", "parameters_json_schema"),
)
DEFAULT_NAMESPACE = "functions"
TOOL_CHANGES = ("additional_tools", "configuration_update", "tool_search_output")
"""The items of the Responses API that change what is offered."""


def qualified_name(record: Any) -> Any:
    """Return the name of a tool or a call, after its namespace if it has one, as in `crm.get`.

    OpenAI gives a deferred function that has no namespace its own name as one.
    """
    name, namespace = at(record, "name"), at(record, "namespace")
    if not name or not namespace or namespace in (DEFAULT_NAMESPACE, name):
        return name
    return f"{namespace}.{name}"


def offered_functions(request: Record) -> dict[str, Record]:
    """Return the functions that the model may call in its next turn, by qualified name.

    Each has its provider's fields, and `namespace` if it stands in one.
    """
    catalogue = _Catalogue(request)
    return {name: tool for name, tool in catalogue.defined.items() if name in catalogue.active}


def tools_in(*records: Any) -> tuple[ToolDefinition, ...]:
    """Return the tools of the first record that has any, wherever a log may keep them."""
    for record in records:
        if not isinstance(record, dict):
            continue
        tools = first(record, "tools", "functions", "tool_definitions")
        tools = tools or at(first(record, "toolConfig", "config"), "tools")
        if tools and (found := definitions_in({**record, "tools": _declarations(tools)})):
            return found
    return ()


def definitions_in(request: Record) -> tuple[ToolDefinition, ...]:
    """Return each function that was offered at some point, since an earlier call may be to it."""
    catalogue, definitions = _Catalogue(request), []
    for name, tool in catalogue.defined.items():
        if name in catalogue.ever_active:
            fields = [name, tool.get("description"), first(tool, *SCHEMA_KEYS)]
            definitions.append(_definition(json.dumps(fields, default=str, skipkeys=True)))
    return tuple(definitions)


@lru_cache(maxsize=1024)
def _definition(fields: str) -> ToolDefinition:
    """Return a tool from its fields as JSON. Most runs offer the same tools, and so share them."""
    name, description, given = json.loads(fields)
    schema = {}
    with suppress(Malformed):  # A schema that is nested too deeply must not cost the run
        schema = arguments_of(given)
    return ToolDefinition(name=text_of(name), description=text_of(description), parameters=schema)


def _declarations(tools: Any) -> list[Any]:
    """Return tools in OpenAI's shape, from Gemini's, Bedrock's, or the JSON text in a span."""
    found = []
    for tool in map(parse_if_json, _listed(parse_if_json(tools))):
        if spec := at(tool, "toolSpec"):
            fields = {key: at(spec, key) for key in ("name", "description")}
            found.append(fields | {"parameters": at(spec, "inputSchema", "json")})
        elif declared := at(tool, "functionDeclarations") or at(tool, "function_declarations"):
            found += [_with_json_schema(function) for function in _listed(declared)]
        else:
            found.append(tool)
    return found


def _with_json_schema(value: Any) -> Any:
    """Return a declaration of Gemini's with its types in lowercase, and with no unset field."""
    if isinstance(value, list):
        return [_with_json_schema(item) for item in value]
    if not isinstance(value, dict):
        return value
    fields = {key: _with_json_schema(item) for key, item in value.items() if item is not None}
    if isinstance(fields.get("type"), str):
        fields["type"] = fields["type"].lower()
    return fields


class _Catalogue:
    def __init__(self, request: Record) -> None:
        self.defined: dict[str, Record] = {}
        self.active: set[str] = set()
        self.ever_active: set[str] = set()
        for tool in _listed(request.get("tools")):
            self._define(tool)
        for message in _listed(first(request, "input", "messages")):
            if at(message, "type") in TOOL_CHANGES:
                self._apply_item(message)
            for block in _listed(at(message, "content")):
                self._apply_block(block)

    def _apply_item(self, item: Record) -> None:
        """Apply an item of OpenAI's Responses API."""
        kind, tools = item["type"], item.get("tools")
        if kind != "configuration_update":
            for tool in _listed(tools):
                self._define(tool, is_loaded=kind == "tool_search_output")
        else:
            if at(tools, "replace") is not None:
                self.active.clear()
            for entry in _listed(at(tools, "replace")) + _listed(at(tools, "add")):
                self._define(at(entry, "definition"))
                self._activate(self._named_by(at(entry, "reference")))
            for reference in _listed(at(tools, "remove")):
                self.active -= self._named_by(reference)

    def _apply_block(self, block: Any) -> None:
        """Apply a content block of Anthropic's Messages API."""
        kind, tool = at(block, "type"), at(block, "tool")
        if kind == "tool_addition":
            self._define(at(tool, "definition"), is_loaded=True)
            self._activate(self._named_by(tool))
        elif kind == "tool_removal":
            self.active -= self._named_by(tool)

    def _define(self, tool: Any, is_loaded: bool = False) -> None:
        """Note a tool or a namespace. One that is deferred waits until something loads it."""
        for member in _members(tool):
            name = str(qualified_name(member))
            self.active.discard(name)
            if not _is_function(member):
                self.defined.pop(name, None)
                continue
            self.defined[name] = member
            if is_loaded or not member.get("defer_loading"):
                self._activate({name})

    def _activate(self, names: set[str]) -> None:
        self.active |= names
        self.ever_active |= names

    def _named_by(self, reference: Any) -> set[str]:
        kind = at(reference, "type")
        if kind in ("function", "tool_reference"):
            return {str(qualified_name(reference))}
        if kind == "namespace":
            namespace = reference.get("name")
            return {name for name, t in self.defined.items() if t.get("namespace") == namespace}
        return set()


def _members(tool: Any) -> Iterator[Record]:
    """Yield a tool's own fields, or those of each tool in a namespace."""
    if at(tool, "type") == "namespace":
        for member in _listed(tool.get("tools")):
            if at(member, "name"):
                yield {**member, "namespace": tool.get("name")}
    elif at(tool, "function", "name"):
        yield tool["function"]
    elif at(tool, "name"):
        yield tool


def _is_function(tool: Record) -> bool:
    """Return False for a tool that takes free text, or whose schema only the provider knows."""
    return tool.get("type") in (None, "function") or "input_schema" in tool


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else []
