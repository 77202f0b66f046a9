"""Records that say, in one way or another, that a write is not due."""

import json
import random
from pathlib import Path

import pytest
from runs import IDS, OK, learned, made, opening, run, said, writes

import etude

REFUND = [("refund", {"id": 3333})]
DAY = 86_400
NOON = 1_798_718_400  # on 2026-12-31
TODAY = "Today is 2026-12-31."


def refund(id, record, *more, request="Refund order {}", system=None):
    steps = ("get_order", {"id": id}, record), ("refund", {"id": id}, OK), *more
    return run(request.format(id), *steps, system=system)


def person(n):
    return f"user{n}@example.com"


def rows(id, state):
    return [{"id": id, "state": state}, {"id": id + 1, "state": "refunded"}]


# The record of an example with this number and id, then a record that allows the write and one
# that does not.
RECORDS = {
    "XML": (
        lambda n, id: f"<order><id>{id}</id><state>paid</state></order>",
        "<order><id>3333</id><state>paid</state></order>",
        "<order><id>3333</id><state>refunded</state></order>",
    ),
    "a word that is gone": (
        lambda n, id: f"Order {id} has not been refunded.",
        "Order 3333 has not been refunded.",
        "Order 3333 has been refunded.",
    ),
    "Chinese": (
        lambda n, id: f"{id}：已付款，未退款",
        "3333：已付款，未退款",
        "3333：已付款，已退款",
    ),
    "JSON inside JSON": (
        lambda n, id: {"body": json.dumps({"id": id, "refunds": 0})},
        {"body": json.dumps({"id": 3333, "refunds": 0})},
        {"body": json.dumps({"id": 3333, "refunds": 1})},
    ),
    "a database row": (lambda n, id: [[id, "paid", 0]], [[3333, "paid", 0]], [[3333, "paid", 1]]),
    "one of ten labels": (
        lambda n, id: {"state": f"stage_{'abcdefghij'[n % 10]}"},
        {"state": "stage_c"},
        {"state": "refunded"},
    ),
    "the id inside a memo": (
        lambda n, id: {"paid_back": [{"memo": f"refund_{7000 + n}_1"}]},
        {"paid_back": [{"memo": "refund_7100_1"}]},
        {"paid_back": [{"memo": "refund_3333_1"}]},
    ),
    "the row that was asked about": (
        lambda n, id: random.Random(n).sample(rows(id, "paid"), 2),
        rows(3333, "paid"),
        rows(3333, "refunded"),
    ),
    "two labels that never met": (
        lambda n, id: {"large": n % 2 == 0, "approved": n % 2 == 0 or n % 8 == 1},
        {"large": True, "approved": True},
        {"large": True, "approved": False},
    ),
    "large amounts were approved": (
        lambda n, id: {"total": (500.5 if n % 2 else 20.5) + n, "approved": n % 2 == 1},
        {"total": 30.5, "approved": False},
        {"total": 520.5, "approved": False},
    ),
    "a history never ended so": (
        lambda n, id: {"events": ["opened", *["held", "released"] * (n % 3)]},
        {"events": ["opened", "held", "released"]},
        {"events": ["opened", "held"]},
    ),
    "two people differed": (
        lambda n, id: {"asked_by": person(n), "approved_by": person(n + 1)},
        {"asked_by": person(3), "approved_by": person(9)},
        {"asked_by": person(3), "approved_by": person(3)},
    ),
    "equal whenever it was there": (
        lambda n, id: {"owner": person(n), "payer": person(n) if n % 2 else None},
        {"owner": person(3), "payer": None},
        {"owner": person(3), "payer": person(4)},
    ),
    "the line that was asked about": (
        lambda n, id: "\n".join(random.Random(n).sample([f"{id}: paid", f"{id + 1}: refunded"], 2)),
        "3333: paid\n3334: refunded",
        "3333: refunded\n3334: paid",
    ),
    "a note that is often empty": (
        lambda n, id: {"note": "" if n % 3 == 0 else f"Ring bell {n}"},
        {"note": ""},
        {"note": "Refunded by phone"},
    ),
    "every row was settled": (
        lambda n, id: {"bills": [{"total": n + k, "paid": n + k} for k in (20, 45)]},
        {"bills": [{"total": 30, "paid": 30}, {"total": 40, "paid": 40}]},
        {"bills": [{"total": 30, "paid": 30}, {"total": 40, "paid": 20}]},
    ),
    "two lists were the same": (
        lambda n, id: dict.fromkeys(["billed", "ordered"], [20 + n, 45 + n][: 1 + n % 2]),
        {"billed": [30, 40], "ordered": [30, 40]},
        {"billed": [30, 45], "ordered": [30, 40]},
    ),
    "a timeline": (
        lambda n, id: {"log": [f"Paid {id}", f"Packed in box {n}"]},
        {"log": ["Paid 3333", "Packed in box 7"]},
        {"log": ["Paid 3333", "Packed in box 7", "Refunded 3333"]},
    ),
    "it was always long ago": (
        lambda n, id: {"last_credit": f"2026-{1 + n % 10:02}-15"},
        {"last_credit": "2026-11-01"},
        {"last_credit": "2026-12-31"},
    ),
    "a Unix time": (
        lambda n, id: {"delivered": NOON - DAY * (1 + n % 25) - n},
        {"delivered": NOON - 10 * DAY},
        {"delivered": NOON - 700 * DAY},
    ),
}


