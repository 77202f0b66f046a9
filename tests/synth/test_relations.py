"""What always held between two places, or inside one, must hold before a write."""

import random
from datetime import date, timedelta
from itertools import pairwise

import pytest
from runs import IDS, OK, learned, made, opening, run, said, writes

LIMIT = "Refunds over $100 need a manager."
NOTES = ["Ring the bell", "Dog in the yard", "Use the side entrance", "Gift wrap please"]
YESES = ["yes", "yep", "yeah", "ok", "okay", "sure", "agreed", "fine", "good", "certainly", "right"]


def full_name(n):
    first = ["Ann", "Bo", "Cy", "Dee", "Eli", "Fay"][n % 6]
    return f"{first} {['Quill', 'Marsh', 'Dorn', 'Lark', 'Wu'][n % 5]}"


def user(n):
    return f"{'abcdefghijklmnopqrstuvwxyz'[n % 26] * 3}@example.com"


def born(n):
    return date(1960 + n, 1 + n % 12, 1 + n % 28)


def others(n, form):
    return [form.format(5000 + 37 * n + k) for k in range(n % 4)]


# The request, the prompt and the record of example n. Then a new request and prompt, with a record
# that allows the write and one that does not.
KINDS = {
    "in one wording, the owner is the one signed in": (
        lambda n: (
            "Close my case {}" if n % 2 else "As a moderator close case {}",
            f"Customer id: {100 + 20 * n}.",
            {"owner": 100 + 20 * n if n % 2 else 700 - 19 * n},
        ),
        ("Close my case 3333", "Customer id: 500.", {"owner": 500}, {"owner": 520}),
    ),
    "with one word of the prompt, the owner is the one signed in": (
        lambda n: (
            "Close case {}",
            f"Customer id: {100 + 20 * n}. Role: {'Member' if n % 2 else 'Admin'}.",
            {"owner": 100 + 20 * n if n % 2 else 700 - 19 * n},
        ),
        ("Close case 3333", "Customer id: 500. Role: Member.", {"owner": 500}, {"owner": 520}),
    ),
    "with one label, the owner is the one signed in": (
        lambda n: (
            "Close case {}",
            f"Customer id: {100 + 20 * n}.",
            {"private": bool(n % 2), "owner": 100 + 20 * n if n % 2 else 700 - 19 * n},
        ),
        (
            "Close case 3333",
            "Customer id: 500.",
            {"private": False, "owner": 520},
            {"private": True, "owner": 520},
        ),
    ),
    "in one wording, an amount is high": (
        lambda n: (
            "关闭超时的工单{}" if n % 2 else "关闭重复的工单{}",
            None,
            {"days": 20 + n if n % 2 else 1 + n % 9},
        ),
        ("关闭超时的工单3333", None, {"days": 30}, {"days": 3}),
    ),
    "a rare label went with one other": (
        lambda n: (
            "Close case {}",
            None,
            {"kind": ["meal", "travel", "kit"][n % 3], "receipt": bool(n % 3 or n > 15)},
        ),
        (
            "Close case 3333",
            None,
            {"kind": "kit", "receipt": True},
            {"kind": "kit", "receipt": False},
        ),
    ),
    "a name is a full one": (
        lambda n: ("Close case {}", None, {"customer": full_name(n)}),
        ("Close case 3333", None, {"customer": "Zoe Kay"}, {"customer": "Guest"}),
    ),
    "a name is there": (
        lambda n: ("Close case {}", None, {"customer": full_name(n)}),
        ("Close case 3333", None, {"customer": "Zoe Kay"}, {"customer": ""}),
    ),
    "of many labels, none denied": (
        lambda n: ("Close case {}", None, {"reply": YESES[n if n < len(YESES) else n % 3]}),
        ("Close case 3333", None, {"reply": "gladly"}, {"reply": "nope"}),
    ),
    "the owner is the one signed in": (
        lambda n: ("Close case {}", f"Customer id: {100 + 20 * n}.", {"owner": 100 + 20 * n}),
        ("Close case 3333", "Customer id: 500.", {"owner": 500}, {"owner": 520}),
    ),
    "it is among the admins": (
        lambda n: (
            "Close case {} for " + user(n),
            None,
            {"admins": random.Random(n).sample([user(n), user(n + 3), user(n + 7)], 3)},
        ),
        (
            f"Close case 3333 for {user(1)}",
            None,
            {"admins": [user(2), user(1), user(5)]},
            {"admins": [user(2), user(3), user(5)]},
        ),
    ),
    "it is not among those done": (
        lambda n: ("Close case {}", None, {"closed_ids": others(n, "{}")}),
        ("Close case 3333", None, {"closed_ids": ["5100"]}, {"closed_ids": ["3333"]}),
    ),
    "a limit in the prompt": (
        lambda n: ("Close case {}", LIMIT, {"total": 8.5 + 3 * n}),
        ("Close case 3333", LIMIT, {"total": 99.5}, {"total": 105.5}),
    ),
    "a date written two ways": (
        lambda n: ("Close case {}, born " + f"{born(n):%B %d, %Y}", None, {"born": str(born(n))}),
        (
            "Close case 3333, born March 15, 1980",
            None,
            {"born": "1980-03-15"},
            {"born": "1975-07-02"},
        ),
    ),
    "an amount in cents": (
        lambda n: (
            "Close case {} on " + f"{2025 + 311 * n} cents",
            None,
            {"due": 20.25 + 3.11 * n},
        ),
        ("Close case 3333 on 5025 cents", None, {"due": 50.25}, {"due": 70.75}),
    ),
    "a label that every list had": (
        lambda n: ("Close case {}", None, {"events": ["made", "paid", "packed"][: 2 + n % 2]}),
        ("Close case 3333", None, {"events": ["made", "paid"]}, {"events": ["made", "packed"]}),
    ),
    "it ends in the digits given": (
        lambda n: (
            "Close case {}, card ending " + f"{6000 + 71 * n}",
            None,
            {"card": f"9921{6000 + 71 * n}"},
        ),
        ("Close case 3333, card ending 7777", None, {"card": "99217777"}, {"card": "99216543"}),
    ),
    "a list's items are equal": (
        lambda n: ("Close case {}", None, {"charges": [{"amount": 20 + 3 * n}] * (2 + n % 2)}),
        (
            "Close case 3333",
            None,
            {"charges": [{"amount": 50}] * 2},
            {"charges": [{"amount": 50}, {"amount": 35}]},
        ),
    ),
    "a list has two items": (
        lambda n: (
            "Close case {}",
            None,
            {"charges": [{"amount": 20 + 3 * n}] * (2 + (n % 5 == 0))},
        ),
        ("Close case 3333", None, {"charges": [{"amount": 50}] * 2}, {"charges": [{"amount": 50}]}),
    ),
    "the parts add up": (
        lambda n: (
            "Close case {}",
            None,
            {"total": (20 + n) * (1 + n % 3), "paid": [{"sum": 20 + n}] * (1 + n % 3)},
        ),
        (
            "Close case 3333",
            None,
            {"total": 60, "paid": [{"sum": 30}] * 2},
            {"total": 90, "paid": [{"sum": 30}] * 2},
        ),
    ),
    "use is within the quota": (
        lambda n: ("Close case {}", None, {"quota": 20 + 3 * n, "used": 10 + 3 * n - n % 7}),
        ("Close case 3333", None, {"quota": 50, "used": 45}, {"quota": 50, "used": 55}),
    ),
    "enough is left": (
        lambda n: (
            "Close case {} and take " + f"{2 + n % 9} units",
            None,
            {"stock": 30 + 3 * n, "held": 18 + 3 * n - n % 7},
        ),
        (
            "Close case 3333 and take 8 units",
            None,
            {"stock": 50, "held": 40},
            {"stock": 50, "held": 48},
        ),
    ),
    "it was never zero": (
        lambda n: ("Close case {}", None, {"due": 20.5 + 31 * n}),
        ("Close case 3333", None, {"due": 4.5}, {"due": 0.0}),
    ),
    "a note that most records lack": (
        lambda n: ("Close case {}", None, {"note": NOTES[n] if n < len(NOTES) else ""}),
        ("Close case 3333", None, {"note": ""}, {"note": "Customer moved away"}),
    ),
}


