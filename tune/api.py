"""The Python API. Its keywords mirror the command-line options."""

import os
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from datetime import timedelta
from typing import Any, Literal, TypedDict, Unpack

import optuna

from tune.display.progress import NullObserver, ProgressDisplay
from tune.display.result import print_study_result
from tune.display.text import make_console
from tune.errors import InputError
from tune.results.study import Result
from tune.results.training import TrainResult, check_run_succeeded
from tune.spec.algorithm import Algorithm
from tune.spec.options import (
    DEFAULT_STORAGE,
    Direction,
    Options,
    PrunerName,
    SamplerName,
    ScoreName,
    normalize_key,
)
from tune.spec.parsing.references import expand_user_path
from tune.spec.study_file import apply_study_file
from tune.study.analysis.comparison import Comparison, compare_studies, load_held_out_runs
from tune.study.execution.objective import Objective, make_objective
from tune.study.execution.runner import StudyRunner, find_failure, prepare_confirmation, prepare_search
from tune.study.execution.single_run import RunFiles
from tune.study.planning.env_objects import name_env_objects
from tune.study.planning.problem import AlgorithmObject
from tune.study.planning.user_function import UserFunction
from tune.study.storage.database import Storage
from tune.study.storage.repository import StudyRepository, read_histories
from tune.tracking.events import Callback
from tune.tracking.stream import EventStream
from tune.tracking.study_observer import track_study
from tune.train_command import execute_training

type FilePath = str | os.PathLike[str]
type Values = Mapping[str, Any]
type Environment = str | Callable[..., Any]
type Duration = float | str | timedelta


class TrainingKeywords(TypedDict, total=False):
    env: Environment | Sequence[Environment]
    env_kwargs: Values
    wrappers: str | Sequence[str]
    train_wrappers: str | Sequence[str]
    eval_wrappers: str | Sequence[str]
    dataset: FilePath
    eval_env_kwargs: Values
    eval_episodes: int
    evaluations: int
    eval_policy: Literal["deterministic", "stochastic"]
    env_workers: int
    steps: int | float | str
    seed: int
    seeds_per_trial: int
    space: Values | FilePath
    set: Values
    defaults: Values
    defaults_from: FilePath
    score: ScoreName
    direction: Direction


class TrackingKeywords(TypedDict, total=False):
    tensorboard: FilePath
    wandb: str
    mlflow: FilePath


class ExecutionKeywords(TrackingKeywords, total=False):
    storage: FilePath
    confirm_seeds: int
    workers: int
    device: Literal["auto", "cpu", "gpu"]
    cluster: str
    timeout: Duration
    trial_timeout: Duration
    allow_code_change: bool


class RunKeywords(TrainingKeywords, ExecutionKeywords, total=False):
    study: str
    trials: int
    budget: int | Literal["none"]
    sampler: SamplerName | optuna.samplers.BaseSampler
    pruner: PrunerName | optuna.pruners.BasePruner
    enqueue: Values | FilePath | Sequence[Values | FilePath]
    carry: str
    trial_time: Duration
    command: str | Sequence[FilePath]
    command_directory: FilePath
    metric: str
    require: str | Sequence[str]


class TrainKeywords(TrainingKeywords, TrackingKeywords, total=False):
    workers: int
    device: Literal["auto", "cpu", "gpu"]


