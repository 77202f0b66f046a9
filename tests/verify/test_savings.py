import json
import sqlite3
import time
from contextlib import closing
from pathlib import Path

import pytest
from tickets import NAME, TOOLS, answered, asking, converse, desk, learn_pipeline, opened

import etude
from etude.episodes.episode import Usage
from etude.library.savings import dollars
from etude.store.model_calls import ModelCall


def stats(cli, *options):
    return json.loads(cli("stats", "--json", *options).stdout)


def spend(library, purpose, role, model="openai:gpt-4o", days_ago=0):
    usage, at = Usage(input_tokens=1000, output_tokens=100), time.time() - days_ago * 86400
    library._store.model_calls.add(ModelCall(purpose, role, model, usage, at))


@pytest.mark.slow
def test_savings_are_net_of_detours_prompts_and_learning(cli):
    library = desk('[prices]\nmodel = "openai:gpt-4o"\ninput = 2\noutput = 10')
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
    assert lines["Learning"][1:] == ["-1", "-1,100", "-~$0.0030"]
    assert lines["Detours "][1] == "-~3"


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


@pytest.mark.parametrize(
    ("settings", "rates"),
    [
        ('model = "anthropic:claude-sonnet-4-5"', (3, 0.3, 3.75, 15)),
        ('model = "openai:gpt-4o"', (2.5, 1.25, 2.5, 10)),
        ('model = "openai:gpt-4"', (30, 30, 30, 60)),
        ('model = "openai:gpt-4o"\ncached_input = 1', (2.5, 1, 2.5, 10)),
        ('model = "openai:gpt-4o"\ninput = 2\noutput = 8', (2, 1, 2, 8)),
        ("input = 2\noutput = 8", (2, 0.2, 2, 8)),
        ("input = 2\noutput = 8\ncached_input = 0\ncache_write = 4", (2, 0, 4, 8)),
    ],
)
def test_each_rate_is_the_users_or_else_the_lists(cli, settings, rates):
    converse(desk(f"[prices]\n{settings}"), 1)
    found = stats(cli)
    names = ("input", "cached_input", "cache_write", "output")
    assert [found["price"][name] for name in names] == pytest.approx(rates)
    said = " ".join(found["assumptions"])
    assert ("taken to cost a tenth" in said) == (settings == "input = 2\noutput = 8")
    assert "For 2 of 2 turns, no counts showed what the cache held" in said


@pytest.mark.parametrize("agent", ["", 'model = "openai:gpt-4o-mini"\n'])
def test_the_agents_prices_are_not_another_models(cli, agent):
    spend(opened(f"{agent}[prices]\ninput = 0.1\noutput = 0.1"), "lessons", "learner")
    assert stats(cli)["learning"]["money"] == pytest.approx((1000 * 2.5 + 100 * 10) / 1e6)


def test_etudes_own_calls_are_priced_with_their_cached_tokens(cli):
    usage = Usage(input_tokens=1000, output_tokens=10, cached_tokens=700, cache_write_tokens=200)
    call = ModelCall("lessons", "learner", "anthropic:claude-sonnet-4-5", usage, time.time())
    opened()._store.model_calls.add(call)
    worked = (100 * 3 + 700 * 0.3 + 200 * 3.75 + 10 * 15) / 1e6
    assert stats(cli)["learning"]["money"] == pytest.approx(worked)


def test_audited_turns_are_shown_and_not_taken_off_twice(cli):
    library = desk("[prices]\ninput = 2\noutput = 10")
    converse(library, 1)
    before = stats(cli)
    row = {"skill": NAME, "version": 1, "at": time.time(), "key": "k"}
    row |= {"position": 1, "turns": 2, "input_tokens": 9000}
    with closing(sqlite3.connect(".etude/etude.db")) as db, db:
        marks = ", ".join("?" * len(row))
        db.execute(
            f"INSERT INTO audits ({', '.join(row)}, output_tokens) VALUES ({marks}, 20)",
            list(row.values()),
        )
    found = stats(cli)
    assert found["audits"] == {"turns": 2, "tokens": 9020, "money": pytest.approx(0.002)}
    assert found["net"] == before["net"]
    assert "Audits left 2 turns to the model, worth ~$0.0020" in cli("stats").stdout


