"""From the loosely typed values in a log to text and arguments that can be stored."""

import json
import math
from collections.abc import Mapping
from typing import Any

from pydantic import JsonValue

from etude.episodes.episode import Usage
from etude.episodes.results import MAX_DEPTH, data_in, whole_number
from etude.text.decoding import storable

Record = Mapping[str, Any]

TEXT_PARTS = {"text", "input_text", "output_text", "refusal"}
MEDIA_PARTS = {"image", "image_url", "input_image", "audio", "input_audio", "file", "input_file"}
MEDIA_PARTS |= {
    "document",
    "search_result",
    "blob",
    "uri",
    "video",
    "video_url",
    "container_upload",
}
DATA_FIELDS = {"id", "name", "title", "path"}

INPUT_TOKENS = (
    *("input_tokens", "prompt_tokens", "inputTokens", "promptTokens", "input"),
    *("promptTokenCount", "prompt_token_count"),
)
OUTPUT_TOKENS = (
    *("output_tokens", "completion_tokens", "outputTokens", "completionTokens", "output"),
    *("candidatesTokenCount", "candidates_token_count"),
)
THOUGHT_TOKENS = ("thoughtsTokenCount", "thoughts_token_count")  # Gemini counts them apart
INPUT_DETAILS = (
    "prompt_tokens_details",
    "input_tokens_details",
    "input_token_details",
    "inputTokenDetails",
    "prompt_token_details",
)
# Anthropic, Bedrock and Inspect leave these out of the input.
READ_APART = ("cache_read_input_tokens", "cacheReadInputTokens", "input_tokens_cache_read")
WRITTEN_APART = ("cache_creation_input_tokens", "cacheWriteInputTokens", "input_tokens_cache_write")
CACHE_READ = (
    *("cached_tokens", "cached_input_tokens", "cachedInputTokens", "prompt_cache_hit_tokens"),
    *("cache_read", "cache_read_tokens", "cacheReadTokens"),
    *("cachedContentTokenCount", "cached_content_token_count", *READ_APART),
)
CACHE_WRITTEN = (
    *("cache_write_tokens", "cache_write_input_tokens", "cacheWriteTokens"),
    *("cache_creation", "cache_creation_tokens"),
)


class Malformed(ValueError):
    """A record breaks its format. Whoever knows the record's place reports it."""


def record_of(value: Any, what: str) -> Record:
    """Return the fields of a mapping or of an SDK's object, or raise Malformed about `what`."""
    if isinstance(value, dict | Mapping):
        return value
    if hasattr(value, "__dict__"):
        return {**vars(value), **(getattr(value, "model_extra", None) or {})}
    raise Malformed(f"{what} should be an object, but is {_type_name(value)}")


def list_of(value: Any, what: str) -> list[Any]:
    """Return a list, which is empty for None, or raise Malformed about `what`."""
    if value is None or isinstance(value, list | tuple):
        return list(value or ())
    raise Malformed(f"{what} should be a list, but is {_type_name(value)}")


def _type_name(value: Any) -> str:
    kinds = {str: "text", list: "a list", dict: "an object", bool: "true or false"}
    return "missing" if value is None else kinds.get(type(value), "a number")


def at(value: Any, *path: str) -> Any:
    """Return the value at a path of keys, or None where the path ends early."""
    for key in path:
        value = value.get(key) if isinstance(value, dict) else None
    return value


def first(record: Record, *keys: str) -> Any:
    """Return the first of these fields that is not null."""
    for key in keys:
        if (value := record.get(key)) is not None:
            return value
    return None


