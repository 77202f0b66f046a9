"""What the text of a tool's result means: the data in it, and whether it reports an error."""

import ast
import json
import re
import sys
import warnings
from functools import lru_cache

from pydantic import JsonValue

from etude.text import lexicon
from etude.text.python import expression_in

MAX_DEPTH = 64
MAX_LITERAL = 200_000  # Python's parser needs a hundred times a literal's size in memory
LONG_RESULT = 8000  # characters, from which fewer results are cached

ERROR_TEXT = re.compile(rf"\s*(?:{lexicon.pattern('failures.opening')})", re.IGNORECASE)
_NESTED_YAML = re.compile(r"^(?:- \w+: .*\n  \w+:|\w+:\n(?: +\w+:| *- ))", re.MULTILINE)


def data_in(result: str) -> JsonValue:
    """Return a result as JSON or a Python literal where it is one, and otherwise its text.

    The value is shared between callers, who must not change it.
    """
    if len(result) < LONG_RESULT:
        return _parse_short(result)
    return _parse_long(result)


def _parse(result: str) -> JsonValue:
    text = result.strip()
    try:
        return _as_json(json.loads(text), 0)
    except (ValueError, RecursionError):
        pass
    if text[:1] in ("[", "(", "{", "'") or text in ("True", "False", "None"):
        try:
            return _as_json(_python_literal(text), 0)
        except (ValueError, SyntaxError, TypeError, OverflowError, RecursionError, MemoryError):
            pass
    return text


_parse_short = lru_cache(maxsize=2048)(_parse)
_parse_long = lru_cache(maxsize=16)(_parse)


@lru_cache(maxsize=256)
def yaml_in(text: str) -> JsonValue:
    """Return the records or the nested data of a YAML text, and None for any other text.

    Every plain value stays text, so `no` is not false and `007` is not 7. Aliases are refused,
    since a few can expand without bound.
    """
    if len(text) > MAX_LITERAL or not _NESTED_YAML.search(text):
        return None
    import yaml  # Few logs have any

    try:
        depth = 0
        for event in yaml.parse(text, yaml.CBaseLoader):
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > MAX_DEPTH or isinstance(event, yaml.AliasEvent):
                return None
        data = _as_json(yaml.load(text, yaml.CBaseLoader), 0)
    except (yaml.YAMLError, ValueError):
        return None
    return data if isinstance(data, dict | list) else None


def reports_error(result: str) -> bool:
    """Return whether a result says that the call failed. A record *about* a failure does not."""
    data = data_in(result)
    if isinstance(data, str):
        return bool(ERROR_TEXT.match(data))
    if not isinstance(data, dict):
        return False
    fields = {key.lower().replace("_", ""): value for key, value in data.items()}
    if fields.get("iserror") is True or fields.get("success") is False or fields.get("ok") is False:
        return True
    state = fields.get("status", fields.get("state"))
    has_id = any(key.endswith("id") and key not in ("requestid", "traceid") for key in fields)
    if has_id and isinstance(state, str) and state != "error":
        return False
    if isinstance(exit_code := fields.get("exitcode", fields.get("returncode")), int):
        return exit_code != 0
    counts_errors = isinstance(fields.get("errors"), int)
    return bool(
        fields.get("error")
        or (fields.get("errors") and not counts_errors)
        or (fields.get("status") == "error" and len(data) <= 3 and "message" in fields)
    )


def whole_number(value: int) -> int | str:
    """Return the integer, or its text if no float can hold it, since arithmetic would overflow."""
    if value.bit_length() < sys.float_info.max_exp:
        return value
    try:
        return str(value)
    except ValueError:  # Python refuses to write thousands of decimal digits
        return hex(value)


def _python_literal(text: str) -> object:
    if len(text) > MAX_LITERAL:
        raise ValueError("too long to be read as a Python literal")
    with warnings.catch_warnings(action="ignore"):
        tree = expression_in(text)
    return ast.literal_eval(_ReprsAsText().visit(tree))


class _ReprsAsText(ast.NodeTransformer):
    """Database rows hold `Decimal('1.5')` and `datetime.date(…)`, which are not literals."""

    def visit_Call(self, node: ast.Call) -> ast.Constant:
        if ast.unparse(node.func).endswith("Decimal") and len(node.args) == 1:
            return ast.Constant(float(ast.literal_eval(node.args[0])))
        return ast.Constant(ast.unparse(node))


def _as_json(value: object, depth: int) -> JsonValue:
    """Return parsed data as JSON values. Raises ValueError for anything else."""
    if depth > MAX_DEPTH:
        raise ValueError("nested too deeply to be data")
    if isinstance(value, dict):
        return {str(key): _as_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item, depth + 1) for item in value]
    if isinstance(value, int):
        return whole_number(value)
    if value is None or isinstance(value, str | float):
        return value
    raise ValueError("not plain data")
