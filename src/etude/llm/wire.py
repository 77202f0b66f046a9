"""One request to one provider. This and `history` use pydantic-ai, which is slow to import.

It makes direct requests: pydantic-ai's `Agent` would run tools, and look online for new releases.
"""

import json
import os
import re
import warnings
from collections.abc import Collection
from dataclasses import replace
from typing import Literal

from pydantic_ai import exceptions, messages
from pydantic_ai.direct import model_request
from pydantic_ai.models import Model, ModelRequestParameters, infer_model
from pydantic_ai.models.openai import OpenAIChatModel, OpenAIChatModelSettings, OpenAIResponsesModel
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.profiles.openai import OpenAIModelProfile, openai_model_profile
from pydantic_ai.settings import ModelSettings
from pydantic_ai.tools import ToolDefinition

from etude.episodes.episode import OWN_CALL_PREFIX, Call, Turn, Usage
from etude.llm.errors import BadReply, ModelError, ModelUnavailable
from etude.llm.history import has_reasoning, history_of, keep_reasoning, new_call_id
from etude.llm.prompt_text import ModelRequest, Reply, text_of
from etude.llm.quirks import Quirk, quirks_in, quirks_of
from etude.text.tokens import estimate_tokens

OPENAI_URL = "https://api.openai.com/"
RETRIES = 3
"""Of a rate limit, a server's error or a lost connection. The SDKs honour Retry-After."""
THINKING_TOKENS = 16_000
"""Thinking counts towards the limit on a reply, so a model that thinks gets this much more."""

# A temperature of 0 is asked for, and rightly dropped for the models that refuse it.
warnings.filterwarnings("ignore", r"Sampling parameters \['temperature'\]", UserWarning)

_ADVICE: dict[type[Exception] | tuple[type[Exception], ...], tuple[type[ModelError], str, str]] = {
    exceptions.ModelContextWindowExceededError: (
        BadReply,
        "cannot take so long a prompt",
        "Lower prompt_tokens or window_tokens under [budget] in etude.toml.",
    ),
    exceptions.ContentFilterError: (BadReply, "refused to answer", "Another model may answer."),
    exceptions.ModelAuthenticationError: (
        ModelUnavailable,
        "did not accept the API key",
        "Check the provider's key in the environment.",
    ),
    exceptions.ModelNotFoundError: (
        ModelUnavailable,
        "is not known to the server",
        "Check the model's name and the base URL.",
    ),
    exceptions.ModelQuotaExceededError: (ModelUnavailable, "is out of quota", "Check the account."),
    exceptions.ModelRateLimitError: (ModelUnavailable, "is rate limited", "Try again later."),
    (exceptions.ModelRequestTimeout, exceptions.ModelTimeoutError): (
        ModelUnavailable,
        "did not answer in time",
        "Try again, or raise timeout_seconds under [budget] in etude.toml.",
    ),
    exceptions.ModelConnectionError: (
        ModelUnavailable,
        "could not be reached",
        "Check that the server is running, and the base URL.",
    ),
    exceptions.ModelRequestRejectedError: (
        BadReply,
        "rejected the request",
        "Another model may accept it.",
    ),
    Exception: (ModelUnavailable, "failed", "Check the base URL and key, or try again later."),
}


class _Refused(Exception):
    """The provider's error names quirks that the request did not allow for."""

    def __init__(self, quirks: set[Quirk]) -> None:
        self.quirks = quirks


async def send(
    name: str, request: ModelRequest, timeout: float, thinks: bool, shown: set[Quirk]
) -> Reply:
    """Return the provider's reply, or raise ModelError if none came.

    A request that is refused for a quirk is sent again to suit it. `shown` has the quirks that this
    model's refusals have shown so far, and gains the new ones.
    """
    quirks = quirks_of(name.partition(":")[2]) | shown
    while True:
        try:
            return await _send_once(name, request, timeout, thinks, quirks)
        except _Refused as refused:
            quirks |= refused.quirks
            shown |= refused.quirks - {Quirk.REFUSES_SCHEMA}  # It may take another schema


async def _send_once(
    name: str, request: ModelRequest, timeout: float, thinks: bool, quirks: set[Quirk]
) -> Reply:
    model = _model(name, quirks, has_tools=bool(request.tools))
    if thinks := thinks or bool(model.profile.get("supports_thinking")):
        request = replace(request, max_tokens=request.max_tokens + THINKING_TOKENS)
    try:
        async with model:
            response = await _respond(model, request, timeout, quirks)
    except Exception as error:  # The clients raise anything at all when a server answers oddly
        is_refusal = isinstance(error, exceptions.ModelRequestRejectedError)
        if is_refusal and (new := quirks_in(str(error)) - quirks):
            raise _Refused(new) from None
        kind, cause, advice = next(v for k, v in _ADVICE.items() if isinstance(error, k))
        raise kind(f"The model {name} {cause} ({_detail(error)}). {advice}") from None
    reply = _reply(response, request, Quirk.REFUSES_REASONING not in quirks)
    # With tools, an empty reply may be a call that never ended, which more room would prolong.
    thought = bool(response.thinking or not (text_of(reply.turn) or request.tools))
    return replace(reply, needs_room=response.finish_reason == "length" and thought and not thinks)


