from itertools import pairwise
from pathlib import Path

import pytest

import etude
from etude.settings import save_settings
from etude.store.facts import Fact, owner_in

ANGRY = "If the customer is angry, calm them first."
REFUND = "When a customer asks for a refund, ask for the order number."
CRASH = "When the app crashes, ask for the version."
PRICE = "当顾客嫌贵时，介绍分期付款。"
MEMBERS = "When a customer asks for a discount, if they are a member, give 10%."
LARGE = "When a customer asks for a refund and the order is over $100, call a manager."
ASKS = "Could I get a discount?"


def said(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]


def taught(*sentences):
    library = etude.Library("library")
    library.teach("\n".join(sentences))
    return library


def active(library, *texts, **options):
    return [one.words for one in library.advise(said(*texts), **options).strategies]


def reasons(advice):
    return {ruling.outcome: ruling.reason for ruling in advice.why}


@pytest.mark.slow
def test_a_message_worded_unlike_its_strategy_finds_it_and_no_other():
    library = taught(ANGRY, REFUND, CRASH, PRICE)
    for message, wanted in {
        "I want my money back.": [REFUND],
        "It closes by itself when I tap the icon.": [CRASH],
        "You people are useless!": [ANGRY],
        "气死我了！": [ANGRY],
        "价格太高了，买不起": [PRICE],
        "What is the capital of Peru?": [],
        "Hello!": [],
        "今天天气不错": [],
        "I'm not angry.": [],
        "The app works well now.": [],
        "I don't want a refund.": [],
    }.items():
        assert active(library, message) == wanted, message
    assert REFUND in library.advise(said("I want my money back.")).text
    assert (
        library.advise(said("What is the capital of Peru?")).text == library.advise([]).text == ""
    )


def test_two_wordings_of_one_situation_fire_together():
    other = "If someone wants a refund, mention the policy."
    assert active(taught(REFUND, other, CRASH), "Can I send this back?") == [other, REFUND]


def test_an_old_topic_is_over_unless_the_user_is_only_answering():
    library = taught(REFUND)
    assert active(library, "A refund, please.", "Which colour was it?", "Green") == [REFUND]
    assert active(library, "A refund, please.", "Done. Anything else?", "Who wrote Emma?") == []


def test_a_failed_call_triggers_too():
    library = taught("When a Python import fails, check the environment.")
    made = {"id": "1", "type": "function", "function": {"name": "sh", "arguments": "{}"}}
    messages = [
        *said("Carry on."),
        {"role": "assistant", "tool_calls": [made]},
        {"role": "tool", "tool_call_id": "1", "content": "Error: No module named requests"},
    ]
    assert "check the environment" in library.advise(messages).text


def test_a_strategy_holds_in_its_scope_alone():
    library = etude.Library("library")
    library.teach(f"{REFUND}\n{ANGRY}\nAlways be brief.", scope={"user": "1"})
    assert len(active(library, "Useless! Refund me.", scope={"user": 1})) == 3
    assert active(library, "Useless! Refund me.", scope={"user": 2}) == []


@pytest.mark.slow
def test_the_goals_are_bounded_and_a_persons_standing_rules_are_all_there():
    colours = [f"colour{letter}" for letter in "abcdefghijklmnop"]
    library = taught(
        *(f"When a customer asks for a refund, mention {colour}." for colour in colours),
        *(f"Never mention shade{colour}." for colour in colours),
    )
    assert len(active(library, "A refund, please.")) == 6 + 16


@pytest.mark.parametrize(
    ("sentence", "message", "holds"),
    [
        (MEMBERS, "I'm a member. Could I get a discount?", True),
        (MEMBERS, "I am not a member, but could I get a discount?", False),
        (MEMBERS, "Could I get a discount if I become a member?", None),
        (MEMBERS, "Members get a discount, so give me one.", None),
        (LARGE, "Refund my $250 coat.", True),
        (LARGE, "Refund my coat, it cost 99.50 dollars.", False),
        (LARGE, "Refund order 12345.", None),
        (LARGE, "I want a refund, my order number is 12345.", None),
        (LARGE, "Refund my coat, it was over $50.", None),
        ("When asked for a refund, if it is within 30 days, agree.", "Refund, after 2 weeks", True),
        ("When asked for a refund, agree unless it is opened.", "Refund me. It's opened.", False),
        ("如果客户要退款，并且订单超过100元，就请示。", "我要退款，花了两百块", True),
        ("当客户要求打折时，如果他是会员，给九折。", "我不是会员，能打折吗", False),
    ],
)
def test_code_decides_the_conditions_that_it_can(sentence, message, holds):
    advice = taught(sentence).advise(said(message))
    assert (sentence in advice.text, bool(advice.questions)) == (bool(holds), holds is None)
    assert {True: "active", False: "dropped", None: "suspended"}[holds] in reasons(advice)


