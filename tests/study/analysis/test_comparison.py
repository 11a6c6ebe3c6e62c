import csv
import io
import json
import math
import random
from dataclasses import asdict
from itertools import combinations

import numpy as np
import pytest
from scipy import stats

import tune
from tests.utils.dashboard import run_command
from tests.utils.studies import search
from tune.display.comparison import render_latex
from tune.spec.environments import EnvSpec
from tune.study.analysis import aggregates, comparison
from tune.study.analysis.intervals import Sample
from tune.study.export.comparison_table import render_comparison_csv
from tune.study.model.history import History
from tune.study.model.run_record import RunRecord


@pytest.fixture(scope="module")
def base_spec():
    return search(trials=1, defaults={"x": 0.0}).history.spec


@pytest.fixture
def make_history(base_spec):
    """Builds a study whose winner and defaults have the given held-out scores. NaN is a diverged run."""

    def build_history(name, scores, default_scores=(1, 2, 3), env="A", algorithm="ppo", steps=2, **options):
        task = {"envs": (EnvSpec(id=env),), "algorithm": algorithm, "is_user_function": False, "steps": steps}
        update = {"name": name, "task": base_spec.task.model_copy(update=task)}
        update["options"] = base_spec.options.model_copy(update=options)
        history = History(
            type(base_spec)(**{k: getattr(base_spec, k) for k in type(base_spec).model_fields} | update)
        )
        sign = history.spec.scoring.to_signed_score
        for trial, side in enumerate((default_scores, scores)):
            runs = [("trial", sign(trial)), *(("check", score) for score in side)]
            for index, (purpose, score) in enumerate(runs):
                run = RunRecord(purpose=purpose, trial=trial, index=index, params={}, seed=index, steps=steps)
                run.curve, run.status = [(1, -10.0)], "diverged"
                if not math.isnan(score):
                    run.curve, run.status, run.score = [(1, -10.0), (steps, score)], "complete", score
                run.details = [{"fill": score}] * len(run.curve)
                history.add_run(run)
        return history

    return build_history


def compare(*histories):
    return comparison.compare_studies(comparison.load_held_out_runs(histories))


def test_ranking_and_corrected_intervals(make_history):
    scores = {"b": [20, 22, 25, 21], "a": [50, 52, 49, 55], "c": [19, 24, 20, 21]}
    result = compare(*(make_history(name, values) for name, values in scores.items()))
    assert result.ranking == ["a", "b", "c"] and result.notes == []
    assert [pair.verdict for pair in result.pairs] == ["better", "better", "unclear"]
    for pair in result.pairs:
        test = stats.ttest_ind(scores[pair.first], scores[pair.second], equal_var=False)
        assert (pair.low, pair.high) == pytest.approx(tuple(test.confidence_interval(1 - 0.05 / 3)))


@pytest.mark.parametrize(
    ("counts", "deviations"),
    [((5,) * 4, (1,) * 4), ((2, 10, 3, 10), (3, 1, 3, 1)), ((4, 7, 4, 7), (5, 1, 5, 1))],
)
def test_family_wise_error_rate(counts, deviations):
    rng, repeat_count, error_count = random.Random(0), 1000, 0
    for _ in range(repeat_count):
        samples = [
            Sample([[rng.gauss(0, d)] for _ in range(n)]) for n, d in zip(counts, deviations, strict=True)
        ]
        intervals = (comparison.compute_pair_interval(a, b, 6) for a, b in combinations(samples, 2))
        error_count += any(not low <= 0 <= high for low, high in intervals)
    assert 0 < error_count / repeat_count < 0.06


def test_diverged_run_and_rejected_winner(make_history):
    result = compare(
        make_history("a", [70, math.nan, 72], [1, 2, math.nan]), make_history("b", [1, 2, 3], [60, 61, 62])
    )
    rejected, diverged = result.studies
    assert (rejected.study, rejected.trial, rejected.mean) == ("b", 0, 61)
    assert (diverged.scores, diverged.mean) == ([70, None, 72], 44)


def test_lower_is_better(make_history):
    histories = (
        make_history(n, [s, s + 1, s + 2], [90, 91], direction="minimize") for n, s in [("a", 50), ("b", 5)]
    )
    (pair,) = compare(*histories).pairs
    assert (pair.first, pair.difference, pair.verdict, pair.improvement_probability) == (
        "b",
        -45,
        "better",
        1,
    )


