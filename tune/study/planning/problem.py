"""Resolves and validates the algorithm and environments in the options, before anything is stored."""

import inspect
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

from tune.errors import InputError
from tune.spec.algorithm import Algorithm
from tune.spec.constraints import Constraint
from tune.spec.datasets import DatasetSpec, resolve_dataset_name
from tune.spec.environments import EnvInfo, EnvSpec
from tune.spec.metric_names import get_info_key
from tune.spec.options import WRAPPER_OPTIONS, Options
from tune.spec.parsing.files import prefix_errors, read_mapping
from tune.spec.parsing.references import load_reference, make_absolute_reference, unload_edited_files
from tune.spec.registry import check_compatibility, find_algorithm
from tune.spec.search_space.fields import (
    ENV_PREFIX,
    ConfigFields,
    UntypedFields,
    add_env_prefix,
    split_env_arguments,
)
from tune.spec.search_space.space import Fields, Layer, read_layer
from tune.spec.security.trust import record_trusted
from tune.study.model.normalization import get_return_key
from tune.study.model.scoring import Scoring
from tune.study.model.task import TrainingTask
from tune.study.planning.extractors import validate_extractors
from tune.study.planning.member_options import find_members, get_member_options
from tune.study.planning.script_task import resolve_script
from tune.study.planning.training_job import Trainer
from tune.study.planning.user_function import UserFunction, takes_steps
from tune.study.provenance.user_code import fingerprint_code
from tune.workers.serialization import SerializedObject

type AlgorithmObject = Algorithm | UserFunction | None
"""An algorithm passed as a Python object, or None if the options name it."""

_ENVIRONMENT_OPTIONS = (
    "env",
    "env_kwargs",
    *WRAPPER_OPTIONS,
    "eval_env_kwargs",
    "eval_episodes",
    "env_workers",
    "evaluations",
    "eval_policy",
)


def resolve_task(options: Options, obj: AlgorithmObject) -> tuple[TrainingTask, Algorithm | UserFunction]:
    """Resolves the names in `options` without creating an environment. `obj` overrides the algorithm."""
    unload_edited_files()
    resolved: Any
    if script := resolve_script(options, obj is not None):
        resolved, name = script, script.name
    elif obj is not None:
        resolved = obj
        name = obj.name if isinstance(obj, Algorithm) else _get_function_name(obj)
    elif options.algorithm is None:
        raise InputError(
            "Name an algorithm, as in `tune run ddpg --env HalfCheetah`. `tune algos` lists them."
        )
    elif members := find_members(options.algorithm):
        resolved, name = members[0], ",".join(member.name for member in members)
    elif ":" in options.algorithm or options.algorithm.endswith(".py"):
        resolved, name = load_reference(options.algorithm), make_absolute_reference(options.algorithm)
    else:
        resolved = find_algorithm(options.algorithm)
        name = resolved.name
    algorithm = resolved if isinstance(resolved, Algorithm) else None
    if algorithm is None:
        _check_user_function(resolved, name, options)
    elif options.dataset:
        algorithm.check_dataset(given=True)
    if options.dataset_digest and not options.dataset:
        raise InputError("`dataset_digest` would have no effect without `dataset`.")
    if options.trial_time and (not algorithm or options.steps or len(options.env) > 1):
        raise InputError("`trial_time` replaces `steps`, and needs a built-in algorithm and one environment.")
    if algorithm and algorithm.dataset == "required" and options.train_wrappers:
        raise InputError(f"{name} learns from its dataset, so `train_wrappers` would have no effect.")
    envs, eval_wrappers = _resolve_envs(options) if algorithm else ((), ())
    task = TrainingTask(
        algorithm=name,
        is_user_function=algorithm is None,
        from_python=obj is not None,
        script=script,
        envs=envs,
        return_keys=tuple(get_return_key(env.id) for env in envs),
        eval_env_kwargs=options.eval_env_kwargs,
        train_wrapper_count=len(options.train_wrappers),
        eval_wrappers=eval_wrappers,
        eval_episodes=options.eval_episodes,
        steps=options.steps,
        dataset=DatasetSpec(resolve_dataset_name(options.dataset)) if options.dataset else None,
    )
    return task, resolved


def _get_function_name(function: Any) -> str:
    function = getattr(function, "func", function)
    return getattr(function, "__name__", type(function).__name__)


def _check_user_function(function: Any, name: str, options: Options) -> None:
    try:
        if not options.command:
            kwargs = {"steps": 1} if options.steps and takes_steps(function) else {}
            inspect.signature(function).bind({}, 0, **kwargs)
    except (TypeError, ValueError) as error:
        expected = "a function of (params, seed) that yields (step, score)"
        raise InputError(f"{name} must be {expected}: {error}.") from None
    if options.dataset:
        raise InputError(f"{name} reads its own data, so `dataset` would have no effect.")
    if options.device != "auto":
        raise InputError(f"{name} chooses its own device, so `device` would have no effect.")
    for option in _ENVIRONMENT_OPTIONS:
        if options.command and option == "evaluations":
            continue
        if getattr(options, option) != Options.model_fields[option].default:
            raise InputError(f"{name} makes its own environment, so `{option}` would have no effect.")


