import json
from dataclasses import replace
from pathlib import Path

import pytest
from reviewing import MARKUP, suggest
from skill_samples import change, current, draft, edit, learn, markdown, synced, write_folder
from sqlalchemy import delete

from etude.lifecycle import curation
from etude.lifecycle.admission import propose
from etude.lifecycle.monitor import suspend
from etude.skills.explanation import in_words
from etude.skills.skill import skill_markdown
from etude.store import schema

MAIN, STEPS = "file:SKILL.md", "file:pipeline.json"


def on_disk(store, name="refund", path="SKILL.md"):
    return (store.folder / "skills" / name / path).read_bytes().decode()


def mine(name="refund"):
    return {MAIN: markdown(name, f"我的 {MARKUP}").decode()}


@pytest.mark.parametrize(("action", "state"), [("approve", "active"), ("reject", "retired")])
def test_a_candidate_is_settled_in_the_database_and_the_working_copy(store, visit, action, state):
    after = visit("/queue").post("/skills/waits/decide", action)
    assert f"waits is {state}, at version 1" in after.text
    assert "/skills/waits/decide" not in after.forms
    assert json.loads(on_disk(store, "waits", ".etude.json"))["state"] == state


@pytest.mark.parametrize(("action", "limit"), [("approve", "35"), ("reject", "20")])
def test_a_proposal_is_settled(store, visit, action, limit):
    after = visit("/queue").post("/skills/refund/decide", action)
    assert f"up to {limit} dollars" in on_disk(store)
    assert current(store).state == "active" and "/skills/refund/decide" not in after.forms


@pytest.mark.slow
def test_retiring_reviving_and_going_back(store, visit):
    target = "/skills/refund/decide"
    visit("/skills/refund?version=2").post(target, "approve")
    assert "/skills/refund/retire" in visit("/skills/refund").links
    retired = visit("/skills/refund/retire").post(target, "retire")
    assert "You retired it. refund is retired" in retired.text
    assert "refund is active, at version 2" in retired.post(target, "approve").text
    assert "at version 1" in visit("/skills/refund?version=1").post(target, "restore").text
    assert "20 dollars" in on_disk(store)


def test_a_suspended_pipeline_is_resumed(store, visit):
    change(store, suspend, "cancel", 1, "its tools changed")
    visit("/queue").post("/skills/cancel/decide", "approve")
    assert current(store, "cancel").state == "active"


@pytest.mark.parametrize(
    ("name", "meanwhile"),
    [
        ("waits", lambda store: learn(store, draft("Something else.", "waits", lacks="new"))),
        ("waits", lambda store: edit(store, name="waits")),
        ("refund", lambda store: suggest(store, "Refund anything.")),
        ("refund", edit),
    ],
)
def test_an_approval_of_an_old_version_is_refused(store, visit, name, meanwhile):
    page = visit("/queue")
    meanwhile(store)
    before = current(store, name)
    refused = page.post(f"/skills/{name}/decide", "approve")
    assert refused.status == 409 and "has changed since" in refused.text
    assert current(store, name) == before


def test_an_edit_is_a_persons_version(store, visit):
    visit("/skills/waits/edit").save("/skills/waits/edit", **mine("waits"))
    skill = current(store, "waits")
    assert (skill.version, skill.author, skill.state) == (2, "person", "candidate")
    assert on_disk(store, "waits") == mine("waits")[MAIN]
    assert learn(store, draft("Anew.", "waits")) == ["proposed"]


def test_an_edited_proposal_is_put_to_use_and_not_proposed_again(store, visit):
    page = visit("/skills/refund/edit?version=2&page=1")
    assert "35 dollars" in page.forms["/skills/refund/edit"][MAIN]
    assert "at version 3" in page.save("/skills/refund/edit", "approve", **mine()).text
    suggest(store, "Refund up to 35 dollars.")
    assert [entry.mark for entry in synced(store).versions.history("refund")] == [None] * 3


