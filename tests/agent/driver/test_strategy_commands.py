import io
import json
import runpy
from pathlib import Path

import pytest

from benchmarks import strategies as benchmark

REFUND = "When a customer asks for a refund, ask for the order number."


def typed(monkeypatch, content):
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(content), encoding="utf-8"))


@pytest.mark.slow
def test_teach_shows_the_parts_and_why_gives_reasons(cli):
    assert "when  a customer asks for a refund" in cli("teach", REFUND).stdout
    cli("teach", "When a customer asks for an invoice, email it.")
    rulings = json.loads(cli("why", "I want my money back", "--json").stdout)["rulings"]
    assert [ruling["outcome"] for ruling in rulings] == ["active", "not triggered"]
    assert "is needed" in cli("why", "How far is the nearest shop?").stdout
    assert "No turn" in cli("why").stderr


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_of_strategies_is_taught_from_a_pipe(cli, monkeypatch, encoding):
    typed(monkeypatch, f"{REFUND}\r\n\r\n当客户生气时，先道歉。\r\n".encode(encoding))
    taught = json.loads(cli("teach", "-", "--json").stdout)
    assert [one["words"] for one in taught] == [REFUND, "当客户生气时，先道歉。"]


def test_mistakes_get_advice(cli):
    assert "is empty" in cli("teach", " ").stderr
    assert not Path(".etude").exists()
    assert "No model is set" in cli("plan", "win funding").stderr
    assert "needs a model" in cli("teach", "--watch", "calls.jsonl").stderr


@pytest.mark.slow
def test_a_chat_changes_once_it_is_taught(cli, scripted, monkeypatch):
    scripted.on("chat", "Sure.", "Which order?")
    Path(".etude").mkdir()
    Path(".etude", "etude.toml").write_text("[learning]\nfacts = false\n")
    typed(
        monkeypatch, f"A refund, please\n/teach\n/teach {REFUND}\nI want a refund\n/why\n".encode()
    )
    done = cli("chat", "--model", scripted.name)
    assert "is empty" in done.stdout and "Which order?" in done.stdout
    before, after = scripted.asked("chat")
    assert REFUND not in before.system and REFUND in after.system and "Sure." in after.text
    assert "Message: I want a refund" in cli("why").stdout


def test_with_no_model_a_chat_shows_the_advice(cli, monkeypatch):
    sentence = "When asked for a discount, if they are a member, give 10%."
    typed(monkeypatch, f"/teach {sentence}\nAny discount?\nyes\n/quit\n".encode())
    assert f"- {sentence}" in cli("chat").stdout.partition("Are they a member?")[2]


@pytest.mark.parametrize(
    ("example", "shown"),
    [
        ("sales", ["Are they a student?", "offer the annual plan", "  - To calm someone"]),
        ("problem", ["- To fix a slow website", "- To diagnose a fault"]),
        ("document", ["What is the audience?", '"new nurses"', '"## Daily use" has 61 words']),
    ],
)
def test_the_examples_run(example, shown, capsys):
    runpy.run_module(f"examples.strategies.{example}")
    output = capsys.readouterr().out
    assert [text for text in shown if text not in output] == []


def test_the_benchmarks_cases_are_enough_and_apart_from_those_for_tuning():
    strategies, cases = benchmark.read_cases("held_out")
    assert len(set(strategies)) >= 200 and sum(map(bool, cases.values())) >= 40
    assert cases.keys().isdisjoint(benchmark.read_cases("development")[1])
