"""Features of a user's own problem in combination. A fake replaces the training."""

import pytest
import yaml
from click.testing import CliRunner

import tune
from tune.cli import cli
from tune.errors import InputError
from tune.spec.schedule import get_evaluation_steps
from tune.training.calibration import TRAINING_FRACTION, compute_affordable_steps

SOURCE = """
import gymnasium
import haiku as hk


class Shop(gymnasium.Env):
    observation_space, action_space = gymnasium.spaces.Box(0, 1), gymnasium.spaces.Discrete(2)

    def action_masks(self):
        return [True, False]

    def reset(self, *, seed=None, options=None):
        return self.observation_space.low, {}

    def step(self, action):
        return self.observation_space.low, 0.0, True, False, {"profit": 1.0, "fill": 1.0}


class Bonus(gymnasium.Wrapper):
    def __init__(self, env, size=0.0):
        super().__init__(env)


class Features(hk.Module):
    def __call__(self, observation):
        return observation
"""
OPTIONS = {"env": "shop.py:Shop", "workers": 0, "progress": False}


def run_cli(command):
    result = CliRunner().invoke(cli, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output


@pytest.fixture
def calls(monkeypatch, tmp_path):
    """The algorithm, environment and evaluation environment of each training run."""
    recorded = []

    def train(algorithm, config, env, steps, seed, eval_env, **_):
        recorded.append((algorithm.name, env, eval_env))
        details = {"info:profit": env.kwargs.get("Bonus.size", 0), "info:fill": algorithm.name == "dqn"}
        for step in get_evaluation_steps(steps):
            yield step, 0.0, {name: float(value) for name, value in details.items()}

    monkeypatch.setattr("tune.training.run.train", train)
    monkeypatch.setattr("tune.training.calibration.measure_steps", lambda *_: 100)
    monkeypatch.chdir(tmp_path)
    (tmp_path / "shop.py").write_text(SOURCE)
    return recorded


def test_combined_study_is_confirmed_carried_and_exported(calls, tmp_path):
    options = OPTIONS | {
        "train_wrappers": "shop.py:Bonus",
        "space": {"env.Bonus.size": {"low": 0.0, "high": 1.0}},
        "set": {"learning_rate": 0.001},
        "score": "info:profit",
        "require": "info:fill>=1",
        "trial_time": 1,
        "budget": 6,
        "confirm_seeds": 2,
    }
    name = tune.run("ppo,dqn", **options).name
    assert tune.confirm(name, steps=200, confirm_seeds=2, progress=False).best_algorithm == "dqn"
    result = tune.run("ppo,dqn", study="next", carry=name, **options)
    for command in ("show next", "list", "export next -o trials.csv", "export next -o best.yaml"):
        run_cli(command)
    run_cli("train best.yaml --workers 0")
    algorithm, env, _ = calls[-1]
    assert algorithm == "dqn" and env.has_action_mask
    assert env.kwargs == {"Bonus.size": result.best_params["env.Bonus.size"]}
    assert not any(eval_env.wrappers or eval_env.kwargs for _, _, eval_env in calls)


def test_carry_refuses_trials_evaluated_with_other_arguments(calls):
    options = OPTIONS | {"wrappers": "shop.py:Bonus", "steps": 10, "trials": 1, "confirm_seeds": 0}
    options["space"] = {"env.Bonus.size": {"low": 0.0, "high": 1.0}}
    tune.run("ppo", study="first", defaults={"env.Bonus.size": 0.0}, **options)
    with pytest.raises(InputError, match="evaluation arguments"):
        tune.run("ppo", study="next", carry="first", defaults={"env.Bonus.size": 1.0}, **options)


def test_study_file_with_an_extractor_resumes_from_another_directory(calls, tmp_path, monkeypatch):
    document = {"algorithm": "ppo", "env": "shop.py:Shop", "steps": 10, "storage": "a.db", "confirm_seeds": 0}
    document["space"] = {"feature_extractor": {"choices": ["", "shop.py:Features"]}}
    (tmp_path / "study.yaml").write_text(yaml.safe_dump(document))
    run_cli("run study.yaml --trials 1 --workers 0")
    (tmp_path / "other").mkdir()
    monkeypatch.chdir("other")
    run_cli("run ../study.yaml --trials 2")
    assert len(calls) == 2


@pytest.mark.parametrize(
    ("update", "has_mask"), [({}, True), ({"format": 1}, None), ({"env_format": 1}, None)]
)
def test_export_of_format_1_ignores_masks(calls, tmp_path, update, has_mask):
    export = tune.run("ppo", steps=10, trials=1, confirm_seeds=0, **OPTIONS).export()
    (tmp_path / "best.yaml").write_text(yaml.safe_dump(export | update))
    run_cli("train best.yaml --workers 0")
    assert [env.has_action_mask for env in calls[-1][1:]] == [has_mask] * 2


@pytest.mark.parametrize(
    ("cpu_seconds", "env_step_seconds", "expected"),
    [
        (35, 1e-3, 20_000),
        (70, 1e-3, 50_000),
        (1000, 1e-3, 1e6 * TRAINING_FRACTION),
        (10, 0, 1e4 * TRAINING_FRACTION),
    ],
)
def test_trial_time_covers_the_evaluation_of_a_slow_environment(cpu_seconds, env_step_seconds, expected):
    assert compute_affordable_steps(cpu_seconds, 1e-3, env_step_seconds) == pytest.approx(expected)


def test_required_key_that_is_never_reported_is_refused_before_training(calls):
    with pytest.raises(InputError, match="profit, fill"):
        tune.run("ppo", steps=10, require="info:fil>=1", **OPTIONS)
    assert not calls
