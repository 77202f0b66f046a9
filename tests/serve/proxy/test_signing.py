"""AWS's clients sign the headers and the body between building a request and sending it."""

import hashlib
from itertools import count

import anthropic
import openai
import pytest
from starlette.responses import JSONResponse

import etude
from benchmarks.sdk_agents import KEY, ChainedResponses, Messages, Responses

LABELS = {"X-Etude-Conversation": "c", "X-Etude-Scope": "user=42", "Accept-Encoding": "br, gzip"}


def signature(headers, names, body):
    signed = [(name, headers.get(name)) for name in names]
    return hashlib.sha256(repr(signed).encode() + body).hexdigest()


class Signing:
    """It signs in the hook that both SDKs use for that."""

    clock = count()

    def _prepare_request(self, request):
        request.headers["x-amz-date"] = str(next(self.clock))
        names = sorted(set(request.headers) - {"authorization"})
        request.headers["authorization"] = (
            f"AWS4-HMAC-SHA256 Credential=ID/scope, SignedHeaders={';'.join(names)}, "
            f"Signature={signature(request.headers, names, request.read())}"
        )


class SigningOpenAI(Signing, openai.OpenAI): ...


class SigningAnthropic(Signing, anthropic.Anthropic): ...


@pytest.fixture
def signing_client(provider):
    async def verify(request):
        _, names, given = (p.split("=")[1] for p in request.headers["authorization"].split(", "))
        if given != signature(request.headers, names.split(";"), await request.body()):
            return JSONResponse({"message": "The request signature does not match."}, 403)
        return await provider.respond(request)

    def client(kind):
        sdk = SigningAnthropic if kind is Messages else SigningOpenAI
        return sdk(base_url=provider.url + kind.BASE, api_key=KEY, default_headers=LABELS)

    provider.instead = verify
    return client


@pytest.mark.parametrize("kind", [Messages, Responses, ChainedResponses])
def test_a_signature_stays_valid(kind, signing_client, skilled, provider, task, stored):
    with etude.wrap(signing_client(kind), skilled, mode="act") as client:
        assert kind(task.request, task.fresh_tools()).run(client).endswith("is cancelled.")
    [seen], [episode] = provider.seen, stored(skilled)
    assert not any("etude" in name for name in seen.headers)
    assert episode.scope == {"user": "42"}


def test_a_signed_retry_gets_the_same_ids(signing_client, skilled, task):
    client = etude.wrap(signing_client(Messages), skilled, mode="act")
    first, second = (Messages(task.request, task.fresh_tools()).turn(client) for _ in range(2))
    assert first.calls == second.calls
    assert first.calls[0][0].startswith("etude_")
