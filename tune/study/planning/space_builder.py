"""Builds and validates a study's search space and baseline from its options."""

import json
import random
from collections.abc import Iterable, Mapping
from difflib import get_close_matches
from typing import Any

from tune.errors import InputError, make_unknown_name_error
from tune.spec.config import Static
from tune.spec.options import Options
from tune.spec.parsing.files import prefix_errors
from tune.spec.parsing.tagged_values import CONSTRUCTOR_DEFAULT
from tune.spec.search_space.dimensions import Choices
from tune.spec.search_space.fields import ENV_PREFIX, add_env_prefix, split_env_arguments
from tune.spec.search_space.space import Fixed, Layer, Space, get_fixed_values, read_layer, resolve_space
from tune.study.model.algorithm_choice import ALGORITHM, add_prefix, merge_spaces
from tune.study.model.study_spec import SEARCH_VERSION, is_adaptive_search
from tune.study.planning.cost_space import COST_NAMES, build_cost_entries
from tune.study.planning.member_options import get_member_options
from tune.study.planning.problem import Problem

_VALIDATION_POINT_COUNT = 200


def with_baseline_evaluation(options: Options, names: Iterable[str], defaults: Mapping[str, Any]) -> Options:
    """Evaluates each `env.` argument in `names` at the baseline's value, so the task stays the same."""
    baseline = options.env_kwargs | split_env_arguments(defaults)[1]
    varied = split_env_arguments(dict.fromkeys(names))[1]
    arguments = {name: baseline.get(name, CONSTRUCTOR_DEFAULT) for name in varied}
    return options.model_copy(update={"eval_env_kwargs": arguments | options.eval_env_kwargs})


def make_fixed_layer(values: Mapping[str, Any], problem: Problem) -> Layer:
    return {name: Fixed(problem.fields.validate_value(name, value)) for name, value in values.items()}


def build_space(options: Options, problem: Problem) -> tuple[Space, dict[str, Any] | None]:
    """The search space, and the baseline's complete configuration."""
    if problem.members:
        return _build_combined_space(options, problem)
    source = (options.space and options.space.source) or "space"
    layers = [problem.read_built_in_layer(), {}, make_fixed_layer(options.set, problem)]
    if options.trial_time:
        layers[0] |= read_layer(
            build_cost_entries(problem.build_config(options.defaults or {})), problem.fields
        )
    if options.space:
        with prefix_errors(source):
            layers[1] = read_layer(options.space.values, problem.fields)
    fixed = get_fixed_values(layers)
    if problem.algorithm and options.defaults and is_adaptive_search(options, SEARCH_VERSION):
        layers.insert(0, _build_alternatives_layer(options.defaults, fixed, problem))
    defaults = None
    if problem.algorithm or options.defaults is not None:
        defaults = problem.build_config({**(options.defaults or {}), **fixed})
    with prefix_errors(source):
        space = resolve_space(layers, defaults or {})
    if not space.searched:
        raise InputError("There is nothing to search: give ranges with --space, or use `tune train`.")
    if problem.algorithm and defaults is not None:
        defaults |= _get_default_env_arguments(space, options, defaults)
        problem.validate_env_arguments(defaults, options)
        with prefix_errors(source):
            _validate_points(
                space, defaults, problem, with_baseline_evaluation(options, space.searched, defaults)
            )
    elif defaults is not None:
        with prefix_errors("defaults"):
            check_complete(defaults, space)
    if not problem.algorithm:
        check_spelling(options.set, [*layers[-2], *(options.defaults or {})])
    return space, defaults


def _build_alternatives_layer(values: Mapping[str, Any], fixed: Mapping[str, Any], problem: Problem) -> Layer:
    """A choice between the user's baseline `values` and tune's own, where both cost the same."""
    assert problem.algorithm
    own, users = problem.build_config(fixed), problem.build_config({**values, **fixed})
    return {
        name: Choices(choices=[users[name], own[name]])
        for name, field in problem.algorithm.config.model_fields.items()
        if users[name] != own[name] and Static not in field.metadata and name not in COST_NAMES
    }


def _build_combined_space(options: Options, problem: Problem) -> tuple[Space, dict[str, Any]]:
    spaces, defaults = {}, {ALGORITHM: problem.task.algorithms[0]}
    for member in problem.members:
        assert member.algorithm
        name, member_options = member.algorithm.name, get_member_options(options, member.algorithm)
        with prefix_errors(name):
            spaces[name], member_defaults = build_space(member_options, member)
        defaults |= add_prefix(member_defaults or {}, name)
    return merge_spaces(spaces), defaults


def check_spelling(values: Mapping[str, Any], known: list[str]) -> None:
    """A user's function accepts any name, but one that is close to a known name is probably a typo."""
    for name in values:
        if name not in known and get_close_matches(name, known, cutoff=0.8):
            raise make_unknown_name_error(
                "hyperparameter", name, known, "If it is new, list it in the space or the defaults."
            )


def _get_default_env_arguments(space: Space, options: Options, defaults: Mapping[str, Any]) -> dict[str, Any]:
    arguments = add_env_prefix(options.env_kwargs)
    return {
        name: value for name, value in arguments.items() if name in space.searched and name not in defaults
    }


def _validate_points(space: Space, defaults: Mapping[str, Any], problem: Problem, options: Options) -> None:
    """Finds values that are valid alone, but not in combination or for the environment."""
    rng = random.Random(0)
    for index in range(_VALIDATION_POINT_COUNT):
        corner = index % 2 == 0
        point = space.from_unit_cube(rng.randint(0, 1) if corner else rng.random() for _ in space.searched)
        with prefix_errors(f"The space holds impossible points, such as {json.dumps(point)}"):
            problem.build_config({**defaults, **point})
    for name, dimension in space.searched.items():
        if name.startswith(ENV_PREFIX):
            for value in dimension.get_extreme_values():
                problem.validate_env_arguments({**defaults, name: value}, options)


def check_complete(values: Mapping[str, Any], space: Space) -> None:
    missing = [name for name in space.get_active_values(values) if name not in values]
    if missing:
        raise InputError(f"There is no value for {', '.join(missing)}, which the space searches.")