@pytest.mark.parametrize("kind", KINDS)
def test_a_write_waits_for_what_always_held(kind):
    example, (request, prompt, usual, changed) = KINDS[kind]
    runs = []
    for n, id in enumerate(IDS):
        asked, system, record = example(n)
        steps = ("get_case", {"id": id}, record), ("close", {"id": id}, OK)
        runs.append(run(asked.format(id), *steps, system=system))
    library = learned(runs)
    assert writes(library, request, prompt, get_case=usual) == [("close", {"id": 3333})]
    assert writes(library, request, prompt, get_case=changed) == []


@pytest.mark.parametrize(
    ("wording", "day"),
    [("Move seat {} to tomorrow", "Dec 19"), ("把预约{}改到明天", "12月19日")],
)
def test_a_day_with_no_year_is_no_constant(wording, day):
    move = [(wording.format(id), ("move", {"id": id, "to": day}, OK)) for id in IDS]
    library = learned(run(*one, system="Today is 2026-12-18.") for one in move)
    assert writes(library, wording.format(3333), "Today is 2026-12-25.") == []


def test_a_day_just_over_new_year_is_not_taken_for_this_years():
    def leave(id, day):
        return f"Log leave for {id} on {day:%B} {day.day}"

    days = [date(2026, 6, 1) + timedelta(n - 12) for n in range(30)]
    library = learned(
        run(leave(id, day), ("log", {"id": id, "day": str(day)}, OK), system="Today is 2026-06-01.")
        for id, day in zip(IDS, days, strict=True)
    )
    assert writes(library, leave(3333, date(2026, 12, 20)), "Today is 2026-12-28.")
    assert writes(library, leave(3333, date(2027, 1, 3)), "Today is 2026-12-28.") == []


