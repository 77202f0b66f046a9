"""Hundreds of small, made-up record offices, each with its own tools and one kind of task.

A kind is one of six shapes of procedure, put into words of its own. The words of the offices that
are trained on and of those that are tested on have no noun, verb or field in common.
"""

import inspect
import random
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial

from examples.recording import Recorder, Task, draw

READ_ONLY = ["get_*", "find_*", "fetch_*", "list_*"]


@dataclass(frozen=True)
class Words:
    things: str
    verbs: str
    fields: str
    states: str
    amounts: str
    """Each is a field, and the words for its least and its greatest."""


TRAINED = Words(
    things="""book invoice ticket parcel server room course patient truck plant song contract sensor
    badge recipe flight account printer report license cable project survey coupon locker tenant
    camera lesson permit branch driver engine folder garden hotel island job kit lamp map""",
    verbs="""archive lock renew approve flag close pause publish verify suspend release print label
    restart cancel hide sign pin share freeze""",
    fields="color city owner brand region theme language material floor topic",
    states="open,closed active,expired draft,final late,timely new,used",
    amounts="price,cheapest,dearest age,youngest,oldest size,smallest,largest "
    "weight,lightest,heaviest length,shortest,longest",
)
TESTED = Words(
    things="""vessel painting turbine donor beehive podcast bridge vaccine satellite statue
    warehouse trophy orchard ferry costume glacier museum tractor violin lease""",
    verbs="inspect seal insure audit mute retire polish reserve",
    fields="country style harbor genre district",
    states="idle,busy broken,sound pending,settled",
    amounts="speed,slowest,fastest depth,shallowest,deepest height,lowest,highest",
)
NAMES = """Alder Birch Cedar Delta Ember Fjord Grove Haven Indigo Jasper Kestrel Laurel Maple Nova
    Onyx Pearl Quartz Raven Sable Topaz Umber Violet Willow Xenon Yarrow Zephyr Amber Basil Coral
    Dune Echo Flint Garnet Hazel Iris Juniper Koala Lotus Mango Nectar""".split()  # noqa: SIM905
VALUES = """north south east west amber azure ivory olive plum rust sand slate teal wine mint rose
    navy gold jade lime""".split()  # noqa: SIM905


@dataclass
class Office:
    """The words of one kind of task. `writes` has what was done since the last task began."""

    thing: str
    other: str
    verb: str
    field: str
    spare: str
    key: str
    get: str
    states: list[str]
    amount: list[str]
    style: int
    writes: list[tuple[object, ...]] = field(default_factory=list)

    def id_of(self, thing: str) -> str:
        return self.key.format(thing)

    def reader(self, name: str, parameter: str, rows: dict[str, object]) -> dict[str, Callable]:
        return {name: _tool([parameter], lambda value: rows[value])}

    def writer(self, name: str, *parameters: str) -> dict[str, Callable]:
        def write(*values: object) -> str:
            self.writes.append((name, *values))
            return "ok"

        return {name: _tool(parameters, write)}

    def worded(self, *wordings: str) -> str:
        return wordings[self.style % len(wordings)]


def _tool(parameters: Sequence[str], work: Callable[..., object]) -> Callable[..., object]:
    plain = inspect.Parameter.POSITIONAL_OR_KEYWORD
    signature = inspect.Signature([inspect.Parameter(p, plain, annotation=str) for p in parameters])

    def tool(*given: object, **named: object) -> object:
        return work(*signature.bind(*given, **named).args)

    tool.__signature__ = signature
    return tool


def _ids(rng: random.Random, count: int) -> list[str]:
    return [f"{rng.choice('BCDFGHKMPRT')}{n}" for n in rng.sample(range(10, 100), count)]


def report(o: Office, rng: random.Random) -> Task:
    """Reads a field of a record that another record points to."""
    name, (link,), (value, spare) = rng.choice(NAMES), _ids(rng, 1), rng.sample(VALUES, 2)
    first, second, key = f"{o.get}_{o.thing}", f"{o.get}_{o.other}", o.id_of(o.other)
    tools = o.reader(first, "name", {name: {o.spare: spare, f"{o.other}_id": link}})
    tools |= o.reader(second, key, {link: {o.field: value}})

    def script(agent: Recorder) -> str:
        found = getattr(agent, first)(name=name)
        return f"It is {getattr(agent, second)(**{key: found[f'{o.other}_id']})[o.field]}."

    request = o.worded(
        f"What is the {o.field} of the {o.other} of {o.thing} {name}?",
        f"Tell me the {o.other} {o.field} for {o.thing} {name}",
    )
    return Task(request, lambda: tools, script, fact=value)


def act(o: Office, rng: random.Random) -> Task:
    """Writes to the one of two ids in a record that the request means."""
    name, (own, link) = rng.choice(NAMES), _ids(rng, 2)
    target = o.other if o.style > 1 else o.thing
    read, write, key = f"{o.get}_{o.thing}", f"{o.verb}_{target}", o.id_of(target)
    tools = o.reader(read, "name", {name: {o.id_of(o.thing): own, f"{o.other}_id": link}})
    tools |= o.writer(write, key)

    def script(agent: Recorder) -> str:
        getattr(agent, read)(name=name)
        getattr(agent, write)(**{key: link if o.style > 1 else own})
        return "Done."

    request = o.worded(
        f"{o.verb.title()} {o.thing} {name}",
        f"Please {o.verb} the {o.thing} called {name}",
        f"{o.verb.title()} the {o.other} of {o.thing} {name}",
        f"For {o.thing} {name}, {o.verb} its {o.other}",
    )
    return Task(request, lambda: tools, script)


