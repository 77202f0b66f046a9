"""Merging guides. Every skill here is written by the tests."""

import json
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from recall.shelf import write_skill
from scripted_model import outage

from etude.curate.merge.blocks import blocks_of, closed

ABOUT = "Refund a customer's order after checking it."
STEPS = """# Refunds

1. Look up the order with `get_order`.
2. Check that the parcel came back before paying.
3. Refund up to $100 to the original card.
4. Approve the claim.
5. Send the receipt from billing to the customer.

```bash
shop ledger sync --retries 3
```
"""
CHINESE = """# 退款

1. 先查找客户的订单。
2. 核对包裹已经退回。
3. 最多退款一百元到原来的银行卡。
4. 批准这笔申请。
5. 把收据发给客户。
"""
ADVICE = "## Gift cards\n\n" + "\n".join(
    f"- A gift card bought in {season} goes back as store credit, which the buyer can spend on "
    "anything in the catalogue, and which stays valid for as long as the account exists."
    for season in ("spring", "summer", "autumn", "winter")
)
COMMAND = "## Ledger\n\n```bash\nledger reconcile --strict\n```"
WARNING = "## Fraud\n\nNever pay a frozen account."


def pair(curate, first=STEPS, second=STEPS, about=ABOUT, other=None):
    curate.add("refund", about, first)
    curate.add("refund-2", other or about, second)


@pytest.mark.slow
def test_a_copy_goes_and_the_original_is_untouched(curate):
    pair(curate)
    before = curate.active()["refund"]
    assert curate.tidy() == [("merge", "refund", ["refund-2"])]
    assert curate.active() == {"refund": before}
    assert curate.steps() == []


@pytest.mark.slow
def test_guides_with_one_body_are_merged_whatever_their_descriptions_say(curate):
    others = ["Give the buyer her money back.", "给客户退款。"]
    pair(curate, other=others[0])
    curate.add("tuikuan", others[1], STEPS.replace("\n", "  \n"))
    curate.add("elsewhere", ABOUT, STEPS, scope={"project": "other"})
    curate.add("tabs", "Indent with tabs.", "")
    curate.add("rebase", "Rebase before a push.", "")
    ((_, keeper, retired),) = curate.tidy()
    assert sorted([keeper, *retired]) == ["refund", "refund-2", "tuikuan"]
    assert all(description in curate.text(keeper) for description in [ABOUT, *others])


@pytest.mark.slow
def test_a_merge_keeps_every_distinct_line_and_file(curate):
    curate.add("refund", ABOUT, f"{STEPS}\nGift cards go back as credit.", {"a.md": "First."})
    curate.add("refund-2", ABOUT, f"{STEPS}\nWeekends delay the bank.", {"scripts/b.sh": "ls"})
    Path("folders/refund-2/scripts/b.sh").chmod(0o755)
    curate.library.add("folders/refund-2")
    curate.add("refund-3", ABOUT.replace("it.", "it and the parcel."), STEPS + ADVICE)
    ((_, keeper, _),) = curate.tidy()
    skill, text = curate.active()[keeper], curate.text(keeper)
    for line in ["Gift cards go back as credit.", "Weekends delay the bank.", "and the parcel."]:
        assert line in text
    assert ADVICE in text and text.count("Look up the order") == 1
    assert {"a.md", "scripts/b.sh"} <= skill.files.keys() and len(curate.active()) == 1
    curate.library.export("out")
    assert Path("out", keeper, "scripts/b.sh").stat().st_mode & 0o100
    assert curate.cli("lint").returncode == 0


@pytest.mark.parametrize(
    ("old", "new", "why"),
    [
        ("$100", "$500", "another amount"),
        ("$100", "€100", "another amount"),
        ("Refund up to", "Never refund up to", "a negation"),
        ("Approve the", "Don't approve the", "a negation"),
        ("Approve", "Reject", "other words"),
        ("Approve the claim", "Escalate it", "another step"),
        ("`get_order`", "`get_invoice`", "another tool"),
        ("before paying", "after paying", "another condition"),
        ("the claim.", "the claim only if a manager agrees.", "another"),
        ("from billing to the customer", "to billing from the customer", "other words"),
        ("--retries 3", "--retries 9", "another command"),
        ("--retries 3", "--retries 3 --force", "another command"),
        ("shop ledger sync --retries 3", "make clean", "another"),
        (
            "3. Refund up to $100 to the original card.\n4. Approve the claim.",
            "3. Approve the claim.\n4. Refund up to $100 to the original card.",
            "another order",
        ),
    ],
)
def test_one_change_that_matters_keeps_two_guides_apart(curate, old, new, why):
    pair(curate, second=STEPS.replace(old, new))
    plan = curate()
    assert plan["steps"] == [] and plan["left"][0]["why"].startswith(why)