def parse_if_json(value: Any) -> Any:
    """Return the object or list in JSON text, as logs often hold them. Anything else stays."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "["):
        try:
            return json.loads(value, strict=False)
        except RecursionError:
            raise Malformed(f"a value is nested more than {MAX_DEPTH} levels deep") from None
        except ValueError:
            pass
    return value


def unquoted(value: Any) -> Any:
    """Return the text inside a JSON string, and any other value as it is.

    Langfuse's exports encode their text once more.
    """
    if isinstance(value, str) and value.startswith('"'):
        inner = parse_if_json(f"[{value}]")
        return inner[0] if isinstance(inner, list) and len(inner) == 1 else value
    return value


def text_of(content: Any) -> str:
    """Return the text of a string or of content parts, made storable. Other data becomes JSON."""
    if content is None or isinstance(content, str):
        return storable(content or "")
    if isinstance(content, list | tuple) and content:
        texts = [_text_if_part(part) for part in content]
        if None not in texts:
            return "\n".join(text for text in texts if text)
    text = _text_if_part(content)
    return json.dumps(_as_json(content, 0), ensure_ascii=False) if text is None else text


def _text_if_part(value: Any) -> str | None:
    """Return the text of a content part, or None if the value is not one.

    A tool's own data may have a `type` of "text" or "file" too, but then it names a thing.
    """
    if not isinstance(value, dict) and not hasattr(value, "__dict__"):
        return None
    fields = record_of(value, "a part")
    return part_text(fields) if DATA_FIELDS.isdisjoint(fields) else None


def part_text(fields: Record) -> str | None:
    """Return what a content part says, or None if it is not one. Media leave only a mark."""
    kind = str(fields.get("type"))
    text = first(fields, "text", "content", "refusal")
    if kind in TEXT_PARTS and (isinstance(text, str) or fields.keys() <= {"type", "text"}):
        return text_of(text)
    holds_media = first(fields, "source", "image_url", "image_urls", "data", "file_data", kind)
    if kind in MEDIA_PARTS and (holds_media is not None or kind == "blob"):
        return media_mark(kind)
    return None


def media_mark(kind: str) -> str:
    return f"[{kind.removeprefix('input_').removesuffix('_url')}]"


def positional(values: list[Any]) -> dict[str, Any]:
    """Return arguments that were given without names, under the name `input`."""
    if not values:
        return {}
    return {"input": values[0] if len(values) == 1 else values}


def arguments_of(value: Any) -> dict[str, JsonValue]:
    """Return a call's arguments. What is not an object, such as broken JSON, is kept as `input`."""
    value = parse_if_json(value)
    if isinstance(value, str) and value.lstrip().startswith("{"):
        literal = data_in(value)  # some agents log Python's spelling
        value = literal if isinstance(literal, dict) else value
    if value is None or (isinstance(value, str) and value.strip() in ("", "null")):
        return {}
    plain = _as_json(value, 0)
    return plain if isinstance(plain, dict) else {"input": plain}


def usage_of(counts: Any) -> Usage | None:
    """Return token counts, given under any provider's names. The input includes cached tokens."""
    if not isinstance(counts, dict):
        return None
    if isinstance(details := first(counts, *INPUT_DETAILS), dict):
        counts = counts | {name: count for name, count in details.items() if count is not None}

    def count(*names: str) -> int:
        return _token_count(first(counts, *names))

    input_tokens, output_tokens = count(*INPUT_TOKENS), count(*OUTPUT_TOKENS)
    output_tokens += count(*THOUGHT_TOKENS)
    cached, written = count(*CACHE_READ), count(*WRITTEN_APART) or count(*CACHE_WRITTEN)
    if "prompt_tokens" not in counts:  # LiteLLM has both, and adds them itself
        input_tokens += count(*READ_APART) + count(*WRITTEN_APART)
    if cached + written > input_tokens:  # Then this log leaves them out too
        input_tokens += cached + written
    if not (input_tokens or output_tokens):
        return None
    return Usage(
        input_tokens=input_tokens,
        output_tokens=output_tokens,
        cached_tokens=None if first(counts, *CACHE_READ) is None else cached,
        cache_write_tokens=written,
    )


def _token_count(value: Any) -> int:
    if value is None:
        return 0
    digits = str(value).removesuffix(".0")
    return int(digits) if digits.isdecimal() and len(digits) < 13 else 0


def _as_json(value: Any, depth: int) -> JsonValue:
    """Return any value as JSON that can be stored, with text for what JSON cannot hold."""
    if isinstance(value, str):
        return storable(value)
    if value is None:
        return value
    if isinstance(value, int):
        return whole_number(value)
    if isinstance(value, float):
        return value if math.isfinite(value) else json.dumps(value)
    if depth > MAX_DEPTH:
        raise Malformed(f"a value is nested more than {MAX_DEPTH} levels deep")
    if isinstance(value, dict | Mapping):
        return {storable(str(key)): _as_json(item, depth + 1) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_as_json(item, depth + 1) for item in value]
    return _as_json(value.model_dump() if hasattr(value, "model_dump") else str(value), depth + 1)
