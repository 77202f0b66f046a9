"""Models whose providers refuse a conversation that holds a call they did not make."""

import re

from etude.episodes.values import Record, at
from etude.library.traffic.wire.protocol import Forbidden

SIGNS_ITS_CALLS = re.compile(r"gemini(?!-[12]\.)", re.IGNORECASE)
THINKS_BY_DEFAULT = re.compile(r"deepseek(?!-chat)|kimi", re.IGNORECASE)
# Mistral, Codestral, Mixtral and their kin take only ids of nine letters and digits.
FIXES_ITS_IDS = re.compile(r"[sx]tral(?![a-z])", re.IGNORECASE)

COMPLAINT = re.compile(
    r"thought.?signature|reasoning_content|tool.?call.?id was|thinking.{0,2} block", re.IGNORECASE
)
"""How such a refusal reads. It gives away a model that a gateway has renamed."""


def forbid_strict_models(request: Record) -> None:
    model = str(request.get("model"))
    thinks = THINKS_BY_DEFAULT.search(model) and at(request, "thinking", "type") != "disabled"
    if thinks or SIGNS_ITS_CALLS.search(model):
        raise Forbidden("reasoning")
    if FIXES_ITS_IDS.search(model):
        raise Forbidden("call_ids")
