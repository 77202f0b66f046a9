"""What `library.run` adds to each tool call of a program. The tools return at once.

It covers the whole of a run: finding the skill, starting the sandbox, and the checks. A run with a
key also enters each write in the journal twice, and waits for the disk each time.
"""

import json
import statistics
import tempfile
import time
from pathlib import Path

import etude
from etude.agent.by_name import running
from etude.tools.effects import perform
from etude.tools.toolbox import Toolbox

TARGET_MS = 5
REPEATS = 7

SOURCE = '''
def busy(calls: int, writes: bool) -> int:
    """Call a tool so many times."""
    total = 0
    for number in range(calls):
        record = save(number=number) if writes else get_record(number=number)
        total += len(record["lines"])
    return total
'''
RECORD = {"id": "A-1", "lines": [{"sku": f"S-{n}", "price": n * 1.5} for n in range(20)]}
TOOLS = dict.fromkeys(("get_record", "save"), lambda number: RECORD)


def library_in(folder: Path) -> etude.Library:
    skill = folder / "busy"
    (skill / "scripts").mkdir(parents=True)
    (skill / "SKILL.md").write_text("---\nname: busy\ndescription: Calls a tool often.\n---\n")
    (skill / "scripts" / "skill.py").write_text(SOURCE)
    library = etude.Library(folder / "library", read_only=["get_*"], may_write=["save"])
    library.add(skill)
    return library


def milliseconds(library: etude.Library, calls: int, kind: str) -> float:
    given, solver = {"calls": calls, "writes": kind != "reads"}, library._solver
    start = time.perf_counter()
    if kind == "writes_with_a_key":  # as `etude run --key` makes them
        work = running(solver, "busy", Toolbox(TOOLS), given, {}, key=str(start))
        result = perform(work, solver.models).result
    else:
        result = library.run("busy", TOOLS, **given)
    spent = time.perf_counter() - start
    assert result == calls * len(RECORD["lines"])
    return spent * 1000


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        library = library_in(Path(folder))
        first = milliseconds(library, 1, "reads")
        each: dict[str, dict[int, float]] = {"reads": {}, "writes": {}, "writes_with_a_key": {}}
        for kind, by_length in each.items():
            for calls in (1, 10, 100) if kind == "writes_with_a_key" else (1, 10, 100, 1000):
                times = [milliseconds(library, calls, kind) for _ in range(REPEATS)]
                by_length[calls] = round(statistics.median(times) / calls, 3)
                print(f"{calls:5} {kind}: {by_length[calls]:.2f} ms each", flush=True)
    figures = {  # The overhead is that of a program of ten calls, with its share of the start.
        "overhead_ms": max(each["reads"][10], each["writes"][10]),
        "target_ms": TARGET_MS,
        "first_run_ms": round(first, 1),
        "ms_a_call": each,
    }
    print(json.dumps(figures))


if __name__ == "__main__":
    main()
