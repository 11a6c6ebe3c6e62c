"""Training as an objective function for a user's own Optuna study."""

import warnings
from contextlib import closing
from dataclasses import dataclass

import optuna

from tune.errors import InputError, WorkFailed
from tune.spec.options import Options
from tune.study.execution.run_updates import is_diverged
from tune.study.export.imports import apply_imports
from tune.study.model.optuna_adapter import Distributions
from tune.study.model.run_record import RunRecord
from tune.study.model.seeds import get_nth_seed, get_seed_sequence, hash_values
from tune.study.model.study_spec import StudySpec
from tune.study.planning.builder import make_study_spec
from tune.study.planning.problem import AlgorithmObject, Problem
from tune.study.planning.training_job import Trainer


@dataclass(frozen=True)
class Objective:
    """Suggests, trains in this process, reports each evaluation and obeys the study's pruner."""

    spec: StudySpec
    trainer: Trainer

    def __call__(self, trial: optuna.Trial) -> float:
        spec, options = self.spec, self.spec.options
        if trial.study.direction.name.lower() != options.direction:
            expected = f"optuna.create_study(direction='{options.direction}')"
            warnings.warn(f"The study's direction selects the worst score. Use {expected}.", stacklevel=2)
        params = spec.build_params(Distributions(spec.space).suggest(trial))
        seed = get_nth_seed(hash_values(options.seed), "trial", trial.number * options.seeds_per_trial)
        run = RunRecord(purpose="trial", trial=trial.number, params=params, seed=seed, steps=spec.task.steps)
        config, seeds = spec.build_config(params), get_seed_sequence(seed, options.seeds_per_trial)
        trial.set_user_attr("config", config)
        trial.set_user_attr("seed", seed)
        with closing(self.trainer(config, seeds, run.steps)) as training:
            for step, value, details in training:
                if is_diverged(value):
                    # Samplers ignore failed trials, and would sample this region again.
                    trial.set_user_attr("diverged", True)
                    raise optuna.TrialPruned(f"The run diverged by step {step}.")
                run.curve.append((step, value))
                run.details.append(details)
                trial.report(spec.scoring.get_series(run)[-1], step)
                if step != run.steps and trial.should_prune():
                    raise optuna.TrialPruned
        if not run.curve:
            raise WorkFailed("The algorithm ended without yielding a score.")
        return spec.scoring.compute_selection_score(run)


def make_objective(options: Options, algorithm_object: AlgorithmObject) -> Objective:
    if len(options.env) > 1:
        raise InputError(
            f"An objective takes one environment, got env={options.env}. Use tune.run for several."
        )
    options = apply_imports(options, algorithm_object is not None).model_copy(update={"workers": 0})
    problem = Problem.from_options(options, algorithm_object)
    spec = make_study_spec("objective", options, problem)
    return Objective(spec, problem.with_task(spec.task).trainer)
