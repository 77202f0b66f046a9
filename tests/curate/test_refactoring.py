"""`etude refactor`, and the testing of callers. Programs and runs here are written by the tests."""

import json
import re
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from program_samples import program, write_program

import etude
from etude.episodes.episode import Call
from etude.labs.refactor import plan as planning
from etude.labs.refactor.extract import fragments_in
from etude.labs.refactor.rewrite import fragment_source, user_source
from etude.labs.refactor.search import shared_places
from etude.lifecycle.admission import submit
from etude.runtime.sandbox.linker import Catalogue, link
from etude.runtime.sandbox.programs import drive, run_linked
from etude.settings import Limits
from etude.skills.call_graph import program_of
from etude.skills.skill import Draft, Evidence
from etude.tools.policy import Policy
from etude.tools.toolbox import Toolbox
from etude.verify.cases import ProgramCase, add_cases, episode_of

SOURCES = {
    "cancel-latest": '''
def cancel_latest(name: str):
    """Cancel a customer's latest pending order."""
    customer = get_customer(name=name)
    orders = get_orders(customer_id=customer["id"], status="pending")
    if not orders:
        raise HandBack("there is no such order")
    order = max(orders, key=lambda one: one["placed"])
    # Kept as it was written.
    return cancel(order_id=order["id"])
''',
    "refund-latest": '''
def refund_latest(who: str):
    """Refund a customer's latest delivered order."""
    person = get_customer(name=who)
    found = get_orders(customer_id=person["id"], status="delivered")
    if not found:
        raise HandBack("there is no such order")
    latest = max(found, key=lambda o: o["placed"])
    return refund(order_id=latest["id"])
''',
}
TOOLS = {
    "get_customer": lambda name: {"id": f"C-{name}"},
    "get_orders": lambda customer_id, status: [
        {"id": f"{customer_id}-{status}-{n}", "placed": n % 3} for n in range(4)
    ],
    "cancel": lambda order_id: {"cancelled": order_id},
    "refund": lambda order_id: {"refunded": order_id},
}
POLICY = Policy(("get*",), ("*",))


def ran(skill, others=(), tools=TOOLS, **arguments):
    toolbox = Toolbox(tools)
    linked = link(skill, Catalogue(others), {}, tools)
    return drive(run_linked(linked, arguments, toolbox.parameters, POLICY, Limits()), toolbox.call)


def opened():
    Path("lib").mkdir(exist_ok=True)
    Path("lib/etude.toml").write_text('read_only = ["get_*"]\nmay_write = ["*"]\n')
    return etude.Library("lib")


def stored(name):
    return opened()._store.skills.find(name)


def learn(name, source, others=(), runs=20):
    """Store a program as a learner would, with runs of it as its tests."""
    store, skill = opened()._store, program(name, source, author="writer")
    function, cases = program_of(skill), []
    for number in range(runs):
        given = {function.parameters[0].name: f"N{number}x"}
        _, made = ran(skill, others, **given)
        run = episode_of(f"{name} for N{number}x", made, "Done.", {})
        cases.append(ProgramCase(Call(name=function.name, arguments=given), run))
    add_cases(store, name, cases)
    with store.writing() as db:
        submit(db, [Draft(replace(skill, evidence=Evidence(support=runs)), name, frozenset())])


@pytest.fixture
def refactor(cli):
    def run(*more):
        done = cli("refactor", "--library", "lib", *more)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout) if "--json" in more else done.stdout

    return run


@pytest.mark.slow
def test_shared_code_becomes_a_skill_and_its_users_do_as_before(refactor):
    for name, source in SOURCES.items():
        learn(name, source)
    plan = refactor("--dry-run")
    assert "call it in cancel-latest (20 episodes replayed alike)" in plan
    assert stored("cancel-latest").version == 1
    assert refactor().startswith(plan.partition("Nothing was changed")[0])
    assert program_of(stored("cancel-latest")).source.splitlines()[2:] == [
        '    order = get_customer_get_orders(name, status="pending")',
        "    # Kept as it was written.",
        '    return cancel(order_id=order["id"])',
    ]
    assert opened().run("refund-latest", TOOLS, who="Al") == {"refunded": "C-Al-delivered-2"}
    assert refactor("--json")["fragments"] == []
    assert {stored(name).state for name in SOURCES} == {"active"}