def run(
    algorithm: FilePath | Algorithm | UserFunction | None = None,
    *,
    progress: bool = True,
    callbacks: Sequence[Callback] = (),
    **options: Unpack[RunKeywords],
) -> Result:
    """Searches for hyperparameters, then compares the winner with the defaults on held-out seeds.

    Repeating the call resumes the study. An omitted option keeps its stored value, and `"none"` removes a
    stored `budget`, `timeout` or `trial_timeout`.

    Args:
        algorithm: A name from `tune algos`, a study file, an `Algorithm`, or a generator function
            `train(params, seed)` that yields `(step, score)`, also as `"file.py:train"`. The function may
            return one score instead. To tune a script, omit it and pass `command` and `metric`.
        progress: Whether to print the progress and the result to stderr.
        callbacks: Functions that are called with an `Event` for every evaluation and every finished run.
        **options: The keywords of `RunKeywords`.

    Returns:
        The study, with its recommended configuration and its confirmation.

    Raises:
        InputError: An option is invalid, or conflicts with the stored study. Raised before any training.
        WorkFailed: No trial completed.

    Example:
        >>> result = tune.run("ddpg", env="Pendulum", steps="20k", trials=12)
        >>> result.best_params, result.confirmation.verdict
    """
    parsed, algorithm_object = _parse_arguments(algorithm, options)
    parsed = apply_study_file(parsed)
    stream = EventStream(parsed, callbacks)
    return _run_study(prepare_search(parsed, algorithm_object), stream, progress)


def confirm(
    study: str,
    algorithm: Algorithm | UserFunction | None = None,
    *,
    env: Environment | Sequence[Environment] | None = None,
    steps: int | float | str | None = None,
    progress: bool = True,
    callbacks: Sequence[Callback] = (),
    **options: Unpack[ExecutionKeywords],
) -> Result:
    """Adds held-out seeds to a study's final check, or checks its winner on a longer run.

    Args:
        study: The study's name.
        algorithm: The study's `Algorithm` or function. Required only if `run` received a Python object.
        env: The study's environment. Required only if `run` received a script's class or factory.
        steps: The run length, such as `"1M"`. The default is the length of a trial.
        progress: Whether to print the progress and the result to stderr.
        callbacks: As for `run`.
        **options: The keywords of `ExecutionKeywords`. `confirm_seeds` is the number of seeds to add on
            each side, 5 by default.

    Returns:
        The study, with its updated confirmation.

    Raises:
        InputError: An option is invalid, or the study does not exist or has no complete trial.
        WorkFailed: The held-out runs failed.

    Example:
        >>> tune.confirm("ddpg-Pendulum", confirm_seeds=10).confirmation.verdict
    """
    _check_keywords(options, ExecutionKeywords)
    name_env_objects({"env": env, **options})  # Registers them under the names that the study stored.
    parsed = Options.parse({"study": study, "steps": steps, **options})
    stream = EventStream(parsed, callbacks)
    return _run_study(prepare_confirmation(parsed, algorithm), stream, progress)


def train(
    algorithm: FilePath | Algorithm | UserFunction,
    *,
    output: FilePath | None = None,
    checkpoint: FilePath | None = None,
    from_policy: FilePath | None = None,
    overwrite: bool = False,
    progress: bool = True,
    callbacks: Sequence[Callback] = (),
    **options: Unpack[TrainKeywords],
) -> TrainResult:
    """Trains one configuration and saves its policy, as `tune train` does.

    Args:
        algorithm: As for `run`, or the file that `tune export` wrote. `set` changes its hyperparameters.
        output: The policy file to write. The default is under `studies/policies`.
        checkpoint: A file that is saved at each evaluation, and resumed if it exists.
        from_policy: A saved policy to start from.
        overwrite: Whether to replace a file that tune did not write for the same run.
        progress: Whether to print each evaluation and the result to stderr.
        callbacks: As for `run`.
        **options: The keywords of `TrainKeywords`, except those that define a search, such as `space`.

    Returns:
        The learning curve and the trained policy.

    Raises:
        InputError: An option or a path is invalid. Raised before any training.
        WorkFailed: The run diverged or crashed.

    Example:
        >>> result = tune.train("ppo", env="CartPole-v1", steps="50k", set={"lr": 1e-3})
        >>> result.curve[-1], result.policy([0.0, 0.0, 0.1, 0.0])
    """
    parsed, algorithm_object = _parse_arguments(algorithm, options)
    accepted = {name for name, flag in Options.list_flags() if "train" in flag.commands.split()}
    given = {normalize_key(key) for key, value in options.items() if value is not None}
    for name in sorted(given - accepted - {"seeds_per_trial"}):
        raise InputError(f"The option `{name}` would have no effect on one run. Pass it to tune.run.")
    paths = [None if path is None else expand_user_path(path) for path in (output, checkpoint, from_policy)]
    files = RunFiles(paths[0], paths[1], paths[2], overwrite)
    console = make_console(stderr=True)
    console.quiet = not progress
    result = execute_training(parsed, algorithm_object, files, console, callbacks)
    check_run_succeeded(result)
    return result


