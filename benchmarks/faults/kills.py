"""SIGKILL in the middle of a job, then a look at what is left, then the rest of the job.

An undisturbed run shows what each step leads to. After a kill, everything must be as the last
acknowledged step left it, or as the interrupted one would have. Doing the remaining steps must then
end exactly where the undisturbed run did: nothing is missing, and nothing is there twice.
"""

import signal
from collections import Counter
from collections.abc import Iterator
from itertools import pairwise, zip_longest
from random import Random

from benchmarks.faults import moments
from benchmarks.faults.children import Child, Tell, apart
from benchmarks.faults.jobs import JOBS
from benchmarks.faults.moments import Moment, Moments
from benchmarks.faults.places import Place, new_place
from benchmarks.faults.states import State, inspect, strays

KILLED_AGAIN = 0.3  # the share of kills after which the recovery is killed too
OUTCOME_UNKNOWN = "whether it took effect is not known"


def kill(server: str | None, counts: dict[str, int], seed: int = 0) -> dict[str, object]:
    """`counts` says how many kills each job gets."""
    landed: Counter[str] = Counter()
    tally: Counter[str] = Counter()
    problems: list[str] = []
    for job, count in counts.items():
        with new_place(server) as place:
            rng = Random(f"{job} {seed}")
            apart(lambda job=job, place=place: JOBS[job].prepare(place) and None)
            place.save()
            states = apart(_undisturbed, place, job)
            place.restore()
            *_, passed = Child(_work, place, job, None).wait().finished()
            for moment in _chosen(passed, count, rng):
                place.restore()
                ending = Child(_work, place, job, moment).wait()
                if ending.killed_by != signal.SIGKILL:
                    problems.append(f"{job}, {moment}: no kill. {ending.error or ''}")
                    continue
                landed[moment[0]] += 1
                if rng.random() < KILLED_AGAIN:
                    tally["recoveries_killed"] += _kill_recovery(place, rng)
                checked = Child(_check, place, job, states, len(ending.told)).wait()
                tally["writes_of_unknown_outcome"] += OUTCOME_UNKNOWN in checked.told
                found = [one for one in (*checked.told, checked.error) if one != OUTCOME_UNKNOWN]
                problems += [f"{job}, {moment}: {one}" for one in found if one]
    return {
        "kills": sum(counts.values()),
        "mid_work": landed.total(),
        "landed": dict(landed),
        **tally,
        "problems": problems,
    }


def _chosen(passed: dict[str, int], count: int, rng: Random) -> list[Moment]:
    """Kind by kind, or the many statements would crowd out the few renames."""
    kinds = [[(kind, n) for n in rng.sample(range(passed[kind]), passed[kind])] for kind in passed]
    rng.shuffle(kinds)
    mixed = [moment for row in zip_longest(*kinds) for moment in row if moment]
    return [mixed[n % len(mixed)] for n in range(count)]


def _undisturbed(place: Place, job: str) -> list[State]:
    """The state before the first step, and after each."""
    looks = [inspect(place)]
    for step in JOBS[job].steps(place):
        step.do()
        looks.append(inspect(place))
    assert not any(problems for _, problems in looks), looks
    assert all(a != b for a, b in pairwise(looks)), "A step that changes nothing tests nothing"
    return [state for state, _ in looks]


def _work(tell: Tell, place: Place, job: str, fatal: Moment | None) -> None:
    """Acknowledges each step as it ends."""
    watch = Moments(place.root, fatal)
    place.around_writes[:] = lambda: watch.reach(moments.CALL), lambda: watch.reach(moments.CALLED)
    for step in JOBS[job].steps(place):
        watch.is_watching = step.is_etudes
        step.do()
        tell("done")
    tell(watch.passed)


def _kill_recovery(place: Place, rng: Random) -> bool:
    kinds = (moments.STATEMENT, moments.COMMITTED, moments.FILE, moments.RENAME)
    fatal = rng.choice(kinds), rng.randrange(2)
    ending = Child(lambda _: Moments(place.root, fatal) and place.open()).wait()
    return ending.killed_by == signal.SIGKILL


def _check(tell: Tell, place: Place, job: str, states: list[State], acknowledged: int) -> None:
    for problem in _problems(place, job, states, acknowledged):
        tell(problem)


def _problems(place: Place, job: str, states: list[State], acknowledged: int) -> Iterator[str]:
    found, problems = inspect(place)
    before, after = states[acknowledged : acknowledged + 2]
    # Until it is run again, an export may lack the one folder that it was replacing.
    swapped = [name for name in before.keys() & after.keys() if before[name] != after[name]]
    found = {name: before[name] for name in swapped if name.startswith("export ")} | found
    yield from problems
    yield from strays(before, after, {n: one for n, one in found.items() if "/.etude-" not in n})

    # A key is there to be used again, even after the task is done.
    results = [step.do() for step in JOBS[job].steps(place)[acknowledged * (job != "solving") :]]
    (found, problems), last = inspect(place), states[-1]
    yield from problems
    if job == "solving" and any(results):
        yield from (OUTCOME_UNKNOWN if OUTCOME_UNKNOWN in why else why for why in results if why)
        yield from strays({}, last, {n: one for n, one in found.items() if n.startswith("write ")})
    else:
        yield from strays(last, last, found)