def test_saving_changes_only_what_was_typed(library, store, visit):
    windows = b"\xef\xbb\xbf" + markdown("dos", "One \xe2\x80\xae.").replace(b"\n", b"\r\n")
    library.add(write_folder(Path("in", "dos"), files={"SKILL.md": windows, "n.txt": b"\n\nx"}))
    target = "/skills/dos/edit"
    for path in (target, f"{target}?path=n.txt"):
        assert "at version 1" in visit(path).save(target).text
    page = visit(target)
    page.save(target, **{MAIN: page.forms[target][MAIN].replace("One", "Two")})
    assert on_disk(store, "dos").encode() == windows.replace(b"One", b"Two")


@pytest.mark.parametrize("meanwhile", ["edit", "learning", "restart"])
def test_an_edit_of_an_old_version_is_refused_and_given_back(store, visit, meanwhile):
    target = "/skills/refund/edit"
    page = visit(target)
    {
        "edit": lambda: edit(store, b"Theirs.\n"),
        "learning": lambda: learn(store, draft("Theirs.")),
        "restart": visit.restart,
    }[meanwhile]()
    refused = page.save(target, **mine())
    assert refused.status in (409, 422) and "Not saved" in refused.text
    assert ("Theirs." in refused.text) == (meanwhile != "restart")
    assert "我的" not in on_disk(store)
    assert refused.save(target).status == 200
    assert on_disk(store) == mine()[MAIN]


def test_a_refused_edit_does_not_undo_a_change_to_a_file_that_it_left_alone(store, visit):
    target = "/skills/cancel/edit"
    page = visit(target)
    steps = store.folder / "skills/cancel/pipeline.json"
    steps.write_text(steps.read_text().replace("pending", "open"))
    page.save(target, **mine("cancel")).save(target)
    assert '"open"' in on_disk(store, "cancel", "pipeline.json")
    assert "我的" in on_disk(store, "cancel")


def test_an_edit_of_an_erased_skill_is_given_back(store, visit):
    page = visit("/skills/waits/edit")
    change(store, lambda db: db._connection.execute(delete(schema.skills).filter_by(name="waits")))
    refused = page.save("/skills/waits/edit", **mine("waits"))
    assert refused.status == 409 and f"我的 {MARKUP}" in refused.text


@pytest.mark.parametrize(
    ("field", "text", "cause"),
    [
        (STEPS, '{"format": 1,\n"steps": [}', "not valid JSON: Expecting value: line 2"),
        (STEPS, '{"format": 1, "steps": [{"name": "a"}]}', "steps.0.tool: Field required"),
        (MAIN, "---\nname: cancel\n", "front matter never ends"),
        (MAIN, " ", "is empty"),
    ],
)
def test_an_invalid_edit_gets_its_cause(store, visit, field, text, cause):
    target = "/skills/cancel/edit"
    refused = visit(target).save(target, **{field: text})
    assert refused.status == 422 and cause in refused.text
    assert refused.forms[target][field] == text
    assert current(store, "cancel").version == 1


def test_an_unfinished_edit_of_the_folder_is_not_overwritten(store, visit):
    (store.folder / "skills/cancel/pipeline.json").write_text("{")
    refused = visit("/skills/cancel/edit").save("/skills/cancel/edit", **mine("cancel"))
    assert "unfinished edit" in refused.text
    assert on_disk(store, "cancel", "pipeline.json") == "{"


def test_etudes_own_explanation_follows_an_edit_of_the_steps(library, store, visit):
    skill, target = current(store, "cancel"), "/skills/cancel/edit"
    told = skill_markdown("cancel", skill.description, in_words(skill, library._policy.is_write))
    (store.folder / "skills/cancel/SKILL.md").write_bytes(told)
    page = visit(target)
    after = page.save(target, **{STEPS: page.forms[target][STEPS].replace("pending", "x")})
    assert 'is "x"' in on_disk(store, "cancel")
    assert "3 with different writes" in after.text


