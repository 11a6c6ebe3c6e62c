"""TQC's losses, compared with scalar float64 loops."""

from itertools import product

import jax
import jax.numpy as jnp
import numpy as np
import pytest
from scipy import optimize, stats

from tune.algorithms.tqc import make_tqc_variant
from tune.envs.spaces import ObservationField, Spaces
from tune.errors import InputError
from tune.spec.configs.off_policy import TQCConfig

SPACES = Spaces((ObservationField("x", (2,)),), "Box", 1)
CONFIG = TQCConfig(n_critics=2, n_quantiles=3, dropped_quantiles=1)


def compute_expected_loss(atoms, targets):
    terms = []
    for index, row in product(range(6), range(targets.shape[1])):
        fraction = (2 * (index % 3) + 1) / 6
        for target in sorted(targets[:, row])[:4]:
            error = target - atoms[index, row]
            huber = error**2 / 2 if abs(error) < 1 else abs(error) - 0.5
            terms.append(abs(fraction - (error < 0)) * huber)
    return np.mean(terms)


def test_critic_loss_and_gradient():
    atoms, targets = np.random.default_rng(0).normal(0, 1.5, (2, 6, 3))
    targets[:, 0] = 0.5  # At a termination, every atom equals the reward.
    critic_loss = jax.jit(jax.value_and_grad(make_tqc_variant(CONFIG, SPACES).critic_loss, has_aux=True))
    (loss, metrics), gradient = critic_loss(atoms, targets)
    assert loss == pytest.approx(compute_expected_loss(atoms, targets), rel=1e-5)
    assert metrics["q"] == pytest.approx(np.sort(targets, 0)[:4].mean(), rel=1e-5)
    expected = optimize.approx_fprime(
        atoms.ravel(), lambda x: compute_expected_loss(x.reshape(6, 3), targets)
    )
    np.testing.assert_allclose(gradient.ravel(), expected, atol=1e-6)


def test_policy_loss_and_target_use_every_atom():
    # The std is small enough that tanh is linear, so the entropy is the Gaussian's.
    outputs, entropy = np.tile(np.float32([0, -4]), (10_000, 1)), stats.norm(0, np.exp(-4)).entropy()
    atoms, variant = np.float32([1, 2, 3, 4, 5, 21]), make_tqc_variant(CONFIG, SPACES)

    @jax.jit
    def compute_terms():
        arguments = outputs, jnp.zeros(()), lambda a: atoms[:, None] + 0 * a[:, 0], None, jax.random.key(0)
        return variant.next_value(*arguments).mean(1), variant.policy_loss(*arguments)[0]

    next_atoms, loss = compute_terms()
    np.testing.assert_allclose(next_atoms, atoms + entropy, atol=0.03)
    assert loss == pytest.approx(-6 - entropy, abs=0.03)


def test_dropping_every_quantile_rejected():
    with pytest.raises(InputError, match="dropped_quantiles=5, n_quantiles=5"):
        TQCConfig.parse({"n_quantiles": 5, "dropped_quantiles": 5})
