"""A pipeline, and the program that it is written out as, make the same calls."""

import json
import tempfile
from dataclasses import replace
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from learn.small_tasks import KINDS
from learn.test_compiler import learned, taught
from learn.test_small_tasks import drawn, lessons
from procedures import Procedure, World
from program_samples import program, write_program

import etude
from etude.dsl.operators import FUNCTIONS, OPERATORS
from etude.dsl.terms import expr, walk
from etude.episodes.episode import Turn
from etude.runtime.codegen.function import as_python
from etude.runtime.codegen.terms import IDIOMS, REFERENCES
from etude.runtime.decision_point import DecisionPoint
from etude.runtime.read_ahead import read_ahead
from etude.runtime.runnable import PipelineMatch
from etude.runtime.sandbox.builtins import OUTSIDE
from etude.runtime.sandbox.linker import Catalogue, link
from etude.runtime.sandbox.programs import drive, run_linked
from etude.runtime.sandbox.typecheck import stub, type_errors
from etude.runtime.stepper import Done, NextCalls, step
from etude.settings import Limits
from etude.skills.call_graph import pipeline_of, program_of
from etude.skills.pipeline import Loop, Pipeline, Step, dump_pipeline
from etude.skills.preconditions import dump_preconditions
from etude.skills.request import Request, Slot
from etude.skills.skill import PERSON, Skill
from etude.tools.policy import Policy
from etude.tools.toolbox import Toolbox

POLICY = Policy(("get_*",), ("*",))


def by_pipeline(skill, known, tools):
    made, toolbox = [], Toolbox(tools)
    while isinstance(end := step(pipeline_of(skill), known, made, POLICY), NextCalls):
        made += map(toolbox.call, end.calls)
    return end, made


def by_program(skill, given, tools):
    written, toolbox = program(skill.name, as_python(skill, POLICY.is_write)), Toolbox(tools)
    guard = dump_preconditions(pipeline_of(skill).preconditions)
    written = replace(written, files={**written.files, "preconditions.json": guard})
    takes = {one.name for one in program_of(written).parameters}
    arguments = {name: value for name, value in given.items() if name in takes}
    linked = link(written, Catalogue([]), {}, toolbox.functions)
    return drive(run_linked(linked, arguments, toolbox.parameters, POLICY, Limits()), toolbox.call)


def assert_alike(skill, known, tools):
    """A pipeline makes its reads in batches, so only the writes have a set order."""
    first, calls = by_pipeline(skill, known, tools())
    names = {"request": "wording", "said": "said", "today": "today"}
    given = {names.get(ref.op) or ref.name: value for ref, value in known.items()}
    second, others = by_program(skill, given, tools())
    story = f"{first}\n{second}\n{as_python(skill, POLICY.is_write)}"
    assert isinstance(first, Done) == isinstance(second, Done), story
    writes = [[c.key for c in made if POLICY.is_write(c.name)] for made in (calls, others)]
    assert writes[0] == writes[1], story
    if isinstance(first, Done):
        assert {call.key for call in calls} == {call.key for call in others}, story
    return isinstance(first, Done)


def compared(library, request, tools):
    match = library._solver.pipelines.dispatcher().match([Turn(role="user", text=request)], {})
    if not isinstance(match, PipelineMatch):
        return False
    skill = library._solver.indexes.catalogue(POLICY).skills[match.skill.name]
    return assert_alike(skill, match.known, tools)


@pytest.mark.slow
@settings(max_examples=10)
@given(st.integers(0, 10_000))
def test_a_learned_procedure_and_its_program_make_the_same_calls(seed):
    procedure = Procedure.drawn(seed)
    with tempfile.TemporaryDirectory() as folder:
        library = learned(folder, taught(procedure))
        worlds = [lambda n=n: World(procedure, n, unseen=True) for n in range(1000, 1020)]
        done = [compared(library, new().request, lambda new=new: new().tools()) for new in worlds]
    assert sum(done) >= 10


@pytest.fixture(scope="module")
def small_tasks(tmp_path_factory):
    runs = [run for name in KINDS for run in lessons(name, "mixed")]
    return learned(tmp_path_factory.mktemp("small"), runs)


@pytest.mark.slow
def test_each_small_kind_of_task_and_its_program_make_the_same_calls(small_tasks):
    done = [
        compared(small_tasks, drawn(name, "new", n)[0], lambda k=name, n=n: drawn(k, "new", n)[1])
        for name in KINDS
        for n in range(6)
    ]
    assert sum(done) >= 0.8 * len(done)