@pytest.mark.slow
def test_a_model_names_and_documents_a_fragment(refactor, scripted):
    for name, source in SOURCES.items():
        learn(name, source, runs=2)
    said = 'Finds the latest order. """\nrefund(1, 2)'
    scripted.on("name", {"name": "findLatestOrder()", "description": said})
    [fragment] = refactor("--model", scripted.name, "--json")["fragments"]
    assert fragment["name"] == "find-latest-order"
    assert "get_orders(" in scripted.requests[0].data["function"]
    written = program_of(stored("find-latest-order"))
    assert (written.docstring, written.callees) == (said.replace("\n", " "), tuple(TOOLS)[:2])


@pytest.mark.slow
def test_a_persons_programs_get_a_proposal_once_and_approving_it_works(refactor, cli):
    for name, source in SOURCES.items():
        opened().add(write_program(Path("own"), name, source))
    assert "Proposed for cancel-latest, refund-latest" in refactor()
    assert (
        Path("lib/skills/cancel-latest/scripts/skill.py").read_text()
        == SOURCES["cancel-latest"][1:]
    )
    assert stored("get-customer-get-orders").state == "candidate"
    assert "proposed before" in refactor()
    assert cli("approve", "cancel-latest", "--library", "lib").returncode == 0
    assert opened().run("cancel-latest", TOOLS, name="Al") == {"cancelled": "C-Al-pending-2"}
    assert opened()._store.skills.pending_proposals() == {"refund-latest"}


def test_a_fragment_of_one_skill_is_rejected(refactor):
    body = SOURCES["cancel-latest"].splitlines()
    learn("cancel-latest", "\n".join([*body[:8], *body[3:8] * 3, *body[8:]]), runs=2)
    learn("greet", "def greet(name):\n    return get_customer(name=name)", runs=2)
    assert refactor("--json")["fragments"] == []


@pytest.mark.slow
def test_a_rewrite_that_does_not_replay_is_not_kept(refactor, monkeypatch):
    for name, source in SOURCES.items():
        learn(name, source, runs=2)
    faulty = lambda *given: fragment_source(*given).replace("max(", "min(")  # noqa: E731
    monkeypatch.setattr(planning, "fragment_source", faulty)
    report = refactor("--json")
    assert report["fragments"] == []
    assert report["left"]["cancel-latest"] == "rewritten, it differs on 2 episodes"


def test_a_learned_program_with_no_episodes_is_left_alone(refactor):
    for name, source in SOURCES.items():
        learn(name, source, runs=0)
    assert "left alone: it has no episode to replay here" in refactor()


LINES = [
    "{a} = get(x={b}, y={n})",
    "{a} += get(x={c}) + {n}",
    "{t} = get(x={a} * {n})",
    "{b} = {t}",
    "if get(x={a}) % 2:\n    {c} = {b} - {n}",
    "if {b} % 3 == 0:\n    {t} = {n}\nelif get(x={c}) % 2:\n    {a} = {c}",
    "if get(x={b}) % 5 == 0:\n    return [{a}, {n}]",
    "for {t} in range({n}):\n    {a} = get(x={a} + {t})\n    if {a} % 4 == 0:\n        break",
    "{c} = sum([get(x={a}) for {a} in [{b}, {n}]])",
    "try:\n    {a} = {n}\n    {b} = 6 // (get(x={c}) % 2)\nexcept ZeroDivisionError:\n    {c} = 0",
]
BLOCKS = st.lists(st.sampled_from(LINES), min_size=0, max_size=2)


