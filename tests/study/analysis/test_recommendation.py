"""Every interface names one configuration, and it is the winner only if the held-out evidence favours it."""

import json
import math
import random

import pytest
from click.testing import CliRunner

import tune
from tests.utils.studies import search
from tune.cli import cli

FIRST_HELD_OUT_SEED = 3 * 2**29


def make_objective(held_out_score, default_score=lambda seed, steps: 0.0):
    """Any x but the default wins the search with 10, and then scores `held_out_score(seed, steps)`."""

    def train(params, seed, steps=10):
        yield steps // 2, -50.0
        if params["x"] == -1:
            yield steps, default_score(seed, steps) + random.Random(seed).gauss(0, 0.01)
        else:
            yield steps, held_out_score(seed, steps) if seed >= FIRST_HELD_OUT_SEED else 10.0

    return train


def run_study(train, **options):
    return search(train, **{"defaults": {"x": -1}, "trials": 2, "confirm_seeds": 4} | options)


def test_winner_behind_with_unclear_verdict_is_rejected_in_every_interface(tmp_path):
    scores = iter([5.0, -6.0, 4.0, -5.0])
    storage = tmp_path / "a.db"
    result = run_study(make_objective(lambda seed, steps: next(scores)), storage=storage)
    summary = result.summary()
    assert (result.confirmation.verdict, result.confirmation.recommended) == ("unclear", 0)
    assert (result.best_trial, summary["winner"]["trial"]) == (0, 1)
    assert result.best_params == summary["best"]["params"] == result.export()["config"] == {"x": -1}

    def invoke(*arguments):
        return CliRunner().invoke(cli, [*arguments, "--storage", str(storage)]).stdout

    assert json.loads(invoke("list", "--json"))["studies"][0]["best"] == summary["best"]
    assert "use the defaults" in invoke("list")
    assert "Recommended: the defaults" in invoke("show", result.name)


def test_winner_ahead_with_unclear_verdict_is_recommended():
    scores = iter([6.0, -5.0, 5.0, -4.0])
    result = run_study(make_objective(lambda seed, steps: next(scores)))
    assert (result.confirmation.verdict, result.best_trial) == ("unclear", 1)
    assert result.summary()["best"]["confirmed"]


def test_skipped_check_leaves_the_winner_unconfirmed():
    result = run_study(make_objective(lambda seed, steps: -9.0), confirm_seeds=0)
    assert (result.best_trial, result.summary()["best"]["confirmed"]) == (1, False)


def test_diverged_run_has_no_score_and_counts_against_its_side():
    scores = iter([30.0, math.nan, 30.0, 30.0])
    result = run_study(make_objective(lambda seed, steps: next(scores)))
    check = result.confirmation
    assert (check.scores, check.statuses[1], check.mean) == ([30, None, 30, 30], "diverged", (90 - 50) / 4)
    assert (check.verdict, result.best_trial) == ("unclear", 0)


@pytest.mark.parametrize(("seed_count", "expected_trial"), [(2, 0), (6, 1)])
def test_longer_check_overrules_a_loss_only_with_as_many_seeds(tmp_path, seed_count, expected_trial):
    train, storage = make_objective(lambda seed, steps: -1.0 if steps == 10 else 1.0), tmp_path / "a.db"
    first = run_study(train, confirm_seeds=6, storage=storage)
    longer = tune.confirm(
        first.name, train, steps=40, confirm_seeds=seed_count, storage=storage, progress=False
    )
    assert (first.confirmation.verdict, longer.confirmation.verdict) == ("worse", "better")
    assert longer.best_trial == longer.confirmation.recommended == expected_trial


def test_check_without_usable_runs_fails_and_gives_no_verdict(tmp_path):
    def train(params, seed):
        yield 1, params["x"] / (seed < FIRST_HELD_OUT_SEED)

    with pytest.raises(tune.WorkFailed, match=r"Every held-out run failed.*ZeroDivisionError"):
        run_study(train, storage=tmp_path / "a.db")
    stored = tune.load("train", storage=tmp_path / "a.db")
    assert (stored.confirmation, stored.best_trial) == (None, 0)


def test_no_study_recommends_a_winner_that_is_behind():
    def train(params, seed):
        yield 1, random.Random(seed).gauss(0, 1) - (params["x"] != -1)

    results = [run_study(train, seed=seed, trials=6, sampler="random") for seed in range(30)]
    behind = [result for result in results if result.confirmation.mean < result.confirmation.default_mean]
    assert len(behind) > 10 and {result.best_trial for result in behind} == {0}