@pytest.mark.slow
def test_every_program_passes_the_type_check_and_those_that_read_ahead_read_the_same(small_tasks):
    said = [drawn(name, "new", 0)[0] for name in KINDS]
    conversation = DecisionPoint([Turn(role="user", text=" ".join(said))], POLICY)
    reads = 0
    for skill in small_tasks._solver.indexes.catalogue(POLICY).skills.values():
        pipeline, source = pipeline_of(skill), as_python(skill, POLICY.is_write)
        written = program_of(program(skill.name, source))
        assert type_errors(written, [stub(tool, [], True) for tool in written.callees]) == [], (
            source
        )
        if pipeline.request is None:
            tools = dict.fromkeys(pipeline.tools, lambda **given: 1)
            _, made = by_program(
                skill, {"messages": [{"role": "user", "content": " ".join(said)}]}, tools
            )
            assert {c.key for c in made} == {c.key for c, _ in read_ahead(pipeline, conversation)}
            reads += len(made)
    assert reads > 5


def pipeline(*steps, name="job", description="Does a job.", **slots):
    request = Request(wordings=("Do it",), slots=slots)
    files = {
        "SKILL.md": b"",
        "pipeline.json": dump_pipeline(Pipeline(request=request, steps=steps)),
    }
    return Skill(name, description, "pipeline", files, PERSON)


ROWS = [{"id": "a", "n": 2, "cost": "$9.50"}, {"id": "b", "n": 2, "cost": "$10"}, {"id": "c"}]
DATA = {"rows": ROWS[:2], "odd": ROWS, "none": [], "text": "Ref: K-12", "n": 3, "key": "n"}


def at(*path, of=None):
    term = of or expr("result", "get_data")
    for key in path:
        term = expr("get", term, key)
    return term


def of_row(key):
    return at(key, of=expr("item", "row"))


EXAMPLES = [
    at(at("key")),
    at("rows", -1, "id"),
    at("text", 0),
    at("nowhere"),
    expr("count", at("rows")),
    expr("count", at("text")),
    expr("sum", expr("each", at("rows"), "row", True, of_row("cost"))),
    expr("each", at("text"), "row", True, expr("item", "row")),
    expr("object", "a", expr("list", 1, None), "b", expr("if", at("n"), expr("omit"), 1)),
    expr("if", expr("present", expr("slot", "note")), expr("slot", "note"), expr("omit")),
    expr("slot", "note"),
    expr("slot", "number"),
    expr("convert", expr("slot", "number"), "number"),
    expr("only", at("rows"), "row", expr("equal", of_row("id"), "B")),
    expr("only", at("rows"), "row", True),
    expr("first", at("rows"), "row", expr("less", 1, of_row("n"))),
    expr("last", at("none"), "row", True),
    expr("least", at("rows"), "row", True, of_row("cost")),
    expr("greatest", at("rows"), "row", True, of_row("n")),
    expr("greatest", at("odd"), "row", expr("present", of_row("n")), of_row("cost")),
    expr("sorted", at("rows"), "row", of_row("cost"), True),
    expr("text", "{a} ", at("n"), " '", at("rows", 0, "id")),
    expr("text", '"', at("n"), "\n"),
    expr("text", "x", at("rows")),
    *(expr("convert", at("text"), to) for to in ("string", "lower case", "kebab-case", "number")),
    expr("find", at("text"), "digits", "", "", "K-", 0),
    expr("subtract", 10, expr("subtract", at("n"), -1)),
    expr("multiply", expr("add", at("n"), 1), at("rows", 0, "cost")),
    expr("round", expr("multiply", at("n"), 0.335), 2),
    expr("round", 2.5, 0),
    expr("smaller", at("n"), expr("larger", "7", 2)),
    expr("not", expr("less", at("rows", 0, "cost"), at("rows", 1, "cost"))),
    expr("less", at("text"), at("key")),
    expr("and", expr("or", True, False), expr("present", at("none"))),
    expr("and", at("n"), at("text")),
    expr("present", expr("only", at("none"), "row", True)),
    expr("agree", at("n"), 3.0),
    expr("agree", at("n"), 4),
    expr("above", at("n"), 2, 5),
    expr("one_of", at("key"), expr("list", "N"), expr("list")),
    expr("open", "nothing explains it"),
    expr("composed", "a model wrote it"),
    expr("date_from", "last week", "first day", "2026-03-04"),
    expr("add_minutes", "2026-03-04 23:30:00", expr("convert", "1.5 hours", "minutes")),
]