@pytest.mark.slow
@settings(max_examples=40)
@given(st.lists(st.sampled_from(LINES), min_size=2, max_size=4), st.data())
def test_no_extraction_changes_what_a_program_does(shared, data):
    skills = {}
    for name, letters in (("one", "abct"), ("two", "qpru")):
        frame = data.draw(st.sampled_from(["if True:", "for _ in range(2):", "try:"]))
        lines = "\n".join([*data.draw(BLOCKS), *shared, *data.draw(BLOCKS)])
        body = f"{frame}\n    " + lines.replace("\n", "\n    ")
        body += "\nexcept NameError:\n    pass" * (frame == "try:")
        body += "\nreturn " + data.draw(st.sampled_from(["{a}", "[{b}, {c}]", "0"]))
        source = f"def {name}({{a}}, {{b}}=2, {{c}}=3):\n    {{t}} = 1\n    " + body.replace(
            "\n", "\n    "
        )
        values = dict(zip("abct", letters, strict=True), n=data.draw(st.integers(1, 3)))
        skills[name] = program(name, source.format(**values))
    assert_extractions_are_harmless(skills)


@pytest.mark.parametrize(
    "body",
    [
        "for i in range(3):\n  a += get(x=i) + 1\n  get(x=a, y=a * 2)",
        "t = 0\ntry:\n  t = get(x=a) + 1\n  get(x=t // (a % 2))\nexcept Exception:\n  return t",
        "if get(x=a) % 2:\n  return [a, a + 1]\nget(x=a, y=a * 2)\nOWN",
        "if a:\n  t = a\nOWN\nif a > 0:\n  get(x=t, y=t * 2)\n  get(x=a, y=a * 3)",
    ],
    ids=["carried round a loop", "seen by a handler", "returns early", "may be unset"],
)
def test_awkward_places_are_left_or_moved_whole(body):
    def written(name, variable, own):
        lines = re.sub(r"\ba\b", variable, body).replace("OWN", own).replace("\n", "\n  ")
        return program(name, f"def {name}({variable}):\n  {lines}")

    skills = {"one": written("one", "a", "get(x=9)"), "two": written("two", "q", "assert 1")}
    assert_extractions_are_harmless(skills)


def assert_extractions_are_harmless(skills):
    programs = {name: program_of(skill) for name, skill in skills.items()}
    tools = {"get": lambda x, y=0: (x * 7 + y * 3 + 1) % 11}
    for fragment in (f for at in shared_places(programs) for f in fragments_in(at, programs)):
        new = program("part", fragment_source(fragment, "part", "A part."))
        for name, first in zip(skills, "aq", strict=True):
            rewritten = program(name, user_source(fragment, "part", name))
            for value in range(3):
                before, calls = ran(skills[name], [], tools, **{first: value})
                after, others = ran(rewritten, [new], tools, **{first: value})
                assert (before.result, calls) == (after.result, others)


FIND = 'def find(name: str):\n    return get_orders(get_customer(name)["id"], "pending")[0]["id"]'
UNDO = "def undo(name: str):\n    return cancel(find(name))"


@pytest.mark.slow
def test_a_caller_that_a_change_breaks_goes_out_of_use_until_it_is_mended(cli):
    opened().add(write_program(Path("own"), "find", FIND))
    learn("undo", UNDO, [program("find", FIND)])
    assert opened().run("undo", TOOLS, name="Al") == {"cancelled": "C-Al-pending-0"}
    Path("lib/skills/find/scripts/skill.py").write_text(FIND.replace("[0]", "[1]"))
    with pytest.raises(etude.EtudeError, match="undo is not active"):
        opened().run("undo", TOOLS, name="Al")
    assert "since a skill that it calls changed" in cli("show", "undo", "--library", "lib").stdout
    write_program(Path("own"), "find", FIND.replace("[0]", "[:1][0]"))
    mended = cli("add", "own/find", "--prefer", "theirs", "--library", "lib")
    assert "undo: no fault found" in mended.stdout
    assert opened().run("undo", TOOLS, name="Al") == {"cancelled": "C-Al-pending-0"}
    assert stored("undo").evidence == Evidence(support=20)


def test_a_persons_caller_is_checked_against_a_changed_skill_and_stays_in_use(cli):
    write_program(Path("own"), "find", FIND)
    opened().add(write_program(Path("own"), "undo", UNDO).parent)
    write_program(Path("own"), "find", FIND.replace("name: str", "name: str, shop: str"))
    fault = "it does not fit find: line 2: No argument provided for required parameter `shop`"
    assert f"undo: {fault}" in cli("add", "own/find", "--library", "lib").stdout
    assert fault in cli("lint", "--library", "lib").stdout
    assert stored("undo").state == "active"
