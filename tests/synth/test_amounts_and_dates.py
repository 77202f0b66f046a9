"""Sums, products, allowances, days and hours that always held must hold before a write."""

import json
import random
from datetime import date, timedelta

import pytest
from runs import IDS, OK, learned, run, writes

pytestmark = pytest.mark.slow

CLOSE = [("close", {"id": 3333})]
ASKED = "Close case 3333"
MONDAY = date(2027, 1, 4)
CAMPAIGN = "Today is {}. The offer ends on 2027-03-01."


def invoice(n):
    price, count = 10.5 + n, 1 + 7 * n % 5
    return {"price": price, "count": count, "total": price * count}


def purchase(n):
    price, count = 10.5 + 7 * n % 30, 1 + n % 6
    return {"price": price, "count": count, "budget": price * count + 1 + n % 9}


def lines(n):
    wanted = random.Random(n).sample(range(1, 30), 2)
    return {"lines": [{"wanted": count, "stock": count + n % 4} for count in wanted]}


def phone(n):
    return str(random.Random(n).randrange(13_000_000_000, 14_000_000_000))


def among_others(id, state, form):
    rows = [(id, state), (id + 5000, "refunded"), (id + 6000, "paid")]
    return form(random.Random(id).sample(rows, 3))


# The request, the prompt and the record of example n. Then a new request and prompt, with a record
# that allows the write and one that does not.
KINDS = {
    "a total is a product": (
        lambda n: ("Close case {}", None, invoice(n)),
        (ASKED, None, invoice(3), invoice(3) | {"total": 40.5}),
    ),
    "a product is within a budget": (
        lambda n: ("Close case {}", None, purchase(n)),
        (ASKED, None, purchase(3), purchase(3) | {"budget": 90.5}),
    ),
    "each line is within its stock": (
        lambda n: ("Close case {}", None, lines(n)),
        (ASKED, None, lines(1), {"lines": [{"wanted": 9, "stock": 7}, {"wanted": 2, "stock": 4}]}),
    ),
    "some of the total is left": (
        lambda n: (
            "Close case {}",
            None,
            {"total": 90.5 + n, "paid_back": (n % 3 == 0) * (20 + n)},
        ),
        (ASKED, None, {"total": 95, "paid_back": 30}, {"total": 95, "paid_back": 95}),
    ),
    "an allowance in the prompt": (
        lambda n: ("Close case {}", f"Allowance: {12 + 5 * n + n % 3}", {"total": 10.5 + 5 * n}),
        (ASKED, "Allowance: 50", {"total": 45.5}, {"total": 85.5}),
    ),
    "a masked phone number": (
        lambda n: (
            "Close case {} for " + phone(n),
            None,
            {"phone": f"{phone(n)[:3]}****{phone(n)[-4:]}"},
        ),
        (f"{ASKED} for 13297052018", None, {"phone": "132****2018"}, {"phone": "132****1111"}),
    ),
    "the owner is a path to the one signed in": (
        lambda n: ("Close case {}", f"User id: {100 + 20 * n}.", {"of": f"/users/{100 + 20 * n}"}),
        (ASKED, "User id: 500.", {"of": "/users/500"}, {"of": "/users/520"}),
    ),
}

FORMS = {
    "lines": lambda rows: "\n".join(f"Order {id}: {state}" for id, state in rows),
    "blocks": lambda rows: "\n\n".join(f"Order: {id}\nState: {state}" for id, state in rows),
    "global ids": lambda rows: [{"id": f"gid://shop/Order/{id}", "state": s} for id, s in rows],
    "a content block": lambda rows: [
        {"type": "text", "text": json.dumps([{"id": id, "state": state} for id, state in rows])}
    ],
}


def closing(id, record, request="Close case {}", system=None):
    steps = ("get_case", {"id": id}, record), ("close", {"id": id}, OK)
    return run(request.format(id), *steps, system=system)


@pytest.mark.parametrize("kind", KINDS)
def test_a_write_waits_for_what_always_held(kind):
    example, (request, prompt, usual, changed) = KINDS[kind]
    examples = zip(IDS, map(example, range(len(IDS))), strict=True)
    library = learned(closing(id, record, asked, told) for id, (asked, told, record) in examples)
    assert writes(library, request, prompt, get_case=usual) == CLOSE
    assert writes(library, request, prompt, get_case=changed) == []


