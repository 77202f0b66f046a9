"""Etude's own requests, to servers that enforce a provider's rule in that provider's words."""

import json
from pathlib import Path

import pytest
from pydantic import BaseModel
from starlette.requests import Request
from starlette.responses import JSONResponse

from etude.episodes.episode import Call, Turn
from etude.llm.errors import BadReply
from etude.llm.models import Models
from etude.llm.questions import NextTurn, Question, ToolSpec
from etude.serve.server import serving
from etude.store.database import Store

pytestmark = pytest.mark.filterwarnings("ignore:Sampling parameters")

TOOLS = [ToolSpec("get_order", "", {"type": "object", "properties": {"id": {"type": "string"}}})]
FUNCTION = {"name": "get_order", "arguments": '{"id": "A1"}'}
SIGNATURE = {"google": {"thought_signature": "c2lnbmVk"}}
BY_A_PIPELINE = Turn(role="assistant", calls=(Call(name="get_order", id="etude_1", result="?"),))


class Verdict(BaseModel):
    ok: bool


class Server:
    """It makes one call and then answers. `rule` returns the reason for refusing a request."""

    def reset(self):
        self.seen, self.rule = [], lambda body: None
        self.in_message, self.in_call = {}, {}

    async def __call__(self, scope, receive, send):
        if scope["type"] != "http":
            return
        body = await Request(scope, receive).json()
        self.seen.append(body)
        is_done = "tools" not in body or "shipped" in json.dumps(body)
        if complaint := self.rule(body):
            reply = JSONResponse({"error": {"message": complaint}}, 400)
        else:
            shapes = {"/v1/responses": self.response, "/v1/messages": self.message}
            shape = shapes.get(scope["path"], self.completion)
            reply = JSONResponse(shape(is_done) | {"id": "r", "model": body["model"]})
        await reply(scope, receive, send)

    def completion(self, is_done):
        call = {"id": "call_0", "type": "function", "function": FUNCTION, **self.in_call}
        said = {"content": '{"ok": true}'} if is_done else {"tool_calls": [call]}
        message = {"role": "assistant", **said, **self.in_message}
        choice = {"index": 0, "message": message, "finish_reason": "stop"}
        return {"object": "chat.completion", "created": 1, "choices": [choice]}

    def message(self, is_done):
        thought = {"type": "thinking", "thinking": "Look it up.", "signature": "c2lnbmVk"}
        call = {"type": "tool_use", "id": "toolu_0", "name": "get_order", "input": {"id": "A1"}}
        content = [thought, {"type": "text", "text": '{"ok": true}'} if is_done else call]
        usage = {"input_tokens": 1, "output_tokens": 1}
        return {"role": "assistant", "content": content, "stop_reason": "end_turn", "usage": usage}

    def response(self, is_done):
        text = {"type": "output_text", "text": '{"ok": true}', "annotations": []}
        message = {"type": "message", "id": "msg_1", "role": "assistant", "content": [text]}
        call = {"type": "function_call", "id": "fc_1", "call_id": "call_0", **FUNCTION}
        thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "x"}
        output = [thought, (message if is_done else call) | {"status": "completed"}]
        return {"object": "response", "created_at": 1, "status": "completed", "output": output}


@pytest.fixture(scope="module")
def _served():
    server = Server()
    with serving(server) as server.url:
        yield server