def test_a_small_sum_keeps_two_digits():
    sums = [0, 1e-17, 0.0000042, -0.003, 0.049, 0.5, 1234.567]
    shown = ["$0", "$0", "$0.0000042", "-$0.0030", "$0.049", "$0.50", "$1,234.57"]
    assert list(map(dollars, sums)) == shown


def closed(number, attempt="", reply="Done."):
    return [
        *asking(number),
        *answered(f"a{number}{attempt}", "get_ticket", {"id": str(number)}, {"status": "open"}),
        *answered(f"b{number}{attempt}", "close_ticket", {"id": str(number)}, "closed"),
        {"role": "assistant", "content": reply},
    ]


def log_of(*runs):
    lines = (json.dumps({"success": True, "messages": messages}) for messages in runs)
    Path("runs.jsonl").write_text("\n".join(lines))
    return "runs.jsonl"


def forecast(cli, *options):
    return json.loads(cli("forecast", "--json", *options).stdout)


def test_a_forecast_gives_money_and_says_what_it_assumed(cli):
    desk("[prices]\ninput = 2\noutput = 10")
    log = log_of(closed(1), closed(2))
    found = forecast(cli, log)
    assert 0 < found["saved_money"] < found["money"] < 0.005
    assert found["balance"]["audits"]["turns"] == pytest.approx(0.05 * 2)
    printed = cli("forecast", log).stdout
    assert f"~{dollars(found['saved_money'])} of ~{dollars(found['money'])}" in printed
    for assumed in (
        "no token counts",
        "no definitions of tools",
        "no cached counts",
        "audits leave 5%",
    ):
        assert assumed in printed


def test_a_forecast_takes_the_list_price_of_a_model_that_is_named(cli):
    desk()
    log = log_of(closed(1))
    assert forecast(cli, log)["saved_money"] is None
    assert "--model" in cli("forecast", log).stdout
    assert forecast(cli, log, "--model", "openai:gpt-4o")["price"]["input"] == 2.5
    assert "No list price is known for 'my-own'" in cli("forecast", log, "--model", "my-own").stderr


@pytest.mark.parametrize(("agent", "price"), [("", 2), ("openai:gpt-4o", 2), ("openai:o3", 2.5)])
def test_a_forecast_keeps_the_users_prices_unless_they_are_another_models(cli, agent, price):
    desk("[prices]\ninput = 2\noutput = 8\n" + (agent and f'model = "{agent}"'))
    assert forecast(cli, log_of(closed(1)), "--model", "openai:gpt-4o")["price"]["input"] == price


@pytest.mark.parametrize(
    ("limit", "writes"), [("max.id = 9", 2), ("max.id = 1", 1), ("per_hour = 0", 0)]
)
def test_a_forecast_leaves_a_write_past_a_limit_to_the_model(cli, limit, writes):
    desk(f"[limits.close_ticket]\n{limit}")
    assert forecast(cli, log_of(closed(1), closed(2)))["writes"] == writes


def test_a_forecast_says_which_writes_repeat_a_failed_runs(cli):
    desk()
    runs = ({"success": n > 1, "messages": closed(n)} for n in (1, 2, 3))
    Path("runs.jsonl").write_text("\n".join(map(json.dumps, runs)))
    assert "3, of which 1 as in runs that failed" in cli("forecast", "runs.jsonl").stdout


def test_a_forecast_says_what_may_keep_its_savings_from_coming_true(cli):
    desk('[limits.close_ticket]\nper_hour = 1\n[prices]\nmodel = "google:gemini-3-pro-preview"')
    printed = " ".join(cli("forecast", log_of(closed(1))).stdout.split())
    assert "Hourly limits are not applied" in printed and "may refuse calls" in printed


@pytest.mark.parametrize(
    ("runs", "counts"),
    [
        ([closed(1), closed(1)], (1, 3, 2, 1)),
        ([closed(1)[:3], closed(1)[:5], closed(1), closed(1)[:3]], (1, 3, 2, 1)),
        ([closed(1), closed(1, reply="Closed.")], (2, 4, 2, 1)),
        ([closed(1), closed(1, attempt="again", reply="Closed.")], (2, 6, 4, 2)),
    ],
    ids=["a copy", "stages", "a fork", "two attempts"],
)
def test_a_forecast_counts_shared_history_once(cli, runs, counts):
    desk()
    found = forecast(cli, log_of(*runs))
    assert (found["runs"], found["turns"], found["saved_turns"], found["writes"]) == counts
