"""The pause, `may_write` and the limits hold at once, for every way in which Etude writes."""

import json
import sqlite3
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from pathlib import Path

import pytest
from refunds import SETTINGS, Shop, before_the_write, configure, copy_of_taught
from skill_samples import write_folder

import etude
from etude.episodes.episode import Call
from etude.settings import FORMAT, ToolLimits, parse_settings
from etude.tools.limits import breach

PROGRAM = b'''\
def pay_back(order_id: int) -> None:
    """Refund all of an order."""
    order = get_order(order_id=order_id)
    refund(payment=order["payment"], amount=order["total"])
'''


def by_next_calls(library, number, total=50):
    return [call.name for call in library.next_calls(before_the_write(number, total))] == ["refund"]


def by_solve(library, number, total=50, **options):
    shop = Shop(total)
    library.solve(f"Refund order {number}", shop.tools(), **options)
    return bool(shop.refunded)


def by_name(library, number, total=50, name="refund-order"):
    shop = Shop(total)
    with suppress(etude.EtudeError):
        library.run(name, shop.tools(), order_id=number)
    return bool(shop.refunded)


def by_program(library, number, total=50):
    return by_name(library, number, total, "pay-back")


@pytest.fixture
def library(made_once, tmp_path):
    return copy_of_taught(made_once, tmp_path / "lib")


@pytest.mark.slow
def test_every_control_reaches_every_way_of_writing(made_once, location, cli):
    library = copy_of_taught(made_once, location)
    library.add(write_folder(Path("pay-back"), "Run it.", {"scripts/skill.py": PROGRAM}))
    elsewhere, numbers = etude.Library(location), iter(range(2000, 3000))

    def writes(total=50):
        ways = (by_next_calls, by_solve, by_name, by_program)
        return [way(library, next(numbers), total) for way in ways]

    assert all(writes())
    assert cli("pause", "--library", location).returncode == 0
    assert not any(writes())
    assert cli("resume", "--library", location).returncode == 0
    assert all(writes())
    configure(elsewhere, text='read_only = ["get_*"]\nmay_write = []')
    assert not any(writes())
    configure(elsewhere, "[limits.refund]\nmax.amount = 60")
    assert all(writes(60)) and not any(writes(61))
    configure(elsewhere, "[limits.refund]\nper_hour = 4")
    assert all(writes()) and not any(writes())


@pytest.mark.slow
def test_the_hourly_limit_has_no_race(made_once, location):
    configure(copy_of_taught(made_once, location), "[limits.refund]\nper_hour = 5")
    libraries = [etude.Library(location) for _ in range(4)]

    def work(worker):
        return sum(by_solve(libraries[worker], 2000 + 10 * worker + n) for n in range(4))

    with ThreadPoolExecutor(4) as threads:
        assert sum(threads.map(work, range(4))) == 5


def test_a_retry_is_not_counted_again_and_the_hour_passes(library, monkeypatch):
    def writes(number):
        return bool(library.next_calls(before_the_write(number), conversation=f"about {number}"))

    configure(library, "[limits.refund]\nper_hour = 2")
    asked = [2000, 2000, 2000, 2001, 2002, 2000]
    assert list(map(writes, asked)) == [True, True, True, True, False, True]
    later = time.time() + 3601
    monkeypatch.setattr(time, "time", lambda: later)
    assert writes(2002)


def test_a_job_that_loops_in_the_same_words_meets_the_hourly_limit(library):
    configure(library, "[limits.refund]\nper_hour = 2")
    assert [by_next_calls(library, 2000) for _ in range(4)] == [True, True, False, False]


@pytest.mark.slow
def test_a_write_that_cannot_be_counted_is_not_made(library):
    configure(library, "[limits.refund]\nper_hour = 9")
    with closing(sqlite3.connect("lib/etude.db", isolation_level=None)) as db:
        db.execute("BEGIN EXCLUSIVE")
        assert not by_next_calls(library, 2000)
    assert by_next_calls(library, 2000)


@pytest.mark.parametrize("text", ["may_write = [", "", SETTINGS + "[limits.refund]\nper_huor = 1"])
def test_broken_settings_stop_everything_until_they_are_mended(text, library, caplog, cli):
    given = etude.Library("lib", may_write=["refund"])
    Path("lib/etude.toml").write_text(text)
    assert not by_next_calls(given, 2000) and not by_solve(given, 2000)
    assert given.next_calls(before_the_write(2000)[:1]) == []
    assert "etude.toml" in caplog.text
    assert cli("pause", "--library", "lib").returncode == 0
    configure(library)
    assert not by_next_calls(given, 2000)
    cli("resume", "--library", "lib")
    assert by_next_calls(given, 2000)


def test_resume_and_status_say_that_broken_settings_still_stop_it(library, cli):
    assert "Active pipelines: " in cli("status", "--library", "lib").stdout
    Path("lib/etude.toml").write_text("may_write = [")
    resumed, status = cli("resume", "--library", "lib"), cli("status", "--library", "lib")
    assert resumed.returncode == 1 and "cannot act yet" in resumed.stderr
    assert "etude.toml" in status.stdout and "coding agent" not in status.stdout


def test_a_tool_taken_out_of_the_file_stops_whatever_the_program_was_given(library):
    configure(library, text='read_only = ["get_*"]\n')
    given, barred = etude.Library("lib", may_write=["*"]), etude.Library("lib", may_write=[])
    assert by_next_calls(given, 2000) and not by_next_calls(library, 2000)
    configure(library)
    assert by_next_calls(given, 2000) and by_next_calls(library, 2000)
    assert not by_next_calls(barred, 2000)
    configure(library, text='read_only = ["get_*"]\nmay_write = ["other"]')
    assert not by_next_calls(given, 2000) and not by_solve(given, 2000)
    configure(library, text='read_only = ["get_*"]\nmay_write = ["ref*"]')
    assert by_next_calls(given, 2000)


