import json
from pathlib import Path

import pytest
from recall.shelf import ENGLISH, library_of, write_skill


def conversation(task, answer):
    messages = [{"role": "user", "content": task}, {"role": "assistant", "content": answer}]
    return json.dumps({"messages": messages}) + "\n"


def test_skills_as_a_table_and_as_json(cli):
    library = library_of(ENGLISH)
    assert cli("recall", "split", "a", "PDF").stdout.splitlines()[1].startswith("merge-pdfs")
    (match,) = library.recall("split a PDF")
    assert json.loads(cli("recall", "split a PDF", "--json").stdout) == [vars(match)]
    assert cli("recall", "sourdough").stdout == "No active skill is relevant.\n"
    assert cli("recall", "", "--json").stdout == "[]\n"


def test_it_says_when_other_scopes_were_not_searched(cli):
    library_of({}).add(write_skill("prune", "Prune roses."), scope={"project": "my garden"})
    assert "--scope 'project=my garden'" in cli("recall", "roses").stdout
    assert "prune" in cli("recall", "roses", "--scope", "project=my garden").stdout


@pytest.mark.slow
def test_episodes_are_found_by_task_and_by_what_happened(cli):
    def tasks(*arguments):
        found = json.loads(cli("recall", "--episodes", "--json", *arguments).stdout)
        return [episode["task"] for episode in found]

    library = library_of({})
    Path("log.jsonl").write_text(
        conversation("Cancel my order", "Cancelled #W1.") + conversation("Change my address", "OK.")
    )
    library.learn("log.jsonl")
    Path("own.jsonl").write_text(conversation("Cancel both orders", "Done."))
    library.learn("own.jsonl", scope={"user": "42"})
    assert tasks("cancelling an order") == tasks("#W1") == ["Cancel my order"]
    assert len(tasks("cancelling an order", "--scope", "user=42")) == 2
    assert tasks("sourdough") == []
