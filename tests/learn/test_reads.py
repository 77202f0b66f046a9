"""Reads made ahead, in open conversations. The conversations here are scripted."""

import json
import random

import pytest

import etude

CITIES = ["Oslo", "Lima", "Hanoi", "Accra", "Quito", "Perth"]
OPENINGS = {
    "english": (
        "Hello, I have a question.",
        "My card is {card}.",
        "It is about the trip to {city}.",
    ),
    "chinese": ("你好，我想咨询一下。", "我的卡号是{card}。", "是关于去{city}的行程。"),
}


def call(name, arguments, result):
    function = {"name": name, "arguments": json.dumps(arguments)}
    return [
        {
            "role": "assistant",
            "tool_calls": [{"id": "c", "type": "function", "function": function}],
        },
        {"role": "tool", "tool_call_id": "c", "content": json.dumps(result)},
    ]


def said(role, text):
    return [{"role": role, "content": text}]


def conversation(seed, language):
    """The agent reads the member, and then only the trip that the user goes on to mention."""
    rng = random.Random(seed)
    card = f"M{rng.randrange(10**5, 10**6)}"
    trips = [{"trip": f"T{rng.randrange(10**6)}", "to": city} for city in rng.sample(CITIES, 4)]
    wanted = rng.choice(trips)
    hello, identity, topic = (t.format(card=card, city=wanted["to"]) for t in OPENINGS[language])
    return [
        *said("user", hello),
        *said("assistant", "?"),
        *said("user", identity),
        *call("get_member", {"card": card}, {"trips": trips}),
        *said("assistant", "?"),
        *said("user", topic),
        *call("get_trip", {"trip": wanted["trip"]}, {"seat": rng.randrange(99)}),
        *call("change_seat", {"trip": wanted["trip"]}, {"saved": True}),
        *said("assistant", "Done."),
    ]


def learned(folder, language, count=30):
    library = etude.Library(folder, read_only=["get_*"], may_write=["*"])
    for seed in range(count):
        library.record(conversation(seed, language), success=True)
    library.learn()
    return library


@pytest.mark.slow
@pytest.mark.parametrize("language", OPENINGS)
def test_each_read_is_proposed_when_it_is_due_and_the_write_never(tmp_path, language):
    library = learned(tmp_path / "library", language)
    messages = conversation(99, language)
    for at, message in enumerate(messages):
        if message["role"] == "assistant":
            functions = [one["function"] for one in message.get("tool_calls", [])]
            reads = [
                (f["name"], json.loads(f["arguments"])) for f in functions if "get" in f["name"]
            ]
            assert [(c.name, c.arguments) for c in library.next_calls(messages[:at])] == reads


@pytest.mark.slow
def test_a_read_that_is_no_longer_named_read_only_is_not_proposed(tmp_path):
    messages = conversation(99, "english")[:3]
    assert learned(tmp_path / "library", "english").next_calls(messages)
    assert etude.Library(tmp_path / "library", may_write=["*"]).next_calls(messages) == []


@pytest.mark.slow
def test_nothing_is_proposed_while_a_call_waits_for_its_result(tmp_path):
    waiting = conversation(99, "english")[:3] + call("get_weather", {}, None)[:1]
    assert learned(tmp_path / "library", "english").next_calls(waiting) == []


def test_too_few_conversations_leave_candidates_that_say_what_they_lack(tmp_path):
    library = etude.Library(tmp_path / "library", read_only=["get_*"])
    for seed in range(10):
        library.record(conversation(seed, "english"))
    assert "10 of the 15 distinct tasks" in str(library.learn())
    assert library.next_calls(conversation(99, "english")[:3]) == []


@pytest.mark.slow
@pytest.mark.parametrize(
    ("asked", "unrelated"),
    [("Where is order {}?", "I was born in {}."), ("请查一下订单{}", "我出生于{}年")],
)
def test_a_number_is_read_only_after_the_words_that_came_before_it(asked, unrelated):
    library = etude.Library("library", "none", ["get_*"])
    for number in random.Random(0).sample(range(1000, 9999), 30):
        read = call("get_order", {"id": number}, {"late": False})
        library.record([*said("user", asked.format(number)), *read, *said("assistant", "Soon.")])
    library.learn()
    (made,) = library.next_calls(said("user", "Hello") + said("user", asked.format(1985)))
    assert made.arguments == {"id": 1985}
    assert library.next_calls(said("user", unrelated.format(1985))) == []
