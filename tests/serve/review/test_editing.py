"""An edit does what the page says, and the page says what keeps a skill from its work."""

import json

import pytest
from reviewing import MARKUP, pay_back
from skill_samples import change, current

import etude
from etude.store.clearances import Clearance
from etude.store.uses import Use

PAGE, EDIT, DECIDE = "/skills/pay-back", "/skills/pay-back/edit", "/skills/pay-back/decide"
RAISED = {"field:price.at_most": "150", "field:price.at_least": "150.01"}


def version(visit):
    return current(visit.library._store, "pay-back").version


def test_a_threshold_is_previewed_and_then_changed_everywhere(paying):
    preview = paying(EDIT).post(EDIT, "preview", **RAISED)
    for fact in (
        "is 150 or less",
        "Replayed on 5 recorded episodes",
        "would differ in 2",
        "Pay back item 140 Beforeescalate(item='140', team='billing', note='Item 140') "
        "Afterpay(item='140', amount=140)",
    ):
        assert fact in preview.text
    assert version(paying) == 1
    assert RAISED.items() <= preview.post(EDIT, "back").forms[EDIT].items()
    saved = preview.post(EDIT, "save")
    assert "You saved your edit as version 2." in saved.text and "disagree" not in saved.text
    assert "would differ in 2" in paying(f"{PAGE}?version=2").text
    assert pay_back(paying.library, 123)[1] == ["pay 123"]
    assert pay_back(paying.library, 151)[1] == ["billing: Item 151"]


@pytest.mark.parametrize(
    ("key", "text", "price", "status", "writes"),
    [
        ("pay.amount.limit", "50", 60, "sold", []),
        ("pay.amount.limit", "60", 60, "sold", ["pay 60"]),
        ("get_item.status.values", "sold，已退回", 60, "已退回", ["pay 60"]),
        ("get_item.status.values", '"lost, or stolen"', 60, "sold", []),
        ("get_item.price.range.at_most", "", 900, "sold", ["billing: Item 900"]),
        (
            "escalate.note.template",
            "{team} 请看 {item}",
            200,
            "sold",
            ["billing: billing 请看 200"],
        ),
        ("escalate.note.template", "", 200, "sold", []),
        ("escalate.team", MARKUP, 200, "sold", [f"{MARKUP}: Item 200"]),
    ],
)
def test_each_kind_of_field_changes_what_runs(paying, key, text, price, status, writes):
    preview = paying(EDIT).post(EDIT, "preview", **{f"field:{key}": text})
    assert "What it does" in preview.text and "img" not in preview.tags
    preview.post(EDIT, "save")
    assert pay_back(paying.library, price, status)[1] == writes


@pytest.mark.parametrize(
    ("key", "text", "cause"),
    [
        ("price.at_most", "150", "out of order: 150 must be less than 111.6"),
        ("price.at_most", "fifty", "low up to (price.at_most): “fifty” must be a number"),
        ("price.at_most", "2030-01-31", "must be two numbers or two dates"),
        ("get_item.price.range.at_least", "600", "get_item, .price: its range is out of order"),
        ("pay.amount.limit", "-5", "must be 0 or more"),
        ("escalate.note.template", "{itm}", "{itm}, which is no slot or argument"),
    ],
)
def test_a_field_that_cannot_be_right_is_given_back(paying, key, text, cause):
    refused = paying(EDIT).save(EDIT, **{f"field:{key}": text})
    assert refused.status == 422 and cause in refused.text
    assert refused.forms[EDIT][f"field:{key}"] == text and version(paying) == 1


def test_fields_that_were_left_alone_do_not_undo_an_edit_of_the_file(paying):
    page = paying(EDIT)
    steps = page.forms[EDIT]["file:pipeline.json"].replace("billing", "legal")
    page.save(EDIT, **RAISED, **{"file:pipeline.json": steps})
    assert pay_back(paying.library, 140)[1] == ["pay 140"]
    assert pay_back(paying.library, 200)[1] == ["legal: Item 200"]


def test_the_preview_shows_both_writes_where_two_branches_would_run(paying):
    page = paying(EDIT)
    steps = json.loads(page.forms[EDIT]["file:pipeline.json"])
    del steps["steps"][1]["when"]
    preview = page.post(EDIT, "preview", **{"file:pipeline.json": json.dumps(steps)})
    assert "Afterpay(item='300', amount=300), then escalate(" in preview.text


def test_a_limit_that_is_changed_in_the_text_alone_is_pointed_out_and_mended(paying):
    page = paying(EDIT)
    text = page.forms[EDIT]["file:SKILL.md"].replace("95.38", "150", 1) + "\nAsk Ann.\n"
    preview = page.post(EDIT, "preview", **{"file:SKILL.md": text})
    assert "Its texts would disagree" in preview.text and "be the same in all" in preview.text
    saved = preview.post(EDIT, "save")
    assert (
        "is 150 or less”, but pipeline.json has “If the price from get_item is 95.38" in saved.text
    )
    assert "disagree" not in saved.save(EDIT).text
    mended = current(paying.library._store, "pay-back").files["SKILL.md"].decode()
    assert mended == text.replace("150", "95.38")


def test_its_hand_backs_are_explained_and_are_no_different_writes(paying):
    watching = etude.Library(read_only=["get_*"], may_write=[])
    for price in (30, 31):
        pay_back(watching, price)
    pay_back(paying.library, 100)
    for path in (PAGE, "/"):
        page = paying(path)
        assert page.text.index("Its write is not allowed") < page.text.index("did not settle")
        assert "name the tool under may_write" in page.text
    examples = [link for link in page.links if link.startswith("/episodes/")]
    assert "Pay back item 31" in paying(examples[0]).text and len(examples) == 3
    assert "5 as recorded, 3 handed back, none with different writes" in paying(PAGE).text


def test_audits_and_a_pause_are_shown(paying, cli):
    store = paying.library._store
    for key, agreement in (("a", "same"), ("b", "same"), ("c", "different")):
        change(store, lambda db, key=key: db.audits.add_turn(key, 1, Use("pay-back", 1), 0))
        store.audits.set_agreement(key, agreement)
    assert "the model made the same writes in 2 of 3" in paying(PAGE).text
    assert "is paused" not in paying("/").text
    cli("pause")
    assert "The library is paused" in paying("/").text


def test_a_strategy_that_stops_its_writes_is_shown_until_it_is_approved(paying):
    library = paying.library
    library.teach("Never pay for a lamp.")
    assert "writes stopped" in paying("/").text and pay_back(library, 30)[1] == []
    assert "Its writes are stopped" in paying("/queue").text
    assert "lets it write again" in paying(EDIT).post(EDIT, "preview", **RAISED).text
    page = paying(PAGE)
    library.teach("Always escalate on a Sunday.")
    assert page.post(DECIDE, "approve").status == 409
    assert "stopped" not in paying(PAGE).post(DECIDE, "approve").text
    assert pay_back(library, 30)[1] == ["pay 30"]


def test_a_private_version_is_shown_until_it_is_approved(paying):
    store = paying.library._store
    change(store, lambda db: db.clearances.save("pay-back", 1, Clearance("one task had “Ann”", 5)))
    assert not (store.folder / "skills/pay-back").exists()
    assert "not in skills/" in paying("/").text
    assert "kept out of skills/ and exports, since one task had “Ann”" in paying("/queue").text
    assert "puts its text in skills/" in paying(EDIT).post(EDIT, "preview", **RAISED).text
    assert "kept out" not in paying(PAGE).post(DECIDE, "approve").text
    assert (store.folder / "skills/pay-back").exists() and "Nothing waits" in paying("/queue").text