def load(study: str, *, storage: FilePath = DEFAULT_STORAGE) -> Result:
    """Reads a stored study without modifying it.

    Args:
        study: The study's name.
        storage: An SQLite file or an SQLAlchemy URL.

    Returns:
        A snapshot of the study, which may still be running.

    Raises:
        InputError: `storage` cannot be opened, or does not contain `study`.

    Example:
        >>> tune.load("ddpg-Pendulum").best_params
    """
    with closing(Storage(Options.parse({"storage": storage}).storage)) as database:
        return Result(StudyRepository.open(database, study))


def compare(*studies: str, storage: FilePath = DEFAULT_STORAGE) -> Comparison:
    """Ranks stored studies by their recommended configurations on held-out seeds.

    Args:
        *studies: The names of two or more studies.
        storage: An SQLite file or an SQLAlchemy URL.

    Returns:
        The ranking, and for each pair an interval and a verdict that are corrected for the number of pairs.

    Raises:
        InputError: A study does not exist or has no final check, or the scores cannot be compared.

    Example:
        >>> tune.compare("ddpg-Pendulum", "td3-Pendulum").ranking
    """
    names = [Options.parse({"study": study}).study or "" for study in studies]
    histories = read_histories(Options.parse({"storage": storage}).storage, names)
    return compare_studies(load_held_out_runs(histories))


def objective(algorithm: str | Algorithm | UserFunction, **options: Unpack[TrainingKeywords]) -> Objective:
    """Builds an objective function for an Optuna study that you create.

    Each trial trains in the calling process and obeys the study's pruner. There is no final check.

    Args:
        algorithm: A name from `tune algos`, an `Algorithm`, or a generator function, as for `run`.
        **options: The keywords of `TrainingKeywords`, with at most one environment.

    Returns:
        A callable for `study.optimize`. The study's direction must be "maximize", or "minimize" if the
        score is an error.

    Raises:
        InputError: An option is invalid, or does not apply to an objective.

    Example:
        >>> study = optuna.create_study(direction="maximize")
        >>> study.optimize(tune.objective("ddpg", env="Pendulum", steps="20k"), n_trials=10)
    """
    _check_keywords(options, TrainingKeywords)
    return make_objective(*_parse_arguments(algorithm, options))


def _parse_arguments(
    algorithm: FilePath | AlgorithmObject, values: Values
) -> tuple[Options, AlgorithmObject]:
    values = name_env_objects(values)
    if isinstance(algorithm, str | os.PathLike):
        return Options.parse({"algorithm": str(algorithm), **values}), None
    return Options.parse(values), algorithm


def _check_keywords(options: Mapping[str, Any], keywords: type) -> None:
    for name in options.keys() & Options.model_fields.keys() - keywords.__annotations__.keys():
        raise InputError(f"The option `{name}` would have no effect here.")


def _run_study(runner: StudyRunner, stream: EventStream, progress: bool) -> Result:
    console = make_console(stderr=True)
    display = ProgressDisplay(console, runner.execution_spec) if progress else NullObserver()
    with track_study(runner.repository, stream, display) as observer, closing(display):
        outcome = runner.run(observer)
    if error := find_failure(runner.repository.history, outcome):
        raise error
    if progress:
        print_study_result(console, runner.repository.history)
    return Result(runner.repository)
