"""A pipeline is checked for references, types and order, however it comes in."""

import json
import shutil
from dataclasses import replace
from pathlib import Path
from zipfile import ZipFile

import pytest
from reviewing import PAY_BACK, pay_back, paying_library
from runs import assert_no_faults
from skill_samples import change, current, write_folder

import etude
from etude.lifecycle.fields import fields_of, texts_with
from etude.skills.pipeline import parse_pipeline
from etude.skills.pipeline_faults import faults_in

NAMED = '{"threshold": ["price"]}'
TEXT = json.dumps(PAY_BACK)
FORMAT_1 = json.dumps({k: v for k, v in PAY_BACK.items() if k != "thresholds"} | {"format": 1})
FORMAT_1 = FORMAT_1.replace(NAMED, "95.38, 111.6")
STEPS = Path(".etude/skills/pay-back/pipeline.json")
ROWS = {"result": ["read"]}
ROW = {"item": ["row"]}


def faults(*steps, **more):
    data = {"format": 2, "steps": [{"name": "read", "tool": "read"}, *steps], **more}
    return [str(fault) for fault in faults_in(parse_pipeline(json.dumps(data).encode(), "p"))]


def write(name="w", when=True, **arguments):
    return {"name": name, "tool": "write", "when": when, "arguments": arguments}


@pytest.mark.parametrize(
    ("term", "cause"),
    [
        ({"only": [ROWS, "row", {"present": [{"item": ["rw"]}]}]}, "no item named 'rw', but 'row'"),
        ({"only": [ROW, "row", True]}, "no item named 'row' here"),
        ({"result": ["w"]}, "'w' comes later"),
        ({"rounds": ["row"]}, "no loop named 'row'"),
        ({"above": [ROWS, None, 5]}, "the bound null is not a number"),
        ({"above": [ROWS, "ten", 50]}, 'the bound "ten" is not a number'),
        ({"above": [ROWS, 150, 111.6]}, "out of order"),
        ({"above": [ROWS, "2030-02-01", "2030-01-01"]}, "out of order"),
        ({"less": [ROWS, "fifty"]}, '"fifty" stands where it needs a number or date'),
        ({"add": [ROWS, {"list": [1]}]}, "what 'list' gives stands where it needs a number"),
        ({"and": [True, "false"]}, '"false" stands where it needs a condition'),
        ({"one_of": [ROWS, "new", {"list": []}]}, '"new" stands where it needs a list'),
        ({"one_of": [ROWS, {"list": ["New"]}, {"list": ["new"]}]}, "both as yes and as no"),
        ({"object": ["a", 1, "b"]}, "a value for each key"),
    ],
)
def test_a_faulty_term_is_named_with_its_place(term, cause):
    [fault] = faults(write(x=term))
    assert fault.startswith("step w, argument x: ") and cause in fault


def test_names_are_known_only_where_they_have_a_value():
    inner = {"result": ["inner"]}
    loop = {"each": "row", "of": ROWS, "steps": [write("inner", x=ROW)], "until": inner}
    paged = write("paged") | {"again": {"when": {"result": ["paged"]}, "most_seen": 2}}
    assert faults(loop, paged, write(x={"rounds": ["row"]}), answer={"result": ["w"]}) == []
    assert faults(loop, write(when=inner, x=ROW), answer={"result": ["nobody"]}) == [
        "step w, when: 'inner' comes later, or is inside a loop, so it has no result here",
        "step w, argument x: there is no item named 'row' here",
        "answer: there is no step named 'nobody' here",
    ]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ("95.38", "150", "price: the bounds are out of order"),
        ('["pay"]', '["paid"]', "answer: there is no step named 'paid', but 'pay'"),
        (NAMED, "150, 151", "stand in 3 places, and only some became 150 and 151"),
        (NAMED, "150, 150", "150 must be less than 150"),
    ],
)
def test_a_faulty_edit_in_the_working_copy_is_not_used(engine, caplog, old, new, cause):
    paying_library()
    STEPS.write_text(TEXT.replace(old, new, 1))
    assert pay_back(etude.Library(None, None, ["get_*"], ["*"]), 123)[1] == ["billing: Item 123"]
    assert cause in caplog.text


def test_the_copies_of_a_threshold_in_format_1_change_together_or_not_at_all(caplog):
    library = paying_library(json.loads(FORMAT_1))
    STEPS.write_text(FORMAT_1.replace("95.38, 111.6", "150, 151", 1))
    assert current(library._store, "pay-back").version == 1 and "only some became" in caplog.text
    skill = current(library._store, "pay-back")
    STEPS.write_text(
        texts_with(skill, {"price.at_most": "150", "price.at_least": "151"})[STEPS.name]
    )
    assert current(library._store, "pay-back").version == 2
    assert pay_back(library, 123)[1] == ["pay 123"]


def test_a_faulty_pipeline_is_not_added():
    steps = TEXT.replace('["pay"]', '["paid"]').encode()
    with pytest.raises(etude.EtudeError, match="no step named 'paid'"):
        etude.Library().add(write_folder(Path("in", "new"), files={"pipeline.json": steps}))


def store_unchecked(db, text):
    skill, head = db.skills.find("pay-back"), db.versions.head("pay-back")
    files = {**skill.files, "pipeline.json": text.encode()}
    edit = db.versions.add(replace(skill, files=files, author="person", evidence=None), "edit")
    db.versions.move_head(head, replace(head, version=edit.version))


@pytest.mark.parametrize(
    ("old", "new", "writes"),
    [("95.38,", "150,", []), ('["pay"]', '["paid"]', ["billing: Item 123"])],
)
def test_a_fault_that_an_older_etude_stored_opens_and_makes_no_wrong_write(cli, old, new, writes):
    library = paying_library()
    change(library._store, store_unchecked, FORMAT_1.replace(old, new, 1))
    shutil.copy(STEPS, "copy"), shutil.copy("copy", STEPS)
    assert pay_back(etude.Library(None, None, ["get_*"], ["*"]), 123)[1] == writes
    assert "pipeline.json has a fault" in cli("show", "pay-back").stdout
    found = cli("lint")
    assert found.returncode == 1 and "unreadable" not in found.stdout
    assert cli("check").returncode == 0


def test_each_pipeline_of_each_released_format_passes(pytestconfig):
    found = []
    for path in (pytestconfig.rootpath / "tests/faults/formats").glob("*.zip"):
        with ZipFile(path) as archive:
            names = [name for name in archive.namelist() if name.endswith("pipeline.json")]
            found += [parse_pipeline(archive.read(name), name) for name in names]
    assert len(found) > 2 and [fault for one in found for fault in faults_in(one)] == []


@pytest.mark.slow
def test_the_demos_pipelines_pass_and_each_field_reads_back_its_own_text(demo_shop):
    library = etude.Library()
    assert_no_faults(library)
    fields = [field for s in library._store.skills.load() for field in fields_of(s)]
    assert len(fields) > 20
    for field in fields:
        field.parse(field.text)
