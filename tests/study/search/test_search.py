import math
import random
from statistics import fmean

import optuna
import pytest

import tune
from tests.utils.studies import X, recorded, rising, search, trials

MIXED = {
    **X,
    "layers": {"choices": [[8], [8, 8]]},
    "depth": {"low": 1, "high": 64, "log": True, "when": {"layers": [8, 8]}},
    "share": {"low": 0.1, "high": 0.3, "step": 0.1},
    "clip": math.inf,
}


def test_study_opens_in_optuna(tmp_path):
    path = tmp_path / "a {b} 100% c?.db"
    result = search(defaults={"x": 0.3}, trials=12, confirm_seeds=2, storage=path)
    study = optuna.load_study(study_name="rising", storage=result._repository.storage.url.render_as_string())
    assert path.exists() and len(study.trials) == 12 and study.trials[0].params == {"x": 0.3}
    assert study.best_params == result.best_params
    raw = dict(rising({"x": 0.3}, trials(result)[0].seed))
    assert study.trials[0].intermediate_values == raw
    assert study.trials[0].value == pytest.approx(fmean(list(raw.values())[-3:]))
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED"}


@pytest.mark.parametrize("sampler", ["tpe", "random", "qmc", "cmaes", "grid"])
def test_resume_repeats_samples(tmp_path, sampler):
    whole = search(space=MIXED, sampler=sampler, trials=14, seed=3)
    search(space=MIXED, sampler=sampler, trials=9, seed=3, storage=tmp_path / "a.db")
    resumed = tune.run(rising, trials=14, storage=tmp_path / "a.db", progress=False)
    drawn = [(run.params, run.seed, run.status) for run in trials(whole)]
    assert drawn == [(run.params, run.seed, run.status) for run in trials(resumed)]
    assert len({repr(params) for params, _, _ in drawn}) == len({seed for _, seed, _ in drawn}) == 14
    assert all(("depth" in params) == (params["layers"] == [8, 8]) for params, _, _ in drawn)
    assert trials(search(space=MIXED, sampler=sampler, trials=1, seed=4))[0].params != drawn[0][0]


@pytest.mark.parametrize("sampler", ["tpe", "cmaes"])
@pytest.mark.parametrize("fault", ["diverged", "crashed"])
def test_sampler_avoids_failed_region(sampler, fault):
    def train(params, seed):
        if params["x"] > 0.5 and fault == "crashed":
            raise RuntimeError("too much")
        yield 1, math.nan if params["x"] > 0.5 else -abs(params["x"] - 0.2)

    statuses = [run.status for run in trials(search(train, sampler=sampler, trials=50))]
    assert fault in statuses and statuses[25:].count(fault) <= 5


def test_grid_covers_each_point_once():
    space = {"x": {"choices": [0.1, 0.2, 0.3]}, "n": {"low": 1, "high": 2}}
    result = search(space=space, defaults={"x": 0.2, "n": 1}, sampler="grid", trials=100)
    points = sorted((run.params["x"], run.params["n"]) for run in trials(result))
    assert points == [(x, n) for x in (0.1, 0.2, 0.3) for n in (1, 2)]


def test_defaults_outside_space():
    result = search(defaults={"x": 5.0}, trials=10, confirm_seeds=2)
    assert result.study.trials[0].params == {} and result.best_params == {"x": 5.0}
    assert all(run.params["x"] <= 1 for run in trials(result)[1:])


def test_enqueued_trials_run_first_unpruned(tmp_path):
    (tmp_path / "known.yaml").write_text("x: '1e-2'")
    known = [{"x": 0.9}, {"x": 0.8}, {"x": 0.9}, tmp_path / "known.yaml"]
    first = trials(search(defaults={"x": 0.7}, enqueue=known, trials=5))[:4]
    assert [(run.params["x"], run.status) for run in first] == [
        (x, "complete") for x in (0.7, 0.9, 0.8, 0.01)
    ]


@pytest.mark.parametrize("pruner", ["median", "halving", "hyperband"])
@pytest.mark.parametrize("direction", ["maximize", "minimize"])
def test_pruners_stop_low_scores(pruner, direction):
    result = search(pruner=pruner, direction=direction, sampler="qmc", trials=24)
    sign = 1 if direction == "maximize" else -1
    pruned = [run for run in trials(result) if run.status == "pruned"]
    assert len(pruned) >= 6 and all(run.last_step < 1000 and "behind" in run.reason for run in pruned)
    assert sign * fmean(run.params["x"] for run in pruned) < sign * fmean(
        r.params["x"] for r in result.history.get_complete_trials()
    )
    assert sign * result.best_params["x"] > max(sign * run.params["x"] for run in trials(result)) - 0.1


def get_pruning_step(curve, pruner="median", offset=0):
    """Where a trial with this curve stops, after three that stay at 1."""
    curves, closed = iter([[1] * 10] * 3 + [curve]), []

    def train(params, seed):
        values = next(curves)
        try:
            for step, value in enumerate(values, 1):
                yield step * 10 + (offset if values is curve else 0), value
        finally:
            closed.append(step)

    last = trials(search(train, trials=4, pruner=pruner))[-1]
    assert closed[-1] == len(last.curve)
    return len(last.curve) if last.status == "pruned" else None


