"""Studies of a built-in algorithm, with the training replaced by one that shows what it was given."""

import sys
from types import SimpleNamespace

import optuna
import pytest

import tune
from tests.utils.studies import search, trials
from tune.spec.options import Options
from tune.spec.parsing.files import to_yaml
from tune.study.export.config import apply_export_file

TAU = {"tau": {"low": 0.01, "high": 0.1}}


@pytest.fixture
def calls(monkeypatch):
    seen = []

    def train(algorithm, config, env, steps, seed, **keywords):
        seen.append(SimpleNamespace(config=config, env=env, steps=steps, seed=seed, **keywords))
        # Pendulum's returns are huge and slightly prefer a low tau; the other's are tiny and do not.
        size, preference = (1e4, -1) if env.id == "Pendulum-v1" else (1e-2, 10)
        for k in range(1, 11):
            yield steps * k // 10, size * k * (1 + preference * config.tau), {}

    monkeypatch.setitem(sys.modules, "tune.training.run", SimpleNamespace(train=train))
    return seen


def test_params_reach_training(calls):
    result = search(
        "ddpg", env="pendulum", space=TAU, set={"hidden": [8], "noise": "gaussian"}, trials=4, steps="1k"
    )
    assert result.name == "ddpg-Pendulum" and "ou_theta" not in result.history.spec.space.searched
    for run, call in zip(trials(result), calls, strict=True):
        trained = call.config.model_dump(mode="json")
        assert trained == result.export(run.trial)["config"] and run.params.items() <= trained.items()
        assert (trained["hidden"], call.seed, call.steps) == ([8], run.seed, 1000)
    assert calls[0].config.actor_lr == type(calls[0].config)().actor_lr != calls[1].config.actor_lr


def test_eval_env_kwargs_override_searched(calls):
    options = {"env_kwargs": {"g": 9.0}, "eval_env_kwargs": {"g": 10.0}, "eval_episodes": 3, "trials": 3}
    result = search("ddpg", env="Pendulum", space={"env.g": {"low": 5, "high": 15}}, **options)
    gravities = [call.env.kwargs["g"] for call in calls]
    assert (
        gravities == [run.params["env.g"] for run in trials(result)]
        and gravities[0] == 9
        and gravities[1] % 1
    )
    assert {(call.eval_env.kwargs["g"], call.eval_episodes) for call in calls} == {(10, 3)}
    assert result.export(2)["env_kwargs"] == {"g": gravities[2]}


@pytest.mark.parametrize("baseline", [{}, {"g": 9.0}])
def test_searched_and_queued_arguments_are_evaluated_at_the_baseline(calls, tmp_path, baseline):
    options = {"space": {"env.g": {"low": 5.0, "high": 8.0}}, "enqueue": {"env.max_episode_steps": 7}}
    result = search("ddpg", env="Pendulum", env_kwargs=baseline, trials=3, **options)
    assert calls[1].env.time_limit == 7 and calls[2].env.kwargs["g"] <= 8
    assert [call.eval_env.kwargs for call in calls] == [baseline] * 3
    (tmp_path / "best.yaml").write_text(to_yaml(result.export(2)))
    exported = apply_export_file(Options(algorithm=str(tmp_path / "best.yaml")))[0]
    assert calls[2].env.with_arguments(exported.eval_env_kwargs).kwargs == baseline


def test_multi_env_normalization(calls, tmp_path):
    envs = ["Pendulum", "MountainCarContinuous"]
    result = search("ddpg", env=envs, space=TAU, trials=6, pruner="none", confirm_seeds=2)
    assert result.best_params["tau"] == max(run.params["tau"] for run in trials(result))
    assert result.confirmation.default_mean == pytest.approx(0) and result.confirmation.verdict == "better"
    assert result.confirmation.returns["Pendulum-v1"] == pytest.approx(1e5 * (1 - result.best_params["tau"]))
    (tmp_path / "best.yaml").write_text(to_yaml(result.export()))
    assert (
        apply_export_file(Options(algorithm=str(tmp_path / "best.yaml")))[1]
        == result.history.compute_scales()
    )


def test_enqueue_export(calls, tmp_path):
    first = search("ddpg", env="Pendulum", space=TAU, set={"hidden": [8]}, trials=2)
    (tmp_path / "best.yaml").write_text(to_yaml(first.export(1)))
    second = search("ddpg", env="Pendulum", space=None, enqueue=tmp_path / "best.yaml", trials=2)
    assert second.export(1)["config"] == first.export(1)["config"]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"env": None}, "Name an environment"),
        ({"env": "Pendulm"}, "Did you mean 'Pendulum'"),
        ({"env": "CartPole"}, "needs Box actions"),
        ({"env": ["Pendulum", "Pendulum-v1"]}, "named twice"),
        ({"set": {"tau": 7}}, "tau=7 is not possible"),
        ({"space": {"env.gg": {"choices": [1]}}}, "env.gg=1: .*'gg'"),
        ({"eval_env_kwargs": {"gg": 1}}, "eval_env_kwargs: .*'gg'"),
        ({"enqueue": {"taau": 1}}, "enqueue: Unknown hyperparameter 'taau'"),
        ({"score": "success"}, "needs `is_success`"),
    ],
)
def test_invalid_options_refused(calls, options, message):
    with pytest.raises(tune.InputError, match=message):
        search("ddpg", **{"env": "Pendulum", "space": None} | options)
    assert not calls


def test_objective_in_optuna_study(calls):
    pruner = optuna.pruners.MedianPruner(n_startup_trials=1)
    study = optuna.create_study(direction="maximize", pruner=pruner, sampler=optuna.samplers.RandomSampler(0))
    study.optimize(tune.objective("ddpg", env="Pendulum", steps=100, space=TAU), n_trials=8)
    assert [trial.params["tau"] for trial in study.trials] == [call.config.tau for call in calls]
    assert {trial.state.name for trial in study.trials} == {"COMPLETE", "PRUNED"}
    assert list(study.best_trial.intermediate_values) == list(range(10, 101, 10))
    with pytest.warns(UserWarning, match="direction='maximize'"):
        optuna.create_study().optimize(tune.objective("ddpg", env="Pendulum"), n_trials=1)
    with pytest.raises(tune.InputError, match="`trials` would have no effect"):
        tune.objective("ddpg", env="Pendulum", trials=3)


def test_eval_shape_mismatch_refused():
    with pytest.raises(
        tune.InputError, match=r"eval_env_kwargs: They give observation \(4,\).*learns on observation \(2,\)"
    ):
        tune.run("ppo", env="Navigation2D", eval_env_kwargs={"show_goal": True}, storage=":memory:")
