"""The interface of an environment written in JAX."""

from collections.abc import Callable
from typing import Any, NamedTuple

from jax import Array

from tune.envs.spaces import DEFAULT_FIELD, Observation, ObservationField, Spaces

type JaxStepResult = tuple[Any, Array, Array]
"""The next state, the reward and the terminated flag."""


class JaxEnv(NamedTuple):
    """Pure functions for one environment, in the agent's representation (see `tune.envs.spaces`).

    The training loop vectorizes them, counts the steps and resets episodes.
    """

    spaces: Spaces
    horizon: int
    """Steps after which an episode is truncated."""
    reset: Callable[[Array], Any]
    """key -> state."""
    step: Callable[[Any, Array, Array], JaxStepResult]
    """state, action, key -> state, reward, terminated."""
    observe: Callable[[Any], Observation]
    restart: Callable[[Any, Array], Any] | None = None
    """In a task distribution, where `reset` samples a task: state, key -> a new episode of the same task."""
    target: Callable[[Any], Array] | None = None
    """In a regression problem: state -> the target action."""
    action_bound: float = 1.0
    """The action bound in the Gymnasium adapter, which maps to 1. Infinity disables scaling."""
    is_cheap: bool = False
    """Whether a step costs no more than a small network's forward pass."""


def make_discrete_spaces(shape: tuple[int, ...], choices: int) -> Spaces:
    """Returns spaces with one observation field of `shape` and a Discrete action with `choices` values."""
    return Spaces((ObservationField(DEFAULT_FIELD, shape),), "Discrete", 1, (choices,))


def make_continuous_spaces(shape: tuple[int, ...], size: int) -> Spaces:
    """Returns spaces with one observation field of `shape` and `size` actions from -1 to 1."""
    return Spaces((ObservationField(DEFAULT_FIELD, shape),), "Box", size)