def test_median_pruner():
    assert get_pruning_step([0] * 10) == 3, "not during the warm-up"
    assert get_pruning_step([0] * 10, offset=1) == 3, "reports at other steps are compared too"
    assert get_pruning_step([2, 2, 99, 0, 0, 0, 0, 0, 0, 0]) == 5, "one lucky evaluation shields nothing"
    assert get_pruning_step([2, 2, 2, 0.5, 2, 2, 2, 2, 2, 2]) is None, "one unlucky one is forgiven"
    assert get_pruning_step([2] * 9 + [-99]) is None, "a trial that has ended is complete"
    assert get_pruning_step([1] * 10) is None, "a tie at the ceiling stays"
    assert get_pruning_step([0] * 10, pruner="none") is None


def test_score_options():
    def train(params, seed):
        for step in range(1, 11):
            yield (
                step,
                {"early": min(step, 2), "late": 3 * (step > 7), "safe": 0}[params["x"]],
                {"success": params["x"] == "safe"},
            )

    space = {"x": {"choices": ["early", "late", "safe"]}}
    for score, winner in {"final": "late", "auc": "early", "success": "safe"}.items():
        assert search(train, space=space, sampler="grid", score=score).best_params == {"x": winner}


def test_seeds_per_trial_mean():
    train, calls = recorded(rising)
    result = search(train, seeds_per_trial=3, trials=2)
    assert len({seed for _, seed in calls}) == 6
    assert trials(result)[0].curve[-1][1] == pytest.approx(
        fmean(list(rising(*call))[-1][1] for call in calls[:3])
    )


def test_finalist_replication_rejects_outlier():
    seen = set()

    def train(params, seed):
        is_outlier = params["x"] == 0 and 0 not in seen
        seen.add(params["x"])
        yield 1, 30 if is_outlier else params["x"]

    space = {"x": {"low": 0, "high": 24, "step": 1}}
    result = search(train, space=space, sampler="grid")
    assert result.study.best_params == {"x": 0} and result.best_params == {"x": 24}
    assert len(result.history.auxiliary_runs) == 3 and not search(trials=15).history.auxiliary_runs


def test_finalists_share_seeds():
    result = search(trials=70, sampler="random", pruner="none")
    finalists = result.history.get_finalists()
    seeds = [
        {run.seed for run in result.history.get_finished_auxiliary_runs("finalist", f.trial)}
        for f in finalists
    ]
    assert len(seeds) == 5 and len(seeds[0]) == 2 and all(each == seeds[0] for each in seeds)


@pytest.mark.parametrize("budget", [5, 30])
def test_budget_limits_compute(budget):
    result = search(budget=budget, sampler="random")
    assert budget - 2 <= sum(len(run.curve) for run in result.history.iterate_runs()) / 10 <= budget


def test_steps_passed_or_truncated():
    def told(params, seed, steps):
        yield steps, 1.0

    assert trials(search(told, steps="2k", trials=1))[0].curve == [(2000, 1.0)]
    assert trials(search(steps=300, trials=1))[0].last_step == 300


def test_params_mutation_not_recorded():
    def train(params, seed):
        params["widths"].append(1)
        yield 1, params.pop("x") + random.random()

    assert search(train, set={"widths": [2]}, trials=2).best_params["widths"] == [2]


def test_pruned_trial_value_unit():
    def train(params, seed):
        for step in range(1, 11):
            yield step, -100.0, {"success": params["x"]}

    study = search(train, trials=12, score="success", sampler="random").study
    pruned = [trial for trial in study.trials if trial.state.name == "PRUNED"]
    assert pruned and all(trial.value == trial.params["x"] for trial in pruned)


@pytest.mark.parametrize("exit_step", [1, 3])
def test_trial_that_exits_early_does_not_change_pruning(exit_step):
    def train(params, seed):
        for step in range(1, exit_step + 1 if params["x"] == 2 else 11):
            yield step, params["x"] * step

    runs = trials(search(train, defaults={"x": 2.0}, trials=16, sampler="qmc"))
    pruned_steps = [run.last_step for run in runs if run.status == "pruned"]
    assert len(pruned_steps) >= 5 and set(pruned_steps) == {3}


def test_huge_score_is_divergence_in_an_objective_too():
    study = optuna.create_study(direction="maximize")
    study.optimize(tune.objective(lambda params, seed: iter([(1, -1e150)]), space=X), n_trials=1)
    assert (study.trials[0].state.name, study.trials[0].user_attrs["diverged"]) == ("PRUNED", True)


def test_global_generators_are_seeded_for_each_run():
    def train(params, seed):
        yield 1, random.random()

    first, second = ([run.score for run in trials(search(train, trials=3))] for _ in range(2))
    assert first == second and len(set(first)) == 3
