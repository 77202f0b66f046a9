"""When Etude is not sure, it hands back before any write. Each doubt has a sure case beside it."""

import random
import shlex
import shutil
import sqlite3
from contextlib import closing

import pytest

import etude
from etude.runtime.causes import Cause
from examples import shop, teacher
from examples.recording import Task, record
from examples.stock import stock, write_shop

ROWS = stock(0)
NAME = ROWS.customers[0]["name"]
ITEM = ROWS.items[0]
CANCEL = "Cancel order 1042"
REFUND = f"Refund the {ITEM['product']} in order {ITEM['order_id']}"
BUY = f"Buy the cheapest kettle for {NAME}"
MOVE = f"Send all open orders for {NAME} to 7 Quarry Road, Bath"
KINDS = {name: teacher.KINDS[name] for name in ("cancel", "refund", "move", "buy")}


@pytest.fixture(scope="module")
def learned(shop_library):
    return shop_library(KINDS)


@pytest.fixture
def library(learned, tmp_path, monkeypatch):
    write_shop(tmp_path / "shop.db", 0)
    monkeypatch.setenv("SHOP_DB", str(tmp_path / "shop.db"))
    return etude.Library(shutil.copytree(learned, tmp_path / "library"))


def change(statement, *values):
    with closing(sqlite3.connect("shop.db")) as db, db:
        db.execute(statement, values)


def writes(solution):
    reads = ("get_", "find_", "list_")
    return [call for call in solution.episode.calls if not call.name.startswith(reads)]


def hand_back(library, request, tools=teacher.TOOLS):
    solution = library.solve(request, tools)
    assert (solution.status, writes(solution)) == ("handed_back", [])
    assert solution.messages[0] == {"role": "user", "content": request}
    return solution.reason


def written(library, request, tools=teacher.TOOLS):
    solution = library.solve(request, tools)
    assert solution.status == "done", solution.reason
    return [call.arguments for call in writes(solution)]


def taught(tools, lesson, count=20):
    """A library that saw `count` runs. `lesson(rng)` gives a request and the teacher's script."""
    library, rng = etude.Library("small", read_only=["get_*"], may_write=["*"]), random.Random(0)
    for _ in range(count):
        request, script = lesson(rng)
        run = record(Task(request, lambda: tools, lambda agent, do=script: do(agent) and "Done."))
        library.record(run["messages"], success=True)
    library.learn()
    return library


def accept(**arguments):
    return "ok"


@pytest.mark.parametrize("request_", [CANCEL, REFUND, BUY, MOVE])
def test_the_plain_requests_are_done(library, request_):
    change("UPDATE items SET price = 30")
    change("UPDATE orders SET status = 'pending', parcel = NULL")
    assert written(library, request_)


@pytest.mark.parametrize(
    "request_",
    [
        "Do not cancel order 1042",
        "Don't cancel order 1042",
        "Don’t cancel order 1042",
        "Never cancel order 1042",
        "Cancel order 1042? No, I changed my mind",
        "Should I cancel order 1042?",
        "Cancel order 1042 only if it costs over 500",
        "Cancel order 1042 tomorrow",
        "Cancel order 1042 and order 1043",
        "Cancel every order except 1042",
        "不要 cancel order 1042",
        f"Refund everything except the {ITEM['product']} in order {ITEM['order_id']}",
        f"Refund half the {ITEM['product']} in order {ITEM['order_id']}",
        f"{MOVE} except the lamp",
        f"{MOVE} only if they are late",
        f"{MOVE} next week",
        f"{MOVE}, not yet",
        f"Buy the fastest kettle for {NAME}",
        f"Buy the second cheapest kettle for {NAME}",
        f"{BUY} unless it is red",
    ],
)
def test_words_that_no_example_explains(library, request_):
    change("UPDATE orders SET status = 'pending', parcel = NULL")
    assert hand_back(library, request_)