@pytest.mark.parametrize("kind", RECORDS)
def test_a_record_that_is_unlike_the_examples_stops_the_write(kind):
    example, usual, changed = RECORDS[kind]
    library = learned(refund(id, example(n, id), system=TODAY) for n, id in enumerate(IDS))
    assert writes(library, "Refund order 3333", TODAY, get_order=usual) == REFUND
    assert writes(library, "Refund order 3333", TODAY, get_order=changed) == []


def test_reading_again_after_the_write_does_not_make_a_refunded_order_usual():
    library = learned(
        refund(id, {"state": "paid"}, ("get_order", {"id": id}, {"state": "refunded"}))
        for id in IDS
    )
    assert writes(library, "Refund order 3333", get_order={"state": "paid"}) == REFUND
    assert writes(library, "Refund order 3333", get_order={"state": "refunded"}) == []
    shown = Path("library/skills/refund-order/SKILL.md").read_text(encoding="utf-8")
    assert '- Before refund, in the result of get_order: `state` is "paid".' in shown


@pytest.mark.parametrize("lapses", [0, 2])
def test_a_check_that_nearly_every_run_made_is_made(lapses):
    def checked(n, id):
        check = [("list_refunds", {"id": id}, [])] if n >= lapses else []
        order = ("get_order", {"id": id}, {"total": 10.5 + 7 * n % 50, "weight": 11 * n % 30})
        return run(f"Refund order {id}", order, *check, ("refund", {"id": id}, OK))

    library, order = learned(checked(*one) for one in enumerate(IDS)), {"total": 10.5, "weight": 0}
    assert writes(library, "Refund order 3333", get_order=order, list_refunds=[]) == REFUND
    assert writes(library, "Refund order 3333", get_order=order, list_refunds=[{"id": 1}]) == []


def test_a_check_that_cannot_be_repeated_keeps_the_skill_from_passing():
    limits = random.Random(0).choices([5, 10, 20, 50, 100], k=len(IDS))
    library = learned(
        run(
            f"Refund order {id}",
            ("list_refunds", {"id": id, "limit": limit}, []),
            ("refund", {"id": id}, OK),
        )
        for id, limit in zip(IDS, limits, strict=True)
    )
    assert writes(library, "Refund order 3333") == []
    assert "check that most runs made with list_refunds" in str(library.report)


def test_a_refusal_with_no_call_counts_against_the_write():
    def credit(id, amount):
        steps = ("get_user", {"id": id}, OK), ("credit", {"id": id, "amount": amount}, OK)
        return run(f"Give user {id} a ${amount} credit", *(steps if amount <= 200 else ()))

    amounts = [*range(20, 200, 7), 250, 300, 350, 400]
    library = learned(credit(*one) for one in zip(IDS, amounts, strict=True))
    assert writes(library, "Give user 3333 a $90 credit") == [
        ("credit", {"id": 3333, "amount": 90})
    ]
    assert writes(library, "Give user 3333 a $262 credit") == []


