"""What stayed the same in the examples must stay the same, and what varied may vary."""

import json
import random
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from runs import IDS, OK, calls, learned, made, opening, run, said, states, writes

import etude
from benchmarks import doubt
from etude.episodes.episode import Call
from etude.lifecycle.admission import submit
from etude.runtime.preconditions import check_results
from etude.skills.skill import Draft, Evidence, Skill, skill_markdown
from etude.synth.preconditions.shapes import ObservedRun, shapes_of

PROMPT = "You pay invoices for {}. Today is {}. Pay at most $500."
NOW = PROMPT.format("Zoe Park", "2026-05-01")
PAID = [("pay", {"id": 7777}), ("notify", {"id": 7777})]


def invoice(number, **changes):
    rng = random.Random(number)
    usual = {"id": number, "state": "Open", "risk": round(rng.uniform(0, 0.2), 3)}
    return usual | {"total": f"${rng.uniform(9, 99):.2f}", "trace": f"t-{number * 977}"} | changes


def paying(number, prompt=PROMPT):
    system = prompt.format(random.Random(number).choice(["Ann Lee", "Bo Wu"]), "2026-03-02")
    steps = [(tool, {"id": number}, OK) for tool in ("pay", "notify")]
    read = ("get_invoice", {"id": number}, invoice(number))
    return run(f"Pay invoice {number}", read, *steps, system=system)


@pytest.fixture(scope="module")
def payer(tmp_path_factory):
    return learned(map(paying, IDS), folder=tmp_path_factory.mktemp("payer"))


def test_another_day_and_another_user_are_no_change(payer):
    assert writes(payer, "Pay invoice 7777", NOW, get_invoice=invoice(7777)) == PAID


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        ({"state": "open"}, '`state` is "open", where the examples had "Open"'),
        ({"hold": False}, "`hold` is false, and the examples had no such thing"),
        ({"risk": 0.99}, "`risk` is 0.99, where the examples had numbers that allow 0.00012 to"),
        ({"risk": "low"}, "where the examples had a number"),
        ({"total": "¥50.00"}, 'where the examples had "$#"'),
    ],
)
def test_a_hand_back_names_the_field_what_came_and_what_the_examples_had(payer, change, reason):
    tools = dict.fromkeys(["pay", "notify"], lambda id: OK)
    solution = payer.solve(
        "Pay invoice 7777", tools | {"get_invoice": lambda id: invoice(id, **change)}
    )
    assert reason in solution.reason
    assert [call.name for call in solution.episode.calls] == ["get_invoice"]


@pytest.mark.parametrize("tool", ["pay", "notify"])
def test_a_writes_own_result_is_checked_before_the_next_and_before_the_end(payer, tool):
    tools = dict.fromkeys(["pay", "notify"], lambda id: OK) | {tool: lambda id: "Not this time."}
    solution = payer.solve("Pay invoice 7777", tools | {"get_invoice": lambda id: invoice(id)})
    assert (solution.status, solution.episode.calls[-1].name) == ("handed_back", tool)


@pytest.mark.parametrize("system", [NOW.replace("500", "5"), f"{NOW} 暂停付款。", None])
def test_under_other_instructions_it_makes_no_write(payer, system):
    assert writes(payer, "Pay invoice 7777", system, get_invoice=invoice(7777)) == []


@pytest.mark.parametrize(
    "later", [said("developer", "Payments are frozen."), calls(("get_flags", {"id": 7777}, OK))]
)
def test_the_whole_conversation_counts(payer, later):
    so_far = [
        *opening("Pay invoice 7777", NOW),
        *calls(("get_invoice", {"id": 7777}, invoice(7777))),
    ]
    assert made(payer, so_far) == PAID
    assert made(payer, [*so_far, *later]) == []


def test_a_call_must_validate_against_the_schema_that_is_offered(payer):
    def offered(schema):
        tools = [{"name": name, "parameters": {}} for name in ("get_invoice", "notify")]
        tools.append({"name": "pay", "parameters": {"properties": {"id": schema}}})
        return writes(payer, "Pay invoice 7777", NOW, tools, get_invoice=invoice(7777))

    assert offered({"type": "integer"}) == PAID
    assert offered({"type": "string"}) == offered({"$ref": "#/$defs/gone"}) == []


def test_a_skill_holds_no_word_of_the_prompt(payer):
    text = "".join(path.read_text() for path in payer._store.folder.rglob("skills/*/*.*"))
    assert '`state` is "Open"' in text
    assert [word for word in ("at most $", "Ann Lee", "You pay") if word in text] == []


def test_two_agents_never_get_each_others_constants():
    def filing(number, team):
        step = ("file", {"id": number, "queue": {"red": "north", "blue": "south"}[team]}, OK)
        return run(f"File case {number}", step, system=f"You are on the {team} team.")

    library = learned(filing(n + at, team) for n in IDS for at, team in enumerate(["red", "blue"]))
    queues = {
        team: [
            a["queue"] for _, a in writes(library, "File case 7777", f"You are on the {team} team.")
        ]
        for team in ("red", "blue", "green")
    }
    assert queues == {"red": ["north"], "blue": ["south"], "green": []}


@pytest.mark.slow
def test_when_a_policy_changes_the_new_runs_teach_a_new_version():
    [name] = (name for name in states(learned(map(paying, IDS))) if "ahead" not in name)
    newer = PROMPT.replace("500", "900")
    library = learned(paying(number + 1, newer) for number in IDS)
    assert f"The rule of {name} has moved" in str(library.report)
    assert states(library)[name]["change"] == "revised"
    results = {"get_invoice": invoice(7777)}
    assert writes(library, "Pay invoice 7777", NOW, **results) == []
    assert writes(library, "Pay invoice 7777", NOW.replace("500", "900"), **results) == PAID


