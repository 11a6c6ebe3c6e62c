"""The two types of experience that an agent receives."""

from typing import Any, NamedTuple

from jax import Array

from tune.envs.spaces import Observation
from tune.spec.stored_keys import declare_stored_keys


@declare_stored_keys("observation", "action", "reward", "terminated", "ended", "reached", "memory")
class Rollout(NamedTuple):
    """Consecutive steps. Every array starts with the axes [time, environment]."""

    observation: Observation
    action: Array
    reward: Array
    terminated: Array
    done: Array
    """Terminated or truncated: the next row belongs to another episode."""
    next_observation: Observation
    """The observation after the action, before any reset."""
    recurrent_state: Array
    """The agent's recurrent state before the first row: [environment, size], with no time axis."""


class Batch(NamedTuple):
    """Replayed transitions of up to n steps. The target is `reward + discount * value(next_observation)`."""

    observation: Observation
    action: Array
    reward: Array
    discount: Array
    next_observation: Observation
    weight: Array | float = 1.0
    """Importance weights, which correct for non-uniform sampling."""
    extra: Any = None
    """Family-specific data, such as the next action or a demonstration mask."""