def _model(name: str, quirks: Collection[Quirk], has_tools: bool) -> Model:
    """Return a new client. Each request needs one, since a client belongs to one event loop."""
    provider, _, own_name = name.partition(":")
    if not provider or not own_name:
        raise ModelUnavailable(f"{name!r} is not provider:name. Write it as in openai:{provider}.")
    try:
        if provider == "openai" and os.environ.get("OPENAI_BASE_URL"):
            if has_tools and Quirk.TOOLS_NEED_RESPONSES in quirks:
                return infer_model(f"openai-responses:{own_name}")
            return _compatible(own_name, quirks)
        return infer_model(name)
    except ImportError:
        advice = f"Install its client: pip install 'pydantic-ai-slim[{provider}]'."
    except Exception as error:
        key = re.search(r"`(\w+)` environment variable", str(error))
        advice = f"Set {key[1]}." if key else f"{_detail(error)}. Check its name and the base URL."
    raise ModelUnavailable(f"The model {name} cannot be used. {advice}")


def _compatible(name: str, quirks: Collection[Quirk]) -> Model:
    """Other servers ignore `max_completion_tokens`, which OpenAI's reasoning models insist on."""
    thinks = bool(openai_model_profile(name).get("supports_thinking"))
    insists = thinks or Quirk.REFUSES_MAX_TOKENS in quirks
    profile = OpenAIModelProfile(openai_chat_supports_max_completion_tokens=insists)
    return OpenAIChatModel(name, profile=profile)


def _settings(
    model: Model, request: ModelRequest, timeout: float, quirks: Collection[Quirk]
) -> ModelSettings:
    settings = OpenAIChatModelSettings(
        max_tokens=request.max_tokens,
        timeout=timeout,
        request_timeout=timeout,
        max_retries=RETRIES,
        cache={"messages": request.schema is None},
    )
    if Quirk.REFUSES_TEMPERATURE not in quirks:
        settings["temperature"] = 0
    # OpenAI keeps a request unless told not to. Some copies of Chat Completions refuse the field.
    if isinstance(model, OpenAIResponsesModel) or (model.base_url or "").startswith(OPENAI_URL):
        settings["openai_store"] = False
    return settings


async def _respond(
    model: Model, request: ModelRequest, timeout: float, quirks: Collection[Quirk]
) -> messages.ModelResponse:
    mode: Literal["text", "native", "prompted"] = "text"
    if request.schema:
        is_native = model.profile.get("supports_json_schema_output")
        mode = "native" if is_native and Quirk.REFUSES_SCHEMA not in quirks else "prompted"
    parameters = ModelRequestParameters(
        function_tools=[
            ToolDefinition(
                name=t.name, description=t.description, parameters_json_schema=dict(t.parameters)
            )
            for t in request.tools
        ],
        output_mode=mode,
        output_object=OutputObjectDefinition(request.schema, "reply") if request.schema else None,
    )
    history = list(history_of(request.system, request.turns, model, quirks))
    settings = _settings(model, request, timeout, quirks)
    return await model_request(
        model, history, model_settings=settings, model_request_parameters=parameters
    )


def _reply(response: messages.ModelResponse, request: ModelRequest, keeps_reasoning: bool) -> Reply:
    calls, flaw = [], None
    taken = {"", *(call.id for turn in request.turns for call in turn.calls)}
    for part in response.tool_calls:
        id = part.tool_call_id
        if keeps_reasoning and has_reasoning(response):
            id = keep_reasoning(response, part)
        elif id in taken or id.startswith(OWN_CALL_PREFIX):
            id = new_call_id()
        taken.add(id)
        try:
            arguments = json.loads(part.args or "{}") if isinstance(part.args, str) else part.args
            calls.append(Call(name=part.tool_name, arguments=arguments or {}, id=id))
        except (ValueError, RecursionError):
            flaw = f"the arguments of {part.tool_name} are not a JSON object"
    turn = Turn(role="assistant", text=(response.text or "").strip(), calls=tuple(calls))
    usage = Usage(  # A server that counts nothing must not escape the budget
        input_tokens=response.usage.input_tokens or request.tokens,
        output_tokens=response.usage.output_tokens or estimate_tokens(text_of(turn)),
        cached_tokens=response.usage.cache_read_tokens or None,
        cache_write_tokens=response.usage.cache_write_tokens,
    )
    failure = {
        "length": f"was cut off after {usage.output_tokens:,} tokens",
        "content_filter": "refused to answer",
    }.get(response.finish_reason or "")
    return Reply(turn, usage, failure, flaw)


def _detail(error: Exception) -> str:
    """Return the server's own words, without the key, which some servers repeat."""
    said: object = getattr(error, "body", None) or getattr(error, "message", error)
    while isinstance(said, dict) and (inner := said.get("error") or said.get("message")):
        said = inner
    status = getattr(error, "status_code", None)
    if isinstance(error, exceptions.ModelAuthenticationError):
        return f"HTTP {status or 401}"
    text = " ".join(str(said).split())
    for variable, value in os.environ.items():
        if variable.endswith(("_KEY", "_TOKEN")) and len(key := value.strip()) >= 8:
            text = text.replace(key, "…")
    return (f"HTTP {status}: " if status else "") + text[:300].rstrip(".")
