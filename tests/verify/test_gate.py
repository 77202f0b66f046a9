import pytest

from etude.episodes.episode import Call, Episode, Turn
from etude.learn.text_skills import source_of
from etude.settings import Limits
from etude.statistics.binomial import lower_bound
from etude.tools.policy import Policy
from etude.verify.gate import Reads, judge_reads, judge_tasks, task_of
from etude.verify.postconditions import Bench


@pytest.mark.parametrize(
    ("successes", "trials", "bound"),
    [(15, 15, 0.05 ** (1 / 15)), (1, 10, 1 - 0.95**0.1), (9, 10, 0.6058), (0, 10, 0)],
)
def test_the_bound_is_clopper_and_pearsons(successes, trials, bound):
    assert lower_bound(successes, trials) == pytest.approx(bound, abs=1e-4)


@pytest.mark.parametrize(
    ("right", "handed_back", "wrong", "admitted"),
    [(15, 0, 0, True), (14, 0, 0, False), (14, 0, 1, False), (39, 0, 1, True), (37, 0, 3, False)],
)
def test_a_task_pipeline_needs_fifteen_tasks_and_few_wrong(right, handed_back, wrong, admitted):
    verdicts = ["right"] * right + ["handed back"] * handed_back + ["wrong"] * wrong
    evidence = judge_tasks({str(task): [verdict] for task, verdict in enumerate(verdicts)})
    assert (evidence.lacks is None) == admitted


def test_a_pipeline_that_mostly_hands_back_is_not_admitted():
    verdicts = {str(task): ["right" if task < 5 else "handed back"] for task in range(40)}
    assert "finished only 5 of 40" in judge_tasks(verdicts).lacks


def test_many_reads_in_one_task_do_not_outvote_the_other_tasks():
    outcomes = {"busy": Reads(used=500, made=500)} | {str(n): Reads(0, 1) for n in range(9)}
    assert judge_reads(outcomes, tasks_known=40).lacks


def attempt(*calls, task_id=None):
    made = tuple(Call(name=name, arguments={"order": order}) for name, order in calls)
    turns = Turn(role="user", text="Refund my order."), Turn(role="assistant", calls=made)
    return Episode(turns=turns, task_id=task_id, success=True)


def test_attempts_that_differ_only_in_their_reads_are_one_task_for_every_learner():
    policy = Policy(("get_order",))
    bench = Bench(policy, Limits())
    direct, careful = attempt(("refund", 1)), attempt(("get_order", 1), ("refund", 1))
    for task in (
        lambda run: task_of(run, policy),
        lambda run: source_of(run, policy).task,
        bench.task_in,
    ):
        assert task(direct) == task(careful) != task(attempt(("refund", 2)))
        assert task(attempt(("get_order", 1))) != task(attempt(("get_order", 2)))
        assert task(attempt(("refund", 1), task_id="a")) == task(attempt(task_id="a"))
