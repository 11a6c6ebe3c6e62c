"""Learning-rate schedules."""

import jax.numpy as jnp
from jax import Array

from tune.spec.configs.networks import ScheduleConfig


def compute_lr_scale(config: ScheduleConfig, fraction: Array) -> Array:
    """Returns the factor on each learning rate once `fraction` of the run is complete."""
    if config.lr_schedule == "constant":
        return jnp.ones(())
    decayed = (1 - jnp.cos(jnp.pi * fraction)) / 2 if config.lr_schedule == "cosine" else fraction
    return 1 + (config.final_lr_scale - 1) * decayed
