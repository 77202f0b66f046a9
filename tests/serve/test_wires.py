import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from etude.episodes.episode import Call
from etude.episodes.openai_chat import turns_from
from etude.episodes.readers.chat import replies_in
from etude.episodes.values import Malformed
from etude.library.traffic.wire import CHAT, WIRES, bodies

values = st.recursive(
    st.none() | st.booleans() | st.integers() | st.text() | st.just("a\u2028b\r\ndata: c"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(st.text(), inner, max_size=3),
    max_leaves=5,
)
arguments = st.lists(st.dictionaries(st.text(), values, max_size=3), min_size=1, max_size=3)


def calls_in(reply):
    return list(turns_from(replies_in(reply))[-1].calls)


@pytest.mark.parametrize("wire", WIRES, ids=lambda wire: wire.name)
@settings(max_examples=30)
@given(arguments, st.sampled_from(["\n", "\r\n"]))
def test_a_turn_reads_back_the_same_whole_or_streamed(wire, arguments, newline):
    calls = [Call(name="get", arguments=one, id=f"etude_{n}") for n, one in enumerate(arguments)]
    request = {"model": "m", "tools": []}
    reply = wire.reply(request, calls, "tag")
    stream = "".join(wire.stream(request, reply)).replace("\n", newline).encode()
    assert calls_in(reply) == calls_in(wire.assembled(bodies.events_in(stream))) == calls
    assert wire.assembled(bodies.events_in(stream[: len(stream) // 3])) is None


def test_calls_that_share_an_index_stay_apart():
    def chunk(id, name, text):
        piece = {"index": 0, "id": id, "function": {"name": name, "arguments": text}}
        return {"choices": [{"delta": {"tool_calls": [piece]}}]}

    events = [chunk("a", "get", '{"n"'), chunk("a", "get", ": 1}"), chunk("b", "get", '{"n": 2}')]
    reply = CHAT.assembled([*events, {"choices": [{"finish_reason": "stop"}]}])
    assert [(call.name, call.arguments["n"]) for call in calls_in(reply)] == [
        ("get", 1),
        ("get", 2),
    ]


@pytest.mark.parametrize("id", ["", None])
@pytest.mark.parametrize(
    ("fragments", "expected"),
    [
        ([("a", '{"n": 1}'), ("b", '{"n": 2}')], [("a", {"n": 1}), ("b", {"n": 2})]),
        ([("a", '{"n": 1}'), ("a", '{"n": 2}')], [("a", {"n": 1}), ("a", {"n": 2})]),
        ([("a", ""), ("b", "")], [("a", {}), ("b", {})]),
        (
            [("a", ""), (None, '{"n": 1}'), ("a", ""), (None, '{"n"'), (None, ": 2}")],
            [("a", {"n": 1}), ("a", {"n": 2})],
        ),
        ([("a", '{"n": "{}'), ("a", '{}"}'), ("a", "")], [("a", {"n": "{}{}"})]),
    ],
)
def test_streamed_calls_without_ids_are_told_apart(id, fragments, expected):
    pieces = [
        {"index": 0, "id": id, "function": {"name": name, "arguments": text}}
        for name, text in fragments
    ]
    events = [{"choices": [{"delta": {"tool_calls": [piece]}}]} for piece in pieces]
    reply = CHAT.assembled([*events, {"choices": [{"finish_reason": "tool_calls"}]}])
    assert [(call.name, call.arguments) for call in calls_in(reply)] == expected


@pytest.mark.parametrize(
    ("fragments", "expected"),
    [
        ([("0", '{"n": 1}'), ("0", '{"n": 2}')], [{"n": 1}, {"n": 2}]),
        ([("a", ""), ("b", '{"n"'), ("c", ": 1}")], [{"n": 1}]),
    ],
    ids=["one id for each call", "an id for each fragment"],
)
def test_streamed_calls_are_told_apart_when_their_ids_mislead(fragments, expected):
    pieces = [{"id": id, "function": {"name": "a", "arguments": text}} for id, text in fragments]
    events = [{"choices": [{"delta": {"tool_calls": [piece]}}]} for piece in pieces]
    reply = CHAT.assembled([*events, {"choices": [{"finish_reason": "tool_calls"}]}])
    assert [call.arguments for call in calls_in(reply)] == expected


def test_a_body_is_not_inflated_past_the_limit(monkeypatch):
    monkeypatch.setattr(bodies, "MAX_BODY", 1000)
    with pytest.raises(Malformed, match="larger"):
        bodies.decompressed(gzip.compress(json.dumps("a" * 2000).encode()), "gzip")
