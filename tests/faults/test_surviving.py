"""`make bench-faults` at a small size, and proof that each of its checks can fail."""

import pytest

from benchmarks.faults.jobs import JOBS


def test_kills(measure, server):
    found = measure("kills", server, counts=dict.fromkeys(JOBS, 2) | {"editing": 4, "solving": 5})
    assert (found["problems"], found["mid_work"]) == ([], found["kills"])
    assert found["writes_of_unknown_outcome"] >= 2


def test_eight_writers(measure, server):
    found = measure("writers", server, rounds=1)
    assert (found["problems"], found["acknowledged"]) == ([], 8 * 7)


def test_failing_disks_and_servers(measure, server):
    found = measure("failures", server, rooms=1, only=["record", "etude learn"])
    assert found["problems"] == []
    assert len(found["clear_errors"]) == (6 if server else 4)


def test_spoiled_inputs(measure, server):
    counts = {"logs": 96, "skills": 12, "pipelines": 9, "requests": 45}
    found = measure("fuzz", server, counts=counts | ({} if server else {"learning": 7}))
    assert found["problems"] == []
    assert all(found[target]["read"] and found[target]["refused"] for target in counts)


@pytest.mark.parametrize(
    ("sabotage", "part", "sizes", "sign"),
    [
        ("late-journal", "kills", {"counts": {"solving": 5}}, "is 2, and should be 1"),
        ("no-transactions", "kills", {"counts": {"creating": 6}}, "skill"),
        ("folders-in-place", "kills", {"counts": {"exporting": 3}}, "export out"),
        ("trusting-reader", "fuzz", {"counts": {"logs": 96}}, "Error"),
    ],
)
def test_a_broken_etude_is_found_out(measure, sabotage, part, sizes, sign):
    assert any(sign in problem for problem in measure(part, None, sabotage, **sizes)["problems"])
