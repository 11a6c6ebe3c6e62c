"""Applies each option's `Resume` rule when a study is resumed, or its trials are imported."""

import shlex
from collections.abc import Container
from itertools import count
from typing import Any

from tune.errors import CodeChanged, InputError
from tune.spec.added_fields import complete_stored_config
from tune.spec.algorithm import Algorithm
from tune.spec.options import WRAPPER_OPTIONS, Options, Resume
from tune.spec.registry import find_algorithm
from tune.spec.search_space.fields import split_env_arguments
from tune.study.model.algorithm_choice import add_prefix, select_values
from tune.study.model.study_spec import StudySpec
from tune.study.model.task import TrainingTask
from tune.study.provenance.user_code import MUTABLE, find_changes


def _get_settings(spec: StudySpec, rule: Resume) -> dict[str, Any]:
    """Returns the value of each option that has `rule`, resolved so that equivalent spellings are equal."""
    task = spec.task
    values = dict(spec.options) | {
        **{name: getattr(task, name) for name in ("algorithm", "dataset", "eval_episodes", "steps")},
        "env": ", ".join(env.id for env in task.envs),
        **{name: list(getattr(spec.options, name)) for name in WRAPPER_OPTIONS},
        # Compared as part of `task.dataset`, and by `_describe_space`.
        **dict.fromkeys(("dataset_digest", "space", "set", "defaults")),
    }
    settings = {name: values[name] for name in Options.list_names(rule)}
    return _describe_space(spec) | settings if rule is Resume.SEARCH else settings


def _describe_space(spec: StudySpec) -> dict[str, Any]:
    defaults = spec.defaults or {}
    entries = {name: f"default {value!r}" for name, value in defaults.items()}
    entries |= {name: f"fixed at {value!r}" for name, value in spec.space.fixed.items()}
    for name, dimension in spec.space.searched.items():
        when = f", when {dimension.when}" if dimension.when else ""
        entries[name] = f"{dimension}{when}" + (f", {entries[name]}" if name in defaults else "")
    return {f"`{name}`": entry for name, entry in entries.items()}


def _format_differences(stored: StudySpec, requested: StudySpec, rule: Resume) -> str:
    old, new = _get_settings(stored, rule), _get_settings(requested, rule)
    return "".join(
        f"\n  {name}: was {old.get(name, 'not set')}; now {new.get(name, 'not set')}"
        for name in old | new
        if old.get(name) != new.get(name)
    )


def check_same_study(stored: StudySpec, requested: StudySpec, taken: Container[str]) -> None:
    """Raises `InputError` unless `requested` may resume `stored`. `taken` has the existing study names."""
    measurement = _format_differences(stored, requested, Resume.MEASUREMENT)
    # A different algorithm differs in every hyperparameter, which would obscure the cause.
    if differences := measurement or _format_differences(stored, requested, Resume.SEARCH):
        unused_name = next(name for n in count(2) if (name := f"{stored.name}-{n}") not in taken)
        carry_hint = f", with --carry {shlex.quote(stored.name)} to keep the trials that still fit"
        raise InputError(
            f"The study '{stored.name}' exists, with other settings:{differences}\n"
            f"Start a new one with --study {shlex.quote(unused_name)}{'' if measurement else carry_hint}."
        )


def _find_allowed_changes(stored: StudySpec, task: TrainingTask, is_allowed: bool) -> list[str]:
    changes = [] if stored.task.code is None else find_changes(stored.task.code, task.code or {})
    if changes and not is_allowed:
        raise CodeChanged(
            f"The code that the study '{stored.name}' measured has changed: {', '.join(changes[:10])}. "
            "Start a new study with --study, or continue this one with --allow-code-change, which keeps its "
            "trials and starts the final check again."
        )
    return changes


def continue_study_spec(stored: StudySpec, requested: StudySpec, allow_code_change: bool) -> StudySpec:
    """Returns `requested`, with the state of `stored` that no option expresses.

    Raises:
        CodeChanged: The user's code differs, and `allow_code_change` is false.
    """
    task, old_task = requested.task, stored.task
    changes = _find_allowed_changes(stored, task, allow_code_change)
    mutable = {name: digest for name, digest in (old_task.code or {}).items() if digest == MUTABLE}
    envs = tuple(
        env.model_copy(update=old_env.model_dump(include={"scale_images", "has_action_mask"}))
        for env, old_env in zip(task.envs, old_task.envs, strict=True)
    )
    update = {
        "envs": envs,
        "return_keys": old_task.return_keys,
        "eval_env_kwargs": task.eval_env_kwargs | old_task.eval_env_kwargs,
        "code": (task.code or {}) | mutable,
    }
    task = task.model_copy(update=update)
    return requested.model_copy(update={"task": task, "code_version": stored.code_version + bool(changes)})


def complete_defaults(stored: StudySpec, algorithm: Algorithm | None) -> StudySpec:
    """Returns `stored`, with each newer hyperparameter at its backward-compatible value."""
    if algorithm is None or stored.defaults is None:
        return stored
    if not (names := stored.task.algorithms):
        defaults = complete_stored_config(algorithm.config, stored.defaults)
    else:
        defaults = dict(stored.defaults)
        for name in names:
            values = complete_stored_config(find_algorithm(name).config, select_values(defaults, name))
            defaults |= add_prefix(values, name)
    return stored.model_copy(update={"defaults": defaults})


def _get_evaluation_arguments(spec: StudySpec) -> list[dict[str, Any]]:
    """Returns each environment's arguments in evaluation, where a searched one has the baseline's value."""
    task, baseline = spec.task, split_env_arguments(spec.resolve_params({})[0].defaults or {})[1]
    changes = task.train_wrapper_count, task.eval_wrappers, task.eval_env_kwargs
    return [env.with_arguments(baseline).make_eval_spec(*changes).kwargs for env in task.envs]


def check_comparable(source: StudySpec, requested: StudySpec) -> None:
    """Raises `InputError` unless `requested` may import the trials of `source`."""
    differences = _format_differences(source, requested, Resume.MEASUREMENT)
    old, new = map(_get_evaluation_arguments, (source, requested))
    if not differences and old != new:
        differences = f"\n  evaluation arguments: was {old[0]}; now {new[0]}"
    if differences:
        raise InputError(
            f"The scores of '{source.name}' cannot be carried over. They differ in:{differences}"
        )
    _find_allowed_changes(source, requested.task, requested.options.allow_code_change)