def change(o: Office, rng: random.Random) -> Task:
    """Has two values in its request."""
    name, (own,), (value, was) = rng.choice(NAMES), _ids(rng, 1), rng.sample(VALUES, 2)
    read, write, key = f"{o.get}_{o.thing}", f"set_{o.field}", o.id_of(o.thing)
    tools = o.reader(read, "name", {name: {key: own, o.field: was}}) | o.writer(write, key, o.field)

    def script(agent: Recorder) -> str:
        getattr(agent, write)(**{key: getattr(agent, read)(name=name)[key], o.field: value})
        return "Done."

    request = o.worded(
        f"Set the {o.field} of {o.thing} {name} to {value}",
        f"Make {value} the {o.field} of {o.thing} {name}",
    )
    return Task(request, lambda: tools, script)


def _over_a_list(
    o: Office, rng: random.Random, more: list[dict], choose: Callable[[list], list], which: str
) -> Task:
    name, key = rng.choice(NAMES), o.id_of(o.thing)
    rows = [{key: id, **rest} for id, rest in zip(_ids(rng, len(more)), more, strict=True)]
    read, write = f"list_{o.thing}s", f"{o.verb}_{o.thing}"
    tools = o.reader(read, o.other, {name: rows}) | o.writer(write, key)

    def script(agent: Recorder) -> str:
        for row in choose(getattr(agent, read)(**{o.other: name})):
            getattr(agent, write)(**{key: row[key]})
        return "Done."

    request = o.worded(
        f"{o.verb.title()} {which} {o.thing} of {o.other} {name}",
        f"For {o.other} {name}, {o.verb} {which} {o.thing}",
    )
    return Task(request, lambda: tools, script)


def each(o: Office, rng: random.Random) -> Task:
    return _over_a_list(o, rng, [{}] * rng.randint(2, 3), list, "every")


def some(o: Office, rng: random.Random) -> Task:
    states = rng.sample([*o.states, rng.choice(o.states)], 3)

    def chosen(rows: list[dict]) -> list[dict]:
        return [row for row in rows if row["status"] == o.states[0]]

    return _over_a_list(o, rng, [{"status": s} for s in states], chosen, f"every {o.states[0]}")


def best(o: Office, rng: random.Random) -> Task:
    amount, pick = o.amount[0], max if o.style > 1 else min
    more = [{amount: n} for n in rng.sample(range(1, 10), 3)]

    def chosen(rows: list[dict]) -> list[dict]:
        return [pick(rows, key=lambda row: row[amount])]

    return _over_a_list(o, rng, more, chosen, f"the {o.amount[1 + (o.style > 1)]}")


SHAPES = (report, act, change, each, some, best)


@dataclass(frozen=True)
class Errand:
    kind: str
    shape: str
    office: Office
    task: Task

    @property
    def request(self) -> str:
        return self.task.request


def errands(words: Words, kinds: int, each_kind: int, seed: str) -> Iterator[Errand]:
    """No two kinds have the same pair of nouns, or a request in common."""
    rng, taken, made = random.Random(seed), set(), 0
    while made < kinds:
        shape = SHAPES[made % len(SHAPES)]
        office = Office(
            *rng.sample(words.things.split(), 2),
            rng.choice(words.verbs.split()),
            *rng.sample(words.fields.split(), 2),
            key=rng.choice(["{}_id", "{}_id", "id", "ref"]),
            get=rng.choice(["get", "find", "fetch"]),
            states=rng.sample(rng.choice(words.states.split()).split(","), 2),
            amount=rng.choice(words.amounts.split()).split(","),
            style=rng.randrange(4),
        )
        kind = f"{office.thing} {office.other}"
        tasks = draw(partial(shape, office), each_kind, f"{seed} {kind}")
        if taken.isdisjoint(marks := {kind, *(task.request for task in tasks)}):
            taken, made = taken | marks, made + 1
            yield from (Errand(kind, shape.__name__, office, task) for task in tasks)


class Offices:
    """The Environment. A task is done if its writes are the teacher's, and its fact is told."""

    read_only, may_write = READ_ONLY, ("*",)

    def __init__(self, tasks: Sequence[Errand]) -> None:
        self._tasks = tasks

    def tasks(self) -> Sequence[Errand]:
        return self._tasks

    def reset(self, errand: Errand) -> None:
        errand.office.writes.clear()
        errand.task.script(Recorder(errand.request, errand.task.fresh_tools()))
        self._wanted, self._errand = sorted(errand.office.writes, key=repr), errand
        errand.office.writes.clear()

    def tools(self) -> dict[str, Callable[..., object]]:
        return dict(self._errand.task.fresh_tools())

    def check(self, errand: Errand, answer: str) -> bool:
        return sorted(errand.office.writes, key=repr) == self._wanted and errand.task.fact in answer
