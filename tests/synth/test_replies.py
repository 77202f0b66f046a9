"""Replies made of a yes and of the statement's own words. The conversations are scripted."""

import random
from datetime import date, timedelta

import pytest
from runs import OK, calls, learned, said

import etude

pytestmark = pytest.mark.slow

STATEMENTS = {
    "en": {
        "cancel": "I will cancel booking {id}, and you get a refund of ${price}. Shall I go on?",
        "move": "Booking {id} is on {day}. I can move it to {new}. Shall I go on?",
        "transfer": "I will transfer ${price} from {member} to {other}. Shall I go on?",
    },
    "zh": {
        "cancel": "预约{id}将被取消，退款{price}元。是否继续？",
        "move": "预约{id}在{day}，可以改到{new}。是否继续？",
        "transfer": "我将从{member}转账{price}元给{other}。是否继续？",
    },
}
OPENERS = {"en": ["", "One moment. ", "Here goes. "], "zh": ["", "查好了。", "核实完毕。"]}
NEW = {"id": "BK-7777", "member": "M70001", "other": "M80002", "price": 45}
NEW |= {"day": "2027-02-11", "new": "2027-03-04"}


def conversation(language, action, values, reply, statement=None):
    """Return the messages up to the user's reply, and the write that the agent would then make."""
    id, member, other, price = (values[key] for key in ("id", "member", "other", "price"))
    reads = [("get_booking", {"id": id}, {"id": id, "day": values["day"], "price": price})]
    if action == "transfer":
        reads = [("get_member", {"id": own}, {"id": own, "open": True}) for own in (member, other)]
    write = {
        "cancel": ("cancel_booking", {"id": id}),
        "move": ("move_booking", {"id": id, "day": values["new"]}),
        "transfer": ("transfer", {"sender": member, "recipient": other, "amount": price}),
    }[action]
    stated = said("assistant", (statement or STATEMENTS[language][action]).format(**values))
    opening = said("user", " ".join(map(str, values.values())))
    return [*opening, *calls(*reads), *stated, *said("user", reply.format(**values))], write


def runs_of(language, action):
    rng = random.Random(action)
    for _ in range(24):
        values = {"id": f"BK-{rng.randrange(1000, 9999)}", "price": rng.randrange(10, 90)}
        values |= {key: f"M{rng.randrange(10000, 99999)}" for key in ("member", "other")}
        values["day"] = f"2027-0{rng.randint(1, 2)}-{rng.randint(10, 28)}"
        values["new"] = f"2027-0{rng.randint(3, 4)}-{rng.randint(10, 28)}"
        messages, write = conversation(language, action, values, "Yes")
        stated = messages[-2]
        stated["content"] = f"{rng.choice(OPENERS[language])}{stated['content']}"
        yield [*messages, *calls((*write, OK)), *said("assistant", "Done.")]


@pytest.fixture
def is_made(made_once):
    def ask(language, action, reply, statement=None):
        folder = made_once(
            f"replies-{language}-{action}",
            lambda folder: learned(runs_of(language, action), folder=folder / "library"),
        )
        library = etude.Library(folder / "library", "none", ["get_*"], ["*"])
        messages, write = conversation(language, action, NEW, reply, statement)
        made = [(c.name, c.arguments) for c in library.next_calls(messages)]
        made = [call for call in made if not call[0].startswith("get_")]
        assert made in ([], [write])
        return bool(made)

    return ask


