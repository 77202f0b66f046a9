import json
from itertools import combinations, count, pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from rich.cells import cell_len

from etude.episodes.episode import Call, Episode, Turn
from etude.serve.review.graph import COLUMNS, HALF, draw
from etude.skills.pipeline import Pipeline
from etude.tools.policy import Policy
from etude.verify.traffic import START, Traffic, traffic

POLICY = Policy(("get_*",))
REQUEST = {"wordings": ["Go"]}

tests = st.sampled_from([{"called": [name]} for name in ("a", "b", "很长的名字" * 9)])
guards = st.one_of(
    st.just(True),
    tests,
    st.builds(lambda test: {"not": [test]}, tests),
    st.builds(lambda *both: {"and": list(both)}, tests, tests),
)
steps = st.fixed_dictionaries({"when": guards, "retries": st.integers(0, 1)})
nodes = st.recursive(
    steps,
    lambda inner: st.fixed_dictionaries(
        {"when": guards, "steps": st.lists(inner, max_size=3), "until": st.none() | tests}
    ),
    max_leaves=8,
)


def named(nodes, numbers):
    return [
        node | {"each": "item", "of": {"said": []}, "steps": named(node["steps"], numbers)}
        if "steps" in node
        else node | {"name": f"s{next(numbers)}", "tool": "get_" + "long_name_" * 4}
        for node in nodes
    ]


def meets(one, other):
    """Whether two rectangles, or upright or level lines, share more than a boundary."""
    return all(one[at] < other[at + 2] and other[at] < one[at + 2] for at in (0, 1))


@pytest.mark.slow
@settings(max_examples=60)
@given(st.lists(nodes, min_size=1, max_size=5))
def test_nothing_overlaps_crosses_or_is_cut_off(drawn):
    figure = draw(Pipeline(steps=named(drawn, count())), POLICY.is_write, Traffic())
    boxes = [(s.x - HALF, s.y, s.x + HALF, s.y + s.height) for s in figure.states]
    lines = [
        (*map(min, a, b), *map(max, a, b)) for e in figure.edges for a, b in pairwise(e.points)
    ]
    assert not any(meets(*pair) for pair in combinations(boxes + lines, 2))
    left, top, width, height = figure.box
    for x, y, right, bottom in boxes + lines:
        assert left < x and top < y and right < left + width and bottom < top + height
    assert all(cell_len(line) <= COLUMNS + 1 for state in figure.states for line in state.lines)


def episode(*calls, request="Go"):
    turns = [Turn(role="assistant", calls=(call,)) for call in calls]
    return Episode(turns=(Turn(role="user", text=request), *turns))


def call(name, result, **arguments):
    return Call(name=name, arguments=arguments, result=json.dumps(result), failed=result == "busy")


def passes(steps, *episodes, request=REQUEST):
    found = traffic(Pipeline(request=request, steps=steps), dict(enumerate(episodes)), POLICY)
    return dict(+found.passes), list(found.verdicts.values()) or found.reads


LIST = {"name": "get_all", "tool": "get_all"}
ITEM = {"item": ["n"]}
EACH = {"each": "n", "of": {"result": ["get_all"]}}
PAY = {"name": "pay", "tool": "pay", "arguments": {"n": ITEM}, "most_seen": 5}


def test_traffic_counts_rounds_and_branches():
    loop = EACH | {"steps": [PAY | {"when": {"less": [ITEM, 3]}}]}
    paying = episode(call("get_all", [1, 5, 2]), call("pay", "ok", n=1), call("pay", "ok", n=2))
    counts, verdicts = passes([LIST, loop], paying, episode(call("get_all", [])))
    assert verdicts == ["right", "right"]
    assert (counts[(1,), "round"], counts[(1,), "out"]) == (3, 2)
    assert (counts[(1, 0, 0), "yes"], counts[(1, 0, 0), "no"]) == (2, 1)


@pytest.mark.parametrize(
    ("recorded", "verdict", "place"),
    [
        (episode(request="Stop"), "handed back", START),
        (episode(call("get_all", "busy")), "handed back", (0,)),
        (episode(call("get_all", [1]), call("pay", "ok", n=7)), "wrong", (1, 0, 0)),
    ],
)
def test_traffic_shows_where_a_run_stops(recorded, verdict, place):
    counts, verdicts = passes([LIST, EACH | {"steps": [PAY]}], recorded)
    assert verdicts == [verdict]
    assert [at for at, way in counts if way == "stop"] == [place]


def test_traffic_counts_retries_and_polls():
    again = {"when": {"equal": [{"result": ["get_all"]}, "wait"]}, "most_seen": 3}
    step = LIST | {"retries": 1, "retry_on": ["busy"], "again": again}
    recorded = episode(*(call("get_all", result) for result in ("busy", "wait", "wait", "ready")))
    counts, verdicts = passes([step], recorded)
    assert (verdicts, counts[(0,), "again"], counts[(0,), "out"]) == (["right"], 3, 1)


def test_reading_ahead_is_counted_when_it_reads():
    read = {"name": "get_one", "tool": "get_one", "arguments": {"n": ITEM}}
    loop = {"each": "n", "of": {"flat": [{"earlier": ["get_all"]}]}, "steps": [read]}
    recorded = episode(
        call("get_all", [1, 2]), call("get_one", "a", n=1), call("get_one", "b", n=2)
    )
    counts, reads = passes([loop], recorded, request=None)
    assert (reads, counts[(0,), "in"], counts[(0,), "round"]) == (2, 1, 2)