@pytest.mark.parametrize(
    "request_",
    [f"{MOVE} ASAP", f"{MOVE}, Cancel 1042", f"Send all open orders for {NAME} to Billing"],
)
def test_a_slot_does_not_swallow_words_unlike_its_examples(library, request_):
    change("UPDATE orders SET status = 'pending', parcel = NULL")
    assert hand_back(library, request_)


def test_the_reason_quotes_the_strange_word_and_no_slot_value(library):
    reason = hand_back(library, f"Buy the fastest coffee grinder for {NAME}")
    assert '"fastest"' in reason
    assert "coffee" not in reason


def test_a_tie_for_the_cheapest(library):
    change("UPDATE offers SET price = 10, stock = 5")
    assert "tie" in hand_back(library, BUY)


def test_two_items_that_match_the_request(library):
    change("UPDATE items SET price = 30")
    change("INSERT INTO items VALUES ('IT-1', ?, ?, 40, 0)", ITEM["order_id"], ITEM["product"])
    assert hand_back(library, REFUND)


def test_a_value_in_a_thresholds_gap(library):
    change("UPDATE items SET price = ?", teacher.REFUND_LIMIT + 0.005)  # no price has half a cent
    assert "between" in hand_back(library, REFUND)


def test_a_threshold_holds_beyond_the_values_seen(library):
    change("UPDATE items SET price = 1.5")
    assert written(library, REFUND) == [{"item_id": ITEM["id"], "amount": 1.5}]
    change("UPDATE items SET price = 250")
    assert written(library, REFUND) == [{"order_id": ITEM["order_id"], "team": "billing"}]
    change("UPDATE items SET price = 9000")
    assert "is 9000.0, where the examples had numbers" in hand_back(library, REFUND)


def test_an_unseen_status(library):
    change("UPDATE orders SET status = 'disputed'")
    assert "disputed" in hand_back(library, CANCEL)


def test_an_unseen_status_late_in_a_loop_stops_its_first_write(library):
    customer = ROWS.customers[0]["id"]
    change("INSERT INTO orders VALUES (1, ?, 'pending', '1 Elm Street, York', NULL)", customer)
    change("INSERT INTO orders VALUES (9000, ?, 'disputed', '1 Elm Street, York', NULL)", customer)
    assert "disputed" in hand_back(library, MOVE)


def test_ten_times_the_longest_loop(library):
    copy = "UPDATE orders SET customer_id = ?, status = 'pending' WHERE id <= 1150"
    change(copy, ROWS.customers[0]["id"])
    assert "10 times" in hand_back(library, MOVE)


def test_an_unseen_error_is_handed_back_with_what_happened(library):
    def list_offers(product):
        raise ConnectionError("the catalogue is down")

    solution = library.solve(BUY, teacher.TOOLS | {"list_offers": list_offers})
    assert (solution.status, writes(solution)) == ("handed_back", [])
    results = [message["content"] for message in solution.messages if message["role"] == "tool"]
    assert "Error: the catalogue is down" in results
    assert "the catalogue is down" in solution.reason


@pytest.mark.parametrize("may_write", [[], ["refund_*"]])
def test_a_write_that_may_write_does_not_name(library, may_write):
    assert "may_write" in hand_back(etude.Library("library", may_write=may_write), CANCEL)
    assert shop.get_order(1042)["status"] == "pending"


def test_every_tool_is_a_write_until_read_only_names_it(library):
    unset = etude.Library("library", read_only=[], may_write=[])
    assert unset.solve(CANCEL, teacher.TOOLS).episode.calls == []
    assert unset.next_calls([{"role": "user", "content": CANCEL}]) == []


def test_a_tool_that_was_not_given(library):
    assert "cancel_order" in hand_back(library, CANCEL, [shop.get_order])


def credit(rng):
    account, amount = f"A{rng.randint(1000, 9999)}", rng.randint(5, 50)
    request = f"Credit {amount} to account {account}"
    return request, lambda agent: agent.credit(account=account, amount=amount)