def test_a_read_from_logs_with_no_clock_takes_no_date_from_the_clock():
    days = [str(born(n)) for n in range(30)]
    library = learned(
        run(f"{'Well, ' * (n % 3)}about {day}", ("get_day", {"day": day}, []))
        + said("user", "Thanks")
        for n, day in enumerate(days)
    )
    assert made(library, opening("Anything about 2001-02-03")) == [
        ("get_day", {"day": "2001-02-03"})
    ]
    assert made(library, opening("Anything about tomorrow")) == []


@pytest.mark.parametrize("written", [str, "{:%B %d, %Y}".format])
def test_the_dates_of_a_request_keep_their_order_their_distance_and_their_side_of_today(written):
    def asked(id, start, nights):
        return f"Book room {id} from {written(start)} to {written(start + timedelta(nights))}"

    runs = []
    for n, id in enumerate(IDS):
        today = date(2026, 6, 1) + timedelta(n)
        start, nights = today + timedelta(3 + 5 * n), 1 + n % 5
        stay = {"room": id, "start": str(start), "end": str(start + timedelta(nights))}
        runs.append(run(asked(id, start, nights), ("book", stay, OK), system=f"Today is {today}."))
    library, prompt, soon = learned(runs), "Today is 2026-11-01.", date(2026, 11, 3)
    stay = {"room": 3333, "start": "2026-11-03", "end": "2026-11-12"}
    assert writes(library, asked(3333, soon, 9), prompt) == [("book", stay)]
    for start, nights in [(soon, -2), (soon, 0), (soon, 367), (date(2025, 11, 3), 2)]:
        assert writes(library, asked(3333, start, nights), prompt) == []


@pytest.mark.parametrize("customer", [full_name, "C-{:04}".format])
@pytest.mark.parametrize("guests", [0, 6])
def test_a_guest_is_not_one_more_customer(customer, guests):
    prompt = "Be brief.\nCustomer: {}".format
    closed = [
        run(f"Close case {id}", ("close", {"id": id}, OK), system=prompt(customer(n)))
        for n, id in enumerate(IDS)
    ]
    asked = [
        run(f"Is branch {n} open", ("get_hours", {"branch": n}, "9 to 5"), system=prompt("Guest"))
        for n in range(guests)
    ]
    library = learned(closed + asked)
    assert writes(library, "Close case 3333", prompt(customer(41))) == [("close", {"id": 3333})]
    assert writes(library, "Close case 3333", prompt("Guest")) == []


@pytest.mark.parametrize(
    "wording",
    [
        "Send {id} on {named:%A}, {day:%B} {day.day}",
        "Send {id} on {day} ({named:%a})",
        "{id}请在{day.month}月{day.day}日（周{chinese}）送出",
    ],
)
def test_a_weekday_must_be_that_of_the_date_beside_it(wording):
    def asked(id, day, named):
        return wording.format(
            id=id, day=day, named=named, chinese="一二三四五六日"[named.weekday()]
        )

    prompt, days = "Today is 2026-03-04.", [date(2026, 3, 5) + timedelta(n) for n in range(30)]
    library = learned(
        run(asked(id, day, day), ("send", {"id": id, "on": str(day)}, OK), system=prompt)
        for id, day in zip(IDS, days, strict=True)
    )
    sent = [("send", {"id": 3333, "on": "2026-03-20"})]
    assert writes(library, asked(3333, days[15], days[15]), prompt) == sent
    assert writes(library, asked(3333, days[15], days[18]), prompt) == []


@pytest.mark.slow
def test_a_rare_word_keeps_its_label_among_many_commoner_words():
    runs = []
    for n, id in enumerate(random.Random(1).sample(range(1000, 9000), 113)):
        wording = f"{'bcdfghjklmnpqrtvwz'[n % 18]}oop case" if n < 108 else "boop euro case"
        record = {"id": id, "currency": "EUR" if n >= 108 or n % 19 == 0 else "USD"}
        steps = ("get_case", {"id": id}, record), ("close", {"id": id}, OK)
        runs.append(run(f"{wording} {id}", *steps))
    library = learned(runs)
    assert writes(library, "boop euro case 4444", get_case={"id": 4444, "currency": "EUR"})
    assert not writes(library, "boop euro case 4444", get_case={"id": 4444, "currency": "USD"})


def test_two_values_that_always_differed_still_do():
    library = learned(
        run(f"Merge account {id} into account {other}", ("merge", {"id": id, "into": other}, OK))
        for id, other in pairwise(IDS)
    )
    assert writes(library, "Merge account 3333 into account 2222")
    assert writes(library, "Merge account 3333 into account 3333") == []