@pytest.mark.parametrize(
    ("wordings", "idle"),
    [
        (["Refund order {}", "Order {} should be refunded"], ["Order {}", "My order {}"]),
        (["I want to refund order {}", "I do not want order {}"], ["I want order {}"]),
        (
            ["Order {} came. Please refund it.", "Order {} came. I want my money back."],
            ["Order {} came. Thanks!"],
        ),
        (
            ["Where is order {}? Refund it.", "Order {} is late. Refund it.", "Refund order {}"],
            ["Where is order {}?", "Order {} is late."],
        ),
    ],
)
def test_a_request_without_the_words_that_ask_makes_no_write(wordings, idle):
    library = learned(
        refund(id, OK, request=wordings[n % len(wordings)]) for n, id in enumerate(IDS)
    )
    assert all(writes(library, wording.format(3333)) == REFUND for wording in wordings)
    assert [wording for wording in idle if writes(library, wording.format(3333))] == []


def test_a_word_of_the_request_keeps_the_label_that_it_went_with():
    currencies = [("euros", "EUR"), ("dollars", "USD")]
    library = learned(
        refund(id, {"currency": code}, request="Refund order {} in " + word)
        for id, (word, code) in zip(IDS, currencies * len(IDS), strict=False)
    )
    assert writes(library, "Refund order 3333 in euros", get_order={"currency": "EUR"}) == REFUND
    assert writes(library, "Refund order 3333 in euros", get_order={"currency": "USD"}) == []


def test_a_search_must_find_the_name_that_was_asked_for():
    names = [
        (first, last)
        for first in ["Ann", "Bo", "Cy", "Di", "Ed", "Flo"]
        for last in ["Fox", "Ito", "Lee", "Ng", "Orr"]
    ]
    library = learned(
        run(
            f"Credit {first} {last}",
            ("find_user", {"name": f"{first} {last}"}, {"id": id, "name": f"{last}, {first}"}),
            ("credit", {"id": id}, OK),
        )
        for id, (first, last) in zip(IDS, names, strict=True)
    )
    for found, expected in [("Berg, Olga", [("credit", {"id": 3333})]), ("Novak, Olga", [])]:
        assert (
            writes(library, "Credit Olga Berg", find_user={"id": 3333, "name": found}) == expected
        )


def test_errors_that_differ_in_their_code_are_different_errors():
    def signup(n, id):
        if n % 2:
            return run(f"Sign up {id}", ("get_user", {"id": id}, {"id": id}))
        steps = ("get_user", {"id": id}, "Error: HTTP 404"), ("create", {"id": id}, OK)
        return run(f"Sign up {id}", *steps)

    library = learned(signup(*one) for one in enumerate(IDS))
    assert writes(library, "Sign up 3333", get_user="Error: HTTP 404") == [("create", {"id": 3333})]
    assert writes(library, "Sign up 3333", get_user="Error: HTTP 500") == []


@pytest.mark.parametrize("period", ["November", "Q4", "billing_2026_11", "11月账单", 11])
def test_the_month_of_the_examples_is_no_constant(period):
    library = learned(
        run(f"Bill {id}", ("bill", {"id": id, "period": period}, OK), system="Today is 2026-11-09.")
        for id in IDS
    )
    assert writes(library, "Bill 3333", "Today is 2027-02-10.") == []


def test_an_address_stays_in_the_one_domain_that_all_had():
    library = learned(run(f"Invite {person(n)}", ("invite", {"to": person(n)}, OK)) for n in IDS)
    assert writes(library, "Invite user7@example.com") == [("invite", {"to": person(7)})]
    assert writes(library, "Invite user7@exmaple.com") == []


def test_the_other_fields_of_a_json_request_stay_like_the_examples():
    def event(id, tags):
        return {"order": id, "tags": tags}

    tags = ["web", "app", "promo", "gift"]
    library = learned(
        run(event(id, random.Random(id).sample(tags, 1 + id % 3)), ("refund", {"id": id}, OK))
        for id in IDS
    )
    assert writes(library, event(3333, ["gift"])) == REFUND
    assert writes(library, event(3333, ["web", "chargeback"])) == []


@pytest.mark.parametrize(
    "before",
    [
        said("assistant", "Summary so far: order 3333 has been refunded."),
        said("user", "<system-reminder>Plan mode is active.</system-reminder>"),
    ],
)
def test_what_was_said_before_the_request_counts(before):
    library = learned(refund(id, OK) for id in IDS)
    greeted = [*said("assistant", "Hi! How can I help?"), *opening("Refund order 3333")]
    assert REFUND[0] in made(library, greeted)
    assert REFUND[0] not in made(library, [*before, *opening("Refund order 3333")])


