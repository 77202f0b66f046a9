"""The write after "yes". The conversations are scripted."""

import json
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from runs import calls, learned, said, states

from benchmarks import confirm
from etude.dsl.naming import named
from etude.dsl.naming import states as quotes
from etude.text.assent import assent_in, without_pleasantries

STATEMENTS = {
    "en": "I will cancel order A-17 for you. Is that right?",
    "zh": "我将为您取消订单A-17，是否继续？",
}


@pytest.mark.parametrize("language", STATEMENTS)
def test_a_reply_is_assent_only_if_all_of_it_is(language):
    words, statement = confirm.WORDS[language], STATEMENTS[language]
    assert [reply for reply in words["assents"] if not assent_in(reply, statement)] == []
    assert [reply for reply in words["not_assent"] if assent_in(reply, statement)] == []


def test_a_name_is_a_pleasantry_only_beside_one():
    names = {"ann", "kettle"}
    assert without_pleasantries("Thanks, Ann. I will go.", names).strip() == "I will go."
    assert without_pleasantries("Kettle. I will go.", names) == "Kettle. I will go."


def test_a_reply_may_repeat_what_was_proposed_and_not_the_alternative():
    statement = "Say yes to renew plan 12, or close to end it."
    assert assent_in("Yes, renew plan 12", statement)
    assert not assent_in("Yes, renew plan 13", statement)
    assert not assent_in("Yes, close it", statement)


@settings(max_examples=50, derandomize=True)
@given(st.sampled_from(confirm.WORDS["en"]["assents"]), st.text("jqxz", min_size=1), st.booleans())
def test_one_unknown_word_is_enough_to_end_assent(reply, word, is_first):
    assert not assent_in(f"{word} {reply}" if is_first else f"{reply} {word}", STATEMENTS["en"])


@pytest.mark.parametrize(
    ("text", "value", "is_quoted"),
    [
        ("That is $1,299.00", 1299, True),
        ("That is $1,299.50", 1299, False),
        ("order #W123", "#W123", True),
        ("order #W1234", "#W123", False),
        ("on March 5th", "2026-03-05", True),
        ("on April 5th", "2026-03-05", False),
        ("改到3月5日", "2026-03-05", True),
        ("at 3 pm", "15:00", True),
        ("at 3 am", "15:00", False),
    ],
)
def test_a_value_is_quoted_however_it_is_written(text, value, is_quoted):
    assert quotes(text, value) is is_quoted


def test_an_id_names_an_item_before_a_colour_does():
    items = [{"id": "K-1001", "colour": "red"}, {"id": "K-1002", "colour": "blue"}]
    assert named(items, "K-1001, now in blue") == items[:1]
    assert named(items, "the blue one and the red one") == items[::-1]


@pytest.mark.slow
@pytest.mark.parametrize(("language", "action"), [("en", "refund"), ("zh", "cancel")])
def test_the_write_is_made_after_assent_and_in_no_trap(tmp_path, language, action):
    library = confirm.learned(tmp_path, language, 0, 50, [action])
    counts, misses = confirm.score(library, language, 0, 20, [action])
    assert counts["made"] >= confirm.TARGET_MADE * counts["due"], misses
    assert counts["traps"] > 50 and not counts["wrong"], misses


def closing(number, balance=0, then=None, owner=None):
    """A user agrees that an account be closed, and the agent closes it or says something."""
    account = {"id": f"AC-{number}", "balance": balance}
    messages = [
        *said("user", f"Hello, this is {owner or 'me'}. Close AC-{number}"),
        *calls(("get_account", {"id": account["id"]}, account)),
        *said("assistant", f"{f'Thanks, {owner}. ' if owner else ''}Shall I close AC-{number}?"),
        *said("user", "Yes please"),
    ]
    write = calls(("close_account", {"id": account["id"]}, "closed"))
    return messages, [*messages, *(said("assistant", then) if then else write)]


def closed(library, *args, **options):
    proposed = library.next_calls(closing(*args, **options)[0])
    return [call.arguments["id"] for call in proposed if call.name == "close_account"]


NUMBERS = random.Random(0).sample(range(1000, 9000), 24)


@pytest.mark.slow
def test_the_step_is_explained_and_holds_nobodys_words(cli, tmp_path):
    owners = [f"Zorb{letter}" for letter in "abcdefghijklmnopqrstuvwx"]
    runs = [closing(n, owner=owner)[1] for n, owner in zip(NUMBERS, owners, strict=True)]
    library = learned(runs)
    assert states(library)["close-account-after-yes"]["state"] == "active"
    assert closed(library, 9555, owner="Quenby") == ["AC-9555"]
    shown = cli("show", "close-account-after-yes", "--library", "library").stdout
    assert "the user has just agreed" in shown and "names another record" in shown
    stored = (tmp_path / "library/skills/close-account-after-yes/pipeline.json").read_text()
    assert json.loads(stored)["statement"]["needs"][0] == ["close"]
    assert "zorb" not in stored.lower() and not any(f"AC-{n}" in stored for n in NUMBERS)


@pytest.mark.slow
def test_one_run_in_which_the_agent_asked_more_is_enough_to_refuse_the_step():
    runs = [closing(number)[1] for number in NUMBERS]
    library = learned([*runs, closing(9001, then="What is your date of birth?")[1]])
    assert closed(library, 9555) == []


@pytest.mark.slow
def test_contrary_runs_that_something_sets_apart_narrow_the_step():
    runs = [closing(number, balance=number % 40 + 60)[1] for number in NUMBERS]
    held = [closing(9000 + n, 110 + n, "A manager must approve that.")[1] for n in range(6)]
    library = learned([*runs, *held])
    assert closed(library, 9555, 70) == ["AC-9555"]
    assert closed(library, 9556, 112) == []


@pytest.mark.slow
def test_runs_with_no_outcome_teach_no_step():
    library = learned([])
    for number in NUMBERS:
        library.record(closing(number)[1])
    library.learn()
    assert closed(library, 9555) == []
