"""Eight processes that make one library together, and then all write to it at once."""

import multiprocessing
from collections import Counter
from collections.abc import Callable, Iterator
from random import Random
from threading import Barrier

from benchmarks.faults.children import Child, Tell, apart
from benchmarks.faults.jobs import prepare_solving, requests
from benchmarks.faults.places import Place, complaints, new_place, runs, write_guide
from benchmarks.faults.states import inspect
from etude import EtudeError
from etude.episodes.intake import episode_from
from etude.skills.folder import read_contents

WRITERS = 8


def crowd(server: str | None, rounds: int, seed: int = 0) -> dict[str, object]:
    with new_place(server) as place:
        problems = _together(lambda tell, _, gate: (gate.wait(), place.open()))
        apart(prepare_solving, place)
        told = _together(lambda tell, writer, gate: _write(tell, place, writer, gate, rounds, seed))
        problems += [one for one in told if one] + apart(lambda: list(_losses(place, rounds)))
    return {
        "writers": WRITERS,
        "acknowledged": told.count(""),
        "locked": sum("locked" in one or "Another program" in one for one in problems),
        "problems": problems,
    }


def _together(work: Callable[[Tell, int, Barrier], object]) -> list[str]:
    gate = multiprocessing.get_context("fork").Barrier(WRITERS)

    def guarded(tell: Tell, writer: int) -> None:
        try:
            work(tell, writer, gate)
        except BaseException:
            gate.abort()  # or the others would wait for ever
            raise

    endings = [child.wait() for child in [Child(guarded, n) for n in range(WRITERS)]]
    crashes = [str(one.error or one.killed_by) for one in endings if one.error or one.killed_by]
    return crashes + [text for one in endings for text in one.told]


def _write(tell: Tell, place: Place, writer: int, gate: Barrier, rounds: int, seed: int) -> None:
    """Tells the error of each write, which is empty if it was acknowledged."""
    library, tools, rng = place.open(), place.tools(), Random(f"{writer} {seed}")

    def writes(round: int) -> list[Callable[[], object]]:
        mine = f"{writer}.{round}"
        guide = write_guide(place.root / mine / "shared", f"The way of {mine}.")
        return [
            lambda: library.record(_conversation(mine), success=True),
            lambda: library.record(_conversation(f"all.{round}")),
            lambda: library.add(guide),
            lambda: place.do("facts", "add", f"Shelf {mine} is full.", "--user", "42"),
            lambda: library.export(place.root / "out"),
            *[lambda: library.learn([_tracking(writer)])] * (round == writer % rounds),
        ]

    with complaints() as heard:
        for round in range(rounds):
            request, others = requests()[-1 - round % 3], writes(round)
            rng.shuffle(others)
            gate.wait()  # They race for one key, and then go their own ways
            for write in [lambda task=request: library.solve(task, tools, key=task), *others]:
                try:
                    write()
                    tell("")
                except EtudeError as error:
                    tell(str(error))
    for complaint in heard:
        tell(complaint)


def _conversation(mark: str) -> list[dict[str, str]]:
    return [{"role": "user", "content": f"Hello {mark}"}, {"role": "assistant", "content": "Hi"}]


def _tracking(writer: int) -> object:
    return episode_from(runs("track", WRITERS)[writer]["messages"], True, {})


def _losses(place: Place, rounds: int) -> Iterator[str]:
    state, problems = inspect(place)
    yield from problems
    marks = [f"{writer}.{round}" for writer in range(WRITERS) for round in range(rounds)]
    talks = map(_conversation, [*marks, *(f"all.{round}" for round in range(rounds))])
    episodes = [*(episode_from(one, None, {}) for one in talks), *map(_tracking, range(WRITERS))]
    yield from (f"{one.task!r} was lost" for one in episodes if f"episode {one.id}" not in state)
    for mark in marks:
        if (times := state.get(f"fact Shelf {mark} is full.", 0)) != 1:
            yield f"the fact of {mark} is stored {times} times"

    _, in_use, versions = state.get("skill shared", (None, 0, []))
    sent = Counter(read_contents(place.root / mark / "shared").digest for mark in marks)
    if Counter(digest for _, _, digest, _ in versions) != sent or in_use != len(marks):
        yield f"{len(marks)} edits made {len(versions)} versions, and {in_use} is in use"

    learned = {n: one for n, one in state.items() if n.startswith("skill ") and n != "skill shared"}
    for name, (_, _, versions) in learned.items():
        if any(author == "person" for _, author, _, _ in versions):
            yield f"{name} was taken for a person's edit"
    with place.open()._store.reading() as db:
        twice = "SELECT key FROM skills WHERE key IS NOT NULL GROUP BY learner, key"
        for (key,) in db._connection.exec_driver_sql(f"{twice} HAVING count(*) > 1"):
            yield f"{key} was learned under two names"

    for request in requests()[-rounds:]:
        if (solution := place.open().solve(request, place.tools(), key=request)).status != "done":
            yield f"{request!r} was left undone: {solution.reason}"
    yield from (
        f"{write} was made {n} times" for write, n in Counter(place.writes()).items() if n > 1
    )
