"""`make bench-faults` at a small size, and proof that its checks can fail."""

import pytest

from benchmarks.faults.jobs import JOBS

pytestmark = pytest.mark.slow


def test_kills(measure, server):
    others = {"editing": 3} if server else dict.fromkeys(JOBS, 2)
    found = measure("kills", server, counts=others | {"solving": 5 - bool(server)})
    assert (found["problems"], found["mid_work"]) == ([], found["kills"])
    assert found["writes_of_unknown_outcome"]


def test_eight_writers(measure, server):
    found = measure("writers", server, rounds=1)
    assert (found["problems"], found["acknowledged"]) == ([], 8 * 7)


def test_failing_disks_and_servers(measure, server):
    found = measure("failures", server, rooms=1, only=["record", "etude export"])
    assert found["problems"] == []
    assert len(found["clear_errors"]) == (6 if server else 4)


def test_spoiled_inputs(measure, server):
    others = {} if server else {"skills": 12, "pipelines": 9, "learning": 7}
    found = measure("fuzz", server, counts=(counts := {"logs": 64, "requests": 30}) | others)
    assert found["problems"] == []
    assert all(found[target]["read"] and found[target]["refused"] for target in counts)


@pytest.mark.parametrize(
    ("sabotage", "part", "sizes", "sign"),
    [
        ("late-journal", "kills", {"counts": {"solving": 5}}, "is 2, and should be 1"),
        ("folders-in-place", "kills", {"counts": {"exporting": 8}}, "export out"),
    ],
)
def test_a_broken_etude_is_found_out(measure, sabotage, part, sizes, sign):
    assert any(sign in problem for problem in measure(part, None, sabotage, **sizes)["problems"])
