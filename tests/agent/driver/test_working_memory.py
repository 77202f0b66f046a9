"""What a message denies, what a short reply stands for, and how long a goal lasts."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

import etude
from etude.text.choices import meant_by
from etude.text.numerals import with_digits
from etude.text.stance import tagged_clauses

REFUND = "When a customer asks for a refund, ask for the order number."
SWAP = "When a customer wants a replacement, check the stock."
CANCEL = "When the user wants to cancel their subscription, offer a free month."
LATE = "When a parcel is late, give the tracking link."
UNSURE = "When a customer hesitates, mention the guarantee."
LARGE = "When a customer asks for a refund and the order is over $100, call a manager."
OFFER = "Would you like a refund or a replacement?"


def said(*texts):
    return [{"role": ("user", "assistant")[n % 2], "content": t} for n, t in enumerate(texts)]


def taught(*sentences):
    library = etude.Library("library")
    library.teach("\n".join(sentences))
    return library


def active(library, *texts, **options):
    return [found.words for found in library.advise(said(*texts), **options).strategies]


@pytest.mark.slow
def test_what_is_denied_or_done_fires_nothing_and_what_is_left_still_does():
    library = taught(REFUND, SWAP, CANCEL, LATE)
    expected = {
        "Please do NOT cancel my subscription": [],
        "Thanks, the refund arrived!": [],
        "I cancelled my subscription yesterday.": [],
        "My parcel was late, but it's sorted now.": [],
        "The parcel isn't late.": [],
        "A refund please. Actually, never mind.": [],
        "我不要退款": [],
        "退款已经到账了": [],
        "I don't want a refund, I want a replacement.": [SWAP],
        "I don't want my subscription any more.": [CANCEL],
        "I can't cancel my subscription.": [CANCEL],
        "Why haven't I had my refund?": [REFUND],
        "I already asked for a refund twice.": [REFUND],
        "My parcel still hasn't arrived.": [LATE],
        "The kettle arrived. I want a refund.": [REFUND],
        "能不能退款？": [REFUND],
    }
    assert {message: active(library, message) for message in expected} == expected


def test_a_situation_that_is_itself_a_denial_fires_on_one():
    rule = "When a customer does not want a receipt, say that it is online."
    assert active(taught(rule), "I don't want a receipt.") == [rule]


@pytest.mark.parametrize("chosen", [[], ["a customer asks for a refund"]])
def test_a_model_settles_a_denial_unless_it_names_the_situation(scripted, chosen):
    taught(REFUND)
    scripted.on("trigger", {"situations": chosen})
    library = etude.Library("library", scripted.name)
    assert (active(library, "I don't want a refund."), scripted.requests) == ([], [])
    advice = library.advise(said("I don't want my money back."))
    assert (len(advice.strategies), advice.model_calls) == (len(chosen), 1)


@pytest.mark.slow
def test_a_short_reply_stands_for_what_it_picks():
    library = taught(REFUND, SWAP)
    expected = {
        (OFFER, "the first one please"): {REFUND},
        (OFFER, "The latter."): {SWAP},
        (OFFER, "Not the first, the second."): {SWAP},
        (OFFER, "Neither."): set(),
        ("I can offer:\n1. A replacement\n2. A refund", "2"): {REFUND},
        ("Would you like a refund?", "Yes please"): {REFUND},
        ("Would you like a refund?", "No thanks"): set(),
        ("您想要退款还是维修？", "第一个"): {REFUND},
    }
    assert {turn: set(active(library, "Hello", *turn)) for turn in expected} == expected


def test_a_model_is_shown_the_question_that_a_reply_answers(scripted):
    taught(REFUND, SWAP)
    scripted.on("trigger", {"situations": ["a customer asks for a refund"]})
    library = etude.Library("library", scripted.name)
    assert active(library, "Hello", OFFER, "whichever is quicker") == [REFUND]
    assert scripted.requests[0].data["agent_asked"] == OFFER


def each_turn(library, texts, conversation):
    ends = range(1, len(texts) + 1, 2)
    return [active(library, *texts[:end], conversation=conversation) for end in ends]


@pytest.mark.slow
@pytest.mark.parametrize("conversation", ["c", None])
@pytest.mark.parametrize(
    "ending",
    [
        ("Take your time.", "Never mind."),
        ("Take your time.", "I don't want the refund after all."),
        ("It is on its way.", "Thank you!"),
        ("It is paid. Anything else?", "Hm."),
    ],
)
def test_a_goal_lasts_until_it_is_reached_or_given_up(conversation, ending):
    texts = ["I want a refund.", "I need the order number.", "hmm, not sure", *ending, "Ok.", "Hm."]
    turns = each_turn(taught(REFUND, UNSURE), texts, conversation)
    assert [REFUND in shown for shown in turns] == [True, True, False, False]


@pytest.mark.slow
def test_a_goal_waits_through_another_subject_and_yields_to_another_goal():
    texts = ["A refund, please.", "Sure.", "Who wrote Emma?", "Austen.", "Right, go on."]
    texts += ["Sure.", "My parcel is late.", "Sorry.", "Hm."]
    turns = each_turn(taught(REFUND, LATE), texts, "c")
    assert turns == [[REFUND], [], [REFUND], [LATE], [LATE]]


@pytest.mark.slow
def test_an_open_goal_is_not_asked_about_again_and_does_not_last_for_ever():
    library = taught(LARGE)
    texts = ["Refund my $250 coat.", *(f"Hm{'m' * count}." for count in range(11))]
    advice = [library.advise(said(text), conversation="c") for text in texts]
    assert [bool(turn.strategies) for turn in advice] == [True] * 11 + [False]
    assert not any(turn.questions for turn in advice)


@pytest.mark.parametrize(
    ("answer", "holds"), [("two hundred bucks", True), ("about eighty", False), ("一百五", True)]
)
def test_an_amount_in_words_answers_a_question(answer, holds):
    library = taught(LARGE)
    assert library.advise(said("A refund, please."), conversation="c").questions
    advice = library.advise(said(answer), conversation="c")
    assert (bool(advice.strategies), advice.questions) == (holds, [])


@pytest.mark.parametrize(
    ("text", "digits"),
    [
        ("a hundred and fifty dollars", "150 dollars"),
        ("Twenty-five thousand, or two grand", "25000, or 2000"),
        ("one million two hundred thousand and five", "1200005"),
        ("1.5 million", "1500000"),
        ("两百块，两百五，一百零五，一万五，十五，二十万", "200块，250，105，15000，15，200000"),
        *((same, same) for same in ("two fifty", "a few hundred", "the one", "两三百", "千万别")),
    ],
)
def test_numerals_become_digits_unless_they_are_unclear(text, digits):
    assert with_digits(text) == digits


PIECES = "one |hundred |a |and |2 |零|两|百|万|or |not |first|, |? |\n1. |never mind|还是|不|了"
TEXTS = st.lists(st.sampled_from(PIECES.split("|")), max_size=10).map("".join)


@given(TEXTS, TEXTS)
def test_any_text_can_be_read(reply, asked):
    assert bool(with_digits(reply)) == bool(reply)
    assert all(clause.text for clause in tagged_clauses(reply))
    assert all(clause.text in asked.replace("，", ",") for clause in meant_by(reply, asked))
