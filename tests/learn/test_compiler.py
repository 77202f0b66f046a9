"""Generate a procedure, record it, learn it, and compare behaviour on new inputs."""

import json
import tempfile
from collections import Counter
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from procedures import CHINESE_PEOPLE, PEOPLE, Procedure, World
from runs import assert_no_faults

import etude

pytestmark = pytest.mark.slow

PLAIN = Procedure("crate", "list", "filter", "none", "constant", "json", False, False, False)


def learned(folder, runs):
    log = Path(folder, "runs.jsonl")
    log.write_text("".join(json.dumps(run) + "\n" for run in runs))
    library = etude.Library(Path(folder, "library"), read_only=["get_*"], may_write=["*"])
    library.learn(log)
    assert_no_faults(library)
    return library


def taught(procedure, count=40):
    return [World(procedure, seed).teach() for seed in range(count)]


def outcomes(library, procedure, count=20):
    """Each new task must end in the teacher's writes, in order, or in a hand-back before any."""
    statuses = Counter()
    for seed in range(1000, 1000 + count):
        teacher, pupil = World(procedure, seed, unseen=True), World(procedure, seed, unseen=True)
        teacher.teach()
        solution = library.solve(pupil.request, pupil.tools())
        assert pupil.writes == (teacher.writes if solution.status == "done" else []), pupil.request
        statuses[solution.status] += 1
    return statuses


@settings(max_examples=25)
@given(st.integers(0, 10_000))
def test_a_learned_procedure_behaves_as_its_teacher_does(seed):
    procedure = Procedure.drawn(seed)
    with tempfile.TemporaryDirectory() as folder:
        # A threshold's gap is a rightful hand-back, and by bad luck it can be wide.
        assert outcomes(learned(folder, taught(procedure)), procedure)["done"] >= 14


@pytest.mark.parametrize("chinese", [False, True])
def test_skills_hold_none_of_the_values_that_they_were_learned_from(tmp_path, chinese):
    procedure = replace(PLAIN, source="details", choice="match", value="template", chinese=chinese)
    learned(tmp_path, taught(procedure))
    files = [path for path in (tmp_path / "library/skills").rglob("*") if path.is_file()]
    text = "".join(path.read_text() for path in files)
    records = [record for seed in range(40) for record in World(procedure, seed).records]
    values = {*PEOPLE, *CHINESE_PEOPLE, *(r[key] for r in records for key in ("ref", "label"))}
    assert "accept" in text
    assert [value for value in values if value in text] == []


def test_the_order_of_the_log_changes_nothing(tmp_path):
    runs = taught(replace(PLAIN, source="cursor pages", strays=True, flaky=True))
    pipelines = []
    for name, order in (("forwards", runs), ("backwards", runs[::-1])):
        (tmp_path / name).mkdir()
        learned(tmp_path / name, order)
        found = sorted((tmp_path / name).glob("library/skills/*/pipeline.json"))
        pipelines.append({path.parent.name: path.read_text() for path in found})
    assert pipelines[0]
    assert pipelines[0] == pipelines[1]


def test_a_teacher_that_writes_at_random_is_not_admitted(tmp_path):
    procedure = replace(PLAIN, source="one", choice="each")
    runs = taught(procedure)
    for run in runs[::3]:
        del run["messages"][-3:-1]  # the write and its result
    assert outcomes(learned(tmp_path, runs), procedure) == {"handed_back": 20}