def _resolve_envs(options: Options) -> tuple[tuple[EnvSpec, ...], tuple[str, ...]]:
    """Returns the training environments, and the wrappers for evaluation only."""
    if not options.env:
        raise InputError("Name an environment with --env. `tune envs` lists them.")
    from tune.envs.names import resolve_env, resolve_wrappers

    wrappers = options.wrappers + options.train_wrappers
    envs = tuple(resolve_env(name, options.env_kwargs, wrappers) for name in options.env)
    if len({env.id for env in envs}) < len(envs):
        raise InputError(f"An environment is named twice in --env: {', '.join(options.env)}.")
    return envs, resolve_wrappers(options.eval_wrappers)


@dataclass(frozen=True)
class Problem:
    """A validated training task with its hyperparameter fields, trainer and scoring rule."""

    task: TrainingTask
    algorithm: Algorithm | None
    """None for a user function."""
    infos: tuple[EnvInfo, ...]
    fields: Fields
    trainer: Trainer
    scoring: Scoring
    members: tuple[Problem, ...] = ()
    """With several algorithms, the problem of each. The other fields then describe the first."""

    @classmethod
    def from_options(
        cls, options: Options, obj: AlgorithmObject = None, stored: TrainingTask | None = None
    ) -> Problem:
        """Resolves `options` and probes each environment. Raises `InputError` if they are incompatible."""
        if obj is None and (members := find_members(options.algorithm)):
            return cls._combine(
                [cls.from_options(get_member_options(options, each), None, stored) for each in members]
            )
        task, resolved = resolve_task(options, obj)
        if isinstance(resolved, Algorithm):
            task.extractors = options.locate_extractors() | (stored.extractors if stored else {})
        task.code = fingerprint_code(task, obj)
        algorithm = resolved if isinstance(resolved, Algorithm) else None
        infos: tuple[EnvInfo, ...] = ()
        fields: Fields = UntypedFields(options.defaults or {})
        if algorithm:
            infos = tuple(_validate_env(algorithm, env, options, {}) for env in task.envs)
            task.envs = tuple(
                env.model_copy(
                    update={"isolated": info.shares_state, "has_action_mask": info.has_action_mask}
                )
                for env, info in zip(task.envs, infos, strict=True)
            )
            if options.env_format == 1:
                update = {"has_action_mask": None, "scale_images": False}
                task.envs = tuple(env.model_copy(update=update) for env in task.envs)
            task.dataset = task.dataset and _load_dataset_spec(task.dataset, options.dataset_digest)
            validate_extractors(task)
            task.step_unit = algorithm.get_step_unit(infos[0])
            if not options.trial_time:
                task.steps = task.steps or max(map(algorithm.get_default_steps, infos))
            fields = ConfigFields(algorithm.config, UntypedFields(add_env_prefix(options.env_kwargs)))
        record_trusted(task.get_references())
        serialized = None if obj is None else SerializedObject(obj, eager=options.workers != 0)
        scoring = _resolve_scoring(options, algorithm, infos)
        trainer = Trainer(
            task,
            serialized,
            _get_registrations(task),
            options.env_workers,
            scoring.detail_name,
            evaluation=options.get_evaluation_spec(),
            constraints=tuple(map(Constraint.parse, options.require)),
        )
        return cls(task, algorithm, infos, fields, trainer, scoring)

    @staticmethod
    def _combine(members: list[Problem]) -> Problem:
        tasks = [member.task for member in members]
        name = ",".join(task.algorithm for task in tasks)
        if len({task.step_unit for task in tasks}) > 1:
            raise InputError(f"{name} cannot share a study: their steps are gradient and environment steps.")
        steps = max(task.steps or 0 for task in tasks) or None
        task = tasks[0].model_copy(update={"algorithm": name, "steps": steps})
        task.extractors = {key: value for each in tasks for key, value in each.extractors.items()}
        task.code = {key: value for each in tasks for key, value in (each.code or {}).items()}
        return replace(members[0].with_task(task), members=tuple(members))

    @classmethod
    def without_environment(cls, options: Options) -> Problem:
        """Returns a partial problem, sufficient to show a built-in algorithm's search space and defaults."""
        algorithm = find_algorithm(str(options.algorithm))
        task = TrainingTask(algorithm=algorithm.name)
        fields = ConfigFields(algorithm.config, UntypedFields({}))
        return cls(task, algorithm, (), fields, Trainer(task), Scoring())

    def with_task(self, task: TrainingTask) -> Problem:
        """Returns a copy that trains `task`."""
        return replace(self, task=task, trainer=replace(self.trainer, task=task))

    def read_built_in_layer(self) -> Layer:
        """Returns the algorithm's built-in search space, which is empty for a user function."""
        if not self.algorithm:
            return {}
        entries = read_mapping(self.algorithm.space)
        with prefix_errors(self.algorithm.space):
            return read_layer(entries, self.fields)

    def build_config(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Returns `values` completed with defaults, including the `env.` arguments."""
        if not (algorithm := self.algorithm):
            return dict(values)
        hyperparameters, arguments = split_env_arguments(values)
        # All environments share one configuration, so the first one's kind selects the defaults.
        parse = partial(algorithm.build_config, self.infos[0]) if self.infos else algorithm.config.parse
        return parse(hyperparameters).model_dump(mode="json") | add_env_prefix(arguments)

    def validate_env_arguments(self, values: Mapping[str, Any], options: Options) -> None:
        """Raises `InputError` if an environment rejects the `env.` arguments in `values`."""
        arguments = split_env_arguments(values)[1]
        if self.algorithm and arguments:
            with prefix_errors(", ".join(f"{ENV_PREFIX}{key}={value!r}" for key, value in arguments.items())):
                for env in self.task.envs:
                    _validate_env(self.algorithm, env, options, arguments)


def _resolve_scoring(options: Options, algorithm: Algorithm | None, infos: tuple[EnvInfo, ...]) -> Scoring:
    """Infers the score and direction from the task, unless `options` set them explicitly."""
    measures = {info.measure for info in infos}
    if len(measures) > 1:
        raise InputError("--env: an error and a return cannot be averaged. Use one study per environment.")
    by_success = algorithm and algorithm.needs == "goals" and all(info.reports_success for info in infos)
    explicit = options.get_explicit_values()
    return Scoring(
        explicit.get("score", "success" if by_success else "final"),
        explicit.get("direction", "minimize" if "error" in measures else "maximize"),
    )


def _validate_env(algorithm: Algorithm, env: EnvSpec, options: Options, kwargs: Mapping[str, Any]) -> EnvInfo:
    from tune.envs.probe import check_info_key, inspect_env

    env = env.with_arguments(kwargs)
    keys = {Constraint.parse(text).name: f"require={text}" for text in options.require}
    if key := get_info_key(options.score):
        keys[key] = f"score={options.score}"
    info = eval_info = inspect_env(env, options.score == "success", keys)
    check_compatibility(algorithm, info, env.id)
    _validate_dataset(options, env)
    if changed := [
        name for name in ("train_wrappers", "eval_wrappers", "eval_env_kwargs") if getattr(options, name)
    ]:
        with prefix_errors(", ".join(changed)):
            env = env.make_eval_spec(
                len(options.train_wrappers), options.eval_wrappers, options.eval_env_kwargs
            )
            eval_info = inspect_env(env, options.score == "success", keys)
            if eval_info.shapes != info.shapes:
                raise InputError(
                    f"They give {eval_info.shapes}, but the policy learns on {info.shapes}. Evaluation uses "
                    "the baseline's value of a searched argument, so no argument may change the shapes, "
                    "nor may a wrapper of one side."
                )
            if eval_info.has_action_mask != info.has_action_mask:
                raise InputError("Training and evaluation must both have an action mask, or neither.")
            check_compatibility(algorithm, eval_info, env.id)
            _validate_dataset(options, env)
    if options.score == "success" and not eval_info.reports_success:
        raise InputError(
            f"The score `success` needs `is_success` or `success` in the info of an episode's last step, "
            f"which {env.id} does not report."
        )
    for key, option in keys.items():
        check_info_key(key, eval_info, f"{option}: {env.id}")
    return replace(
        info,
        compiled=info.compiled and eval_info.compiled,
        shares_state=info.shares_state or eval_info.shares_state,
        info_keys=eval_info.info_keys,
    )


def _validate_dataset(options: Options, env: EnvSpec) -> None:
    if options.dataset:
        from tune.envs.datasets.reader import check_dataset_matches_env

        check_dataset_matches_env(resolve_dataset_name(options.dataset), env)


def _load_dataset_spec(dataset: DatasetSpec, digest: str | None) -> DatasetSpec:
    from tune.envs.datasets.reader import inspect_dataset

    resolved = inspect_dataset(dataset.name)
    if digest not in (None, resolved.digest):
        raise InputError(
            f"The dataset {resolved.name} has changed: its digest was {digest} and is {resolved.digest}. "
            "To use its current content, pass it with --dataset in a new study or run."
        )
    return resolved


def _get_registrations(task: TrainingTask) -> tuple[Any, ...]:
    """Returns the task's Gymnasium specs, which a worker lacks if the caller's script registered them."""
    if not task.envs:
        return ()
    from tune.envs.registry import get_portable_entries

    return tuple(entry for env in task.envs for entry in get_portable_entries(env.id).values())
