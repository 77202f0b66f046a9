"""Worked cases. The replies are scripted, and the sandbox and the environment's check are real."""

import pytest

from etude import EtudeError
from etude.episodes.intake import episode_from
from etude.labs.train.chains import Chain, draw_chains
from etude.labs.train.reward import Weights, is_solved_by_reuse, rewards
from etude.labs.train.rollouts import Rollout
from etude.settings import Settings
from etude.tools.environment import World
from examples.recording import Task, record

pytestmark = pytest.mark.slow

CITIES = {"Ann Lee": "Lisbon", "Bo Chen": "Nairobi", "Cy Diaz": "Quito", "Di Eze": "Lisbon"}


class Directory:
    read_only, may_write = ["get_*"], ["*"]

    def tasks(self):
        return [f"Where does {name} live these days?" for name in CITIES]

    def reset(self, task):
        self.deleted = False

    def tools(self):
        def get_person(name: str):
            return {"city": CITIES[name], "team": "sales"}

        def delete_person(name: str):
            self.deleted = True

        return [get_person, delete_person]

    def check(self, task, answer):
        return not self.deleted and any(n in task and c in answer for n, c in CITIES.items())


def program(body, name="city_of"):
    return f'def {name}(name: str):\n    """Say where someone lives."""\n    {body}\n'


GOOD = program("return get_person(name=name)['city']")
WRITE = GOOD + "city_of(name='Ann Lee')"
REUSE = "city_of(name='Bo Chen')"
ANEW = program("return get_person(name=name)", "look_up") + "look_up(name='Bo Chen')"


def rolled_out(*replies, with_run=True):
    world = World(Directory())
    tasks = world.tasks()[: len(replies)]
    script = lambda agent: f"In {agent.get_person(name='Ann Lee')['city']}."  # noqa: E731
    messages = record(Task(tasks[0].request, lambda: world.start(tasks[0]), script))["messages"]
    run = episode_from(messages, True, {}) if with_run else None
    rollout = Rollout(Chain(tuple(tasks), run), world, Settings())
    rollout.prompts = []
    for reply in replies:
        rollout.prompts.append(rollout.request().turns[0].text)
        rollout.take(reply)
    return rollout


@pytest.mark.parametrize(
    ("replies", "earned"),
    [
        pytest.param([WRITE, REUSE], [2, 2], id="reused"),
        pytest.param([f"```python\n{WRITE}\n```", REUSE], [2, 2], id="in a code fence"),
        pytest.param([WRITE, ANEW], [1, 1], id="written and never used"),
        pytest.param([WRITE, "city_of(name='Cy Diaz')"], [1, 0], id="called in a failed task"),
        pytest.param([WRITE, "city_of(name='Nobody')"], [1, 0], id="called, and it raised"),
        pytest.param([WRITE, "I would ask them."], [1, 0], id="no code"),
        pytest.param(["", REUSE], [0, 0], id="a skill that was never written"),
        pytest.param([GOOD + "city_of(name='Bo Chen')", REUSE], [0, 2], id="first task failed"),
        pytest.param([WRITE, REUSE, "city_of(name='Cy Diaz')"], [2, 2, 2], id="three"),
        pytest.param([WRITE, ANEW, "look_up(name='Cy Diaz')"], [1, 2, 2], id="the second's skill"),
    ],
)
def test_the_reward(replies, earned):
    attempts = rolled_out(*replies).attempts
    assert rewards(attempts, Weights()) == earned
    assert is_solved_by_reuse(attempts) == (earned == [2] * len(earned))


@pytest.mark.parametrize(
    ("body", "with_run", "why"),
    [
        ("return name and 'Lisbon'", True, "the answer of one run"),
        ("return name and 'Lisbon'", False, "it called no tool"),
        ("get_person(name=name)\n    return 'Lisbon'", True, "the answer of one run"),
        ("return name and get_person(name='Ann Lee')", True, "left as a constant"),
        ("delete_person(name=name)\n    return get_person(name=name)", True, "check failed"),
        ("return get_person(name=name, deep=True)", True, "deep"),
    ],
)
def test_a_memorised_answer_or_a_wrong_write_earns_nothing(body, with_run, why):
    rollout = rolled_out(program(body) + "city_of(name='Ann Lee')", REUSE, with_run=with_run)
    assert rewards(rollout.attempts, Weights()) == [0, 0]
    assert why in rollout.remarks[0]


def test_a_skill_counts_as_reused_only_if_it_ran():
    idle = program("return get_person(name=name) or city_of(name=name)", "look_up")
    through = program("return city_of(name=name)", "look_up")
    earned = [
        rewards(rolled_out(WRITE, code + "look_up(name='Bo Chen')").attempts, Weights())
        for code in (idle, through)
    ]
    assert earned == [[1, 1], [2, 2]]


@pytest.mark.parametrize(
    ("weights", "reused", "anew"),
    [
        (Weights(reuse=0), [1, 1], [1, 1]),
        (Weights(outcome=0), [1, 1], [0, 0]),
        (Weights(size=0.25), [1.75, 2], [0.75, 0.75]),
    ],
)
def test_each_term_can_be_switched(weights, reused, anew):
    assert rewards(rolled_out(WRITE, REUSE).attempts, weights) == reused
    assert rewards(rolled_out(WRITE, ANEW).attempts, weights) == anew


def test_the_second_task_sees_the_skill_and_nothing_else_of_the_first():
    first, second = rolled_out(WRITE, REUSE).prompts
    assert "Lisbon" in first and "def delete_person" in first and "<skills>" not in first
    assert "Say where someone lives." in second and "def get_person" in second
    assert "Lisbon" not in second and "['city']" not in second and "Nairobi" not in second


def test_tasks_with_no_kind_are_chained_by_their_wording():
    class Mixed(Directory):
        def tasks(self):
            return [*super().tasks(), "Delete the oldest backup", "给王伟退款"]

    chains = draw_chains(World(Mixed()), {}, count=20, length=2, seed=0)
    assert chains == draw_chains(World(Mixed()), {}, count=20, length=2, seed=0)
    assert all(len({t.request for t in c.tasks if "live" in t.request}) == 2 for c in chains)
    with pytest.raises(EtudeError, match="has no 5 similar tasks"):
        draw_chains(World(Mixed()), {}, count=1, length=5, seed=0)
