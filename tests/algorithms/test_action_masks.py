"""Masked distributions and losses, against values computed from the valid actions alone."""

from itertools import product

import jax
import numpy as np
import pytest
from scipy import special, stats

from tune.algorithms.agent import TD_ERRORS_KEY, TrainingProgress
from tune.algorithms.dqn import dqn
from tune.algorithms.on_policy.model import Model
from tune.algorithms.on_policy.steps import Steps
from tune.data.rollout import Batch
from tune.envs.spaces import MASK_FIELD, ObservationField, Spaces
from tune.ops.action_masks import replace_invalid_entries, select_valid_indices
from tune.ops.distributions import Bernoulli, Categorical, Mixed
from tune.ops.surrogates import make_clipped_surrogate
from tune.ops.trust_region import solve_natural_gradient
from tune.spec.configs.off_policy import DQNConfig
from tune.spec.configs.on_policy import PPOConfig

SPACES = Spaces((ObservationField("x", (2,)),), "Discrete", 1, (4,), is_masked=True)
MASKS = np.array([[1, 0, 1, 1], [0, 1, 0, 0], [0, 1, 1, 0], [1, 1, 0, 1]], bool)


def make_constant_params(init, outputs):
    """Returns parameters with which the network returns `outputs` for any observation."""
    shapes = jax.eval_shape(init, jax.random.key(0))
    return jax.tree.map(lambda x: np.float32(outputs if x.shape == (4,) else np.zeros(x.shape)), shapes)


def compute_statistics(distribution, outputs, other, mask, action):
    def compute(outputs, other, mask, action):
        outputs, other = (distribution.apply_mask(x, mask) for x in (outputs, other))
        return (
            distribution.log_prob(outputs, action),
            distribution.entropy(outputs),
            distribution.kl(outputs, other),
        )

    return jax.jit(compute)(outputs, other, mask, action)


def test_mixed_distribution():
    """One Gaussian entry, and two discrete ones whose joint distribution is enumerated."""
    outputs, other = np.float32(np.random.default_rng(0).normal(size=(2, 10)))
    mask, valid = np.array([1, 0, 1, 0, 1, 1, 0], bool), list(product([0, 2], [1, 2]))
    p, q = (
        special.softmax([x[2 + first] + x[6 + second] for first, second in valid]) for x in (outputs, other)
    )
    normal, other_normal = (stats.norm(x[0], np.exp(x[1])) for x in (outputs, other))
    expected = (
        normal.logpdf(0.3) + np.log(p[valid.index((2, 1))]),
        normal.entropy() + stats.entropy(p),
        -normal.entropy() - normal.expect(other_normal.logpdf) + stats.entropy(p, q),
    )
    actual = compute_statistics(Mixed(1, Categorical((3, 4))), outputs, other, mask, np.float32([0.3, 2, 1]))
    np.testing.assert_allclose(actual, expected, rtol=1e-4)


def test_bernoulli_forced_bits_contribute_nothing():
    outputs, other, mask = (
        np.float32([0.7, -3, 2]),
        np.float32([-0.4, 1, 5]),
        np.array([1, 1, 0, 1, 1, 0], bool),
    )
    p, q = (special.softmax([0, x[0]]) for x in (outputs, other))
    actual = compute_statistics(Bernoulli(), outputs, other, mask, np.int32([0, 1, 0]))
    np.testing.assert_allclose(actual, [np.log(p[0]), stats.entropy(p), stats.entropy(p, q)], rtol=1e-5)


def test_ppo_loss():
    logits, old_logits = np.float32([0.2, -1, 1.5, 3]), np.float32([1, -0.5, 0.4, 2])
    actions, advantages = np.int32([0, 1, 2, 3]), np.float32([-1, 2, 0.5, -0.7])
    p, old_p = (np.exp(x) * MASKS / (np.exp(x) * MASKS).sum(1, keepdims=True) for x in (logits, old_logits))
    ratio = p[range(4), actions] / old_p[range(4), actions]
    objective = np.minimum(ratio * advantages, ratio.clip(0.8, 1.2) * advantages).mean()

    model = Model(PPOConfig(hidden=(3,), entropy_coef=0.1), SPACES, make_clipped_surrogate(0.2))
    observation = {"x": np.ones((1, 4, 2), np.float32), MASK_FIELD: MASKS[None]}
    steps = Steps(observation, np.zeros((1, 4), bool), np.zeros((1, 4, 0)), actions[None, :, None])

    @jax.jit
    def compute_loss(policy, old_policy):
        outputs = model.apply_policy(old_policy, steps).outputs
        log_prob = model.distribution.log_prob(outputs, steps.action)
        return model.compute_policy_loss(
            policy, steps._replace(outputs=outputs, log_prob=log_prob, advantage=advantages)
        )

    loss, metrics = compute_loss(*(make_constant_params(model.init_policy, x) for x in (logits, old_logits)))
    assert loss == pytest.approx(-objective - 0.1 * stats.entropy(p, axis=1).mean(), rel=1e-5)
    assert metrics["kl"] == pytest.approx(stats.entropy(old_p, p, axis=1).mean(), rel=1e-5)


def test_fisher_matrix():
    logits, gradient, distribution = (
        np.float32([0.2, 4, 1.5, -1]),
        np.float32([1, 2, -1, 0.5]),
        Categorical((4,)),
    )
    p = np.exp(logits) * MASKS[0] / (np.exp(logits) * MASKS[0]).sum()
    expected = np.linalg.solve(np.diag(p) - np.outer(p, p) + 0.1 * np.eye(4), gradient)

    def solve(logits):
        return solve_natural_gradient(
            lambda x: distribution.apply_mask(x, MASKS[0]), distribution.kl, logits, gradient, 0.1, 10
        )

    np.testing.assert_allclose(jax.jit(solve)(logits), expected, rtol=1e-3)


@pytest.mark.parametrize(("double", "next_values"), [(True, [-4, 7, 5, -4]), (False, [5, 7, 7, 7])])
def test_dqn_target(double, next_values):
    agent = dqn(DQNConfig(hidden=(3,), double=double), SPACES)
    state = make_constant_params(agent.init, [0, 1, 2, 3])
    state = state._replace(target=make_constant_params(agent.init, [-2, 7, 5, -4]).target)
    observation = {"x": np.ones((4, 2), np.float32), MASK_FIELD: np.ones((4, 4), bool)}
    reward, discount = np.float32([1, 2, 3, 4]), np.float32([0.9, 0.5, 0.9, 0.8])
    batch = Batch(observation, np.full((4, 1), 2), reward, discount, observation | {MASK_FIELD: MASKS})
    errors = jax.jit(
        lambda state: agent.update(state, batch, None, TrainingProgress(0, 0.0))[1][TD_ERRORS_KEY]
    )(state)
    np.testing.assert_allclose(errors, 2 - reward - discount * next_values, rtol=1e-6)


def test_random_indices_are_uniform_over_valid_actions():
    uniform = np.float32([0, 0.33, 0.34, 0.66, 0.67, np.nextafter(np.float32(1), np.float32(0))])
    assert jax.jit(select_valid_indices)(uniform, MASKS[0]).tolist() == [0, 0, 2, 2, 3, 3]


def test_only_invalid_entries_replaced():
    replace = jax.jit(replace_invalid_entries, static_argnums=2)
    assert replace(np.float32([0.5, 0, 2]), np.array([0, 1, 1, 0, 1], bool), (2, 3)).tolist() == [0.5, 1, 2]
