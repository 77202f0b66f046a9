"""What a client says about a conversation, in headers that go no further."""

import hashlib
import re
from dataclasses import dataclass, field
from urllib.parse import unquote

import httpx2

from etude.episodes.metadata import OUTCOME_WORDS
from etude.episodes.values import Malformed

PREFIX = "x-etude-"
SCOPE, CONVERSATION, OUTCOME = "X-Etude-Scope", "X-Etude-Conversation", "X-Etude-Outcome"
KEYS = ("authorization", "x-api-key", "api-key")
TOKEN = "X-Etude-Token"
SESSIONS = ("x-claude-code-session-id", "thread-id")
"""Claude Code and Codex name their conversations in these, which the provider gets too."""
AWS_SIGNATURE = re.compile(r"AWS4-\S+ Credential=([^/]*)")
"""It covers the headers and the body, and differs in each request but for the id of its key."""


@dataclass(frozen=True)
class Labels:
    scope: dict[str, str] = field(default_factory=dict)
    conversation: str | None = None
    success: bool | None = None
    caller: str = ""
    """A digest of the client's key. It is never stored."""


def labels_in(headers: httpx2.Headers) -> Labels:
    scope = {}
    for text in filter(str.strip, headers.get(SCOPE, "").split(",")):
        label, _, value = (unquote(part.strip()) for part in text.partition("="))
        if not label or not value:  # Dropping the label would widen the scope
            raise Malformed(f"{SCOPE} is not a list such as project=shop,user=42")
        scope[label] = value
    outcome = headers.get(OUTCOME, "").strip().lower()
    if outcome not in ("", "unknown", *OUTCOME_WORDS):
        raise Malformed(f"{OUTCOME} is neither success nor failure")
    named = (headers.get(name, "").strip() for name in (CONVERSATION, *SESSIONS))
    keys = [headers.get(name, "") for name in KEYS]
    if signer := aws_signer(headers):
        keys = [signer]
    caller = hashlib.sha256(ascii(keys).encode()).hexdigest() if any(keys) else ""
    return Labels(scope, next(filter(None, named), None), OUTCOME_WORDS.get(outcome), caller)


def aws_signer(headers: httpx2.Headers) -> str | None:
    """Return the id of the AWS key that signed a request, if one did."""
    signature = AWS_SIGNATURE.match(headers.get("authorization", ""))
    return signature[1] if signature else None


def without_labels(headers: httpx2.Headers) -> httpx2.Headers:
    """Return the headers less Etude's. The token stays, since it may be meant for a proxy."""
    own = (name for name in headers if name.startswith(PREFIX) and name != TOKEN.lower())
    kept = httpx2.Headers(headers)
    for name in own:
        del kept[name]
    return kept