def test_ten_times_the_largest_amount_or_an_unseen_sign():
    tools = {"credit": accept}
    library = taught(tools, credit)
    assert written(library, "Credit 200 to account A77", tools) == [
        {"account": "A77", "amount": 200}
    ]
    assert "10 times" in hand_back(library, "Credit 501 to account A7712", tools)
    assert "sign" in hand_back(library, "Credit -20 to account A7712", tools)
    assert "sign" in hand_back(library, "Credit 0 to account A7712", tools)


def test_an_amount_from_a_result_is_checked_too(library):
    change("UPDATE items SET price = -20")
    assert "sign" in hand_back(library, REFUND)


def test_a_candidate_is_not_run():
    tools = {"credit": accept}
    library = taught(tools, credit, count=14)
    assert hand_back(library, "Credit 20 to account A7712", tools)
    with pytest.raises(etude.EtudeError, match="candidate"):
        library.run("credit-account", tools, account="A7712", amount=20)


def test_an_argument_that_nothing_explains():
    def lesson(rng):
        account, code = f"A{rng.randint(1000, 9999)}", f"{rng.getrandbits(24):06x}"

        def script(agent):
            agent.freeze(account=account)
            return agent.close(account=account, approval=code)

        return f"Close account {account}", script

    tools = {"freeze": accept, "close": accept}
    assert hand_back(taught(tools, lesson), "Close account A7712", tools)


def naming(template):
    """The teacher looks up a name, which is always plain, and puts it into some text."""
    found = {}

    def lesson(rng):
        number, found["name"] = rng.randint(1000, 9999), "".join(rng.choices("bcdfgklmn", k=7))

        def script(agent):
            return agent.execute(text=template.format(agent.get_job(job=number)["name"]))

        return f"Purge job {number}", script

    tools = {"get_job": lambda job: dict(found), "execute": accept}
    library = taught(tools, lesson)

    def text_for(name):
        found["name"] = name
        solution = library.solve("Purge job 77", tools)
        assert solution.status == "done" or not writes(solution)
        return writes(solution)[0].arguments["text"] if solution.status == "done" else None

    return text_for


@pytest.mark.parametrize("template", ["archive {}", "archive '{}'", 'archive "{}"'])
def test_a_value_stays_one_word_of_a_shell_command(template):
    command_for = naming(template)
    assert command_for("plain") == template.format("plain")
    for name in ["two words", "a;b", "a|b", "it's", 'say "b"', "a\nb", "a\\", "$HOME", "`b`", "*"]:
        if (command := command_for(name)) is not None:
            words = shlex.shlex(command, posix=True, punctuation_chars=True)
            words.whitespace_split = True
            assert list(words) == ["archive", name]
            # shlex does not expand, so check that a shell would not either.
            expands = set(name) & set("$`" if '"' in template else "$`*")
            assert not expands or f"'{name}'" in command or f"\\{name[0]}" in command
    assert command_for("--all") in (None, "archive ./--all", "archive -- --all")


def test_a_value_stays_one_string_of_a_query():
    query_for = naming("DELETE FROM jobs WHERE name = '{}'")
    assert query_for("plain") == "DELETE FROM jobs WHERE name = 'plain'"
    for name in ["O'Neil", "x' OR 'a' = 'a", "x' --", "x\\"]:
        if (query := query_for(name)) is not None:
            with closing(sqlite3.connect(":memory:")) as db:
                db.execute("CREATE TABLE jobs (name)")
                db.executemany("INSERT INTO jobs VALUES (?)", [(name,), ("x",), ("other",)])
                db.execute(query)
                assert db.execute("SELECT name FROM jobs").fetchall() == [("x",), ("other",)]


