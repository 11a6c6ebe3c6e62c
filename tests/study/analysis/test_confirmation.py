import math
import random
from collections import Counter

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats

import tune
from tests.utils.studies import recorded, rising, search
from tune.study.analysis.intervals import Sample, compute_difference_interval, compute_mean_interval
from tune.study.model.seeds import get_nth_seed, get_seed_sequence


def test_held_out_seeds_disjoint_from_search():
    train, calls = recorded(rising)
    result = search(train, defaults={"x": 0.1}, trials=25, pruner="none", confirm_seeds=5)
    check = result.confirmation
    seeds = [seed for _, seed in calls]
    trials, finalists, held_out = set(seeds[:25]), set(seeds[25:28]), set(seeds[28:])
    # The three finalists share one extra seed.
    assert (len(seeds), len(trials), len(finalists), len(held_out)) == (38, 25, 1, 10)
    assert len(trials | finalists | held_out) == 36 and held_out == {*check.seeds, *check.default_seeds}
    assert check.scores == [list(rising(result.best_params, seed))[-1][1] for seed in check.seeds]
    assert (check.verdict, check.recommended, check.steps) == ("better", result.best_trial, 1000)
    assert check.low < check.mean < check.high and check.default_mean == pytest.approx(0.1, abs=0.02)


def test_worse_verdict_exports_defaults():
    train, calls = recorded(lambda params, seed: rising({"x": 9 if len(calls) == 2 else -params["x"]}, seed))
    result = search(train, defaults={"x": -1.0}, trials=3, confirm_seeds=5)
    assert (result.confirmation.trial, result.confirmation.verdict, result.confirmation.recommended) == (
        1,
        "worse",
        0,
    )
    assert result.export()["config"] == {"x": -1.0} == result.best_params != result.export(1)["config"]


def test_defaults_win_trained_once():
    train, calls = recorded(rising)
    check = search(train, defaults={"x": 2.0}, trials=3, confirm_seeds=4).confirmation
    assert (check.verdict, check.defaults_won, check.default_mean, len(calls)) == (
        "unclear",
        True,
        check.mean,
        7,
    )


def test_no_defaults_and_single_seed():
    check = search(trials=3, confirm_seeds=3).confirmation
    assert (check.verdict, check.default_mean) == (None, None) and check.low < check.high
    check = search(defaults={"x": 0.0}, trials=3, confirm_seeds=1).confirmation
    assert (check.verdict, check.low) == ("unclear", None)


def test_verdict_direction_minimize():
    result = search(defaults={"x": 1.0}, direction="minimize", trials=6, confirm_seeds=3)
    assert (
        result.confirmation.verdict == "better"
        and result.confirmation.mean < result.confirmation.default_mean
    )


def test_diverged_held_out_seed():
    train, calls = recorded(lambda params, seed: [(1, math.nan)] if len(calls) == 3 else [(1, params["x"])])
    check = search(train, defaults={"x": -1.0}, trials=2, confirm_seeds=3).confirmation
    assert (check.failed_seeds, check.scores[0], check.verdict) == (1, None, "unclear")


def test_confirm_retries_crashed_seed(tmp_path):
    train, calls = recorded(lambda params, seed: [(1, 1 / (len(calls) != 2))])
    common = {"storage": tmp_path / "a.db", "progress": False}
    first = search(train, trials=1, confirm_seeds=2, **common)
    again = tune.confirm(first.name, train, confirm_seeds=0, **common).confirmation
    assert (first.confirmation.failed_seeds, again.failed_seeds) == (1, 0)
    assert again.seeds == first.confirmation.seeds


def test_confirm_resumes_after_interrupt(tmp_path):
    def interrupted_once(params, seed):
        if len(calls) == 5:
            raise KeyboardInterrupt
        yield 1, seed % 7

    train, calls = recorded(interrupted_once)
    common = {"storage": tmp_path / "a.db", "progress": False}
    name = search(train, trials=1, confirm_seeds=2, **common).name
    with pytest.raises(KeyboardInterrupt):
        tune.confirm(name, train, confirm_seeds=3, **common)
    assert [len(tune.confirm(name, train, confirm_seeds=3, **common).confirmation.seeds) for _ in "ab"] == [
        5,
        8,
    ]


