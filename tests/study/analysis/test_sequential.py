"""The sequential final check."""

import random

import pytest
from scipy import stats

from tests.utils.studies import search
from tune.study.analysis.intervals import Sample
from tune.study.analysis.sequential import SequentialTest


def make_sample(scores):
    return Sample([[score] for score in scores])


def run_check(gain, seed=0, **options):
    """One other configuration wins the search, and is `gain` deviations better on held-out seeds."""

    def train(params, seed):
        is_held_out = seed >= 3 * 2**29
        yield 1, random.Random(seed).gauss() + params["x"] * (gain if is_held_out else 100)

    return search(
        train, defaults={"x": 0}, enqueue={"x": 1}, trials=2, seed=seed, confirm_seeds=None, **options
    )


@pytest.mark.parametrize(("earlier_winner_count", "level"), [(0, 0.009), (1, 0.009 / 4), (2, 0.009 / 8)])
def test_interval_is_welchs_at_the_adjusted_level(earlier_winner_count, level):
    first, second = [1.0, 4.0, 2.0, 8.0, 5.0], [0.5, 1.0, 0.0, 2.0, 1.5, 0.2]
    expected = stats.ttest_ind(first, second, equal_var=False).confidence_interval(1 - 2 * level)
    test = SequentialTest(make_sample(first), make_sample(second), 1, earlier_winner_count)
    assert test.compute_interval() == pytest.approx(expected)


def test_seeds_needed_has_the_stated_power():
    scores = [-1.0, 0.0, 1.0]
    count = SequentialTest(
        make_sample([s + 0.8 for s in scores]), make_sample(scores), 1
    ).estimate_seeds_needed()
    dof, level = 2 * count - 2, 0.009 * 10 / count
    power = stats.nct.sf(stats.t.isf(level, dof), dof, 0.8 / (2 / count) ** 0.5)
    assert power == pytest.approx(0.8, abs=0.04)
    assert (
        SequentialTest(make_sample(scores), make_sample([s + 1 for s in scores]), 1).estimate_seeds_needed()
        is None
    )


@pytest.mark.parametrize(("gain", "verdict", "seed_count"), [(50, "better", 4), (-50, "worse", 2)])
def test_clear_difference_stops_early(gain, verdict, seed_count):
    check = run_check(gain).confirmation
    assert (check.verdict, len(check.seeds), check.seeds_needed) == (verdict, seed_count, None)


def test_error_rates():
    equal, ahead, behind = (
        [run_check(gain, seed).confirmation for seed in range(40)] for gain in (0, 2, -1.5)
    )
    assert sum(check.verdict == "better" for check in equal) <= 3
    assert sum(check.verdict == "better" for check in ahead) >= 34
    assert sum(len(check.seeds) for check in behind) <= 3 * 40
    assert max(len(check.seeds) for check in (*equal, *ahead)) == 10
    assert all(
        (c.seeds_needed is not None) == (c.verdict == "unclear" and c.mean > c.default_mean) for c in equal
    )
