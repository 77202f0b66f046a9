import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st
from scripted_model import outage

import etude
from etude.settings import save_settings
from etude.strategies.normalise import normalise
from etude.strategies.parse import rules_in

REFUND = "When a customer asks for a refund, ask for the order number."
REWORDED = "When a customer asks for a refund, ask for the receipt and the order number."


@pytest.fixture(autouse=True)
def keywords_alone(own_folder):
    save_settings(Path("library"), embedder="")


def skills_of(library):
    return {skill.name: skill for skill in library._store.skills.load()}


@pytest.mark.parametrize(
    ("sentence", "when", "conditions", "do"),
    [
        ("When they are sad, tired or ill, be kind.", "they are sad, tired or ill", [], "be kind"),
        ("if the user is rude then end the chat", "the user is rude", [], "end the chat"),
        ("when a guest is late offer tea", "a guest is late", [], "offer tea"),
        ("Offer tea when a guest is late.", "a guest is late", [], "Offer tea"),
        ("From now on, whenever I ask, use tabs.", "I ask", [], "use tabs"),
        ("When they pay, ask if they have cash.", "they pay", [], "ask if they have cash"),
        ("When they pay, if they are new, smile.", "they pay", ["they are new"], "smile"),
        ("When they pay and it is late, smile.", "they pay", ["it is late"], "smile"),
        ("When they pay, smile unless it is late.", "they pay", ["unless it is late"], "smile"),
        (
            "When they pay over $1,000, smile.",
            "they pay over $1,000",
            ["it is over $1,000"],
            "smile",
        ),
        ("Reply in French.", "always", [], "Reply in French"),
        ("Never promise a date.", "always", [], "Never promise a date"),
        ("Never refund before checking.", "always", [], "Never refund before checking"),
        ("当客户生气时，先道歉。", "客户生气", [], "先道歉"),
        ("客户问价格的时候先介绍优惠", "客户问价格", [], "先介绍优惠"),
        ("如果用户骂人就结束对话", "用户骂人", [], "结束对话"),
        ("当接口超时时,先重试", "接口超时", [], "先重试"),
        ("如果客户要退款，并且订单超过100元，就请示。", "客户要退款", ["订单超过100元"], "请示"),
        ("始终用中文回答。", "always", [], "始终用中文回答"),
        ("Always lint before you finish.", "always", [], "Always lint before you finish"),
        ("Before you finish, run the linter.", "always", [], "Before you finish, run the linter"),
        ("Always smile when a guest is late.", "a guest is late", [], "Always smile"),
        (
            "When they pay over two hundred dollars, smile.",
            "they pay over two hundred dollars",
            ["it is over 200 dollars"],
            "smile",
        ),
        ("别再推荐红酒了", "always", [], "别再推荐红酒了"),
        ("结束前要运行格式化", "always", [], "结束前要运行格式化"),
        ("回答要简洁", "always", [], "回答要简洁"),
        ("客户要退款就先问订单号", "客户要退款", [], "先问订单号"),
        ("客户要退款要先问订单号", "客户要退款", [], "要先问订单号"),
        ("客户生气不要争辩", "客户生气", [], "不要争辩"),
        ("病人来就诊，先量体温", "病人来就诊", [], "先量体温"),
        ("介绍城市要重点介绍它的交通", "介绍城市", [], "要重点介绍它的交通"),
        ("一节超过1500字就拆分", "一节超过1500字", ["一节超过1500字"], "拆分"),
    ],
)
def test_a_plain_sentence_is_split_with_no_model(sentence, when, conditions, do):
    made = normalise(sentence)
    assert (made.when, list(made.conditions), made.do) == (when, conditions, do)
    assert made.words == sentence


@pytest.mark.parametrize(
    ("sentence", "kind", "channel"),
    [
        ("If the customer is angry, calm them first.", "goal", "conversation"),
        ("To persuade someone, think what they want.", "how", "thinking"),
        ("要说服别人，先想想对方要什么。", "how", "thinking"),
        ("安慰一个人可以想想他最担心什么", "how", "thinking"),
        ("客户生气要先道歉", "goal", "conversation"),
        ("If a section passes 2,000 words, split it.", "goal", "building"),
        ("如果一节超过两千字，就拆成两节。", "goal", "building"),
        ("Selling a flat is a kind of selling.", "parent", "conversation"),
        ("说服投资人是一种说服别人。", "parent", "conversation"),
    ],
)
def test_kind_and_channel(sentence, kind, channel):
    assert (normalise(sentence).kind, normalise(sentence).channel) == (kind, channel)


def test_several_sentences_are_parted_where_a_new_rule_starts():
    text = (
        "When they pay, check it. If it is old, refuse. When they swear, stay calm.\n"
        "- When they leave,\n  wave.\r\n\n2. 当客户生气时，道歉；如果客户问价，报价。"
    )
    assert rules_in(text) == [
        "When they pay, check it. If it is old, refuse.",
        "When they swear, stay calm.",
        "When they leave, wave.",
        "当客户生气时，道歉；",
        "如果客户问价，报价。",
    ]