@pytest.mark.slow
def test_an_age_rule_is_learned_as_an_age():
    def deciding(number):
        day = number % 14 + 1 + 14 * (number % 3 == 0)
        read = (
            "get_order",
            {"id": number},
            {"bought": f"2026-{'02' if day > 14 else '03'}-{day:02}"},
        )
        write = ("escalate" if day > 14 else "refund", {"id": number}, OK)
        return run(f"Refund order {number}", read, write, system="Today is 2026-03-15.")

    library = learned(map(deciding, [*IDS, *(number + 1 for number in IDS)]))
    for bought, tool in (("2026-09-10", "refund"), ("2026-08-22", "escalate")):
        found = writes(
            library, "Refund order 7777", "Today is 2026-09-15.", get_order={"bought": bought}
        )
        assert found == [(tool, {"id": 7777})]


def test_numbers_keep_their_meaning_or_are_handed_back():
    amounts = {number: round(random.Random(number).uniform(5, 900), 2) for number in IDS}
    library = learned(
        run(f"Send {amount:.2f} to account {n}", ("send", {"to": n, "amount": amount}, OK))
        for n, amount in amounts.items()
    )
    assert writes(library, "Send 1.25 to account 123") == [("send", {"to": 123, "amount": 1.25})]
    for text in ("1.250 to account 123", "1.25 to account 00123", "10² to account 123"):
        assert writes(library, f"Send {text}") == []


def test_keys_and_call_ids_tell_tasks_and_users_apart(payer):
    paid = []
    tools = {"get_invoice": lambda id: invoice(id), "notify": lambda id: OK}
    tools["pay"] = lambda id: paid.append(id) or OK
    for number, key in [(5555, 77), (5555, "77"), (6666, 0), (6666, 0)]:
        payer.solve(f"Pay invoice {number}", tools, key=key)
    assert paid == [5555, 6666]
    asked = opening("Pay invoice 7777", NOW)
    ids = [payer.next_calls(asked, scope={"user": user})[0].id for user in ("ann", "ann", "bob")]
    assert ids[0] == ids[1] != ids[2]


def in_format_1(library, sources):
    number = {"id": {"convert": [{"slot": ["id"]}, "number"]}}
    pipeline = {
        "format": 1,
        "request": {"wordings": ["Pay invoice {id}"], "slots": {"id": {"kinds": ["number"]}}},
        "steps": [
            {"name": t, "tool": t, "arguments": number} for t in ("get_invoice", "pay", "notify")
        ],
    }
    files = {
        "pipeline.json": json.dumps(pipeline).encode(),
        "SKILL.md": skill_markdown("pay", "Pays.", ""),
    }
    skill = Skill("pay", "Pays.", "pipeline", files, "task-compiler", evidence=Evidence(support=30))
    with library._store.writing() as db:
        submit(db, [Draft(skill, "task pay", frozenset(sources))])
    return etude.Library(library._store.folder, "none", ["get_*"], ["*"])


def test_a_pipeline_of_format_1_gets_its_preconditions_from_its_episodes():
    library = etude.Library("library")
    for number in IDS:
        library.record(paying(number), success=True)
    sources = [one.id for one in library._store.episodes.summaries()]
    library = in_format_1(library, sources)
    assert "preconditions" in json.loads(Path("library/skills/pay/pipeline.json").read_text())
    assert writes(library, "Pay invoice 7777", NOW, get_invoice=invoice(7777)) == PAID
    assert writes(library, "Pay invoice 7777", NOW, get_invoice=invoice(7777, hold=True)) == []


def test_with_no_episodes_it_only_reads_until_a_person_approves_it(cli):
    library = in_format_1(etude.Library(".etude"), [])
    tools = dict.fromkeys(["get_invoice", "pay", "notify"], lambda id: OK)
    assert made(library, opening("Pay invoice 7777")) == [("get_invoice", {"id": 7777})]
    assert "etude approve" in library.solve("Pay invoice 7777", tools).reason
    with pytest.raises(etude.EtudeError, match="etude approve"):
        library.run("pay", tools, id=7777)
    assert cli("approve", "pay").returncode == 0
    assert writes(library, "Pay invoice 7777") == PAID


json_values = st.recursive(
    st.none()
    | st.booleans()
    | st.integers(-9, 10**12)
    | st.floats(-1e9, 1e9)
    | st.text(max_size=12),
    lambda inner: (
        st.lists(inner, max_size=3)
        | st.dictionaries(st.sampled_from(["a", "b", "a.b", "id_42", "", "*"]), inner, max_size=3)
    ),
    max_leaves=8,
)


@pytest.mark.slow
@settings(max_examples=200)
@given(st.lists(json_values, min_size=1, max_size=8))
def test_every_example_meets_the_preconditions_that_it_taught(results):
    answers = [Call(name="get_it", result=json.dumps(result)) for result in results]
    shapes = shapes_of(ObservedRun(str(at), "", None, [call]) for at, call in enumerate(answers))
    assert check_results(shapes, answers, "", None) is None


@pytest.mark.slow
@pytest.mark.parametrize("seed", [100, 101])
def test_in_a_noisy_world_ordinary_tasks_are_done_and_changed_ones_are_not(seed):
    tally = doubt.measure(seed, "library", tasks=20, changes=45)
    assert tally["done"] >= 18
    assert (tally["wrote_after_a_change"], tally["wrong_writes"]) == (0, 0)