def test_a_confirmation_stands_in_for_may_write_alone(library, cli):
    configure(library, "[limits.refund]\nmax.amount = 60", 'read_only = ["get_*"]\n')
    assert by_solve(library, 2000, 60, confirm=bool)
    assert not by_solve(library, 2001, 61, confirm=bool)
    assert not by_solve(library, 2002, confirm=lambda _: bool(cli("pause", "--library", "lib")))


def test_status_says_what_is_held_and_why(library, cli):
    configure(library, "[limits.refund]\nper_hour = 1")
    by_solve(library, 2000)
    ending = library.solve("Refund order 2001", Shop().tools())
    assert (ending.status, ending.reason) == ("handed_back", "refund is at its limit of 1 an hour")
    cli("pause", "--library", "lib")
    status = json.loads(cli("status", "--library", "lib", "--json").stdout)
    assert (status["paused"], status["writes_in_last_hour"]) == (True, {"refund": 1})
    said = cli("status", "--library", "lib").stdout
    assert "Paused just now" in said and "Hand-backs: past a limit (1)." in said


def test_pausing_no_library_makes_none(cli):
    assert "no library" in cli("pause", "--library", "typo").stderr
    assert not Path("typo").exists()


def is_held(limits, arguments, name="refund", tools=()):
    limits = parse_settings(limits, "etude.toml").limits
    return breach(limits, Call(name=name, arguments=arguments), tools) is not None


@pytest.mark.parametrize("amount", [200, 0, 199.99, -200, "200", " 50.5 ", "５０", [1, 200]])
def test_an_argument_within_its_limit_passes(amount):
    assert not is_held("[limits.refund]\nmax.amount = 200", {"amount": amount})


@pytest.mark.parametrize(
    "amount",
    [200.01, -201, "201", "-201", "1,000", "1e9", "all", "", None, True, [], [1, 201], {"a": 1},
     float("nan"), float("inf"), 10**400],
    ids=lambda amount: str(amount)[:9],
)  # fmt: skip
def test_an_argument_that_is_too_large_or_no_number_is_held(amount):
    assert is_held("[limits.refund]\nmax.amount = 200", {"amount": amount})


def test_a_limit_reaches_into_records_and_each_must_have_the_field():
    limits = "[limits.'ref*']\nmax.items.price = 9"
    assert not is_held(limits, {"items": [{"price": 9}, {"price": 1}]})
    assert is_held(limits, {"items": [{"price": 9}, {"price": 10}]})
    assert is_held(limits, {"items": [{"price": 9}, {"cost": 99}]})
    assert not is_held('[limits."退款"]\nmax."金额" = 9', {"金额": 9}, "退款")


def test_the_advice_for_a_namespaced_tool_is_valid_toml():
    reason = breach({"refund": ToolLimits(per_hour=9)}, Call(name="billing.refund"), [])
    advised = reason.rpartition("add ")[2].rstrip(")")
    assert not is_held(f"[limits.refund]\nper_hour = 9\n{advised}", {}, "billing.refund")


def test_a_misspelt_limit_holds_the_write():
    assert is_held("[limits.refund]\nmax.ammount = 200", {"amount": 1})
    for name in ("refnud", "Refund", "refunds", "refund-after-yes", '"refund,cancel_order"'):
        assert is_held(f"[limits.{name}]\nper_hour = 9", {})
    assert is_held("[limits.refund]\nper_hour = 9", {}, "mcp__shop__refund")
    assert not is_held("[limits.refunds]\nper_hour = 9", {}, tools=["refunds"])
    assert not is_held("[limits.refunds]\nper_hour = 9\n[limits.refund]", {})
    assert not is_held("[limits.cancel_order]\nmax.fee = 9", {})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("[limits.refund]\nper_day = 1", "no such setting; the settings are per_hour, max"),
        ("[limits.billing.refund]\nper_hour = 1", r'write \[limits."billing.refund"\]'),
        ("[limits]\nper_hour = 1", r"this is a table, \[limits.TOOL\]"),
        ("[limits.refund]\nmax = 5", "limits.refund.max: give a table"),
        ("[limits.refund]\nmax.amount = -1", "limits.refund.max.amount: give 0"),
        ("[limits.refund]\nmax.amount = nan", "give a number"),
        ("[limits.refund]\nper_hour = true", "give a whole number"),
        ("[prices]\ninput = inf\noutput = 1", "prices.input: give a number"),
        ('may_write = ["refund"', "a bracket or a quote still open"),
        ("audit = 5", "audit: give 1"),
        (f"format = {FORMAT + 1}", "Upgrade Etude"),
    ],
)
def test_a_wrong_setting_is_explained(text, message):
    with pytest.raises(etude.EtudeError, match=message):
        parse_settings(text, "etude.toml")


def test_a_percentage_and_a_quoted_number_mean_what_they_say():
    typed = parse_settings('audit = "5 %"\nholdout = "10％"\nlimits.refund.per_hour = "200"', "")
    assert typed == parse_settings("audit = 0.05\nholdout = 0.1\nlimits.refund.per_hour = 200", "")


def test_settings_of_the_first_format_mean_the_same():
    assert parse_settings(f"format = 1\n{SETTINGS}", "") == parse_settings(SETTINGS, "")