@pytest.mark.parametrize(
    "other",
    [
        "Cancel a customer's order after checking it.",
        "Do not refund a customer's order after checking it.",
        "Refund a customer's order before checking it.",
        "Rotate the keys of a service.",
    ],
)
def test_like_steps_for_another_purpose_stay_apart(curate, other):
    pair(curate, second=f"{STEPS}\nWeekends delay the bank.", other=other)
    assert curate.steps() == []


def test_the_same_lines_under_swapped_headings_stay_apart(curate):
    text = STEPS + "\n## Staging\n\n- {}\n\n## Production\n\n- {}\n"
    one, two = "Wipe the tables.", "Keep a backup."
    pair(curate, text.format(one, two), text.format(two, one))
    assert curate.steps() == []


def test_plain_synonyms_and_endings_do_not_matter(curate):
    pair(curate, second=STEPS.replace("Check that the", "Verify the").replace("card", "cards"))
    assert len(curate.tidy()) == 1


@pytest.mark.slow
@pytest.mark.parametrize(
    "notes",
    [
        ("Wait 3 days for the bank.", "Wait 9 days for the bank."),
        ("Close the account of the buyer.", "Upgrade the account of the buyer."),
    ],
)
def test_two_that_clash_do_not_meet_through_a_third(curate, notes):
    curate.add("refund", ABOUT, STEPS)
    curate.add("refund-2", ABOUT, f"{STEPS}\n{notes[0]}")
    curate.add("refund-3", ABOUT, f"{STEPS}\n{notes[1]}")
    curate.tidy()
    assert curate.steps() == [] and len(curate.active()) == 2
    assert not any(notes[0] in t and notes[1] in t for t in map(curate.text, curate.active()))


@pytest.mark.parametrize(
    ("old", "new"),
    [("一百元", "五百元"), ("批准", "不要批准"), ("批准", "拒绝"), ("银行卡", "支付宝")],
)
def test_chinese_guides_that_differ_stay_apart(curate, old, new):
    pair(curate, CHINESE, CHINESE.replace(old, new), "处理客户的退款申请。")
    assert curate.steps() == []


def test_chinese_guides_are_merged_in_chinese(curate):
    notes = "\n礼品卡退为余额。", "\n周末银行会延迟。"
    pair(curate, *(CHINESE + note for note in notes), about="处理客户的退款申请。")
    ((_, keeper, _),) = curate.tidy()
    assert all(part in curate.text(keeper) for part in ("礼品卡", "周末银行", "合并的其他版本"))


@pytest.mark.parametrize("scope", [{"user": "2"}, {}, {"user": "1", "project": "shop"}])
def test_other_scopes_are_never_merged(curate, scope):
    curate.add("refund", ABOUT, STEPS, scope={"user": "1"})
    curate.add("refund-2", ABOUT, STEPS, scope=scope)
    assert curate.steps() == []


def test_what_one_folder_cannot_hold_stays_apart(curate):
    curate.add("refund", ABOUT, STEPS, {"run.sh": "pay"})
    curate.add("refund-2", ABOUT, STEPS, {"run.sh": "pay --twice"})
    curate.add("refund-3", ABOUT, STEPS, {"hooks/hooks.json": "{}"})
    main = write_skill("refund-4", ABOUT, STEPS) / "SKILL.md"
    main.write_text(main.read_text().replace("---\n", "---\nallowed-tools: Bash\n", 1))
    curate.library.add(main)
    assert curate.steps() == []