def test_a_chinese_sentence_with_no_opening_word_may_only_continue_a_rule():
    assert rules_in("当客户生气时，道歉。态度要好。") == ["当客户生气时，道歉。态度要好。"]
    assert rules_in("天冷就关窗。下雨就收衣服。") == ["天冷就关窗。", "下雨就收衣服。"]


def test_standing_rules_that_no_prompt_could_hold_are_refused_and_none_is_dropped():
    library = etude.Library("library")
    rules = [f"Never say {letter * 900}." for letter in "abcdefg"]
    library.teach("\n".join(rules[:6]), scope={"project": "shop"})
    for scope in ({}, {"project": "shop", "user": "1"}):
        with pytest.raises(etude.EtudeError, match="at most 6,000 characters"):
            library.teach(f"{REFUND}\n{rules[6]}", scope=scope)
    assert len(skills_of(library)) == 6
    assert library.teach(rules[0], scope={"project": "shop"})[0].note == "It was known already."
    assert library.teach(rules[6], scope={"project": "bank"})


def test_a_chinese_strategy_is_named_in_english_words():
    refund, length = etude.Library("library").teach("客户要退款就道歉。\n文章超过2000字就拆分。")
    assert {"refund", "apologize"} <= set(refund.name.split("-"))
    assert "article" in length.name


PIECES = (
    "When |if |to |unless |and |then |over 5 |it is |a |当|时|如果|就|除非|，|,|.|。|;| |\n|x|客"
)


@given(st.lists(st.sampled_from(PIECES.split("|")), max_size=12).map("".join))
def test_any_text_gives_strategies_that_keep_all_its_letters(text):
    made = [normalise(rule) for rule in rules_in(text)]
    letters = "".join(filter(str.isalpha, "".join(one.words for one in made)))
    assert letters == "".join(filter(str.isalpha, text))


def test_a_told_strategy_is_a_folder_at_once_and_the_next_opening_changes_nothing():
    (told,) = etude.Library("library").teach(REFUND, scope={"project": "shop"})
    folder = Path("library", "skills", told.name)
    before = {file.name: file.read_bytes() for file in folder.iterdir()}
    assert json.loads(before["strategy.json"])["words"] == REFUND
    library = etude.Library("library")
    assert {file.name: file.read_bytes() for file in folder.iterdir()} == before
    assert [(one.version, one.author) for one in library._store.versions.history(told.name)] == [
        (1, "person")
    ]


def test_only_a_repeat_in_the_same_scope_is_not_stored():
    library = etude.Library("library")
    (first,), (again,) = library.teach(REFUND), library.teach(REFUND.upper())
    assert (again.name, again.note) == (first.name, "It was known already.")
    library.teach(REWORDED)
    library.teach(REFUND, scope={"user": "1"})
    assert len(skills_of(library)) == 3


def test_a_repeat_revives_what_was_retired_and_may_set_its_priority(cli):
    (first,) = etude.Library("library").teach(REFUND)
    assert cli("retire", first.name, "--library", "library").returncode == 0
    library = etude.Library("library")
    library.teach(REFUND, priority=2)
    advice = library.advise([{"role": "user", "content": "a refund"}])
    assert [(one.name, one.priority) for one in advice.strategies] == [(first.name, 2)]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "is empty"),
        (" ？\n", "is empty"),
        (None, "NoneType"),
        (f"{REFUND}\n{'a' * 1001}", "1,000"),
    ],
)
def test_what_cannot_be_a_strategy_is_refused_before_anything_is_stored(text, cause):
    library = etude.Library("library")
    with pytest.raises(etude.EtudeError, match=cause):
        library.teach(text)
    assert not skills_of(library)


def test_a_model_only_proposes_that_a_told_strategy_replace_another(scripted):
    library = etude.Library("library", scripted.name)
    (old,) = library.teach(REFUND)
    scripted.on("reconcile", {"reason": "More.", "closest": 1, "relation": "improves"})
    (new,) = library.teach(REWORDED)
    assert f"etude retire {old.name}" in new.note
    assert {skill.state for skill in skills_of(library).values()} == {"active"}
    assert [request.prompt for request in scripted.requests] == ["reconcile"]


def test_a_model_splits_what_code_cannot_and_may_not_invent_a_condition(scripted):
    parts = {"when": "a refund is requested", "do": "get approval", "kind": "goal"}
    reply = parts | {"conditions": ["it is Tuesday"], "channel": "conversation"}
    scripted.on("normalise", reply)
    (told,) = etude.Library("library", scripted.name).teach("Refunds need approval.")
    assert (told.when, told.conditions, told.words) == (parts["when"], (), "Refunds need approval.")


@pytest.mark.parametrize("reply", [lambda request: "no idea", outage()])
def test_a_sentence_is_kept_whole_when_the_model_fails(scripted, reply, caplog):
    scripted.on("normalise", reply)
    library = etude.Library("library", scripted.name)
    library.teach("Refunds need approval.")
    assert "kept whole" in caplog.text
    advice = etude.Library("library").advise([{"role": "user", "content": "a refund"}])
    assert "Refunds need approval." in advice.text