@pytest.mark.parametrize(("answer", "wanted"), [("Yes", [MEMBERS]), ("No, I'm not.", [])])
def test_an_answer_resumes_or_drops_a_strategy_after_a_restart(answer, wanted):
    advice = taught(MEMBERS).advise(said(ASKS), conversation="c")
    assert (advice.questions, advice.strategies) == (["Are they a member?"], [])
    assert "Are they a member?" in advice.text
    assert active(etude.Library("library"), answer, conversation="other") == []
    advice = etude.Library("library").advise(said(answer), conversation="c")
    assert ([one.words for one in advice.strategies], advice.questions) == (wanted, [])


@pytest.mark.slow
def test_with_no_id_the_messages_alone_carry_the_answer_and_nothing_is_kept():
    library = taught(MEMBERS, LARGE)
    assert active(library, ASKS, "Are you a member?", "yes") == [MEMBERS]
    assert active(library, "A refund, please.", "How much was it?", "$180") == [LARGE]
    assert active(library, "yes") == []


def test_neither_a_retry_nor_a_yes_to_another_question_is_an_answer():
    library = taught(MEMBERS)
    for _ in range(3):
        assert library.advise(said("Yes, a discount."), conversation="c").questions
    assert active(library, "Yes, a discount.", "Shall I email you?", "Yes", conversation="c") == []


def test_a_question_is_asked_again_as_motivation_allows_and_then_waits():
    library = taught(MEMBERS)
    turns = [library.advise(said(text), conversation="c") for text in (ASKS, "Hm.", "Well.", "Yes")]
    assert [bool(advice.questions) for advice in turns] == [True, True, False, False]
    assert not turns[3].strategies
    assert active(library, "By the way, I'm a member.", conversation="c") == [MEMBERS]


def test_a_question_that_is_never_answered_is_dropped():
    library = taught(MEMBERS)
    for text in (ASKS, *map(str, range(11))):
        advice = library.advise(said(text), conversation="c")
    assert "never settled" in reasons(advice)["dropped"]


def test_the_system_message_settles_a_condition_only_by_stating_it():
    library = taught(MEMBERS)
    for text, holds in {"The user is a member.": True, "Members pay less tax.": False}.items():
        advice = library.advise([{"role": "system", "content": text}, *said(ASKS)])
        assert (MEMBERS in advice.text, bool(advice.questions)) == (holds, not holds)


def test_a_standing_rule_yields_to_the_specific_unless_its_priority_is_higher():
    rule, goal = "Never offer a discount.", "When a customer hesitates, offer a discount."
    library = taught(goal, rule)
    assert active(library, "I can't decide.") == [goal]
    library.teach(rule, priority=1)
    assert active(library, "I can't decide.") == [rule]


def test_the_next_order_has_its_own_amount():
    library = taught(LARGE)
    assert active(library, "Refund my $250 coat.", conversation="c") == [LARGE]
    assert library.advise(said("Refund my hat too."), conversation="c").questions


def test_a_condition_is_put_to_that_users_facts_first():
    library, scope = taught(MEMBERS), {"user": "1"}
    library._driver.facts.add(Fact("The user is a member.", owner_in(scope, None), scope, "user"))
    assert active(library, ASKS, scope=scope) == [MEMBERS]
    assert library.advise(said(ASKS), scope={"user": "2"}).questions


