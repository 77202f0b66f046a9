"""Whether a pipeline, and each call that it makes, still fit the tools that are offered."""

import inspect
from collections.abc import Collection, Mapping
from dataclasses import dataclass

from etude.dsl.phrases import listed
from etude.dsl.terms import expr
from etude.episodes.episode import Call
from etude.skills.pipeline import Pipeline, steps_in


@dataclass(frozen=True)
class _Parameters:
    known: Collection[str] | None = None
    """None if the tool takes any, or does not say."""
    required: Collection[str] = ()


def schema_mismatch(pipeline: Pipeline, tools: Mapping[str, object]) -> str | None:
    """Return how a tool has changed so that the pipeline no longer fits it, or None.

    `tools` has functions or schemas, and may lack some.
    """
    for step in steps_in(pipeline.steps):
        takes = _parameters(tools.get(step.tool))
        passed = [name for name in step.argument_names if step.arguments.get(name) != expr("omit")]
        given = [*passed, *(step.again.arguments if step.again else ())]
        if gone := [name for name in given if takes.known is not None and name not in takes.known]:
            return f"{step.tool} no longer takes {listed(list(dict.fromkeys(gone)))}"
        if new := [name for name in takes.required if name not in passed]:
            return f"{step.tool} now requires {listed(new)}"
    return None


def is_valid(call: Call, tools: Mapping[str, object]) -> bool:
    """Return whether a call validates against its tool's schema.

    A broken schema validates nothing.
    """
    schema = _schema(tools.get(call.name))
    if not schema.keys() - {"type"}:
        return True
    # These are slow to import. The empty registry keeps a `$ref` from being fetched.
    from jsonschema import Draft202012Validator
    from jsonschema.validators import validator_for
    from referencing import Registry

    try:
        validator = validator_for(schema, Draft202012Validator)(schema, registry=Registry())
        return bool(validator.is_valid(call.arguments))
    except Exception:  # A client may send anything as a schema
        return False


def _schema(tool: object) -> Mapping[str, object]:
    """Return the JSON Schema of a tool's arguments, in OpenAI's, Anthropic's or MCP's format."""
    if isinstance(tool, Mapping):
        for key in ("parameters", "input_schema", "inputSchema"):
            if isinstance(schema := tool.get(key), Mapping):
                return schema
    return {}


def _parameters(tool: object) -> _Parameters:
    if isinstance(tool, Mapping):
        return _of_schema(_schema(tool))
    try:
        found = inspect.signature(tool).parameters.values()  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return _Parameters()
    named = [p for p in found if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    is_open = any(p.kind is p.VAR_KEYWORD for p in found)
    required = [p.name for p in named if p.default is p.empty]
    return _Parameters(None if is_open else [p.name for p in named], required)


def _of_schema(schema: Mapping[str, object]) -> _Parameters:
    """Return the parameters that a schema declares.

    An empty list of properties is often a placeholder, unless the schema forbids others.
    """
    known, others = schema.get("properties"), schema.get("additionalProperties")
    elsewhere = schema.keys() & {"allOf", "anyOf", "oneOf", "$ref", "patternProperties"}
    is_whole = not elsewhere and (others is False or (known and others is None))
    required = schema.get("required")
    return _Parameters(
        known if is_whole and isinstance(known, Mapping) else None,
        [str(name) for name in required] if isinstance(required, list) else (),
    )
