"""Using a library under each hardship, from Python and by commands.

Each attempt either works, or ends in an error that says what to do. Once the hardship is over, all
that was stored or acknowledged must be there, and every attempt must work.
"""

import gc
import re
import traceback
import warnings
from collections import Counter
from collections.abc import Callable, Container, Iterator
from contextlib import ExitStack
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import NamedTuple

import etude
from benchmarks.faults.children import Child, Tell, apart
from benchmarks.faults.hardships import Hardship, hardships
from benchmarks.faults.jobs import write_sources
from benchmarks.faults.machines import hand_over, mount_small_disk, own_server, server_programs
from benchmarks.faults.places import Place, complaints, new_place, runs, sql, teach
from benchmarks.faults.states import State, inspect
from etude.episodes.intake import episode_from

DISK_MB = 48
EXPLAINED = "an error that says what to do"
CANCEL = "Cancel order 1042"


class Attempt(NamedTuple):
    make: Callable[[], object]
    shows: Callable[[State], object] = bool
    """Whether a state holds what the attempt stores."""


def endure(server: str | None, rooms: int, only: Container[str] | None = None) -> dict[str, object]:
    """A server that is given is never harmed: it only says where PostgreSQL's programs are.

    `rooms` is how many sizes of free space to try, and `only` names the attempts to make.
    """
    programs = server_programs(server) if server else None
    with TemporaryDirectory(prefix="etude-disk-") as folder:
        return apart(_endure, programs, Path(folder), rooms, only)


def _endure(
    programs: Path | None, folder: Path, rooms: int, only: Container[str] | None
) -> dict[str, object]:
    disk = folder if mount_small_disk(folder, DISK_MB) else None
    errors: Counter[str] = Counter()
    problems: list[str] = []
    trials = partial(_throughout, only=only), _during_a_write
    with ExitStack() as stack:
        server = stack.enter_context(own_server(programs)) if programs else None
        place = stack.enter_context(new_place(server and server.url, disk))
        if server and disk:
            _move_database(place, server.url, disk / "tables")
        before = apart(_prepare, place)
        place.save()
        for hardship in hardships(server, disk, rooms):
            for trial in trials[: 1 if hardship.needs_quiet else None]:
                place.restore()
                ending = Child(trial, place, hardship, before).wait()
                errors[hardship.name] += ending.told.count(EXPLAINED)
                found = [*ending.told, ending.error, ending.killed_by]
                problems += [f"{hardship.name}: {p}" for p in found if p and p != EXPLAINED]
    problems += [f"{name}: it caused no error" for name, count in errors.items() if not count]
    full = "a tmpfs" if disk else "a limit on the size of the client's files"
    return {"clear_errors": dict(errors), "full_disk_by": full, "problems": problems}


def _move_database(place: Place, server: str, folder: Path) -> None:
    """Its tables go on the small disk. The server's log of writes stays where there is room."""
    folder.mkdir()
    hand_over(folder)
    sql(server, f"CREATE TABLESPACE small LOCATION '{folder}'")
    sql(server, f"ALTER DATABASE {place.url.rpartition('/')[2]} SET TABLESPACE small")


def _prepare(place: Place) -> State:
    write_sources(place)
    teach(place, "cancel")
    place.open().add(place.root / "old")
    place.open().export(place.root / "out")
    return inspect(place)[0]


