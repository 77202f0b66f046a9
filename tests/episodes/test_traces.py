import json

import pytest
from episodes.scripted_logs import (
    ask,
    calls_of,
    read,
    read_clean,
    said_by_user,
    tokens,
    user,
    write,
)
from hypothesis import given
from hypothesis import strategies as st

from etude import EtudeError

TRACE = "ab" * 16


def value(data):
    if isinstance(data, dict):
        return {"kvlistValue": {"values": pairs(data)}}
    if isinstance(data, list):
        return {"arrayValue": {"values": [value(item) for item in data]}}
    return {"intValue": str(data)} if isinstance(data, int) else {"stringValue": data}


def pairs(attributes):
    return [{"key": key, "value": value(data)} for key, data in attributes.items()]


def span(number, attributes, parent=0, trace=TRACE, **more):
    return {
        "traceId": trace,
        "spanId": f"{number:016x}",
        "parentSpanId": f"{parent:016x}",
        "startTimeUnixNano": str(1767315600 * 10**9 + number * 10**6),
        "attributes": pairs(attributes),
        **more,
    }


def otlp(*spans):
    return {"resourceSpans": [{"scopeSpans": [{"spans": spans}]}]}


def message(role, *parts):
    typed = [{"type": "text", "content": p} if isinstance(p, str) else p for p in parts]
    return {"role": role, "parts": typed}


def chat(history=None, reply=None):
    content = {"gen_ai.input.messages": history, "gen_ai.output.messages": json.dumps([reply])}
    usage = {"gen_ai.usage.input_tokens": 10, "gen_ai.usage.output_tokens": 1}
    return {"gen_ai.operation.name": "chat", **usage, **(content if history else {})}


def tool(**fields):
    calls = {f"gen_ai.tool.call.{name}": data for name, data in fields.items()}
    return {"gen_ai.operation.name": "execute_tool", "gen_ai.tool.name": "f", **calls}


def use(id, n):
    return {"type": "tool_call", "id": id, "name": "f", "arguments": {"n": n}}


def back(id, text):
    return message("tool", {"type": "tool_call_response", "id": id, "response": text})


TASK, ASKS, DONE = (
    message("user", "Go"),
    message("assistant", use("a", 1), use("b", 2)),
    message("assistant", "Done"),
)
HISTORY = [TASK, ASKS, back("b", "two"), back("a", "one")]
SPANS = [
    span(
        1, {"gen_ai.operation.name": "invoke_agent", "user.id": 7, "gen_ai.usage.input_tokens": 30}
    ),
    span(2, chat([TASK], ASKS), 1),
    span(3, chat([TASK], ASKS), 2),
    span(4, tool(arguments={"n": 2}, result="two"), 1, status={"code": 2}),
    span(5, tool(id="a"), 1),
    span(6, chat([message("user", "Help me")], DONE), 5),
    span(7, chat(HISTORY, DONE), 1),
]


@pytest.mark.slow
@given(st.permutations([*SPANS, SPANS[2]]))
def test_spans_in_any_order_with_repeats_wrappers_and_a_subagent(spans):
    main, subagent = read_clean([otlp(one) for one in spans], "otlp-json")
    assert calls_of(main) == [("f", {"n": 1}, "one", False), ("f", {"n": 2}, "two", True)]
    assert (said_by_user(main, subagent), tokens(main, subagent)) == (["Go", "Help me"], (30, 3))
    assert (main.scope, main.conversation) == ({"user": "7"}, TRACE)


def test_a_conversation_over_several_traces_is_one_episode():
    session = {"gen_ai.conversation.id": "c"}
    later = chat([TASK, DONE, message("user", "Again")], DONE)
    log = [otlp(span(2, later | session, trace="cd" * 16), span(1, chat([TASK], DONE) | session))]
    [episode] = read_clean(log, "otlp-json")
    assert (said_by_user(episode), tokens(episode)) == (["Go", "Again"], (20, 2))


def test_content_on_log_records():
    def entry(name, body):
        return {**span(1, {}), "eventName": name, "body": value(body)}

    call = {"id": "a", "function": {"name": "f", "arguments": "{}"}}
    entries = [
        entry("gen_ai.user.message", {"content": "Go"}),
        entry("gen_ai.choice", {"message": {"tool_calls": [call]}}),
    ]
    logs = {"resourceLogs": [{"scopeLogs": [{"logRecords": entries}]}]}
    [episode] = read_clean(
        [logs, otlp(span(1, chat()), span(2, tool(id="a", result="r")))], "otlp-json"
    )
    assert (episode.task, calls_of(episode)) == ("Go", [("f", {}, "r", False)])


def test_openinference_indexes_sort_as_numbers():
    attributes = {"openinference.span.kind": "LLM", "llm.output_messages.0.message.content": "Done"}
    for n in sorted(range(12), key=str):
        attributes[f"llm.input_messages.{n}.message.content"] = str(n)
    flat = {"context": {"trace_id": "0xAB", "span_id": "0x01"}, "attributes": attributes}
    assert said_by_user(*read_clean([flat], "openinference")) == [str(n) for n in range(12)]


@pytest.mark.parametrize(
    "attributes",
    [
        chat(),
        chat(
            [{"role": "user", "parts": [{"type": "text"}]}],
            message("assistant", {"type": "tool_call", "name": "f"}),
        ),
        {
            "openinference.span.kind": "LLM",
            "input.value": "__REDACTED__",
            "output.value": "__REDACTED__",
        },
    ],
)
def test_a_trace_without_content_says_how_to_turn_it_on(attributes):
    with pytest.raises(EtudeError, match=r"without content.*GENAI_CAPTURE_MESSAGE_CONTENT=true"):
        read(write([otlp(span(1, attributes), span(2, tool(id="a")))]))


def test_traces_of_something_else():
    web = span(9, {"http.method": "GET"}, trace="cd" * 16)
    with pytest.raises(EtudeError, match="no model call"):
        read(write([otlp(web)]))
    assert read(write([otlp(web, *SPANS)]))[1].left_out == {"traces with no model call": 1}


def test_langfuse_observations():
    def seen(number, type, given, made, **more):
        place = {"id": str(number), "traceId": "t", "startTime": f"2026-01-02T03:04:0{number}Z"}
        return {**place, "type": type, "name": "f", "input": given, "output": made, **more}

    observations = [
        seen(2, "TOOL", {"n": 1}, None, level="ERROR", statusMessage="timed out"),
        seen(
            1,
            "GENERATION",
            [user("Go")],
            ask(("a", "f", '{"n": 1}')),
            usage={"input": 4, "output": 2},
        ),
    ]
    for record in ({"data": observations}, {"id": "t", "observations": observations}):
        [episode] = read_clean([record], "langfuse")
        assert (calls_of(episode), tokens(episode)) == (
            [("f", {"n": 1}, "timed out", True)],
            (4, 2),
        )


def test_messages_cut_short_by_the_tracer_are_not_taken_for_a_request():
    cut = chat(json.dumps([TASK])[:30], DONE)
    with pytest.raises(EtudeError, match="OTEL_ATTRIBUTE_VALUE_LENGTH_LIMIT"):
        read(write([otlp(span(1, cut))]))
