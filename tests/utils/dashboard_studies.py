"""A database of synthetic studies with known properties, for the browser tests."""

import math
import random
import sys
from contextlib import closing
from types import SimpleNamespace

import optuna
import pytest

import tune
from tune.spec.schedule import get_evaluation_steps
from tune.study.model.optuna_adapter import suppress_optuna_logging
from tune.study.storage.database import Storage
from tune.study.storage.repository import StudyRepository

GOOD_RANGE = (1e-4, 1e-3)
PLATEAU_SPACE = {
    "lr": {"low": 1e-6, "high": 1e-1, "log": True},
    "width": {"low": 0.0, "high": 1.0},
    "idle": {"low": 0.0, "high": 1.0},
}
LONG_NAME = "an-experiment-with-a-very-long-name-that-differs-only-at-the-end"


def train_plateau(params, seed):
    """Best throughout `GOOD_RANGE` of lr and at a high width, while `idle` has no effect."""
    noise = random.Random(seed)
    if params["lr"] > 4e-2:
        raise ValueError("lr is too high")
    distance = max(0, abs(math.log10(params["lr"]) + 3.5) - 0.5)
    level = 70 * math.exp(-((distance / 0.7) ** 2)) + 40 * params["width"] + noise.gauss(0, 2)
    for step in range(1, 6):
        is_unstable = params["lr"] > 1e-2
        score = (
            math.nan if is_unstable and step > 1 else level * (1 - math.exp(-step / 2)) + noise.gauss(0, 1)
        )
        yield step * 1000, score, {"entropy": 1 / step, "critic_loss": math.nan if is_unstable else 2 / step}


def train_built_in(algorithm, config, env, steps, seed, **_):
    """Replaces training. DQN is best, and a high learning rate trades the fill rate for return."""
    noise, position = random.Random(seed), math.log10(config.lr) + 5
    level = 100 * position + 150 * (algorithm.name == "dqn") + noise.gauss(0, 10)
    for step in get_evaluation_steps(steps)[1::2]:
        yield (
            step,
            level * (step / steps) ** 0.5,
            {"info:fill_rate": 1 - position / 20, "info:cost": level / 7},
        )


def store_study(history, path, name):
    """Copies a study from memory, which is much faster than running it on a file."""
    with closing(Storage(str(path))) as storage:
        storage.create()
        repository = StudyRepository.create_or_update(storage, history.spec.model_copy(update={"name": name}))
        for run in history.iterate_runs():
            repository.save_run(run)
        repository.save_summary()


def run_in_memory(algorithm, **options):
    return tune.run(algorithm, storage=":memory:", workers=0, progress=False, **options).history


def build_optuna_study(path):
    def compute_loss(trial):
        x, kind = trial.suggest_float("x", -2, 2), trial.suggest_categorical("kind", ["a", "b"])
        if trial.number in (3, 4):
            raise optuna.TrialPruned if trial.number == 3 else ValueError
        return x * x + (trial.suggest_int("depth", 1, 3) / 10 if kind == "a" else 0)

    with suppress_optuna_logging(), closing(Storage(str(path))) as storage:
        optuna.logging.set_verbosity(optuna.logging.ERROR)
        study = optuna.create_study(sampler=optuna.samplers.RandomSampler(0))
        study.optimize(compute_loss, 14, catch=ValueError)
        optuna.create_study(storage=storage.backend, study_name="plain").add_trials(study.trials)


def build_studies(path):
    defaults = {"lr": 1e-5, "width": 0.5, "idle": 0.5}
    enqueue = [{"lr": 0.05}, {"lr": 0.02}]
    options = {"space": PLATEAU_SPACE, "defaults": defaults, "enqueue": enqueue, "sampler": "random"}
    store_study(run_in_memory(train_plateau, budget=40, confirm_seeds=5, **options), path, "plateau")
    options = {"steps": 5000, "confirm_seeds": 4}
    with pytest.MonkeyPatch.context() as patch:
        patch.setitem(sys.modules, "tune.training.run", SimpleNamespace(train=train_built_in))
        patch.setattr("tune.envs.probe.check_info_key", lambda *_: None)  # Only the fake reports the key.
        history = run_in_memory(
            "ppo,dqn", env="CartPole", require="info:fill_rate>=0.9", budget=12, **options
        )
        store_study(history, path, "choice")
        for algorithm in ("ppo", "dqn"):
            for env in ("CartPole", "Acrobot"):
                history = run_in_memory(algorithm, env=env, trials=2, **options)
                store_study(history, path, f"{LONG_NAME}-{algorithm}-{env}")
    build_optuna_study(path)
