import json
import time

import pytest
from tickets import NAME, TOOLS, converse, desk, learn_pipeline, opened

import etude
from etude.episodes.episode import Usage
from etude.store.model_calls import ModelCall


def stats(cli, *options):
    return json.loads(cli("stats", "--json", *options).stdout)


def spend(library, purpose, role, model="openai:gpt-4o", days_ago=0):
    usage, at = Usage(input_tokens=1000, output_tokens=100), time.time() - days_ago * 86400
    library._store.model_calls.add(ModelCall(purpose, role, model, usage, at))


@pytest.mark.slow
def test_savings_are_net_of_detours_prompts_and_learning(cli):
    library = desk("[prices]\ninput = 2\noutput = 10")
    library.record(converse(library, 1), success=True)
    library.record(converse(library, 2), success=False)
    library.solve("Close ticket 3", TOOLS | {"get_ticket": lambda id: 1 / 0})
    etude.Library(may_write=[]).solve("Close ticket 4", TOOLS)
    library.skill_index()
    spend(library, "act", "agent")
    spend(library, "fill", "agent")
    spend(library, "lessons", "learner", days_ago=9)
    found = stats(cli)
    parts = ("made", "detours", "prompt", "steering", "learning")
    assert [found[part]["turns"] for part in (*parts, "net")] == [6, 3, 0, 1, 1, 1]
    assert found["learning"] == {"turns": 1, "tokens": 1100, "money": pytest.approx(0.003)}
    assert found["prompt"]["tokens"] > 0
    costs = sum(found[part]["tokens"] for part in parts[1:])
    assert found["net"]["tokens"] == found["made"]["tokens"] - costs
    assert [(s["name"], s["uses"], s["hand_backs"]) for s in found["skills"]] == [(NAME, 4, 1)]
    assert stats(cli, "--days", 2)["learning"]["turns"] == 0
    lines = {line[:8]: line.split() for line in cli("stats").stdout.splitlines()}
    assert lines["Learning"][1:] == ["-1", "-1,100", "~-$0.0030"]
    assert lines["Detours "][1] == "~-3"


def test_reads_made_ahead_count_by_their_measured_odds(cli):
    library = opened()
    learn_pipeline(library, pipeline={"steps": [{"name": "q", "tool": "get_q"}]}, precision=0.75)
    library.record(converse(library, 1, {"get_q": lambda: "x" * 4000}), success=False)
    found = stats(cli)
    assert found["net"]["turns"] == 0.75
    assert found["detours"]["tokens"] == pytest.approx(250, abs=10)


@pytest.mark.parametrize(
    ("settings", "price"),
    [
        ("", None),
        ('model = "openai:my-own"', None),
        ('model = "nobody:x"', None),
        ('[prices]\nmodel = "openai:gpt-4o"', 2.5),
    ],
)
def test_money_is_shown_only_at_a_known_price(cli, settings, price):
    converse(desk(settings), 1)
    assert (stats(cli)["price"] or {}).get("input") == price
    assert ("$" in cli("stats").stdout) == bool(price)


def test_an_unused_library_and_half_a_price_are_explained(cli):
    desk()
    assert cli("stats").stdout == "No skill has been used yet.\n"
    with pytest.raises(etude.EtudeError, match="prices: give both input and output"):
        opened("[prices]\ninput = 2")
