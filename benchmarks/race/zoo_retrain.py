"""Trains the Zoo's pick or shipped values on one seed, and scores it. This runs in the peer's Python."""

import json
import sys
import time
from argparse import Namespace
from pathlib import Path

import numpy as np
import store
import zoo_on_sbx
from episodes import compute_mean_return
from optuna.trial import FixedTrial
from races import RACES
from rl_zoo3 import ALGOS
from rl_zoo3.exp_manager import ExperimentManager
from rl_zoo3.hyperparams_opt import HYPERPARAMS_SAMPLER

race, seed, params = RACES[sys.argv[1]], int(sys.argv[2]), json.loads(sys.argv[3])
zoo_on_sbx.register()

# Built as the search builds a trial. The Zoo's own `--trial-id` ignores trial 0, and reads noise differently.
manager = ExperimentManager(
    Namespace(),
    race.algorithm,
    race.env,
    "logs",
    n_timesteps=race.steps,
    seed=seed,
    optimize_hyperparameters=True,
)
manager.setup_experiment()
options = manager._hyperparams
if params is not None:
    sample = HYPERPARAMS_SAMPLER[race.algorithm]
    options |= sample(
        FixedTrial(params), manager.n_actions, manager.n_envs, {"using_her_replay_buffer": False}
    )
model = ALGOS[race.algorithm](env=manager.create_envs(manager.n_envs, no_log=True), seed=seed, **options)
model.learn(race.steps)
cpu_seconds = round(time.process_time(), 1)
normalizer = model.get_vec_normalize_env()


def policy(observation: np.ndarray) -> np.ndarray:
    normalized_observation = normalizer.normalize_obs(observation) if normalizer else observation
    return model.predict(normalized_observation, deterministic=True)[0]


run = {
    "return": compute_mean_return(race, policy, seed),
    "steps": model.num_timesteps,
    "cpu_seconds": cpu_seconds,
}
store.write(Path("run.json"), run | {"setting": store.get_platform_info(*zoo_on_sbx.PACKAGES)})