@pytest.mark.parametrize("term", EXAMPLES, ids=lambda term: term.op)
def test_each_idiom_means_what_its_operator_does(term):
    save = Step(name="save", tool="save", arguments={"value": term})
    slots = {"note": Slot(kinds=("word",), required=False), "number": Slot(kinds=("number",))}
    skill = pipeline(Step(name="get_data", tool="get_data"), save, **slots)
    tools = {"get_data": lambda: DATA, "save": lambda value=0: "saved"}
    assert_alike(skill, {expr("slot", "number"): "7"}, lambda: tools)


def test_every_operator_has_a_rendering_and_every_idiom_an_example():
    imported = FUNCTIONS.keys() & OUTSIDE.keys()  # from `sandbox`
    assert set(OPERATORS) - {*REFERENCES, *IDIOMS, *imported} == set()
    shown = {part.op for term in EXAMPLES for part in walk(term)}
    assert set(IDIOMS) - shown == {
        "earlier",
        "calls",
        "called",
        "just_after",
        "shows",
    }  # only in reading ahead


AWKWARD = [
    '"""',
    "'",
    '"',
    "\\",
    "\n",
    "\r",
    "{",
    "}",
    "#",
    "\0",
    "\u2028",
    "中",
    " ",
    "a",
    "-",
    "(",
]
TEXTS = st.lists(st.sampled_from([*AWKWARD, "refund()", "class", "type"]), max_size=6).map("".join)


@pytest.mark.slow
@settings(max_examples=120)
@given(TEXTS, TEXTS, TEXTS)
def test_recorded_text_stays_text(text, other, name):
    arguments = {name: text, "joined": expr("text", text, at(other), other * 30)}
    expects = (expr("equal", at(other), text),)
    tool = name or "save"
    save = Step(name=other + "!", tool=tool, arguments=arguments, expects=expects)
    skill = pipeline(Step(name="get_data", tool="get_data"), save, description=text + other)
    tools = {"get_data": lambda: {other: text}, tool: lambda **given: "saved"}
    assert assert_alike(skill, {}, lambda: tools)


@pytest.mark.parametrize("wanted", ["a", "b", "z"])
def test_a_loop_ends_with_the_round_that_it_looks_for(wanted):
    visit = Step(name="visit", tool="visit", arguments={"id": of_row("id")})
    found = expr("equal", expr("result", "visit"), wanted)
    loop = Loop(each="row", of=at("rows"), steps=(visit,), until=found)
    skill = pipeline(Step(name="get_data", tool="get_data"), loop, Step(name="end", tool="end"))
    tools = {"get_data": lambda: DATA, "visit": lambda id: id, "end": lambda: "ok"}
    assert assert_alike(skill, {}, lambda: tools) == (wanted != "z")


def test_every_part_of_a_step_and_of_a_loop_is_known_to_the_writer():
    assert {*Step.model_fields, *Loop.model_fields} == {
        *("name", "tool", "when", "arguments", "again", "retries", "retry_on", "errors"),
        *("expects", "amounts", "most_seen", "each", "of", "steps", "until"),
        *("odds", "templates", "records"),
    }


@pytest.mark.slow
def test_a_doubt_in_a_late_round_comes_before_the_first_write(tmp_path):
    procedure = Procedure("crate", "list", "filter", "none", "constant", "json", *[False] * 3)
    library = learned(tmp_path, taught(procedure))

    def tools():
        world = World(procedure, 1000)
        world.records[0]["state"], world.records[-1]["state"] = "open", "lost"
        return world.tools()

    assert not compared(library, World(procedure, 1000).request, tools)


@pytest.mark.slow
def test_what_the_command_prints_can_be_added_and_run(tmp_path, cli):
    procedure = Procedure("crate", "details", "least", "none", "share", "json", *[False] * 3)
    skills = learned(tmp_path, taught(procedure))._solver.indexes.catalogue(POLICY).skills
    [name] = [name for name, skill in skills.items() if pipeline_of(skill).request]
    shown = cli("show", name, "--python", "--library", "library").stdout
    assert "least(" in shown and max(map(len, shown.splitlines())) <= 100
    library = etude.Library("other", read_only=["get_*"], may_write=["accept"])
    library.add(write_program(Path("own"), name, shown))
    teacher, pupil = World(procedure, 1000), World(procedure, 1000)
    teacher.teach()
    library.run(name, pupil.tools(), owner=pupil.owner)
    assert pupil.writes == teacher.writes
    assert json.loads(cli("show", name, "--python", "--json", "--library", "other").stdout) == {
        "name": name,
        "python": shown,
    }


@pytest.mark.slow
def test_a_pipeline_runs_by_name_though_its_argument_was_also_a_word_of_the_request(small_tasks):
    request, tools, _ = drawn("sorted_loop", "new", 0)
    assert small_tasks.run("apply-patch", tools, project=request.split()[-1])
