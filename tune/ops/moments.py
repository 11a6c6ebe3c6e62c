"""A running mean and variance, merged a batch at a time (Chan, Golub and LeVeque, 1979)."""

from typing import NamedTuple

import jax.numpy as jnp
from jax import Array

from tune.spec.stored_keys import declare_stored_keys


@declare_stored_keys("seen", "mean", "variance")
class Moments(NamedTuple):
    """The count, mean and variance of all samples so far."""

    sample_count: Array
    mean: Array
    variance: Array

    @staticmethod
    def make_empty(shape: tuple[int, ...]) -> Moments:
        return Moments(jnp.zeros(()), jnp.zeros(shape), jnp.ones(shape))

    def merge_batch(self, values: Array) -> Moments:
        values = values.reshape(-1, *self.mean.shape)
        count = self.sample_count + len(values)
        ratio, shift = len(values) / count, values.mean(0) - self.mean
        variance = (1 - ratio) * self.variance + ratio * values.var(0) + ratio * (1 - ratio) * shift**2
        return Moments(count, self.mean + ratio * shift, variance)

    @property
    def std(self) -> Array:
        return jnp.sqrt(self.variance + 1e-8)
