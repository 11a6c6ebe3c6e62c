"""PQN's targets and loss, compared with the recursive definition of Q(lambda)."""

import jax
import numpy as np
import pytest

from tune.algorithms.agent import TrainingProgress
from tune.algorithms.pqn import compute_lambda_returns, pqn
from tune.algorithms.q_policy import QPolicy
from tune.data.rollout import Rollout
from tune.envs.spaces import MASK_FIELD, ObservationField, Spaces
from tune.spec.configs.off_policy import PQNConfig

SPACES = Spaces((ObservationField("x", (3,)),), "Discrete", 1, (3,), is_masked=True)
GAMMA, LAMBDA, LENGTH = 0.9, 0.6, 6
SHAPE = {"hidden": (3,), "layer_norm": False, "n_envs": 1, "rollout_steps": LENGTH, "batch_size": LENGTH}
CONFIG = PQNConfig(**SHAPE, gamma=GAMMA, q_lambda=LAMBDA, epochs=1, normalize_rewards=False)
# The Q-values of a positive observation equal that observation.
PARAMS = {name: {"w": np.eye(3), "b": np.zeros(3)} for name in ("linear", "linear_1")}


def test_lambda_returns_and_loss():
    rng = np.random.default_rng(0)
    next_q, reward, action = rng.random((LENGTH, 3)), rng.normal(size=LENGTH), rng.integers(3, size=LENGTH)
    next_mask = next_q < next_q.max(1, keepdims=True)
    terminated, done = np.isin(range(LENGTH), [1]), np.isin(range(LENGTH), [1, 3])
    q, mask = np.roll(next_q, 1, 0), np.roll(next_mask, 1, 0)
    q[[0, 2, 4]] = rng.random((3, 3))  # The first observations of episodes.

    expected = np.zeros(LENGTH)
    for t in reversed(range(LENGTH)):
        greedy = 0 if terminated[t] else next_q[t, next_mask[t]].max()
        is_last = done[t] or t == LENGTH - 1
        expected[t] = reward[t] + GAMMA * (
            greedy if is_last else (1 - LAMBDA) * greedy + LAMBDA * expected[t + 1]
        )

    observation, next_observation = {"x": q, MASK_FIELD: mask}, {"x": next_q, MASK_FIELD: next_mask}
    columns = observation, action[:, None], reward, terminated, done, next_observation
    rollout = Rollout(*jax.tree.map(lambda x: x[:, None], columns), np.zeros((1, 0)))

    @jax.jit
    def compute_results(params, rollout):
        agent, key = pqn(CONFIG, SPACES), jax.random.key(0, impl="philox4x32")
        _, metrics = agent.update(
            agent.init(key)._replace(policy=params), rollout, key, TrainingProgress(0, 0.0)
        )
        return compute_lambda_returns(CONFIG, QPolicy(CONFIG, SPACES), params, rollout), metrics[
            "critic_loss"
        ]

    targets, loss = compute_results(PARAMS, rollout)
    np.testing.assert_allclose(targets[:, 0], expected, atol=1e-5)
    assert loss == pytest.approx(np.mean((q[range(LENGTH), action] - expected) ** 2) / 2, rel=1e-5)