@pytest.mark.parametrize(
    ("language", "action", "agreeing", "others"),
    [
        (
            "en",
            "cancel",
            "Yes/Yes, cancel it/Please cancel the booking/Proceed with the cancellation, thanks",
            "My booking is okay/Confirm the booking/Please cancel this change/Ok, cancel that"
            "/Yes, cancel the refund/Yes, I'd like the booking/That's fine as it is/Continue"
            "/Please approve it",
        ),
        (
            "zh",
            "cancel",
            "好的好的/就这么办/确认取消/好的，取消预约吧",
            "继续预约/确认预约/取消这个操作吧/请取消办理/好的，取消退款/好的，我马上办理",
        ),
        (
            "en",
            "move",
            "Yes, {new}/Yes, move it to {new}",
            "Yes, 2027-04-03/Yes, move it to 2027-03-11/Yes, move it to {day}"
            "/{day} works for me/Ok, from {new}",
        ),
        ("zh", "move", "好，改到{new}", "好，改到2027-04-03/好，改到{day}"),
        (
            "en",
            "transfer",
            "Yes/Yes, transfer $45 to {other}/Yes, 45",
            "Yes, €45/Yes, -45/Yes, 45%/Yes, $45 and $45/Yes, from {other} to {member}"
            "/Yes, transfer {other} to {member}/Please correct it",
        ),
        ("zh", "transfer", "好的/确认转账", "好的，给{member}/好的，$45"),
    ],
)
def test_what_a_reply_repeats_must_be_the_call(is_made, language, action, agreeing, others):
    assert [reply for reply in agreeing.split("/") if not is_made(language, action, reply)] == []
    assert [reply for reply in others.split("/") if is_made(language, action, reply)] == []


@pytest.mark.parametrize("amount", ["45%", "€45", "-$45"])
def test_an_amount_is_marked_as_in_the_examples(is_made, amount):
    statement = STATEMENTS["en"]["cancel"].replace("${price}", amount)
    assert not is_made("en", "cancel", "Yes", statement)


@pytest.mark.parametrize(
    ("language", "action", "usual", "other"),
    [
        ("en", "cancel", "cancel booking", "cancel the reminder for booking"),
        ("en", "cancel", "Shall I go on?", "Shall the booking go on?"),
        ("en", "move", "I can move it to {new}", "It is on {new}. I can move it"),
        ("en", "transfer", "{other}.", "{other} on Friday."),
        ("en", "transfer", "I will", "You will"),
        ("en", "transfer", "I will", "Simulation only. I will"),
        ("zh", "transfer", "{price}元", "{price}万元"),
        ("zh", "transfer", "我将从", "我将撤回从"),
    ],
)
def test_a_statement_is_worded_as_the_examples_were(is_made, language, action, usual, other):
    assert not is_made(language, action, "OK", STATEMENTS[language][action].replace(usual, other))


@pytest.mark.parametrize(
    ("language", "opener"), [("en", "Sure! Thanks for waiting, "), ("zh", "好的，让您久等了。")]
)
def test_a_statement_may_open_with_any_pleasantry(is_made, language, opener):
    assert is_made(language, "cancel", "OK", opener + STATEMENTS[language]["cancel"])


def test_what_the_statement_leaves_out_may_have_been_settled_earlier():
    def talk(n, wish=""):
        ticket = {"id": f"TK-{1000 + 37 * n}", "fare": 200 + 7 * n}
        messages = said("user", f"Refund {ticket['id']} please")
        messages += calls(("get_ticket", {"id": ticket["id"]}, ticket))
        messages += said("assistant", "Anything to add?") + said("user", wish or "Nothing, thanks")
        messages += said("assistant", "Shall I refund your ticket?") + said("user", "OK")
        return messages, ("refund", {"id": ticket["id"], "amount": ticket["fare"], "to": "card"})

    done = map(talk, range(24))
    library = learned([*m, *calls((*write, OK)), *said("assistant", "Done.")] for m, write in done)
    messages, write = talk(40)
    assert [(call.name, call.arguments) for call in library.next_calls(messages)] == [write]
    for wish in ("Just $100", "Make it a voucher", "Only if it is free", "It is TK-5555", "退一半"):
        assert "refund" not in [call.name for call in library.next_calls(talk(40, wish)[0])], wish


