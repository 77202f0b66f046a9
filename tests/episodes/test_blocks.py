"""What tools inject into a user's message, and what a person may write there."""

import pytest
from episodes.scripted_logs import ask, assistant, result, user
from hypothesis import given
from hypothesis import strategies as st

from etude.episodes.openai_chat import turns_from


def block(name, body="The user works as a nurse in Bergen."):
    return f"<{name}>\n{body}\n</{name}>"


def said(*messages):
    return [(turn.role, turn.text) for turn in turns_from(messages)]


@pytest.mark.parametrize("request_text", ["Print the report.", "打印报告"])
@pytest.mark.parametrize(
    "name", ["claude-mem-context", "recommended_plugins", "workspace_state", "VERY_IMPORTANT"]
)
def test_a_block_that_no_list_names_is_injected_wherever_it_is_put(name, request_text):
    added = block(name)
    for messages in (
        [user(f"{added}\n{request_text}")],
        [user(f"{request_text}\n\n{added}\n")],
        [user([added, request_text])],
        [user(added), user(request_text)],
        [user(request_text), user(added)],
        [user(request_text), ask(("c", "f", "")), result("c", "ok"), user(added)],
    ):
        spoken = sorted(pair for pair in said(*messages) if pair[0] != "assistant")
        assert spoken == [("system", added), ("user", request_text)]


@pytest.mark.parametrize(
    "text",
    [
        "<div>\nHello to all of you\n</div>\nMake the text blue.",
        "<refund_order>\nOrder 7, in full please\n</refund_order>",
        "<purchase_order>\n<id>7</id>\n</purchase_order>\nApprove.",
        "<user_query>\nCancel order 7 for me\n</user_query>\nBe brief.",
        "<error_log>\nNo module named cart\n</error_log>\nWhat does this mean?",
        "<error_log>\nNo module named cart\n</error_log>\n这是什么意思",
        "<error_log>\nNo module named cart\n</error_log>\nFix the error.",
        "Translate:\n<special_instructions>\nLeave at the door\n</special_instructions>",
        "Review\n```\n<system-reminder>Be brief.</system-reminder>\n```",
        "Explain `<system-reminder>x</system-reminder>` please",
        'Restyle\n<my-card class="wide">\nHello to all of you\n</my-card>',
        "<order_id>7</order_id>\nCancel.",
        "First\n<some_notes>\nKeep the old name\n</some_notes>\nthen deploy.",
    ],
)
def test_a_persons_own_markup_stays_in_their_request(text):
    assert said(user(text)) == [("user", text)]


def test_a_block_that_answers_the_agent_or_is_pointed_at_is_the_persons():
    pasted = block("stack_trace")
    assert said(user("Help"), assistant("What do you see?"), user(pasted))[-1] == ("user", pasted)
    assert said(user(pasted), user("Explain the above"))[0] == ("user", pasted)


def test_a_pronoun_in_another_message_does_not_point_at_a_block():
    assert said(user(block("workspace_state")), user("Fix this test"))[0][0] == "system"


def test_a_request_in_tags_beside_injected_blocks():
    info, query = block("user_info"), block("user_query", "Cancel order 7 for me")
    assert said(user(f"{info}\n{query}")) == [("system", info), ("user", query)]
    reminder, order = block("system-reminder"), block("work_order")
    assert said(user([reminder, order])) == [("system", reminder), ("user", order)]


def test_a_reminder_after_much_markup_is_found():
    page, reminder = "<li>x</li><br>" * 5000, block("system-reminder")
    assert said(user(f"{page}\n{reminder}")) == [("system", reminder), ("user", page)]


NAMES = ["system-reminder", "work_state", "user_query", "div"]
FRAGMENTS = [*map(block, NAMES), *(f"<{n}>" for n in NAMES), *(f"</{n}>" for n in NAMES)]
TEXTS = st.lists(st.sampled_from([*FRAGMENTS, "\n", "\n", "Go on", "this", ":", "```"])).map(
    "".join
)


@given(st.lists(st.lists(TEXTS, max_size=3), max_size=3))
def test_no_character_is_lost_or_made_up(messages):
    read = "".join(text for _, text in said(*map(user, messages)))
    written = "".join(part for parts in messages for part in parts)
    assert sorted("".join(read.split())) == sorted("".join(written.split()))
