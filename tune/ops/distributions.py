"""Distributions over actions. Each reads a network's `outputs`, with any leading axes.

An action's entries lie along its last axis and are independent, so their log-probabilities, entropies and
divergences are summed.
"""

import math
from dataclasses import dataclass
from typing import Protocol

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tune.ops.action_masks import pad_mask

MASKED_LOGIT = -1e9
"""The logit of an invalid or padding category. Negative infinity would make entropies and gradients NaN."""


class Distribution(Protocol):
    """A stateless family of action distributions, parameterized by `outputs`."""

    def sample(self, outputs: Array, key: Array) -> Array: ...

    def mode(self, outputs: Array) -> Array: ...

    def log_prob(self, outputs: Array, action: Array) -> Array: ...

    def entropy(self, outputs: Array) -> Array: ...

    def kl(self, outputs: Array, other: Array) -> Array:
        """KL(outputs || other)."""

    def apply_mask(self, outputs: Array, mask: Array) -> Array:
        """Returns the outputs of the distribution that is conditioned on the flat action mask `mask`."""


@dataclass(frozen=True)
class Categorical:
    """One categorical distribution for each entry of `choices`, each padded to `max(choices)` logits."""

    choices: tuple[int, ...]

    def _get_logits(self, outputs: Array) -> Array:
        logits = outputs.reshape(*outputs.shape[:-1], len(self.choices), max(self.choices))
        is_valid = np.arange(max(self.choices)) < np.array(self.choices)[:, None]
        return logits if is_valid.all() else jnp.where(is_valid, logits, MASKED_LOGIT)

    def _compute_log_probs(self, outputs: Array) -> Array:
        return jax.nn.log_softmax(self._get_logits(outputs))

    def sample(self, outputs: Array, key: Array) -> Array:
        return jax.random.categorical(key, self._get_logits(outputs))

    def mode(self, outputs: Array) -> Array:
        return self._get_logits(outputs).argmax(-1)

    def log_prob(self, outputs: Array, action: Array) -> Array:
        """Selects with a mask, because the gradient of indexing is a slow scatter."""
        mask = action[..., None] == jnp.arange(max(self.choices))
        return jnp.where(mask, self._compute_log_probs(outputs), 0).sum((-2, -1))

    def entropy(self, outputs: Array) -> Array:
        log_probs = self._compute_log_probs(outputs)
        return -(jnp.exp(log_probs) * log_probs).sum((-2, -1))

    def kl(self, outputs: Array, other: Array) -> Array:
        log_probs = self._compute_log_probs(outputs)
        return (jnp.exp(log_probs) * (log_probs - self._compute_log_probs(other))).sum((-2, -1))

    def apply_mask(self, outputs: Array, mask: Array) -> Array:
        return jnp.where(pad_mask(mask, self.choices).reshape(outputs.shape), outputs, MASKED_LOGIT)


class Bernoulli:
    """Independent Bernoulli distributions, with one logit for each bit."""

    def sample(self, outputs: Array, key: Array) -> Array:
        return jax.random.bernoulli(key, jax.nn.sigmoid(outputs)).astype(int)

    def mode(self, outputs: Array) -> Array:
        return (outputs > 0).astype(int)

    def log_prob(self, outputs: Array, action: Array) -> Array:
        return (action * outputs - jax.nn.softplus(outputs)).sum(-1)

    def entropy(self, outputs: Array) -> Array:
        """The log-probability is linear in the action, so its mean is its value at the mean action."""
        return -self.log_prob(outputs, jax.nn.sigmoid(outputs))

    def kl(self, outputs: Array, other: Array) -> Array:
        return -self.entropy(outputs) - self.log_prob(other, jax.nn.sigmoid(outputs))

    def apply_mask(self, outputs: Array, mask: Array) -> Array:
        allows_zero, allows_one = mask[..., ::2], mask[..., 1::2]
        return jnp.where(allows_one, jnp.where(allows_zero, outputs, -MASKED_LOGIT), MASKED_LOGIT)


class Gaussian:
    """A diagonal Gaussian. `outputs` holds the means, then the log standard deviations."""

    def sample(self, outputs: Array, key: Array) -> Array:
        mean, log_std = jnp.split(outputs, 2, axis=-1)
        return mean + jnp.exp(log_std) * jax.random.normal(key, mean.shape)

    def mode(self, outputs: Array) -> Array:
        return jnp.split(outputs, 2, axis=-1)[0]

    def log_prob(self, outputs: Array, action: Array) -> Array:
        mean, log_std = jnp.split(outputs, 2, axis=-1)
        noise = (action - mean) * jnp.exp(-log_std)
        return (-0.5 * noise**2 - log_std - 0.5 * math.log(2 * math.pi)).sum(-1)

    def entropy(self, outputs: Array) -> Array:
        return (jnp.split(outputs, 2, axis=-1)[1] + 0.5 * math.log(2 * math.pi * math.e)).sum(-1)

    def kl(self, outputs: Array, other: Array) -> Array:
        mean, log_std = jnp.split(outputs, 2, axis=-1)
        other_mean, other_log_std = jnp.split(other, 2, axis=-1)
        log_ratio, shift = log_std - other_log_std, (mean - other_mean) * jnp.exp(-other_log_std)
        return (0.5 * (jnp.expm1(2 * log_ratio) + shift**2) - log_ratio).sum(-1)

    def apply_mask(self, outputs: Array, mask: Array) -> Array:
        """A mask has no flag for a continuous entry."""
        return outputs


@dataclass(frozen=True)
class Mixed:
    """A `Gaussian` over the first `continuous_size` entries, times `categorical` over the rest."""

    continuous_size: int
    categorical: Categorical

    def _split_outputs(self, outputs: Array) -> list[Array]:
        return jnp.split(outputs, [2 * self.continuous_size], axis=-1)

    def sample(self, outputs: Array, key: Array) -> Array:
        (normal, logits), keys = self._split_outputs(outputs), jax.random.split(key)
        parts = Gaussian().sample(normal, keys[0]), self.categorical.sample(logits, keys[1])
        return jnp.concatenate(parts, axis=-1)

    def mode(self, outputs: Array) -> Array:
        normal, logits = self._split_outputs(outputs)
        return jnp.concatenate([Gaussian().mode(normal), self.categorical.mode(logits)], axis=-1)

    def log_prob(self, outputs: Array, action: Array) -> Array:
        normal, logits = self._split_outputs(outputs)
        values, indices = jnp.split(action, [self.continuous_size], axis=-1)
        return Gaussian().log_prob(normal, values) + self.categorical.log_prob(logits, indices)

    def entropy(self, outputs: Array) -> Array:
        normal, logits = self._split_outputs(outputs)
        return Gaussian().entropy(normal) + self.categorical.entropy(logits)

    def kl(self, outputs: Array, other: Array) -> Array:
        (normal, logits), (other_normal, other_logits) = map(self._split_outputs, (outputs, other))
        return Gaussian().kl(normal, other_normal) + self.categorical.kl(logits, other_logits)

    def apply_mask(self, outputs: Array, mask: Array) -> Array:
        normal, logits = self._split_outputs(outputs)
        return jnp.concatenate([normal, self.categorical.apply_mask(logits, mask)], axis=-1)
