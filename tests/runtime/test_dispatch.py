"""Among many pipelines, the dispatcher answers exactly as trying each of them would."""

from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import etude
from etude.dsl.terms import expr
from etude.episodes.episode import Call, Turn
from etude.lifecycle import active
from etude.lifecycle.approval import approve, retire
from etude.match.cues import CueIndex
from etude.match.parser import understand
from etude.runtime.decision_point import DecisionPoint
from etude.runtime.dispatch import Dispatcher
from etude.runtime.read_ahead import read_ahead
from etude.runtime.runnable import Runnable
from etude.skills.pipeline import FILE_NAME, Loop, Pipeline, Step, dump_pipeline
from etude.skills.request import Request, Slot
from etude.skills.skill import PERSON, Skill, skill_markdown
from etude.store.versions import Head
from etude.text.tokens import tokenize
from etude.tools.policy import Policy

POLICY = Policy(read_only=("get_*",))
SAID = expr("said")

# Few words, so that wordings cross, and a walk along their pairs makes new requests.
WORDS = ["cancel", "refund", "order", "Item", "now", "the", "for", "not", "#", "退", ",", ".", "?"]
VALUES = {"{order_id}": "17", "{name}": "Ann Lee"}
clauses = st.lists(st.sampled_from([*WORDS, *VALUES, *VALUES]), min_size=1, max_size=5)


@st.composite
def whole_tasks(draw):
    """A pipeline, and requests that are like its wordings."""
    wordings = draw(st.lists(clauses, min_size=1, max_size=4))
    slots = {
        "order_id": Slot(kinds=("number",), required=draw(st.booleans())),
        "name": Slot(kinds=("name",), longest=2, required=draw(st.booleans())),
    }
    slots = {name: s for name, s in slots.items() if any(f"{{{name}}}" in w for w in wordings)}
    request = Request(wordings=tuple(map(" ".join, wordings)), slots=slots)
    crossed = [a[:i] + b[j:] for a in wordings for b in wordings for i, j in _meetings(a, b)]
    paired = [[*a, ".", "thanks", *b] for a in wordings for b in wordings]
    parts = [one[i:j] for one in wordings for i in range(2) for j in (-1, None)]
    texts = {" ".join(VALUES.get(w, w) for w in one) for one in [*crossed, *paired, *parts]}
    return Pipeline(request=request, steps=(Step(name="it", tool="get_it"),)), sorted(texts)


def _meetings(first, second):
    return [(i, j) for i, a in enumerate(first) for j, b in enumerate(second) if a == b]


@pytest.mark.slow
def test_no_pipeline_that_understands_a_request_is_ruled_out():
    understood, ruled_out = count(), count()

    @settings(max_examples=200)
    @given(st.lists(whole_tasks(), min_size=2, max_size=3))
    def check(drawn):
        runnables = [Runnable(str(n), pipeline, {}) for n, (pipeline, _) in enumerate(drawn)]
        cues = CueIndex((skill, skill.cues) for skill in runnables)
        for text in (text for _, texts in drawn for text in texts):
            said = {token.text for token in tokenize(text)}
            tried = [skill for skill in cues.given(said) if skill.templates.may_explain(said)]
            for skill in runnables:
                if understand(skill.templates, text):
                    assert skill in tried
                    next(understood)
                elif skill not in tried:
                    next(ruled_out)

    check()
    assert min(next(understood), next(ruled_out)) > 500


def _compound(terms):
    def of(op, *parts):
        return st.tuples(*parts).map(lambda args: expr(op, *args))

    return st.one_of(
        *(of(op, terms) for op in ("not", "present", "count")),
        *(of(op, terms, terms) for op in ("and", "or", "agree", "equal", "list")),
        of("get", terms, st.just(0)),
        of("if", terms, terms, terms),
        of("first", terms, st.just("x"), terms),
        of("each", terms, st.just("x"), terms, terms),
    )


TOOLS = ["get_a", "get_b", "put_c"]
terms = st.recursive(
    st.sampled_from(
        [
            *(expr(op, tool) for op in ("earlier", "called", "just_after") for tool in TOOLS),
            *(expr("mentioned", word, SAID, 1) for word in ("orders", "gift card")),
            *(SAID, expr("has_written"), expr("item", "x"), True, False),
        ]
    ),
    _compound,
    max_leaves=4,
)
steps = st.builds(
    Step,
    name=st.uuids().map(str),
    tool=st.sampled_from(["get_x", "get_y"]),
    when=st.just(True) | terms,
    arguments=st.dictionaries(st.just("id"), terms),
)
loops = st.builds(
    Loop,
    each=st.just("x"),
    of=terms,
    when=st.just(True) | terms,
    steps=st.lists(steps, max_size=2).map(tuple),
)
fragments = st.builds(Pipeline, steps=st.lists(steps | loops, min_size=1, max_size=2).map(tuple))
turns = st.sampled_from(
    [
        *(Turn(role="user", text=text) for text in ("Hi", "my order", "a giftcard")),
        *(Turn(role="assistant", calls=(Call(name=tool, result="[1]"),)) for tool in TOOLS),
    ]
)


@pytest.mark.slow
@settings(max_examples=150)
@given(
    st.lists(fragments, min_size=2, max_size=4),
    st.lists(turns, min_size=1, max_size=5),
    st.sampled_from([None, ["get_x"]]),
)
def test_the_reads_ahead_are_those_of_trying_each_pipeline(pipelines, turns, offered):
    runnables = [Runnable(str(n), pipeline, {}) for n, pipeline in enumerate(pipelines)]
    dispatcher = Dispatcher(runnables, POLICY)
    for so_far in (turns[:end] for end in range(1, len(turns) + 1)):
        conversation = DecisionPoint(so_far, POLICY)
        expected = {
            call.key: (skill, [call])
            for skill in runnables
            for call, _ in read_ahead(skill.pipeline, conversation)
            if offered is None or call.name in offered
        }
        moves = dispatcher.moves(so_far, {}, None, offered)
        assert [(move.skill, move.calls) for move in moves] == list(expected.values())[:20]


def test_a_running_library_follows_changes_and_parses_only_what_changed(monkeypatch):
    library, parsed, parse = etude.Library(read_only=["get_*"]), [], active.parse_pipeline
    monkeypatch.setattr(active, "parse_pipeline", lambda *a: parsed.append(a[1]) or parse(*a))

    def add(db, name):
        step = Step(name="look", tool=f"get_{name}")
        pipeline = Pipeline(request=Request(wordings=(f"Show {name}",)), steps=(step,))
        files = {"SKILL.md": skill_markdown(name, name, name), FILE_NAME: dump_pipeline(pipeline)}
        skill = Skill(name, name, "pipeline", files, PERSON)
        db.versions.create_skill(Head(name, 1, "active", PERSON), skill, "add")

    def erase(db, name):
        db.versions.delete_skill(name)
        db.versions.raise_revision()

    for change, name, answered in [
        (add, "fees", "fees"),
        (add, "rates", "fees rates"),
        (retire, "fees", "rates"),
        (approve, "fees", "fees rates"),
        (erase, "rates", "fees"),
    ]:
        with library._store.writing() as db:
            change(db, name)
        asked = ([{"role": "user", "content": f"Show {one}"}] for one in ("fees", "rates"))
        calls = [call.name for messages in asked for call in library.next_calls(messages)]
        assert calls == [f"get_{one}" for one in answered.split()]
    assert parsed == [f"{name}/{FILE_NAME}" for name in ("fees", "rates", "fees")]
