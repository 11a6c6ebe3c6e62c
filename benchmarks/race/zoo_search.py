"""RL Zoo's own `--optimize` on SBX, with a CPU clock and a trial log. This runs in the peer's Python."""

import math
import os
import sys
import threading
import time

import optuna
import rl_zoo3.train
import store
import zoo_on_sbx
from races import RACES
from rl_zoo3.exp_manager import ExperimentManager
from rl_zoo3.hyperparams_opt import HYPERPARAMS_SAMPLER
from store import Record

RACE, SEED = RACES[sys.argv[1]], sys.argv[2]
LOG = store.path(RACE, "zoo", f"search-{SEED}")


class CpuBudgetManager(ExperimentManager):
    """Leaves the sampler, the space, the pruner and the training as they are."""

    def hyperparameters_optimization(self) -> None:
        self.setting = store.get_platform_info(*zoo_on_sbx.PACKAGES)
        self.trials: list[Record] = store.read(LOG).get("trials", [])
        self.clock_offset = 0.0
        threading.Thread(target=self.stop_at_budget, daemon=True).start()
        super().hyperparameters_optimization()

    def cpu_seconds(self) -> float:
        return time.process_time() + self.clock_offset

    def stop_at_budget(self) -> None:
        """Abandons the trial in flight, since one trial can cost more than the whole budget."""
        while self.cpu_seconds() < RACE.zoo_seconds or all(trial["score"] is None for trial in self.trials):
            time.sleep(0.5)
        os._exit(0)

    def objective(self, trial: optuna.Trial) -> float:
        if trial.number < len(self.trials):
            record = self.replay(trial)
        else:
            record = self.measure(trial)
            store.write(LOG, {"setting": self.setting, "trials": [*self.trials, record]})
            self.trials.append(record)
        if record["score"] is None:
            raise optuna.TrialPruned
        return record["score"]

    def measure(self, trial: optuna.Trial) -> Record:
        try:
            score = float(super().objective(trial))
        except optuna.TrialPruned:
            score = math.nan
        return {
            "params": trial.params,
            "curve": list(trial.study.trials[trial.number].intermediate_values.values()),
            "score": None if math.isnan(score) else score,
            "ended_at": round(self.cpu_seconds(), 1),
        }

    def replay(self, trial: optuna.Trial) -> Record:
        """Resuming: told the same history, the seeded sampler goes on as if it had never been stopped."""
        record = self.trials[trial.number]
        HYPERPARAMS_SAMPLER[self.algo](trial, self.n_actions, self.n_envs, {"using_her_replay_buffer": False})
        if trial.params != record["params"]:
            raise RuntimeError(f"{LOG} was made by another sampler or space. Delete it to start again.")
        for evaluation, value in enumerate(record["curve"], start=1):
            trial.report(value, evaluation)
        # The Zoo pays neither for the second start-up nor for the work that was lost.
        self.clock_offset = record["ended_at"] - time.process_time()
        return record


zoo_on_sbx.register()
rl_zoo3.train.ExperimentManager = CpuBudgetManager
sys.argv[1:] = (
    f"--algo {RACE.algorithm} --env {RACE.env} --n-timesteps {RACE.steps} --seed {SEED} "
    "--optimize --n-evaluations 10 --n-trials 100000 --num-threads 1"
).split()
rl_zoo3.train.train()
