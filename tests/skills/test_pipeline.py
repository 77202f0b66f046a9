"""`pipeline.json` as a person might write or damage it."""

import json
from contextlib import suppress

import pytest
from hypothesis import given
from hypothesis import strategies as st

import etude
from etude.dsl.evaluate import evaluate
from etude.dsl.functions import Unsure
from etude.dsl.operators import OPERATORS
from etude.dsl.phrases import condition, phrase
from etude.dsl.syntax import from_json, to_json
from etude.dsl.terms import expr
from etude.skills.pipeline import dump_pipeline, parse_pipeline

GREETING = {
    "format": 2,
    "request": {"wordings": ["Greet {name}"], "slots": {"name": {"kinds": ["name"]}}},
    "steps": [{"name": "say", "tool": "say", "arguments": {"to": {"slot": ["name"]}}}],
}

scalars = st.none() | st.booleans() | st.integers(-3, 30) | st.sampled_from(["a", "12", "", "张"])


def applications(terms):
    def of(op):
        kinds = OPERATORS[op].signature.replace("*", "t")
        parts = [st.just("a") if kind == "s" else terms for kind in kinds]
        if variants := OPERATORS[op].variants:
            parts[1] = st.sampled_from(variants)
        return st.tuples(*parts).map(lambda arguments: expr(op, *arguments))

    return st.sampled_from(list(OPERATORS)).flatmap(of)


terms = st.recursive(scalars | st.just(expr("slot", "a")), applications, max_leaves=12)
data = st.recursive(scalars, lambda inner: st.lists(inner) | st.dictionaries(st.just("a"), inner))


def added(tmp_path, pipeline):
    folder = tmp_path / "greet"
    folder.mkdir()
    (folder / "SKILL.md").write_text("---\nname: greet\ndescription: Greets someone.\n---\n")
    (folder / "pipeline.json").write_text(json.dumps(pipeline))
    library = etude.Library(tmp_path / "library", may_write=["say"])
    library.add(folder)
    return library


def test_a_pipeline_written_by_a_person_runs(tmp_path):
    library = added(tmp_path, GREETING)
    tools = {"say": lambda to: f"Hello, {to}"}
    assert library.solve("Greet Ada", tools).answer == "Hello, Ada"
    assert library.run("greet", tools, name="Bo") == "Hello, Bo"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"format": 3}, "has format 3.*Upgrade Etude"),
        ({"steps": []}, "steps"),
        (
            {"steps": [{"name": "a", "tool": "a", "when": {"exec": []}}]},
            "'exec' is not an operator",
        ),
        ({"steps": [{"name": "a", "tool": "a", "when": {"not": []}}]}, "wrong arguments"),
        ({"steps": [{"name": "a", "tool": "a", "when": {"result": ["b"]}}]}, "no result named 'b'"),
        ({"request": {"wordings": ["Greet {who}"]}}, "who"),
    ],
)
def test_a_broken_pipeline_is_refused_with_its_cause(tmp_path, change, cause):
    with pytest.raises(etude.EtudeError, match=rf"pipeline\.json.*{cause}"):
        added(tmp_path, GREETING | change)


def test_deep_nesting_is_refused():
    guard = True
    for _ in range(100):
        guard = {"not": [guard]}
    content = json.dumps(GREETING | {"steps": [{"name": "a", "tool": "a", "when": guard}]})
    with pytest.raises(etude.EtudeError, match="nested more than 40 deep"):
        parse_pipeline(content.encode(), "pipeline.json")


def test_a_pipeline_survives_being_written_and_read():
    pipeline = parse_pipeline(json.dumps(GREETING).encode("utf-8-sig"), "pipeline.json")
    assert json.loads(dump_pipeline(pipeline)) == GREETING


@given(terms)
def test_every_term_survives_json_and_can_be_put_in_words(term):
    assert from_json(json.loads(json.dumps(to_json(term)))) == term
    assert phrase(term)
    assert condition(term)


@pytest.mark.slow
@given(terms, data)
def test_every_term_gives_the_same_value_twice_or_is_unsure(term, value):
    known = {expr("slot", "a"): value}
    with suppress(Unsure):
        assert evaluate(term, known) == evaluate(term, known)
