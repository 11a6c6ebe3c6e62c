"""Names in a study of several algorithms: `algorithm` is a searched choice, and `dqn.lr` is DQN's `lr`."""

from collections.abc import Mapping
from typing import Any

from tune.spec.search_space.dimensions import Choices
from tune.spec.search_space.space import Space

ALGORITHM = "algorithm"


def split_algorithm_names(text: str) -> list[str]:
    """The names in `ppo,dqn`. Empty for one algorithm, or for a reference, whose path may hold a comma."""
    return [name.strip() for name in text.split(",")] if "," in text and ":" not in text else []


def add_prefix[T](values: Mapping[str, T], algorithm: str) -> dict[str, T]:
    return {f"{algorithm}.{name}": value for name, value in values.items()}


def select_values[T](values: Mapping[str, T], algorithm: str) -> dict[str, T]:
    """The entries of `values` that belong to `algorithm`, without their prefix."""
    prefix = f"{algorithm}."
    return {name.removeprefix(prefix): value for name, value in values.items() if name.startswith(prefix)}


def merge_spaces(spaces: Mapping[str, Space]) -> Space:
    """One space in which each algorithm's dimensions are active only when it is chosen."""
    searched: dict[str, Any] = {ALGORITHM: Choices(choices=list(spaces))}
    fixed: dict[str, Any] = {}
    for algorithm, space in spaces.items():
        for name, dimension in add_prefix(space.searched, algorithm).items():
            when = {ALGORITHM: algorithm} | add_prefix(dimension.when, algorithm)
            searched[name] = dimension.model_copy(update={"when": when})
        fixed |= add_prefix(space.fixed, algorithm)
    return Space(searched=searched, fixed=fixed)


def select_space(space: Space, algorithm: str) -> Space:
    """The inverse of `merge_spaces`, for one algorithm."""
    searched = {
        name: dimension.model_copy(update={"when": select_values(dimension.when, algorithm)})
        for name, dimension in select_values(space.searched, algorithm).items()
    }
    return Space(searched=searched, fixed=select_values(space.fixed, algorithm))