@pytest.mark.parametrize("form", FORMS)
def test_the_record_that_was_asked_about_is_found_in_any_form(form):
    library = learned(closing(id, among_others(id, "paid", FORMS[form])) for id in IDS)
    assert writes(library, ASKED, get_case=among_others(3333, "paid", FORMS[form])) == CLOSE
    assert writes(library, ASKED, get_case=among_others(3333, "refunded", FORMS[form])) == []


def test_a_deadline_in_the_prompt_ends_the_writes():
    days = (MONDAY + timedelta(n) for n in range(len(IDS)))
    prompts = map(CAMPAIGN.format, days)
    library = learned(closing(id, OK, system=p) for id, p in zip(IDS, prompts, strict=True))
    assert writes(library, ASKED, CAMPAIGN.format("2027-02-20")) == CLOSE
    assert writes(library, ASKED, CAMPAIGN.format("2027-03-02")) == []


def test_a_date_falls_on_a_day_of_the_week_that_some_example_had():
    days = [str(MONDAY + timedelta(7 * (n // 5) + n % 5)) for n in range(len(IDS))]
    moves = [("move", {"id": id, "to": day}, OK) for id, day in zip(IDS, days, strict=True)]
    library = learned(run("Move seat {id} to {to}".format(**move[1]), move) for move in moves)
    assert writes(library, "Move seat 3333 to 2027-01-15")
    assert writes(library, "Move seat 3333 to 2027-01-17") == []


@pytest.mark.parametrize("hours", ["03:00 to 04:00", "14:00 to 11:00", "25:00 to 26:00"])
def test_hours_stay_near_the_examples_and_in_order(hours):
    times = [(f"{9 + n % 7:02}:00", f"{10 + n % 7 + n % 2:02}:30") for n in range(len(IDS))]
    steps = [
        ("book", {"room": id, "start": start, "end": end}, OK)
        for id, (start, end) in zip(IDS, times, strict=True)
    ]
    library = learned(
        run("Book room {room} from {start} to {end}".format(**s[1]), s) for s in steps
    )
    assert writes(library, "Book room 3333 from 11:00 to 14:00")
    assert writes(library, f"Book room 3333 from {hours}") == []


def test_a_list_that_only_some_runs_read_is_checked_whenever_it_is_read():
    def refunding(n, id):
        earlier = [("list_refunds", {"card": n + 700}, [{"order": id + 5000}])] if n % 2 else []
        order = ("get_order", {"id": id}, {"card": n + 700, "has_refunds": bool(earlier)})
        return run(f"Refund order {id}", order, *earlier, ("refund", {"id": id}, OK))

    library = learned(map(refunding, range(len(IDS)), IDS))
    order = {"card": 711, "has_refunds": True}
    assert writes(library, "Refund order 3333", get_order=order, list_refunds=[{"order": 7777}])
    assert not writes(library, "Refund order 3333", get_order=order, list_refunds=[{"order": 3333}])


def test_a_list_that_reaches_its_limit_may_be_cut_short():
    def orders(count):
        return [{"state": "open"}] * count

    steps = [("list_orders", {"id": id, "limit": 10}, orders(1 + id % 8)) for id in IDS]
    library = learned(
        run(f"Close case {id}", step, ("close", {"id": id}, OK))
        for id, step in zip(IDS, steps, strict=True)
    )
    assert writes(library, ASKED, list_orders=orders(9)) == CLOSE
    assert writes(library, ASKED, list_orders=orders(10)) == []


def test_one_odd_note_does_not_let_any_note_pass():
    notes = ["Left with a neighbour today", "Gift wrap was requested", "Courier rang the bell"]
    said = ["Speaks only French at home", *(notes[n % 3] for n in range(1, len(IDS)))]
    library = learned(closing(id, {"note": note}) for id, note in zip(IDS, said, strict=True))
    assert writes(library, ASKED, get_case={"note": notes[1]}) == CLOSE
    assert writes(library, ASKED, get_case={"note": "Money returned in store"}) == []
