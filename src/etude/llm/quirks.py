"""How providers depart from the protocols: one table, for the proxy and for Etude's own requests.

A quirk is known from a model's name or, since a gateway may rename a model, from the words in which
its provider refuses a request. Providers give no code for these, so this is the one place that
reads such words.
"""

import hashlib
import re
from dataclasses import dataclass
from enum import StrEnum


class Quirk(StrEnum):
    """The values are stored."""

    NEEDS_REASONING = "needs_reasoning"
    """While it thinks, each turn with calls must come back with its `reasoning_content`."""
    NEEDS_SIGNATURES = "needs_signatures"
    """The first call of each turn must come back with its thought signature."""
    OPENS_WITH_THINKING = "opens_with_thinking"
    """Under a thinking budget, the first turn after the user's must hold a signed thought."""
    NEEDS_SHORT_IDS = "needs_short_ids"
    """A call's id must be nine letters and digits."""
    REFUSES_REASONING = "refuses_reasoning"
    """It may refuse earlier reasoning: at all, or once the prompt before that has changed."""
    REFUSES_TEMPERATURE = "refuses_temperature"
    REFUSES_MAX_TOKENS = "refuses_max_tokens"
    """It takes `max_completion_tokens`, which other servers ignore."""
    REFUSES_SCHEMA = "refuses_schema"
    """It cannot be given the JSON schema of a reply."""
    TOOLS_NEED_RESPONSES = "tools_need_responses"
    """It takes tools in the Responses API, and not in Chat Completions."""


@dataclass(frozen=True)
class _Signs:
    """Regular expressions, which are searched for in any case."""

    refusal: str
    models: str | None = None


_SIGNS = {
    Quirk.NEEDS_REASONING: _Signs(
        models=r"deepseek(?!-chat)|kimi|\bmimo(?![a-z])",
        refusal=(
            r"missing.{0,20}reasoning.content|reasoning.content.{0,20}(missing|required)"
            r"|(reasoning|thinking).{0,60}must be passed back"
        ),
    ),
    Quirk.NEEDS_SIGNATURES: _Signs(models=r"gemini(?!-[12]\.)", refusal=r"thought.?signature"),
    Quirk.OPENS_WITH_THINKING: _Signs(
        models=r"claude",
        refusal=r"expected.{0,3}thinking|start with a.{0,3}thinking.{0,3}block",
    ),
    # Mistral, Codestral, Mixtral and their kin.
    Quirk.NEEDS_SHORT_IDS: _Signs(
        models=r"[sx]tral(?![a-z])", refusal=r"tool.?call.?id(s should be alphanumeric| was)"
    ),
    Quirk.REFUSES_REASONING: _Signs(
        models=r"claude|gpt-\d|^o\d",
        refusal=(
            r"reasoning(_content)?\W{0,5}(is unsupported|extra inputs)"
            r"|bound to a different conversation|without its required (following|.?reasoning)"
        ),
    ),
    Quirk.REFUSES_TEMPERATURE: _Signs(models=r"kimi", refusal=r"temperature"),
    Quirk.REFUSES_MAX_TOKENS: _Signs(refusal=r"use.{0,3}max_completion_tokens"),
    Quirk.REFUSES_SCHEMA: _Signs(refusal=r"schema|response_format"),
    Quirk.TOOLS_NEED_RESPONSES: _Signs(
        models=r"^gpt-(5\.[6-9]|[6-9])", refusal=r"use.{0,3}/v1/responses"
    ),
}

REFUSING_EVERY_TURN = {Quirk.NEEDS_REASONING, Quirk.NEEDS_SIGNATURES, Quirk.NEEDS_SHORT_IDS}
"""Those with which a provider refuses any call that its model did not make."""

SHORT_ID = 9  # characters
NO_REASONING = " "
"""Stands for the reasoning of a turn that no model made. Some servers refuse an empty one."""
NO_SIGNATURE = {"google": {"thought_signature": "skip_thought_signature_validator"}}
"""The `extra_content` that Google prescribes for a call that its model did not make."""


def short_id(id: str) -> str:
    """Return a call's id as nine letters and digits, and the same ones each time."""
    if len(id) == SHORT_ID and id.isascii() and id.isalnum():
        return id
    return hashlib.sha256(ascii(id).encode()).hexdigest()[:SHORT_ID]


def quirks_of(model: str) -> set[Quirk]:
    """Return the quirks that a model's name suggests."""
    return {
        quirk
        for quirk, signs in _SIGNS.items()
        if signs.models and re.search(signs.models, model, re.IGNORECASE)
    }


def quirks_in(refusal: str) -> set[Quirk]:
    """Return the quirks that a provider's error gives as its cause."""
    return {q for q, signs in _SIGNS.items() if re.search(signs.refusal, refusal, re.IGNORECASE)}
