"""Where arguments come from in real logs: dates, closed sets, YAML, and a model's own words."""

import json
import random
from datetime import date, timedelta
from pathlib import Path

import pytest
from runs import IDS, OK, learned, run, states, writes

from etude.text.dates import to_relative_date

WEDNESDAY = date(2026, 3, 4)


@pytest.mark.parametrize(
    ("text", "reading", "day"),
    [
        ("tomorrow", "coming", "2026-03-05"),
        ("明天", "coming", "2026-03-05"),
        ("January 6", "this year", "2026-01-06"),
        ("6th of January", "coming", "2027-01-06"),
        ("12月6日", "past", "2025-12-06"),
        ("Friday", "coming", "2026-03-06"),
        ("Friday", "past", "2026-02-27"),
        ("next Tuesday", "coming", "2026-03-10"),
        ("next Friday", "coming", None),  # in two days, or in nine
        ("Wednesday", "coming", None),
        ("下周五", "coming", "2026-03-13"),
        ("last week", "first day", "2026-02-23"),
        ("last month", "last day", "2026-02-28"),
    ],
)
def test_a_relative_date_names_one_day_or_none(text, reading, day):
    found = to_relative_date(text, reading, WEDNESDAY)
    assert (found and found.isoformat()) == day


@pytest.mark.slow
def test_dates_are_worked_out_from_the_today_in_the_instructions():
    def booking(number):
        day = date(2026, 4, 1) + timedelta(number % 60)
        request = f"Book desk {number} on {day:%B} {day.day} for {number % 3 + 1} hours"
        arguments = {"desk": number, "start": f"{day} 09:00", "minutes": (number % 3 + 1) * 60}
        return run(request, ("book", arguments, OK), system="Today is 2026-03-04.")

    library = learned(map(booking, IDS))
    request = "Book desk 7777 on June 2 for 1.5 hours"
    booked = {"desk": 7777, "start": "2027-06-02 09:00", "minutes": 90}
    assert writes(library, request, "Today is 2027-05-20.") == [("book", booked)]
    # This year's has passed, and the examples do not say whether next year's is meant.
    assert writes(library, request, "Today is 2027-12-20.") == []


@pytest.mark.slow
def test_a_date_that_never_varied_is_no_constant():
    library = learned(
        run(f"Hold desk {n}", ("hold", {"desk": n, "until": "2026-03-20"}, OK)) for n in IDS
    )
    assert writes(library, "Hold desk 7777") == []


@pytest.mark.slow
def test_words_choose_from_a_closed_set():
    metrics = {"total visits": "total_visits", "engaged users": "user_engaged"}
    pairs = [(number, list(metrics)[number % 2]) for number in IDS]
    library = learned(
        run(f"Plot {said} for site {n}", ("plot", {"site": n, "metric": metrics[said]}, OK))
        for n, said in pairs
    )
    plotted = [("plot", {"site": 7777, "metric": "user_engaged"})]
    assert writes(library, "Plot engaged users for site 7777") == plotted
    assert writes(library, "Plot lapsed users for site 7777") == []


@pytest.mark.slow
def test_an_item_is_chosen_from_yaml():
    def files(rng):
        return [(f"F-{rng.randrange(10**5)}", size) for size in rng.sample(range(999), 4)]

    def listing(found):
        return "\n".join(f"- id: {name}\n  size: {size}" for name, size in found)

    def trimming(number):
        found = files(random.Random(number))
        read = ("list_files", {"drive": number}, listing(found))
        largest = max(found, key=lambda one: one[1])[0]
        return run(f"Trim drive {number}", read, ("remove", {"file": largest}, OK))

    found = [("F-11111", 5), ("F-22222", 700), ("F-33333", 80)]
    removed = writes(learned(map(trimming, IDS)), "Trim drive 7777", list_files=listing(found))
    assert removed == [("remove", {"file": "F-22222"})]


def noted(number, always):
    rng = random.Random(number)
    words = ["we", "have", "now", "closed", "this", "as", "you", "asked", "us", "to", "do", "so"]
    note = " ".join(rng.sample(words, 7))
    given = {"note": note} if always or number % 2 else {}
    return run(f"Close ticket {number}", ("close", {"ticket": number, **given}, OK))


@pytest.mark.slow
def test_a_note_that_the_agent_sometimes_left_out_is_left_out():
    library = learned(noted(number, always=False) for number in IDS)
    assert writes(library, "Close ticket 7777") == [("close", {"ticket": 7777})]


@pytest.mark.slow
def test_a_note_that_it_always_wrote_waits_for_a_template():
    library = learned(noted(number, always=True) for number in IDS)
    [(name, skill)] = states(library).items()
    assert skill["state"] == "active"
    assert "template" in library.solve("Close ticket 7777", {"close": lambda **_: OK}).reason

    path = Path("library/skills", name, "pipeline.json")
    pipeline = json.loads(path.read_text())
    pipeline["steps"][0]["templates"] = {"note": "Closed {ticket} on request"}
    path.write_text(json.dumps(pipeline))
    closed = {"ticket": 7777, "note": "Closed 7777 on request"}
    assert writes(learned([]), "Close ticket 7777") == [("close", closed)]


@pytest.mark.slow
def test_a_second_route_to_the_same_write_costs_nothing():
    def paying(number, by_search):
        invoice = {"id": f"INV-{number * 7}", "status": "open"}
        read = ("get_invoice", {"order": number}, invoice)
        if by_search:
            read = ("find_invoices", {"text": f"order {number}"}, [invoice])
        return run(f"Pay for order {number}", read, ("pay", {"invoice": invoice["id"]}, OK))

    library = learned([*(paying(n, False) for n in IDS), *(paying(n + 1, True) for n in IDS[:25])])
    invoice = {"id": "INV-12345", "status": "open"}
    paid = writes(library, "Pay for order 7777", get_invoice=invoice, find_invoices=[invoice])
    assert paid == [("pay", {"invoice": "INV-12345"})]


def test_five_runs_give_a_candidate_that_is_right(cli):
    def paying(number):
        read = ("get_invoice", {"order": number}, {"id": f"INV-{number * 7}"})
        return run(f"Pay for order {number}", read, ("pay", {"invoice": f"INV-{number * 7}"}, OK))

    library = learned(map(paying, IDS[:5]), folder=".etude")
    assert "10 more tasks like those of pay-order" in str(library.report)
    assert cli("approve", "pay-order").returncode == 0
    paid = writes(library, "Pay for order 7777", get_invoice={"id": "INV-12345"})
    assert paid == [("pay", {"invoice": "INV-12345"})]
