"""Other tuners' searches of the unit cube. `peers.py` runs this file in each tuner's own environment.

It reads one JSON line for each search. For each evaluation it writes a line and reads the scores, or null
once the budget is spent.
"""

import json
import logging
import sys
import tempfile
import warnings
from collections.abc import Callable
from contextlib import redirect_stdout, suppress
from pathlib import Path
from typing import Any

CHECKPOINT_COUNT = 10
Evaluate = Callable[[list[float], int], float]
"""The score of a point at a checkpoint. Continuing a point costs only the added checkpoints."""


class BudgetSpent(Exception):
    pass


def search_with_optuna(defaults: list[float], budget: int, seed: int, evaluate: Evaluate) -> None:
    import optuna

    optuna.logging.set_verbosity(optuna.logging.ERROR)
    study = optuna.create_study(
        study_name=str(seed),
        direction="maximize",
        sampler=optuna.samplers.TPESampler(seed=seed, multivariate=True),
        pruner=optuna.pruners.HyperbandPruner(max_resource=CHECKPOINT_COUNT),
    )
    study.enqueue_trial({str(axis): value for axis, value in enumerate(defaults)})

    def run_trial(trial: Any) -> float:
        point = [trial.suggest_float(str(axis), 0, 1) for axis in range(len(defaults))]
        for checkpoint in range(1, CHECKPOINT_COUNT):
            trial.report(evaluate(point, checkpoint), checkpoint)
            if trial.should_prune():
                raise optuna.TrialPruned
        return evaluate(point, CHECKPOINT_COUNT)

    study.optimize(run_trial)


def search_with_smac(defaults: list[float], budget: int, seed: int, evaluate: Evaluate) -> None:
    from ConfigSpace import ConfigurationSpace, Float
    from smac import MultiFidelityFacade, Scenario
    from smac.runhistory import TrialValue

    names, space = [f"x{axis:02}" for axis in range(len(defaults))], ConfigurationSpace(seed=seed)
    space.add([Float(name, (0, 1), default=value) for name, value in zip(names, defaults, strict=True)])
    with tempfile.TemporaryDirectory() as directory:
        scenario = Scenario(
            space,
            output_directory=Path(directory),
            n_trials=3 * budget,  # About the number of evaluations that Hyperband makes.
            min_budget=1,
            max_budget=CHECKPOINT_COUNT,
            use_default_config=True,
            deterministic=True,
            seed=seed,
        )
        facade = MultiFidelityFacade(scenario, lambda config, seed=0, budget=0: 0, logging_level=False)
        while True:
            trial = facade.ask()
            score = evaluate([float(trial.config[name]) for name in names], round(trial.budget))
            facade.tell(trial, TrialValue(cost=-score), save=False)


def search_with_priorband(defaults: list[float], budget: int, seed: int, evaluate: Evaluate) -> None:
    import neps
    import numpy as np
    import torch

    torch.manual_seed(seed)
    np.random.seed(seed)
    parameters: dict[str, Any] = {
        f"x{axis:02}": neps.HPOFloat(0, 1, prior=value, prior_confidence="medium")
        for axis, value in enumerate(defaults)
    }
    space = neps.SearchSpace(
        parameters | {"checkpoint": neps.HPOInteger(1, CHECKPOINT_COUNT, is_fidelity=True)}
    )
    optimizer = neps.AskAndTell(neps.algorithms.priorband(space, sample_prior_first="highest_fidelity"))
    while True:
        trial = optimizer.ask()
        point = [float(trial.config[name]) for name in parameters]
        optimizer.tell(trial, -evaluate(point, int(trial.config["checkpoint"])))


SEARCHES = {"optuna": search_with_optuna, "smac": search_with_smac, "priorband": search_with_priorband}


def main() -> None:
    output = sys.stdout

    def evaluate(point: list[float], checkpoint: int) -> float:
        print(json.dumps([point, checkpoint]), file=output, flush=True)
        if (score := json.loads(sys.stdin.readline())) is None:
            raise BudgetSpent
        return score

    logging.disable(logging.WARNING)
    warnings.simplefilter("ignore")
    while line := sys.stdin.readline():
        with suppress(BudgetSpent), redirect_stdout(sys.stderr):
            SEARCHES[sys.argv[1]](**json.loads(line), evaluate=evaluate)


if __name__ == "__main__":
    main()