def _attempts(place: Place, opened: Callable[[], etude.Library]) -> dict[str, Attempt]:
    root, messages = place.root, runs("buy", 1)[0]["messages"]
    asked = [{"role": "user", "content": CANCEL}]

    def holds(*episodes: object) -> Callable[[State], bool]:
        return lambda state: all(f"episode {one.id}" in state for one in episodes)

    def is_revised(name: str) -> Callable[[State], bool]:
        return lambda state: state[f"skill {name}"][1] == 2

    first, second = (etude.read_episodes(root / f"{log}.jsonl") for log in ("first", "second"))
    recorded = episode_from(messages, None, {})
    return {
        "Library": Attempt(place.open),
        "record": Attempt(lambda: opened().record(messages), holds(recorded)),
        "add": Attempt(lambda: opened().add(root / "new" / "gifts"), is_revised("gifts")),
        "learn": Attempt(lambda: opened().learn(root / "first.jsonl"), holds(*first)),
        "export": Attempt(lambda: opened().export(root / "out")),
        "next_calls": Attempt(lambda: opened().next_calls(asked)),
        "etude skills": Attempt(lambda: place.do("skills")),
        "etude add": Attempt(lambda: place.do("add", root / "new/returns"), is_revised("returns")),
        "etude learn": Attempt(lambda: place.do("learn", root / "second.jsonl"), holds(*second)),
        "etude retire": Attempt(
            lambda: place.do("retire", "delays"), lambda state: "retired" in state["skill delays"]
        ),
        "etude export": Attempt(
            lambda: place.do("export", root / "out/more"), lambda state: "export out/more" in state
        ),
    }


def _throughout(
    tell: Tell, place: Place, hardship: Hardship, before: State, only: Container[str] | None
) -> None:
    """Where it can, Python uses a library that was opened beforehand, as a server's would be."""
    warnings.simplefilter("ignore")
    early = None if hardship.needs_quiet else place.open()
    every, acknowledged = _attempts(place, lambda: early or place.open()), []
    attempts = {name: one for name, one in every.items() if only is None or name in only}
    with hardship.during(place), complaints():
        for name, attempt in attempts.items():
            try:
                attempt.make()
                acknowledged.append(name)
            except Exception as error:
                tell(_judged(name, error, hardship))
        gc.collect()  # which closes the libraries
    for problem in _losses(place, before, {name: attempts[name] for name in acknowledged}):
        tell(problem)
    for attempt in attempts.values():
        attempt.make()
    for problem in _losses(place, before, attempts):
        tell(f"after trying again, {problem}")


def _during_a_write(tell: Tell, place: Place, hardship: Hardship, before: State) -> None:
    """The caller must hear of the write, since with no key nothing else keeps it from a repeat."""
    warnings.simplefilter("ignore")
    library, writes = place.open(), []
    with ExitStack() as stack, complaints():

        def get_order(order_id: int) -> object:
            order = {"order_id": order_id, "customer_id": "C57366", "status": "pending"}
            item = {"item_id": "IT-15401", "product": "lamp", "price": 38.7}
            return order | {"address": "18 Old Square, Glasgow", "parcel": None, "items": [item]}

        def cancel_order(order_id: int) -> object:
            writes.append(order_id)
            stack.enter_context(hardship.during(place))
            return {"order_id": order_id, "status": "cancelled"}

        solution = library.solve(CANCEL, [get_order, cancel_order], key=CANCEL)
    if "cancelled" not in str(solution.messages):
        tell(f"solve did not tell of its write: {solution}")
    library.solve(CANCEL, [get_order, cancel_order], key=CANCEL)
    if writes != [1042]:
        tell(f"solve wrote {writes}")
    for problem in _losses(place, before, {}):
        tell(problem)


def _judged(name: str, error: Exception, hardship: Hardship) -> str:
    if not isinstance(error, etude.EtudeError):
        places = traceback.format_tb(error.__traceback__)
        return "".join([f"{name} raised {error!r}\n", *[p for p in places if "etude/" in p][-2:]])
    return EXPLAINED if re.search(hardship.advice, str(error)) else f"{name} only said: {error}"


def _losses(place: Place, before: State, acknowledged: dict[str, Attempt]) -> Iterator[str]:
    state, problems = inspect(place)
    yield from problems
    yield from (f"{name} was lost" for name, one in acknowledged.items() if not one.shows(state))
    for name, was in before.items():
        if name not in state and name != "export out/delays":  # which is retired
            yield f"{name} is gone"
        elif name.startswith("skill ") and state[name][2][-len(was[2]) :] != was[2]:
            yield f"{name} lost a version"
