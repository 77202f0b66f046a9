"""JSON that keeps each short value on one line, so that it reads and diffs well."""

import json

MAX_WIDTH = 90


def format_json(data: object) -> str:
    """Return the data as JSON, with only the values that are too long for a line spread out."""
    return _laid_out(data, "") + "\n"


def _laid_out(data: object, indent: str) -> str:
    flat = json.dumps(data, ensure_ascii=False)
    if len(indent) + len(flat) <= MAX_WIDTH or not isinstance(data, dict | list):
        return flat
    inner = indent + "  "
    if isinstance(data, list):
        lines = [inner + _laid_out(item, inner) for item in data]
        return "[\n" + ",\n".join(lines) + f"\n{indent}]"
    lines = [f"{inner}{_laid_out(k, '')}: {_laid_out(v, inner)}" for k, v in data.items()]
    return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
