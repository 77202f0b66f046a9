from itertools import count
from pathlib import Path
from types import SimpleNamespace

import pytest

from etude import EtudeError
from etude.tools.environment import World, load_environment

SOURCE = """
class Lamps:
    read_only = "get_*, list_*"
    may_write = ["switch"]

    def tasks(self):
        return ["Light the hall", {"request": "打开厨房的灯", "kind": "light"}]

    def reset(self, task):
        self.lit = []

    def tools(self):
        return [self.switch]

    def switch(self, room):
        self.lit.append(room)

    def check(self, task, answer):
        return self.lit == ["hall"]

made = Lamps()

def make():
    return Lamps()

def needs(size):
    return Lamps()
"""


def world(**changes):
    members = {
        "read_only": [],
        "may_write": ["*"],
        "tasks": lambda: ["Light the hall"],
        "reset": lambda task: None,
        "tools": lambda: [print],
        "check": lambda task, answer: True,
    } | changes
    return World(SimpleNamespace(**{k: v for k, v in members.items() if v is not None}), "lamps")


@pytest.mark.parametrize("name", ["lamps.py:Lamps", "lamps.py:make", "lamps:made"])
def test_an_object_a_class_or_a_function_is_loaded(name):
    Path("lamps.py").write_text(SOURCE, encoding="utf-8")
    lamps = load_environment(name)
    hall, kitchen = lamps.tasks()
    assert (hall.kind, kitchen.request, kitchen.kind) == ("", "打开厨房的灯", "light")
    assert lamps.policy.allows("get_room") and lamps.policy.allows("switch")
    assert not lamps.policy.allows("unscrew")
    lamps.start(hall)["switch"]("hall")
    assert lamps.check(hall, None)
    lamps.start(hall)
    assert not lamps.check(hall, None)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("lamps.py", "Write module:object"),
        ("missing.py:Lamps", "no such file"),
        ("missing:Lamps", "could not be imported"),
        ("lamps.py:Lamp", "Did you mean Lamps or made?"),
        ("lamps.py:needs", "missing 1 required positional argument"),
        ("lamps.py:__name__", "not an environment. Give it read_only"),
    ],
)
def test_a_wrong_name_is_explained(name, message):
    Path("lamps.py").write_text(SOURCE, encoding="utf-8")
    with pytest.raises(EtudeError) as raised:
        load_environment(name)
    assert message in str(raised.value)


async def later(task):
    pass


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"may_write": None}, "Give it may_write"),
        ({"read_only": 3}, "read_only or may_write failed"),
        ({"tasks": ["Light the hall"]}, "Define it as tasks()"),
        ({"check": lambda answer: True}, "Define it as check(task, answer)"),
        ({"reset": later}, "without async"),
        ({"tasks": lambda: []}, "gave no task"),
        ({"tasks": lambda: ["Light it", {"text": "Dim it"}]}, "task 2 has no request"),
        ({"tasks": lambda: map(str, count())}, "over 100,000 tasks"),
        ({"reset": lambda task: 1 / 0}, "reset failed on the task 'Light the hall': ZeroDivision"),
        ({"tools": lambda: None}, "must be a list of functions"),
        ({"tools": lambda: [later]}, "none of them async"),
        ({"check": lambda task, answer: None}, "check gave None"),
        ({"check": lambda task, answer: 0.5}, "check gave 0.5"),
        ({"check": lambda task, answer: (False, "dark")}, "Return True or False"),
        ({"measure": lambda task: {"watts": "many"}}, "Return a dict of numbers"),
    ],
)
def test_a_mistake_in_an_environment_is_named(changes, message):
    with pytest.raises(EtudeError) as raised:
        lamps = world(**changes)
        task = lamps.tasks()[0]
        lamps.start(task)
        lamps.check(task, "Done.")
        lamps.measure(task)
    assert str(raised.value).startswith("lamps") and message in str(raised.value)


def test_an_endless_stream_can_be_cut():
    assert [task.request for task in world(tasks=lambda: map(str, count())).tasks(2)] == ["0", "1"]


@pytest.mark.slow
def test_the_example_shop_tells_right_writes_from_wrong_ones():
    shop = load_environment("examples.environment:Shop")
    task = next(task for task in shop.tasks() if task.kind == "cancel" and task.original.writes)
    number = "".join(filter(str.isdigit, task.request))
    tools = shop.start(task)
    assert not shop.check(task, "Cancelled.")
    tools["cancel_order"](order_id=number)
    with pytest.raises(LookupError):
        tools["cancel_order"](order_id=number)
    assert shop.check(task, "Cancelled.")
    tools["escalate"](order_id=number, team="billing")
    assert not shop.check(task, "Cancelled.")
    assert shop.measure(task) == {"wrong_writes": 1, "refused_writes": 1}