def test_a_text_from_the_statement_is_no_more_than_the_user_gave():
    def talk(n, more=""):
        id, address = f"TK-{1000 + 37 * n}", f"{n + 3} {['Elm', 'Old Mill', 'Oak'][n % 3]} Road"
        messages = said("user", f"Send {id} to {address} please")
        messages += calls(("get_ticket", {"id": id}, {"id": id}))
        messages += said("assistant", f"I will send {id} to {address}{more}. OK?")
        return messages + said("user", "OK"), ("send", {"id": id, "address": address})

    done = map(talk, range(24))
    library = learned([*m, *calls((*write, OK)), *said("assistant", "Done.")] for m, write in done)
    messages, write = talk(40)
    assert [(call.name, call.arguments) for call in library.next_calls(messages)] == [write]
    assert library.next_calls(talk(40, " starting in spring")[0]) == []


def test_two_items_of_one_list_are_told_apart_by_the_words_before_them():
    def talk(seed):
        rng = random.Random(seed)
        accounts = [{"id": f"AC-{n}", "open": True} for n in rng.sample(range(1000, 9999), 3)]
        source, target = (account["id"] for account in rng.sample(accounts, 2))
        messages = [*said("user", "Hi"), *calls(("list_accounts", {}, {"accounts": accounts}))]
        messages += said("assistant", f"Shall I merge {source} into {target}?") + said("user", "OK")
        return messages, ("merge", {"source": source, "target": target})

    done = map(talk, range(24))
    library = learned([*m, *calls((*write, OK)), *said("assistant", "Done.")] for m, write in done)
    messages, write = talk(99)
    assert [(call.name, call.arguments) for call in library.next_calls(messages)] == [write]


@pytest.mark.parametrize(
    "wordings",
    [
        ["Move {id} to {new} at {at}?", "Move {id} from {old} at 08:00 to {new} at {at}?"],
        ["把{id}改到{new}{at}，好吗？", "把{id}从{old}08:00改到{new}{at}，好吗？"],
    ],
)
def test_a_day_and_a_time_that_only_the_statement_gives(wordings):
    def talk(n, today, new):
        old = date(2027, 2, 1) + timedelta(n % 9)
        spell = "{0:%B} {0.day}".format if wordings[0].isascii() else "{0.month}月{0.day}日 ".format
        write = {"id": f"AP-{1000 + 37 * n}", "day": str(new), "at": f"{9 + n % 7:02}:30"}
        stated = wordings[n % 2].format(**write, old=spell(old), new=spell(new))
        record = {"id": write["id"], "day": str(old), "at": "08:00"}
        messages = [*said("system", f"Today is {today}."), *said("user", write["id"])]
        messages += calls(("get_visit", {"id": write["id"]}, record))
        return [*messages, *said("assistant", stated), *said("user", "OK")], ("move_visit", write)

    done = (talk(n, "2027-01-20", date(2027, 3, 1) + timedelta(n)) for n in range(30))
    library = learned([*m, *calls((*write, OK)), *said("assistant", "Done.")] for m, write in done)
    for n in (40, 41):
        messages, write = talk(n, "2027-01-25", date(2027, 4, 2))
        assert [(call.name, call.arguments) for call in library.next_calls(messages)] == [write]
    messages, _ = talk(40, "2027-01-25", date(2027, 4, 2))
    for place, old, new in [(1, "AP-", "For 2028-04-02: AP-"), (-2, "14:30", "2:30")]:
        changed = [dict(message) for message in messages]
        changed[place]["content"] = changed[place]["content"].replace(old, new)
        assert changed != messages and library.next_calls(changed) == []
    # That day has passed this year, and no example says whether next year's is meant.
    assert library.next_calls(talk(40, "2027-01-25", date(2027, 1, 5))[0]) == []


def test_the_run_that_refuses_a_step_is_named_with_a_way_to_set_it_aside(cli):
    asked = [*conversation("en", "cancel", NEW, "Yes")[0], *said("assistant", "Why, may I ask?")]
    library = learned([*runs_of("en", "cancel"), asked])
    (line,) = [line for line in str(library.report).splitlines() if "after a yes" in line]
    command = line.split("`")[1].split()[1:]
    assert cli(*command, "--library", "library").returncode == 0
    messages, write = conversation("en", "cancel", NEW | {"id": "BK-7778"}, "Yes")
    assert [(call.name, call.arguments) for call in library.next_calls(messages)] == [write]