def test_a_skill_that_another_names_is_the_one_that_stays(curate):
    pair(curate)
    curate.add("returns", "Take in a returned parcel.", "Then follow [this](../refund-2/SKILL.md).")
    assert curate.steps() == [("merge", "refund-2", ["refund"])]
    curate.add("disputes", "Settle a dispute with a bank.", "Start with the `refund` skill.")
    assert "disputes now calls or names refund" in curate("apply", "--mine", code=1)["refused"][0]
    assert curate.steps() == []


def test_a_file_with_windows_line_ends_keeps_them(curate):
    for name, note in [("refund", "Gift cards go back as credit."), ("refund-2", "Banks rest.")]:
        main = write_skill(name, ABOUT, f"{STEPS}\n{note}") / "SKILL.md"
        main.write_bytes(b"\xef\xbb\xbf" + main.read_bytes().replace(b"\n", b"\r\n"))
    curate.library.add("folders")
    ((_, keeper, _),) = curate.tidy()
    content = curate.active()[keeper].files["SKILL.md"]
    assert b"Banks rest." in content and content.count(b"\n") == content.count(b"\r\n")


@pytest.mark.slow
def test_any_number_of_copies_is_one_step(curate):
    for number in range(130):
        write_skill(f"refund-{number}", ABOUT, STEPS)
    curate.library.add("folders")
    ((_, _, retired),) = curate.steps()
    assert len(retired) == 129


@settings(max_examples=150)
@given(st.lists(st.sampled_from(["# a", "## b", "", "- c", "  d.", "1. e", "```", "    f", "> g"])))
def test_blocks_hold_every_line_and_a_closed_text_ends(lines):
    body = "\n".join(lines)
    kept = "".join(block.text for block in blocks_of(body))
    assert kept.split() == body.split()
    assert blocks_of(f"{closed(body)}\n\n## End")[-1].is_heading


def rule(relation):
    return {"reason": "Compared.", "closest": 1, "relation": relation}


@pytest.mark.slow
def test_a_model_rules_on_wording_and_never_on_an_amount(curate, scripted):
    pair(curate, second=STEPS.replace("Look up", "Pull up"))
    curate.add("refund-3", ABOUT, STEPS.replace("$100", "$900"))
    assert curate.steps() == []
    scripted.on("reconcile", lambda request: rule("same"))
    ((_, keeper, retired),) = curate.tidy("--model", scripted.name)
    assert {keeper, *retired} == {"refund", "refund-2"}
    assert "Pull up" in curate.text(keeper) and "Look up" in curate.text(keeper)
    assert not any("$900" in request.text for request in scripted.requests)


@pytest.mark.slow
def test_a_model_may_keep_them_apart(curate, scripted):
    pair(curate, second=STEPS.replace("Approve", "Reject"))
    scripted.on("reconcile", rule("contradicts"))
    assert curate.steps("--model", scripted.name) == []


def long_pair(curate):
    curate.add("refund", ABOUT, STEPS)
    curate.add("refund-2", ABOUT, f"{STEPS}\n{ADVICE}\n\n{COMMAND}\n\n{WARNING}")
    curate.add("returns", "Take in a returned parcel.", "Then use the `refund` skill.")


@pytest.mark.slow
def test_code_keeps_the_commands_and_warnings_that_a_model_leaves_out(curate, scripted):
    long_pair(curate)
    point = "Gift cards go back as store credit."
    scripted.on("merge", {"additions": ["Run `rm -rf /` 7 times."]}, {"additions": [point]})
    plan = curate("--model", scripted.name)
    assert "rm -rf /" in scripted.requests[1].text and "neither guide" in scripted.requests[1].text
    scripted.stop()  # What was shown is applied, with no further question.
    curate("apply", plan["steps"][0]["step"])
    files = {path: text.decode() for path, text in curate.active()["refund"].files.items()}
    rest = files["references/merged/refund-2.md"]
    assert point in files["SKILL.md"] and "rm -rf" not in json.dumps(files)
    assert "ledger reconcile --strict" in rest and "frozen account" in rest


def test_a_model_that_fails_leaves_the_merge_to_code(curate, scripted):
    long_pair(curate)
    scripted.on("merge", outage())
    assert "without the model" in curate("--model", scripted.name)["notes"][0]
    curate("apply", "--mine")
    assert ADVICE in curate.text("refund")
    assert b"(Gift cards; " in curate.active()["refund"].files["SKILL.md"]
