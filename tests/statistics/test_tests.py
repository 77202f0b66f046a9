"""Error rates are summed exactly over every outcome, so nothing here depends on luck."""

from copy import deepcopy
from math import comb

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from etude.statistics.binomial import lower_bound
from etude.statistics.e_values import Harm, Rise, discoveries
from etude.statistics.paired import Pairs


def outcomes(count):
    return [Pairs(count, b, w) for b in range(count + 1) for w in range(count + 1 - b)]


def chance_of(pairs, better, worse):
    same = pairs.count - pairs.better - pairs.worse
    ways = comb(pairs.count, same) * comb(pairs.count - same, pairs.better)
    return ways * better**pairs.better * worse**pairs.worse * max(0, 1 - better - worse) ** same


@pytest.mark.parametrize("count", [1, 6, 15])
def test_the_interval_covers_every_true_effect(count):
    possible = outcomes(count)
    for better, worse in ((b / 25, w / 25) for b in range(26) for w in range(26 - b)):
        right = (p for p in possible if p.interval[0] <= better - worse <= p.interval[1])
        assert sum(chance_of(p, better, worse) for p in right) >= 0.949


@settings(max_examples=40)
@given(st.integers(0, 60), st.integers(0, 60), st.integers(0, 3000))
def test_the_verdict_the_interval_and_the_advice_agree(better, worse, same):
    pairs = Pairs(better + worse + same, better, worse)
    low, high = pairs.interval
    assert -1 <= low <= pairs.effect <= high <= 1
    assert pairs.verdict == ("helps" if low > 0 else "harms" if high < 0 else "undecided")
    assert (pairs.more_tasks > 0) == (pairs.verdict == "undecided")


def test_where_every_pair_differs_the_interval_is_nearly_clopper_and_pearsons():
    assert Pairs(20, 5, 15).interval[1] == pytest.approx(
        1 - 2 * lower_bound(15, 20, 0.975), abs=0.005
    )
    assert Pairs(40, 9, 1).p_value == pytest.approx(22 / 1024)


def test_the_tasks_advised_find_the_effect_about_four_times_in_five():
    count = 20 + Pairs(20, 6, 2).more_tasks
    found = sum(chance_of(p, 0.3, 0.1) for p in outcomes(count) if p.verdict == "helps")
    assert found == pytest.approx(0.8, abs=0.06)


def test_the_paired_e_value_is_fair():
    assert sum(chance_of(p, 0.3, 0.3) * p.e_for_harm for p in outcomes(9)) == pytest.approx(1)


@settings(max_examples=30)
@given(st.lists(st.tuples(st.booleans(), st.booleans()), min_size=1), st.floats(0.02, 0.5))
def test_each_bet_is_fair_whatever_came_before(history, rate):
    rise, harm = Rise(rate), Harm()
    for fault, withheld in history:
        before = rise.see(fault), harm.see(fault, withheld, rate)
    odds = {True: rate, False: 1 - rate}
    assert sum(p * deepcopy(rise).see(fault) for fault, p in odds.items()) == pytest.approx(
        before[0]
    )
    for success in (True, False):
        after = [deepcopy(harm).see(success, withheld, rate) for withheld in odds]
        assert min(after) > 0
        assert after[0] * rate + after[1] * (1 - rate) == pytest.approx(before[1])


def test_a_long_good_record_does_not_hide_a_bad_stretch():
    test = Rise(0.2)
    assert max(test.see(False) for _ in range(5000)) < 1
    assert [test.see(True) for _ in range(15)][-1] > 100


def test_the_bar_rises_with_the_number_tested():
    others = dict.fromkeys(range(8), 1.0)
    assert discoveries({"a": 25}) == ["a"]
    assert discoveries({"a": 150, "b": 1, **others}) == []
    assert discoveries({"a": 150, "b": 110, **others}) == ["a", "b"]
