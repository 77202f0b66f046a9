"""Each kind of bug that the benchmark has found, as the one case that shows it."""

import json
import os
from contextlib import suppress
from pathlib import Path

import pytest
from episodes.scripted_logs import ask, assistant, read, result, run, user, write
from skill_samples import write_folder
from sqlalchemy import select, update

import etude
from benchmarks.faults.sample_logs import LOGS
from etude import EtudeError
from etude.episodes.reader import FORMATS
from etude.episodes.results import data_in
from etude.episodes.values import Malformed
from etude.errors import Unavailable
from etude.library.traffic.wire import CHAT
from etude.library.traffic.wire.protocol import callable_functions
from etude.store.schema import episodes

pytestmark = pytest.mark.slow

TEN = {"list": list(range(10))}


@pytest.mark.parametrize("format", FORMATS)
def test_the_fuzzer_starts_from_a_valid_log_of_every_format(format):
    found, report = read(write(LOGS[format]))
    assert (dict(report.files), report.problems) == ({format: 1}, [])
    assert any(episode.calls for episode in found)


def test_a_number_that_no_float_can_hold_is_text():
    huge = "0x" + "f" * 5000
    asked = ask(("c", "f", f"{{'n': {huge}}}"))
    log = write([{"messages": [user("Go"), asked, result("c", f"[Decimal({'9' * 400})]")]}])
    [episode] = etude.read_episodes(log)
    assert episode.calls[0].arguments == {"n": huge}
    assert etude.Library("lib").learn([episode]).episodes == {"new": 1}
    assert data_in(f"[{10**400}, {10**300}, true]") == [str(10**400), 10**300, True]


def test_a_refusal_quotes_only_the_start_of_a_long_value():
    _, report = read(write([run(), {"messages": [assistant("Hi"), {"role": "x" * 9999}]}]))
    assert len(report.problems[0]) < 200 and report.problems[0].endswith("assistant or tool")


def with_pipeline(*steps):
    content = json.dumps({"format": 1, "request": {"wordings": ["Look"]}, "steps": steps})
    library = etude.Library("lib", read_only=["look"], may_write=["pay"])
    library.add(write_folder(Path("look"), files={"pipeline.json": content.encode()}))
    return library


def step(term, tool="look", name="look"):
    return {"name": name, "tool": tool, "arguments": {"at": term}}


def nested(inner, wrap):
    for _ in range(12):
        inner = wrap(inner)
    return inner


@pytest.mark.parametrize(
    ("node", "reason"),
    [
        (nested(step(1), lambda s: {"each": "n", "of": TEN, "steps": [s]}), "100,000 times"),
        (step(nested(1, lambda term: {"each": [TEN, "n", True, term]})), "100,000 times"),
        (step({"multiply": [10**300, 10**300]}), "is not a number"),
        (step({"add": [1e308, 1e308]}), "is not a number"),
        (step({"round": [5, -(10**30)]}), "cannot be rounded"),
    ],
)
def test_a_pipeline_that_computes_too_much_hands_back(node, reason):
    solution = with_pipeline(node).solve("Look", {"look": lambda at: at})
    assert solution.status == "handed_back" and reason in solution.reason


@pytest.mark.parametrize(
    ("node", "cause"),
    [
        (step(10**400), "too large"),
        (step(float("nan")), "not a number"),
        (step(1) | {"amounts": {"at": {"largest": float("inf"), "signs": [1]}}}, "finite"),
        (step("\ud83d"), "half a character"),
    ],
)
def test_a_pipeline_with_an_impossible_value_is_refused(node, cause):
    with pytest.raises(EtudeError, match=rf"pipeline\.json.*{cause}"):
        with_pipeline(node)


@pytest.mark.parametrize(
    ("wire", "fields"),
    [
        (CHAT, {"messages": [user("Go") | {"tool_calls": True}]}),
        (CHAT, {"tool_choice": {"type": "allowed_tools", "tools": 7}}),
    ],
)
def test_a_request_with_a_number_for_a_list_is_malformed(wire, fields):
    with pytest.raises(Malformed, match="should be a list"):
        wire.offer({"messages": [user("Go")], "input": "Go"} | fields)


@pytest.mark.parametrize("tool", [{"type": "function"}, {"input_schema": {"type": "object"}}])
def test_a_tool_with_a_number_for_its_callers_is_malformed(tool):
    with pytest.raises(Malformed, match="should be a list"):
        callable_functions({"tools": [tool | {"name": "get", "allowed_callers": 7}]})


class Killed(BaseException):
    pass


def kill_between_renames(patch, folder):
    """Nothing is tidied up afterwards, as nothing would be after SIGKILL."""
    renaming = os.rename

    def rename(old, new):
        renaming(old, new)
        if Path(old).absolute() == folder.absolute():
            for name in ("rename", "unlink", "rmdir"):
                patch.setattr(os, name, die)
            die()

    def die(*_, **__):
        raise Killed

    patch.setattr(os, "rename", rename)


@pytest.mark.parametrize("place", ["lib/skills", "out"])
def test_a_kill_between_two_renames_keeps_a_skills_own_repository(place):
    def add_and_export(body):
        library = etude.Library("lib")
        library.add(write_folder(Path("refund"), body))
        library.export("out")

    add_and_export("One.")
    folder = Path(place, "refund")
    (folder / ".git").write_text("gitdir: elsewhere")
    with pytest.MonkeyPatch.context() as patch, suppress(Killed):
        kill_between_renames(patch, folder)
        add_and_export("Two.")
    assert not folder.exists()
    add_and_export("Two.")
    assert (folder / ".git").read_text() == "gitdir: elsewhere"
    assert "Two." in (folder / "SKILL.md").read_text()
    assert list(Path(place).iterdir()) == [folder]


@pytest.mark.filterwarnings("ignore:The episode was not stored")
def test_a_library_that_fails_between_two_writes_tells_of_the_first(monkeypatch):
    library, paid = with_pipeline(step(1, "pay", "first"), step(2, "pay", "second")), []

    def away(_work):
        raise Unavailable("The server is away.")

    def pay(at):
        paid.append(at)
        monkeypatch.setattr(library._store, "alongside", away)
        return "paid"

    solution = library.solve("Look", [pay])
    assert (solution.status, solution.reason, paid) == ("handed_back", "The server is away", [1])
    assert solution.messages[-1]["content"] == "paid"
    with pytest.raises(EtudeError, match=r"^The server is away"):
        library.solve("Look", [pay])
    assert paid == [1]


def test_a_flipped_bit_in_an_episode_is_noticed(cli):
    library = etude.Library("lib")
    library.record([user("Go"), assistant("Went")])
    with library._store.writing() as db:
        body = db._connection.scalar(select(episodes.c.body))
        db._connection.execute(update(episodes).values(body=body.replace(b"Went", b"Vent")))
    assert b"Went" in body
    assert "is damaged" in cli("episodes", "export", "--library", "lib").stderr


def test_an_emptied_database_is_not_taken_for_a_new_library():
    etude.Library("lib")._store.backend.close()
    Path("lib/etude.db").write_bytes(b"")
    with pytest.raises(EtudeError, match=r"etude\.db has been emptied\. Restore"):
        etude.Library("lib")
    assert Path("lib/etude.db").read_bytes() == b""


def test_what_a_kill_left_in_the_working_copy_goes_at_the_next_opening():
    etude.Library("lib")
    write_folder(Path("lib/skills/.scratch/new/refund"))
    etude.Library("lib")
    assert list(Path("lib/skills").iterdir()) == []
