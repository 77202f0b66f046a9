"""Single steps, in runs that are never alike as wholes. The runs are scripted."""

import random

import pytest
from runs import calls, learned, made, opening, run, states

import etude

REQUEST = "The printer is broken. Get it working."
FAULTS = {"tray": "close_tray", "toner": "shake_toner", "queue": "clear_queue"}
FAULTS |= {"roller": "clean_roller", "cable": "seat_cable", "fuser": "cool_fuser"}


def status(faults):
    return "\n".join(f"{part}: {'bad' if part in faults else 'fine'}" for part in FAULTS)


def repair(seed):
    rng = random.Random(seed)
    faults = sorted(rng.sample(sorted(FAULTS), rng.randint(1, 3)), key=FAULTS.get, reverse=True)
    steps = []
    while faults:
        steps += [("get_status", {}, status(faults)), (FAULTS[faults.pop()], {}, "done")]
    return run(REQUEST, *steps, ("get_status", {}, status([])))


@pytest.fixture(scope="module")
def library(tmp_path_factory):
    return learned(map(repair, range(80)), folder=tmp_path_factory.mktemp("steps"))


def proposed(library, result, request=REQUEST):
    messages = [*opening(request), *calls(("get_status", {}, result))]
    return [call.name for call in library.next_calls(messages) if call.name != "get_status"]


def test_what_a_result_shows_is_fixed_and_checked_again(library):
    assert states(library)["close-tray-step"]["state"] == "active"
    left = ["tray", "queue"]
    fixes = {tool: lambda part=part: left.remove(part) or "done" for part, tool in FAULTS.items()}
    found = made(library, opening(REQUEST), get_status=lambda: status(left), **fixes)
    assert left == []
    assert [name for name, _ in found][::2] == ["get_status"] * 3


def test_a_step_is_left_to_the_model_when_anything_is_new(library):
    assert proposed(library, status(["tray"])) == ["close_tray"]
    assert proposed(library, status(["tray"]) + "\nsmoke: yes") == []
    assert proposed(library, status(["tray"]), f"{REQUEST} Leave the tray open.") == []
    assert proposed(library, status(["tray"]), "What is wrong with the printer?") == []


def test_a_step_is_never_repeated(library):
    stuck = made(library, opening(REQUEST), get_status=status(["tray"]), close_tray="done")
    assert [name for name, _ in stuck].count("close_tray") == 1


@pytest.mark.slow
def test_one_counter_example_is_enough_to_refuse_a_step():
    ignored = run(REQUEST, ("get_status", {}, status(["tray"])))
    library = learned([*map(repair, range(80)), ignored])
    assert proposed(library, status(["tray"])) == []
    assert proposed(library, status(["queue"])) == ["clear_queue"]


@pytest.mark.slow
def test_a_step_waits_when_its_tool_is_described_otherwise():
    def offered(description):
        others = [{"name": name} for name in ("get_status", *FAULTS.values())]
        return [*others, {"name": "close_tray", "description": description}]

    library = etude.Library("library", "none", ["get_*"], ["*"])
    for seed in range(80):
        library.record(repair(seed), success=True, tools=offered("Close the tray."))
    library.learn()
    messages = [*opening(REQUEST), *calls(("get_status", {}, status(["tray"])))]
    assert library.next_calls(messages, offered("Close the tray."))[0].name == "close_tray"
    assert library.next_calls(messages, offered("Close the tray, if the user agrees.")) == []