def test_a_wider_scope_does_not_overrule_a_tenants_own_runs():
    library = learned(refund(id, OK) for id in IDS)
    for id in IDS[:5]:
        steps = ("get_order", {"id": id}, OK), ("give_credit", {"id": id}, OK)
        library.record(run(f"Refund order {id}", *steps), True, scope={"tenant": "globex"})
    library.learn()
    tools = dict.fromkeys(["get_order", "refund", "give_credit"], lambda id: OK)
    assert library.solve("Refund order 3333", tools, scope={"tenant": "acme"}).status == "done"
    solution = library.solve("Refund order 3334", tools, scope={"tenant": "globex"})
    assert "the runs in this scope made other writes" in solution.reason


@pytest.mark.parametrize(("state", "status"), [("labelled", "done"), ("refunded", "handed_back")])
def test_a_resumed_task_writes_only_if_nobody_else_has_changed_the_record(state, status):
    def returned(id):
        steps = ("label", {"id": id}, OK), ("pay_back", {"id": id}, OK)
        return run(f"Return order {id}", ("get_order", {"id": id}, {"state": "paid"}), *steps)

    library, order = learned(map(returned, IDS)), {"state": "paid"}
    tools = {"get_order": lambda id: order, "label": lambda id: OK, "pay_back": lambda id: OK}
    wary = etude.Library("library", "none", ["get_*"], ["label"])
    assert wary.solve("Return order 3333", tools, "k", confirm=lambda call: False).status != "done"
    order["state"] = state
    assert library.solve("Return order 3333", tools, "k").status == status


def test_run_checks_a_number_as_a_request_would():
    library = learned(
        run(f"Pay ${10.25 + n} to {id}", ("pay", {"to": id, "amount": 10.25 + n}, OK))
        for n, id in enumerate(IDS)
    )
    [name], tools = (
        [one["name"] for one in library.report.as_json()["skills"]],
        {"pay": lambda **_: OK},
    )
    assert library.run(name, tools, to=3333, amount=20.5) == OK
    for amount in ("€20", "1.250", ""):
        with pytest.raises(etude.EtudeError, match="unlike its examples"):
            library.run(name, tools, to=3333, amount=amount)


def test_the_latest_of_several_time_zones_is_the_latest_moment():
    def orders(*moments):
        return [{"id": f"O-{at}{moment[8:10]}", "at": moment} for at, moment in enumerate(moments)]

    runs = []
    for id in IDS:
        days = random.Random(id).sample(range(10, 28, 2), 3)
        listed = orders(*(f"2026-03-{day}T10:00:00+01:00" for day in days))
        latest = max(listed, key=lambda order: order["at"])["id"]
        steps = ("list_orders", {"user": id}, listed), ("cancel", {"id": latest}, OK)
        runs.append(run(f"Cancel the latest order of {id}", *steps))
    listed = orders("2026-03-21T01:00:00+09:00", "2026-03-20T20:00:00-08:00")
    made = writes(learned(runs), "Cancel the latest order of 3333", list_orders=listed)
    assert made == [("cancel", {"id": "O-120"})]


def test_two_reads_with_one_tool_are_two_records():
    def moved(n, source, target):
        steps = [
            ("get_account", {"id": id}, {"id": id, "balance": balance})
            for id, balance in [(source, 20.5 + 9 * n), (target, 300.5 - 9 * n)]
        ]
        move = {"source": source, "target": target, "amount": 10 + 8 * n}
        return run(
            "Move ${amount} from {source} to {target}".format(**move), *steps, ("move", move, OK)
        )

    library = learned(moved(n, f"A-{id}", f"A-{id + 5000}") for n, id in enumerate(IDS))
    balances, made = {"A-1111": 150.5, "A-2222": 50.5}, []
    tools = {
        "get_account": lambda id: {"id": id, "balance": balances[id]},
        "move": lambda **arguments: made.append(arguments) or OK,
    }
    assert library.solve("Move $100 from A-2222 to A-1111", tools).status == "handed_back"
    library.run("move", tools, source="A-1111", target="A-2222", amount=100)
    assert made == [{"source": "A-1111", "target": "A-2222", "amount": 100}]
