"""One study of several algorithms, `--trial-time`, and the pilot. A fake replaces the training."""

import math
import random
from collections import Counter

import pytest

import tune
from tune.errors import InputError
from tune.spec.options import Options
from tune.spec.registry import ALGORITHMS
from tune.spec.schedule import get_evaluation_steps
from tune.study.export.formats import render_export
from tune.study.planning.problem import Problem
from tune.study.planning.space_builder import build_space


@pytest.fixture
def run(monkeypatch):
    """Runs a study in which `score(algorithm, config, step)` gives each evaluation."""

    def run_study(algorithm, score, **options):
        def train(algorithm, config, env, steps, seed, **_):
            noise = random.Random(seed).gauss(0, 0.002)
            for step in get_evaluation_steps(steps):
                yield step, score(algorithm.name, config, step) + noise, {"capped": 0.0}

        monkeypatch.setattr("tune.training.run.train", train)
        usual = {"env": "CartPole", "workers": 0, "storage": ":memory:", "progress": False}
        return tune.run(algorithm, **usual | options)

    return run_study


def prefer_dqn(algorithm, config, step):
    return (algorithm == "dqn") - 0.1 * abs(math.log(config.lr / 3e-4))


def test_budget_moves_to_the_better_algorithm(run):
    result = run("ppo, DQN", prefer_dqn, budget=20, set={"gamma": 0.9, "dqn.n_step": 2})
    history, best = result.history, result.summary()["best"]
    counts = Counter(map(history.get_algorithm, history.trials.values()))
    assert counts["dqn"] > 2 * counts["ppo"] >= 8
    assert [history.get_algorithm(history.trials[n]) for n in (0, 1)] == ["ppo", "dqn"]
    assert result.best_algorithm == best["algorithm"] == "dqn" and result.confirmation.verdict == "better"
    assert result.best_params["gamma"] == 0.9 and result.best_params["n_step"] == 2
    export = result.export()
    assert export["algorithm"] == "dqn" and export["config"] == best["config"]
    assert ALGORITHMS["dqn"].config.parse(export["config"]).lr == result.best_params["lr"]
    assert "--algo dqn" in render_export(history, "sb3", None)


def test_several_algorithms_resume_and_enqueue(run, tmp_path):
    options = {"storage": tmp_path / "a.db", "confirm_seeds": 2, "sampler": "tpe"}
    run("ppo,dqn", prefer_dqn, trials=3, **options)
    result = run("ppo,dqn", prefer_dqn, trials=4, enqueue={"algorithm": "dqn", "lr": 3e-4}, **options)
    assert result.best_trial == 3 and result.best_params["lr"] == 3e-4
    assert len(tune.confirm(result.name, storage=tmp_path / "a.db", progress=False).confirmation.seeds) == 7


@pytest.mark.parametrize(
    ("algorithm", "options", "message"),
    [
        ("ppo,ppo", {}, "named twice"),
        ("ppo,dqm", {}, "dqm"),
        ("ppo,sac", {}, "sac needs Box"),
        ("ppo,dqn", {"set": {"sac.tau": 0.1}}, "not among"),
        ("ppo,dqn", {"set": {"gama": 0.1}}, "gamma"),
        ("ppo,dqn", {"enqueue": {"lr": 0.1}}, "`algorithm` must be one of"),
        ("ppo", {"trial_time": 1, "steps": 10}, "replaces `steps`"),
    ],
)
def test_invalid_input_is_refused(run, algorithm, options, message):
    with pytest.raises(InputError, match=message):
        run(algorithm, prefer_dqn, **options)


@pytest.mark.parametrize("size", [{"budget": 12}, {"trials": 15}])
def test_trial_time_gives_each_configuration_its_own_steps(run, monkeypatch, size):
    monkeypatch.setattr(
        "tune.training.calibration.measure_steps",
        lambda _, config, *rest: round(rest[-1] * 6400 / config.hidden[0]),
    )
    result = run("ppo", lambda _, config, step: step / 1000, trial_time="10s", **size)
    assert all(trial.steps == 64_000 / trial.params["hidden"][0] for trial in result.history.trials.values())
    assert result.best_params["hidden"] == [32, 32] and result.export()["steps"] == 2000
    check = result.confirmation
    assert (check.mean, check.default_mean) == pytest.approx((2, 1), abs=0.01)
    assert any(trial.status == "pruned" for trial in result.history.trials.values())


@pytest.mark.parametrize("name", ALGORITHMS)
def test_trial_time_space_has_only_valid_points(name):
    options = Options.parse({"algorithm": name, "trial_time": 1})
    space, defaults = build_space(options, Problem.without_environment(options))
    assert "hidden" in space.searched and space.find_point(defaults)["hidden"] == defaults["hidden"]


@pytest.mark.parametrize(("plateau_step", "expected_steps"), [(1, 1), (0.5, 1), (4, 5), (100, 10)], ids=str)
def test_pilot_lengthens_runs_to_the_plateau(run, tmp_path, plateau_step, expected_steps):
    default_steps = ALGORITHMS["ppo"].steps["control"]
    options = {"budget": 2, "confirm_seeds": 2, "storage": tmp_path / "a.db"}

    def score(algorithm, config, step):
        return min(step / default_steps / plateau_step, 1)

    for _ in range(2):
        history = run("ppo", score, **options).history
        assert {each.last_step for each in history.iterate_runs() if each.status == "complete"} == {
            expected_steps * default_steps
        }
    assert run("ppo", score, study="b", carry=history.spec.name, **options).history.spec.task.steps == (
        expected_steps * default_steps
    )


def test_pilot_keeps_the_default_length_without_learning(run):
    history = run("ppo", lambda *_: 0.0, budget=2).history
    assert history.spec.task.steps == ALGORITHMS["ppo"].steps["control"]


def test_search_from_a_poor_baseline_also_tries_the_built_in_defaults(run):
    def score(algorithm, config, step):
        return config.normalize_observations - abs(math.log(config.lr / 1e-3))

    baseline = {"lr": 1e-4, "normalize_observations": False, "rollout_steps": 64}
    result = run("ppo", score, budget=4, steps=100, defaults=baseline)
    config = result.summary()["best"]["config"]
    assert result.best_trial == 1 and result.confirmation.verdict == "better"
    assert (config["lr"], config["normalize_observations"], config["rollout_steps"]) == (1e-3, True, 64)
