"""The write after a user's "yes" is audited and limited like any other."""

import json
import random

import pytest
from refunds import asking, configure
from starlette.responses import JSONResponse

import etude
from benchmarks.confirm import Conversation, ordinary, recorded

SETTINGS = 'read_only = ["get_*"]\nmay_write = ["cancel_order"]\n'
NAMES = ("get_user", "get_order", "cancel_order")
TOOLS = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in NAMES]


@pytest.mark.slow
def test_a_step_is_limited_and_audited(proxy, provider):
    rng, library = random.Random(0), etude.Library("library", "none")
    configure(library, "audit = 0", SETTINGS)
    for _ in range(50):
        library.record(recorded(Conversation(rng, "en", "cancel")), success=True)
    library.learn()
    server = proxy(library, "act")

    def writer(model_agrees=True):
        """Return who answers the "yes" in a new conversation."""
        ordinary(talk := Conversation(rng, "en", "cancel"))
        said = asking(talk.write) if model_agrees else {"role": "assistant", "content": "I can't."}

        async def respond(request):
            return JSONResponse({"choices": [{"message": said, "finish_reason": "stop"}]})

        provider.instead = respond
        body = {"model": "gpt-4o", "messages": talk.messages, "tools": TOOLS}
        reply = server.http.post("/v1/chat/completions", content=json.dumps(body))
        server.settle()
        return "etude" if "x-etude-skill" in reply.headers else "model"

    configure(library, "audit = 0\n[limits.cancel_order]\nper_hour = 2", SETTINGS)
    assert [writer() for _ in range(6)].count("etude") == 2
    configure(library, "audit = 1", SETTINGS)
    assert {writer(model_agrees) for model_agrees in (True, True, True, False, False)} == {"model"}
    [counts] = library._store.audits.counts().values()
    assert counts.same > 0 and counts.different > 0