@pytest.fixture
def server(_served, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{_served.url}/v1")
    monkeypatch.setenv("OPENAI_API_KEY", "sk-test")
    monkeypatch.setenv("ANTHROPIC_BASE_URL", _served.url)
    monkeypatch.setenv("ANTHROPIC_API_KEY", "sk-test")
    _served.reset()
    return _served


def models_of(name):
    return Models(Store(Path("lib")), name)


def question(text="Is it so?"):
    return Question("judge", "judge", {"task": text}, Verdict)


def next_turn(models, *turns):
    turns = [Turn(role="user", text="Where is A1?"), *turns]
    return models.next_turn(NextTurn("act", "agent", {}, turns, TOOLS))


def answered(turn):
    calls = tuple(call.model_copy(update={"result": "shipped"}) for call in turn.calls)
    return turn.model_copy(update={"calls": calls})


def finish(models, *turns):
    first = next_turn(models, *turns)
    assert next_turn(models, *turns, answered(first)).text == '{"ok": true}'


def calling(body):
    return [message for message in body["messages"] if message.get("tool_calls")]


def deepseek(body):
    if not all(message.get("reasoning_content") for message in calling(body)):
        return "The `reasoning_content` in the thinking mode must be passed back to the API."
    return None


def mistral(body):
    asked = [call["id"] for message in calling(body) for call in message["tool_calls"]]
    results = [message["tool_call_id"] for message in body["messages"] if message["role"] == "tool"]
    if asked != results or not all(id.isalnum() and len(id) == 9 for id in asked):
        return "Tool call IDs should be alphanumeric strings with length 9!"
    return None


def gemini(body):
    if not all("extra_content" in message["tool_calls"][0] for message in calling(body)):
        return "Function call is missing a thought_signature in functionCall parts."
    return None


def newest_gpt(body):
    if "messages" in body and "tools" in body:
        return (
            "Function tools with reasoning_effort are not supported in /v1/chat/completions. "
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'."
        )
    return None


@pytest.mark.parametrize("name", ["deepseek-v4-pro", "renamed"])
def test_reasoning_is_sent_back(server, name):
    server.rule, server.in_message = deepseek, {"reasoning_content": "先查订单。"}
    finish(models_of(f"openai:{name}"))
    _, second = server.seen
    [message] = calling(second)
    assert message["reasoning_content"] == "先查订单。"
    assert message["tool_calls"][0]["id"] == second["messages"][-1]["tool_call_id"] == "call_0"


@pytest.mark.parametrize("name", ["gemini-3-pro", "renamed"])
def test_a_thought_signature_is_sent_back(server, name):
    server.rule, server.in_call = gemini, {"extra_content": SIGNATURE}
    finish(models_of(f"openai:{name}"))
    _, second = server.seen
    assert calling(second)[0]["tool_calls"][0]["extra_content"] == SIGNATURE


@pytest.mark.parametrize(
    ("name", "rule", "refusals"),
    [
        ("deepseek-v4-pro", deepseek, 0),
        ("gemini-3-pro", gemini, 0),
        ("renamed", deepseek, 1),
        ("renamed", gemini, 1),
        ("mistral-large", mistral, 0),
        ("renamed", mistral, 1),
    ],
)
def test_a_strict_model_goes_on_from_a_pipelines_turn(server, name, rule, refusals):
    server.rule = rule
    finish(models_of(f"openai:{name}"), BY_A_PIPELINE)
    assert len(server.seen) == 2 + refusals


@pytest.mark.parametrize(
    ("name", "kinds"),
    [("deepseek-v4-pro", ["thinking", "tool_use"]), ("claude-opus-5-5", ["tool_use"])],
)
def test_thinking_blocks_go_back_unless_they_are_bound_to_the_prompt(server, name, kinds):
    finish(models_of(f"anthropic:{name}"), BY_A_PIPELINE)
    replies = [m["content"] for m in server.seen[-1]["messages"] if m["role"] == "assistant"]
    assert [[block["type"] for block in reply] for reply in replies] == [kinds, kinds]


def test_conversations_with_the_same_call_ids_keep_their_own_reasoning(server):
    models, turns = models_of("openai:kimi-k3"), {}
    for thought in ("Ann's order", "Bo's order"):
        server.in_message = {"reasoning_content": thought}
        turns[thought] = next_turn(models)
    for thought, turn in turns.items():
        next_turn(models, answered(turn))
        assert calling(server.seen[-1])[0]["reasoning_content"] == thought


def test_a_server_that_refuses_reasoning_gets_none(server):
    def groq(body):
        if any("reasoning_content" in message for message in body["messages"]):
            return "'messages.2' : property 'reasoning_content' is unsupported"
        return None

    server.rule = groq
    finish(models_of("openai:moonshotai/kimi-k2"), BY_A_PIPELINE)
    assert len(server.seen) == 3


@pytest.mark.parametrize(("name", "refusals"), [("gpt-5.6", 0), ("gpt-6.1-sol", 0), ("renamed", 1)])
def test_tools_go_through_responses_where_chat_refuses_them(server, name, refusals):
    server.rule = newest_gpt
    finish(models_of(f"openai:{name}"))
    assert len(server.seen) == 2 + refusals
    assert [body["store"] for body in server.seen[refusals:]] == [False, False]
    assert "rs_1" not in json.dumps(server.seen)  # With nothing stored, an id would be unknown


def test_a_question_through_responses_is_not_stored(server):
    assert models_of("openai-responses:gpt-5.6").ask(question()).ok
    assert server.seen[0]["store"] is False


@pytest.mark.parametrize(
    ("name", "parameter", "complaint", "refusals"),
    [
        ("kimi-k2.6", "temperature", "invalid temperature: only 1 is allowed for this model", 0),
        ("k3-256k", "temperature", "invalid temperature: only 1 is allowed for this model", 1),
        ("renamed", "max_tokens", "'max_tokens' is not supported. Use 'max_completion_tokens'.", 1),
    ],
)
def test_a_refused_parameter_is_left_out_from_then_on(server, name, parameter, complaint, refusals):
    server.rule = lambda body: parameter in body and complaint
    models = models_of(f"openai:{name}")
    assert all(models.ask(question(text)).ok for text in ("One?", "Two?"))
    assert len(server.seen) == 2 + refusals
    assert "store" not in server.seen[-1]


def test_a_refusal_that_no_change_mends_ends_the_question(server):
    server.rule = lambda body: "invalid temperature: only 0.6 is allowed for this model"
    with pytest.raises(BadReply, match="invalid temperature"):
        models_of("openai:renamed").ask(question())
    assert len(server.seen) == 2


def test_a_learning_run_has_failed_only_if_no_question_was_answered(server):
    server.rule = lambda body: "Two?" in json.dumps(body) and "No."
    models = models_of("openai:any").for_learning()
    assert models.failure is None
    with pytest.raises(BadReply):
        models.halved("A half").ask(question("Two?"))
    assert "No question to a model got a usable answer" in str(models.failure)
    models.ask(question("One?"))
    assert models.failure is None


def test_learning_fails_when_every_question_does(server, cli):
    messages = [{"role": "user", "content": "Hello"}, {"role": "assistant", "content": "Hi"}]
    Path("runs.jsonl").write_text(json.dumps({"messages": messages}))
    server.rule = lambda body: "This key may not use this model."
    failed = cli("learn", "runs.jsonl", "--model", "openai:any")
    assert failed.returncode == 1
    assert "No question to a model got a usable answer" in failed.stdout
    assert "This key may not use this model" in failed.stdout
