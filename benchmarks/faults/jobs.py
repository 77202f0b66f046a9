"""The work that is interrupted. Each step opens the library anew, and may be done again."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from benchmarks.faults.places import Place, runs, teach, write_guide
from benchmarks.faults.sample_logs import SESSIONS
from examples.recording import write_log
from examples.stock import stock

GUIDES = ("returns", "gifts", "delays")


@dataclass(frozen=True)
class Step:
    do: Callable[[], object]
    is_etudes: bool = True
    """False for what a person does by hand, which is never interrupted."""


@dataclass(frozen=True)
class Job:
    prepare: Callable[[Place], object]
    steps: Callable[[Place], list[Step]]


def requests() -> list[str]:
    """For the shop of `Place.tools`. The last takes two writes or more."""
    rows = stock(0)
    item = next(item for item in rows.items if 20 < item["price"] < 60)
    waiting = [o["customer_id"] for o in rows.orders if o["status"] == "pending" and o["id"] > 1042]
    name = next(one["name"] for one in rows.customers if waiting.count(one["id"]) > 1)
    return [
        "Cancel order 1042",
        f"Refund the {item['product']} in order {item['order_id']}",
        f"Send all open orders for {name} to 7 Quarry Road, Bath",
    ]


def write_sources(place: Place) -> None:
    """Logs to learn from, and two versions of each guide."""
    write_log(place.root / "first.jsonl", [*runs("cancel", 12), *SESSIONS[:3]])
    write_log(place.root / "second.jsonl", [*runs("cancel", 14)[12:], *runs("track", 4)])
    for version in ("old", "new"):
        for name in GUIDES:
            write_guide(place.root / version / name, f"The {version} way with {name}.")


def _creating(place: Place) -> list[Step]:
    return [Step(lambda: place.open().add(place.root / "old" / "gifts"))]


def _prepare_learning(place: Place) -> None:
    write_sources(place)
    place.open()


def _learning(place: Place) -> list[Step]:
    return [
        Step(lambda: place.open().learn(place.root / "first.jsonl")),
        Step(lambda: place.open().record(runs("buy", 1)[0]["messages"], success=True)),
        Step(lambda: place.open().learn(place.root / "second.jsonl")),
    ]


def _prepare_editing(place: Place) -> None:
    write_sources(place)
    library = place.open()
    library.learn(place.root / "first.jsonl")
    library.add(place.root / "old")
    library.export(place.root / "out")
    write_guide(place.root / "out" / "not-ours", "Another program wrote this.")
    (repository := place.folder / "skills" / "returns" / ".git").mkdir()
    (repository / "HEAD").write_text("A person keeps this skill in a repository of its own.")


def _editing(place: Place) -> list[Step]:
    skills = place.folder / "skills"
    return [
        Step(lambda: place.open().add(place.root / "new" / "returns")),
        Step(lambda: write_guide(skills / "gifts", "Edited by hand."), is_etudes=False),
        Step(lambda: place.do("retire", "get-order-ahead")),
        Step(lambda: place.do("rollback", "returns", 1)),
        Step(lambda: place.open().teach("When a parcel is late, offer a voucher")),
        Step(lambda: place.do("facts", "add", "The shop closes at six.")),
    ]


def _exporting(place: Place) -> list[Step]:
    def change() -> None:
        place.open().add(place.root / "new" / "returns")
        place.do("retire", "gifts")

    return [
        Step(lambda: place.open().export(place.root / "out-fresh")),
        Step(change, is_etudes=False),
        Step(lambda: place.open().export(place.root / "out")),
    ]


def prepare_solving(place: Place) -> None:
    teach(place, "cancel", "refund", "move")
    place.stock_shop()


def solve(place: Place, request: str) -> str:
    """With the request as its key. Returns why it was handed back, if it was."""
    solution = place.open().solve(request, place.tools(), key=request)
    return "" if solution.status == "done" else solution.reason


def _solving(place: Place) -> list[Step]:
    return [Step(partial(solve, place, request)) for request in requests()]


JOBS = {
    "creating": Job(write_sources, _creating),
    "learning": Job(_prepare_learning, _learning),
    "editing": Job(_prepare_editing, _editing),
    "exporting": Job(_prepare_editing, _exporting),
    "solving": Job(prepare_solving, _solving),
}