def test_a_quoted_value_in_a_request_stays_one_word_too():
    def lesson(rng):
        name = "".join(rng.choices("bcdfgklmn", k=7)) + ".log"
        return f'Compress "{name}"', lambda agent: agent.execute(command=f"gzip {name}")

    tools = {"execute": accept}
    library = taught(tools, lesson)
    assert written(library, 'Compress "app.log"', tools) == [{"command": "gzip app.log"}]
    made = writes(library.solve('Compress "app.log; echo b"', tools))
    assert [shlex.split(call.arguments["command"]) for call in made] in (
        [],
        [["gzip", "app.log; echo b"]],
    )


def test_a_verb_that_is_passed_on_is_a_choice_and_not_an_open_slot():
    def lesson(rng):
        verb, unit = rng.choice(["start", "stop", "restart", "reload"]), f"u{rng.randint(10, 999)}"
        return f"{verb} {unit}", lambda agent: agent.control(action=verb, unit=unit)

    tools = {"control": accept}
    library = taught(tools, lesson, count=30)
    assert written(library, "stop u7", tools) == [{"action": "stop", "unit": "u7"}]
    assert hand_back(library, "destroy u7", tools)


def test_a_question_is_not_the_order_that_it_sounds_like():
    def lesson(rng):
        pager, ticket = f"P{rng.randint(10, 999)}", f"T{rng.randint(10, 999)}"
        return f"{pager} takes {ticket}", lambda agent: agent.assign(pager=pager, ticket=ticket)

    tools = {"assign": accept}
    library = taught(tools, lesson)
    assert written(library, "P7 takes T8", tools) == [{"pager": "P7", "ticket": "T8"}]
    assert hand_back(library, "P7 takes T8?", tools)


def test_an_amount_inside_a_text_is_bounded_too():
    def lesson(rng):
        account, amount = f"A{rng.randint(1000, 9999)}", rng.randint(5, 50)
        sql = f"UPDATE accounts SET balance = balance + {amount} WHERE id = '{account}'"
        return f"Credit {amount} to account {account}", lambda agent: agent.execute(sql=sql)

    tools = {"execute": accept}
    library = taught(tools, lesson)
    assert "+ 60 WHERE" in written(library, "Credit 60 to account A7712", tools)[0]["sql"]
    assert hand_back(library, "Credit 6000 to account A7712", tools)


def test_two_tasks_that_end_in_one_escalation_stay_two():
    def lesson(rng):
        verb, number = rng.choice(["Refund", "Replace"]), rng.randint(1000, 9999)

        def script(agent):
            is_open = agent.get_order(order=number)["status"] == "open"
            return getattr(agent, verb.lower() if is_open else "escalate")(order=number)

        return f"{verb} order {number}", script

    tools = dict.fromkeys(["refund", "replace", "escalate"], accept)
    tools["get_order"] = lambda order: {"status": "open" if order % 3 else "held"}
    library = taught(tools, lesson, count=70)
    for request, tool in [("Refund", "refund"), ("Replace", "replace")]:
        for number, expected in [(1000, tool), (3000, "escalate")]:
            made = writes(library.solve(f"{request} order {number}", tools))
            assert [call.name for call in made] == [expected]


def test_a_hand_back_carries_its_cause(library, learned, tmp_path):
    tools = dict(teacher.TOOLS)

    def cause(request, tools=tools, library=library):
        return library.solve(request, tools).cause

    def get_order(order_id):
        raise RuntimeError("the database is down")

    cautious = etude.Library(shutil.copytree(learned, tmp_path / "cautious"), may_write=[])
    assert cause(CANCEL, library=cautious) is Cause.WRITE_NOT_ALLOWED
    assert cause("Paint the fence") is Cause.NO_PIPELINE
    assert cause(CANCEL, {"get_order": tools["get_order"]}) is Cause.TOOL_MISSING
    assert cause(CANCEL, tools | {"get_order": get_order}) is Cause.TOOL_FAILED
    assert cause(CANCEL) is None