def test_a_proposed_pipeline_is_replayed_in_the_queue(store, visit):
    skill = current(store, "cancel")
    steps = skill.files["pipeline.json"].replace(b"pending", b"shipped")
    change(
        store, propose, replace(skill, author="a", files={**skill.files, "pipeline.json": steps})
    )
    assert "5 with different writes" in visit("/queue").text


@pytest.mark.parametrize(("action", "state"), [("approve", "retired"), ("reject", "active")])
def test_a_step_of_curation_is_settled(store, visit, action, state):
    trim = curation.Intent("trim", "It was never used.", retired=[current(store, "cancel")])
    change(store, curation.file_plan, [trim])
    page = visit("/queue")
    assert "Retire cancel" in page.text and "It was never used." in page.text
    assert "/steps/1" not in page.post("/steps/1", action).forms
    assert current(store, "cancel").state == state
    assert page.post("/steps/1", action).status == 409


def test_a_merge_retires_what_it_was_shown_to_absorb_even_if_edited(store, visit):
    merged = replace(current(store), version=0, author="curation", files={"SKILL.md": b"Both."})
    merge = curation.Intent("merge", "Alike.", [current(store, "cancel")], merged)
    change(store, curation.file_plan, [merge])
    page = visit("/skills/refund?version=3")
    assert "also retires cancel" in page.text
    wider = replace(merge, retired=[*merge.retired, current(store, "waits")])
    change(store, curation.file_plan, [wider])
    assert page.post("/skills/refund/decide", "approve").status == 409
    visit("/skills/refund/edit?version=3").save("/skills/refund/edit", "approve", **mine())
    assert synced(store).skills.find("cancel").state == "retired" and "我的" in on_disk(store)


def test_a_post_needs_the_token_and_the_same_origin(store, visit):
    page, target = visit("/queue"), "/skills/waits/decide"
    assert page.post(target, "approve", token="假").status == 409
    fields = page.forms[target] | {"action": "approve"}
    foreign = visit.client.post(target, data=fields, headers={"origin": "http://localhost:1"})
    assert foreign.status_code == 403
    assert current(store, "waits").state == "candidate"


def go_back(visit, name, version, button):
    page = visit(f"/skills/{name}?version={version}")
    assert f"Go back to this version, {button}" in page.text
    return page.post(f"/skills/{name}/decide", "restore").text


def test_going_back_restores_the_state_that_the_version_had(store, visit):
    learn(store, draft("Second.", "waits", lacks="it is new"))
    visit("/skills/waits").post("/skills/waits/decide", "approve")
    visit("/skills/waits/edit").save("/skills/waits/edit", **mine("waits"))
    said = go_back(visit, "waits", 2, "and use it")
    assert "You went back to version 2. waits is active, at version 2." in said
    assert "waits is a candidate" in go_back(visit, "waits", 1, "as an unused candidate")
    assert "waits is active" in go_back(visit, "waits", 3, "and use it")


def test_going_back_never_lifts_a_suspension(store, visit):
    visit("/skills/refund?version=2").post("/skills/refund/decide", "approve")
    change(store, suspend, "refund", 2, "it failed")
    assert "Suspended: it failed" in go_back(visit, "refund", 1, "as a suspended skill")
    visit("/skills/refund").post("/skills/refund/decide", "approve")
    assert "Suspended: it failed" in go_back(visit, "refund", 2, "as a suspended skill")


def test_a_proposal_still_waits_when_its_candidate_is_rejected(store, visit):
    suggest(store, "Better.", "waits")
    after = visit("/skills/waits").post("/skills/waits/decide", "reject")
    assert "You rejected version 1. waits is retired" in after.text
    after = visit("/queue").post("/skills/waits/decide", "approve")
    assert "You approved version 2. waits is active, at version 2." in after.text


def test_retiring_asks_first_and_says_what_it_drops(store, visit):
    assert "would be dropped" in visit("/skills/refund/retire").text
    assert current(store).state == "active"