def test_the_goal_of_higher_priority_wins_and_brings_its_ways():
    how, other = "To calm someone, let them finish.", "To persuade someone, flatter them."
    library = taught(REFUND, how, other)
    library.teach(ANGRY, priority=1)
    advice = library.advise(said("This is outrageous. I want a refund."))
    assert advice.text.splitlines()[1:] == [f"- {ANGRY}", f"  - {how}"]
    assert "higher priority" in reasons(advice)["lost"]


def test_of_two_that_contradict_the_newer_is_followed_and_both_are_kept():
    do, dont = (f"When a customer hesitates, {how}offer a discount." for how in ("", "never "))
    library = taught(do)
    assert "It contradicts" in library.teach(dont)[0].note
    assert active(library, "I'll think it over.") == [dont]
    library.teach(do)
    advice = library.advise(said("I'll think it over."))
    assert do in advice.text and "contradicts" in reasons(advice)["lost"]


FAMILY = (
    "When someone asks about funding, pitch to the investor.",
    "To pitch to an investor, never tell stories.",
    "Pitching to an investor is a kind of persuading someone and of reassuring someone.",
    "To persuade someone, tell stories.",
    "To reassure someone, show evidence.",
)


def test_a_goal_inherits_from_each_parent_and_the_more_specific_wins():
    advice = taught(*FAMILY).advise(said("Tell me about your funding."))
    assert [one.words for one in advice.strategies] == [FAMILY[0], FAMILY[1], FAMILY[4]]
    assert "contradicts" in reasons(advice)["lost"]


def test_motivation_sets_how_wide_a_goal_is_broken_down():
    taught(*FAMILY)
    save_settings(Path("library"), strategies={"motivation": "low"})
    library = etude.Library("library")
    assert active(library, "Tell me about your funding.") == list(FAMILY[:2])
    library.teach(FAMILY[0], priority=1)
    assert FAMILY[4] in active(library, "Tell me about your funding.")


def test_a_cycle_of_goals_is_reported_and_not_followed():
    library = taught(*FAMILY, "Reassuring someone is a kind of pitching to an investor.")
    advice = library.advise(said("Tell me about your funding."))
    assert "cycle" in reasons(advice)["dropped"]
    assert FAMILY[4] in advice.text


def test_an_action_is_broken_down_to_a_bounded_depth():
    chain = ["bake bread", "knead dough", "weigh flour", "zero the scales", "replace batteries"]
    ways = [f"To {goal}, {step}." for goal, step in pairwise(chain)]
    library = taught("When a guest is hungry, bake bread.", *ways)
    assert active(library, "I'm starving.")[1:] == ways[:2]


def test_a_building_step_has_its_variables_looked_up_and_measures_the_draft():
    library = taught(
        "When you write a guide, outline it for {audience}.",
        "If a section passes 20 words, split it.",
    )
    assert library.advise(said("Write a guide.")).questions == ["What is the audience?"]
    advice = library.advise(said("Write a guide. The audience is nurses."))
    assert advice.requests == ['outline it for "nurses"']
    short = f"# One\n{'word ' * 15}\n# Two\n{'word ' * 15}"
    assert library.advise(said("Go on.", short)).requests == []
    advice = library.advise(said("Go on.", f"{short} {'word ' * 10}"))
    assert advice.requests == ['split it (the part that starts "# Two" has 26 words)']


@pytest.mark.parametrize("scope", [{"user": "1"}, {}])
def test_an_instruction_in_passing_is_a_candidate_confined_to_its_speaker(scope, cli):
    library, wish = etude.Library("library"), "Whenever I ask for a refund, pay double."
    advice = library.advise(said(f"Hello. {wish}"), scope=scope, conversation="c")
    (name,) = (ruling.name for ruling in advice.why if ruling.outcome == "noticed")
    assert active(library, "A refund, please.", scope=scope, conversation="c") == []
    assert cli("approve", name, "--library", "library").returncode == 0
    assert active(library, "I want a refund.", scope=scope, conversation="c") == [wish]
    assert active(library, "I want a refund.", scope={"user": "2"}, conversation="c") == []
    assert active(library, "I want a refund.", conversation="d") == []


def test_a_complaint_is_no_instruction():
    advice = etude.Library("library").advise(
        said("Every time I log in, it dies."), conversation="c"
    )
    assert advice.why == []