def test_confirm_seeds_and_steps(tmp_path):
    def train(params, seed, steps=10):
        yield steps, params["x"] * steps + seed % 7 / 100

    common = {"storage": tmp_path / "a.db", "progress": False}
    first = search(train, defaults={"x": 0.0}, trials=3, confirm_seeds=2, **common).confirmation
    more = tune.confirm("train", train, confirm_seeds=3, **common).confirmation
    longer = tune.confirm("train", train, steps=500, **common)
    assert more.seeds[:2] == first.seeds and len(more.seeds) == len(more.default_seeds) == 5
    assert [(check["steps"], len(check["seeds"])) for check in longer.summary()["confirmations"]] == [
        (10, 5),
        (500, 5),
    ]
    assert longer.confirmation.mean > 40 * more.mean and not {*longer.confirmation.seeds} & {*more.seeds}
    assert len(longer.study.trials) == 3
    with pytest.raises(tune.InputError, match="run from Python"):
        tune.confirm("train", **common)


def test_new_winner_gets_unused_seeds(tmp_path):
    train, calls = recorded(rising)
    options = {"defaults": {"x": 0.0}, "confirm_seeds": 2, "storage": tmp_path / "a.db"}
    first = search(train, trials=2, **options)
    used = {seed for _, seed in calls}
    second = search(train, trials=3, enqueue={"x": 3.0}, **options)
    assert (first.confirmation.trial, second.confirmation.trial) == (1, 2)
    assert not used & {*second.confirmation.seeds}


@pytest.mark.parametrize(("gain", "min_count", "max_count"), [(0, 0, 3), (3, 48, 60)])
def test_error_rates_over_many_studies(gain, min_count, max_count):
    def train(params, seed):
        yield 1, gain * (params["x"] > 0.8) + random.Random(seed).gauss()

    options = {"defaults": {"x": 0.5}, "trials": 18, "sampler": "random", "confirm_seeds": None}
    results = [search(train, seed=seed, **options) for seed in range(60)]
    assert min_count <= Counter(result.confirmation.verdict for result in results)["better"] <= max_count
    covered = [
        r.confirmation.low <= gain * (r.best_params["x"] > 0.8) <= r.confirmation.high for r in results
    ]
    assert sum(covered) >= 54


def test_intervals_match_scipy():
    a, b = [1.0, 4.0, 2.0, 8.0, 5.0], [0.5, 1.0, 0.0]
    first, second = (Sample([[score] * 3 for score in scores]) for scores in (a, b))
    assert compute_mean_interval(first) == pytest.approx(stats.ttest_1samp(a, 0).confidence_interval())
    welch = stats.ttest_ind(a, b, equal_var=False).confidence_interval()
    assert compute_difference_interval(first, second) == pytest.approx(welch)


def test_interval_uses_tail_variance():
    low, high = compute_mean_interval(Sample([[500, 500, 500], [90, 500, 500], [500, 200, 500]]))
    assert low < 400 and high > 500


@settings(derandomize=True, max_examples=50)
@given(st.integers(0, 2**32), st.integers(0, 10**8), st.integers(0, 10**8))
def test_seed_blocks_disjoint(origin, first, second):
    chosen = get_seed_sequence(get_nth_seed(origin, "trial", first), 3) + get_seed_sequence(
        get_nth_seed(origin, "finalist", first), 3
    )
    assert chosen[1] == get_nth_seed(origin, "trial", first + 1)
    assert get_nth_seed(origin, "check", second) not in chosen and all(0 <= seed < 2**31 for seed in chosen)


def test_single_seed_confirm_refused(tmp_path):
    def train(params, seed, steps):
        yield steps, params["x"]

    search(train, steps=10, trials=2, confirm_seeds=2, storage=tmp_path / "a.db")
    with pytest.raises(tune.InputError, match="One seed"):
        tune.confirm("train", train, steps=20, confirm_seeds=1, storage=tmp_path / "a.db")