def test_violated_constraint_ranks_last(make_history):
    require = ("info:fill<=0.5",)
    result = compare(make_history("a", [8, 9], [50, 51], require=require), make_history("b", [5, 6]))
    assert result.ranking == ["b", "a"] and result.studies[1].violated_constraints == list(require)


def test_differences_stated_without_credentials(make_history):
    other = make_history("b", [5, 6], steps=4000, env_kwargs={"api_key": "hunter2"})
    steps, arguments = compare(make_history("a", [8, 9]), other).notes
    assert steps == "The studies differ in steps: 2 in a; 4,000 in b."
    assert "env_kwargs: none in a" in arguments and "hunter2" not in arguments


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env": "B"}, "the environment is A in one and B in the other"),
        ({"score": "auc"}, "the score is"),
        ({"direction": "minimize"}, "the direction is"),
        ({"scores": []}, "'b' has no final check"),
        ({"name": "a"}, "each named once"),
    ],
)
def test_incomparable_studies_rejected(make_history, options, message):
    with pytest.raises(tune.InputError, match=message):
        compare(make_history("a", [8, 9]), make_history(**{"name": "b", "scores": [5, 6]} | options))


def test_aggregate_across_tasks_and_exports(make_history):
    scores = {
        ("ppo", "A"): [30, 40],
        ("dqn", "A"): [10, 20],
        ("ppo", "B"): [100, 300],
        ("dqn", "B"): [200, 400],
    }
    histories = [make_history(f"={a}_{e}&", s, env=e, algorithm=a) for (a, e), s in scores.items()]
    results = comparison.compare_by_task(comparison.group_by_task(comparison.load_held_out_runs(histories)))
    assert [each.ranking[0] for each in results.comparisons] == ["=ppo_A&", "=dqn_B&"]
    means = {mean.name: mean.value for mean in results.aggregate.interquartile_means}
    assert means == pytest.approx({"ppo": 2 / 3, "dqn": 1 / 3})
    assert results.aggregate.improvements[0].value == (1 + 0.25) / 2
    row = next(csv.DictReader(io.StringIO(render_comparison_csv(results))))
    assert (row["statistic"], row["name"], row["value"]) == ("mean", "'=ppo_A&", "35.0")
    assert r"1 & =ppo\_A\& & ppo & 1 & 2 & 2 & 35 &" in render_latex(results)


def test_interquartile_mean_matches_trimmed_mean():
    scores = np.random.default_rng(0).normal(size=(3, 8))
    expected = stats.trim_mean(scores.ravel(), 0.25)
    assert aggregates.compute_interquartile_mean(list(scores)) == pytest.approx(expected)


def test_several_environments_share_one_scale(monkeypatch, tmp_path):
    def train(algorithm, config, env, steps, seed, **_):
        # Each study's winner gains the same over its own defaults, but DQN's returns are far higher.
        level = 100 * (algorithm.name == "dqn") + random.Random(seed).random()
        yield from [(steps // 2, level - 10, {}), (steps, level, {})]

    monkeypatch.setattr("tune.training.run.train", train)
    options = {"env": ["CartPole", "Acrobot"], "steps": 5000, "trials": 1, "confirm_seeds": 3, "space": None}
    results = [search(name, study=name, **options) for name in ("ppo", "dqn")]
    assert abs(results[0].confirmation.mean - results[1].confirmation.mean) < 0.2
    result = compare(*(each.history for each in results))
    assert (result.ranking, result.pairs[0].verdict) == (["dqn", "ppo"], "better")
    assert result.aggregate.improvements[0].value == 1


def test_command_matches_python(tmp_path):
    storage = tmp_path / "tune.db"
    for name, x in (("low", 0.1), ("high", 0.9)):
        search(study=name, storage=storage, trials=1, defaults={"x": x}, confirm_seeds=3)
    result = tune.compare("low", "high", storage=storage)
    assert json.loads(run_command("compare", "low", "high", "--storage", storage, "--json")) == asdict(result)
    assert result.studies[0].mean == tune.load("high", storage=storage).confirmation.mean
    assert "better" in run_command("compare", "low", "high", "--storage", storage)
    assert "two or more" in run_command("compare", "low", "--storage", storage, exit_code=2)
