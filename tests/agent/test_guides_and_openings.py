"""The agent with a person's skills: guides with scripts, and pipelines that leave things open."""

import json
from pathlib import Path

import pytest
from scripted_model import call

import etude

ECHO = "import sys\nprint(sys.argv[1:])\n"
ANGRY, CALM = ({"open": [f"the customer is {mood}"]} for mood in ("angry", "calm"))
TICKET = {"ticket": {"slot": ["ticket"]}}
TRIAGE = {
    "format": 1,
    "request": {
        "wordings": ["Triage {ticket}: {note}"],
        "slots": {
            "ticket": {"kinds": ["code"], "marks": "-"},
            "note": {"kinds": ["word"], "longest": 9, "is_prose": True},
        },
    },
    "steps": [
        {"name": "get_ticket", "tool": "get_ticket", "arguments": TICKET},
        {
            "name": "page",
            "tool": "page",
            "when": ANGRY,
            "arguments": TICKET | {"topic": {"open": ["what is broken"]}},
        },
        {"name": "close", "tool": "close", "when": CALM, "arguments": TICKET},
    ],
}
TASK = "Triage T-7: their card reader is dead"


def library_with(scripted, name, files, may_write=("*",)):
    files = {"SKILL.md": f"---\nname: {name}\ndescription: How to {name}.\n---\nSteps.\n"} | files
    for path, text in files.items():
        Path(name, path).parent.mkdir(parents=True, exist_ok=True)
        Path(name, path).write_text(text)
    library = etude.Library("library", scripted.name, ["get_*"], may_write)
    library.add(name)
    return library


@pytest.mark.slow
def test_a_guide_is_listed_read_and_its_script_run_with_no_shell(scripted):
    library = library_with(scripted, "echo", {"scripts/echo.py": ECHO})
    run = call("skill_run", name="echo", script="scripts/echo.py", arguments=["a; b", "$HOME"])
    scripted.on("act", call("skill_view", name="echo"), run, "Echoed.")
    assert library.solve("Echo with scripts/echo.py, given $HOME", []).status == "done"
    last = scripted.requests[-1]
    assert "- echo: How to echo." in last.data["skills"]
    assert set(last.tools) == {"skill_view", "skill_search", "skill_manage", "skill_run"}
    assert "Steps." in last.results[0]
    assert last.results[1].strip() == "['a; b', '$HOME']"


def test_running_a_script_is_a_write(scripted):
    library = library_with(scripted, "echo", {"scripts/echo.py": ECHO}, may_write=[])
    run = call("skill_run", name="echo", script="scripts/echo.py")
    scripted.on("act", call("skill_view", name="echo"), run)
    solution = library.solve("Echo something", [])
    assert (solution.status, [one.name for one in solution.episode.calls]) == (
        "handed_back",
        ["skill_view"],
    )


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "script"), [("own", "x.py"), ("echo", "x.py"), ("echo", "../own/x.py")]
)
def test_a_script_that_the_agent_wrote_is_not_run(scripted, name, script):
    library = library_with(scripted, "echo", {"scripts/echo.py": ECHO})
    code = "open('ran', 'w')"
    scripted.on(
        "act",
        call("skill_manage", action="create", name="own", description="Mine.", content="Mine."),
        call("skill_manage", action="edit", name="own", path="x.py", content=code),
        call("skill_manage", action="edit", name="echo", path="x.py", content=code),
        call("skill_run", name=name, script=script),
        "It would not run.",
    )
    library.solve(f"Echo with {name} {script}", [])
    assert scripted.requests[-1].results[-1].startswith("Error")
    assert not Path("ran").exists()


@pytest.fixture
def triage(scripted):
    library, made = library_with(scripted, "triage", {"pipeline.json": json.dumps(TRIAGE)}), []
    tools = {
        "get_ticket": lambda ticket: {"text": "This is outrageous!"},
        "page": lambda **given: made.append(("page", given)),
        "close": lambda **given: made.append(("close", given)),
    }
    return lambda: (library.solve(TASK, tools), made)


def test_the_model_picks_one_edge_and_copies_one_value(scripted, triage):
    scripted.on("choose", {"edge": "A"})
    scripted.on("fill", {"value": "Card reader"})
    solution, made = triage()
    assert (solution.status, solution.model_calls) == ("done", 2)
    assert made == [("page", {"ticket": "T-7", "topic": "card reader"})]
    data = scripted.requests[0].data
    assert "outrageous" in data["so_far"]
    assert data["edges"].splitlines()[1] == "B: if the customer is calm, call close"


@pytest.mark.parametrize(("edge", "value"), [("cannot tell", None), ("A", "payment terminal")])
def test_a_doubt_or_an_invented_value_leaves_the_pipeline(scripted, triage, edge, value):
    scripted.on("choose", {"edge": edge})
    scripted.on("fill", *[{"value": value}] * bool(value))
    scripted.on("act", "I will ask.")
    assert triage()[1] == []
    assert "A learned procedure for this stopped" in scripted.requests[-1].text


def test_with_no_model_what_is_open_is_a_hand_back(scripted, triage):
    tools = dict.fromkeys(("get_ticket", "page", "close"), lambda **given: "ok")
    solution = etude.Library("library", None, ["get_*"], ["*"]).solve(TASK, tools)
    assert (solution.status, solution.reason) == ("handed_back", "the customer is angry")
