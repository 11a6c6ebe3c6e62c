"""MAML's gradients, compared with float64 finite differences of a NumPy reference."""

import jax
import numpy as np
import pytest
from jax.flatten_util import ravel_pytree

from tune.algorithms.meta.regression import Examples, Regression, SupportQuerySplit
from tune.algorithms.meta.reinforcement import AdaptedModel, Reinforcement
from tune.algorithms.on_policy.steps import Steps
from tune.data.rollout import Rollout
from tune.envs.compiled.interface import make_continuous_spaces, make_discrete_spaces
from tune.envs.spaces import DEFAULT_FIELD
from tune.ops.surrogates import compute_ratio_surrogate
from tune.spec.configs.meta import MAMLConfig

TASKS, INNER_LR = 2, 0.3
SMALL = {"hidden": [3], "activation": "tanh", "inner_lr": INNER_LR}


def sample_params(init, rng):
    """Returns a random parameter vector, large enough for curvature to matter, and its unflatten function."""
    shapes = jax.eval_shape(init, jax.random.key(0))
    size = sum(leaf.size for leaf in jax.tree.leaves(shapes))
    zeros = jax.tree.map(lambda leaf: np.zeros(leaf.shape, np.float32), shapes)
    return rng.normal(0, 0.7, size), ravel_pytree(zeros)[1]


def forward(vector, x, outputs):
    b, w, c, v = np.split(vector, np.cumsum([3, 3 * x.shape[-1], outputs]))
    return np.tanh(x @ w.reshape(-1, 3) + b) @ v.reshape(3, outputs) + c


def differentiate(function, params, h=1e-4):
    return np.array(
        [function(params + h * unit) - function(params - h * unit) for unit in np.eye(len(params))]
    ) / (2 * h)


def compute_expected_gradients(start, inner_loss, outer_loss, inner_steps):
    """Returns the exact and the first-order gradient of the mean loss over tasks."""

    def adapt(vector, task):
        for step in range(inner_steps):
            vector = vector - INNER_LR * differentiate(
                lambda params, step=step: inner_loss(params, task, step), vector
            )
        return vector

    exact = [differentiate(lambda params, t=t: outer_loss(adapt(params, t), t), start) for t in range(TASKS)]
    first = [differentiate(lambda params, t=t: outer_loss(params, t), adapt(start, t)) for t in range(TASKS)]
    exact, first = np.mean(exact, 0), np.mean(first, 0)
    assert np.linalg.norm(exact - first) > 0.1 * np.linalg.norm(exact)
    return exact, first


def compute_gradient(loss, start, unflatten, data):
    return np.asarray(jax.jit(jax.grad(lambda params: loss(unflatten(params), data)[0]))(np.float32(start)))


@pytest.mark.parametrize("first_order", [False, True])
def test_regression_meta_gradient(first_order):
    rng = np.random.default_rng(0)
    config = MAMLConfig(**SMALL, outer="supervised", inner_steps=2, first_order=first_order)
    regression = Regression(config, make_continuous_spaces((1,), 1))
    start, unflatten = sample_params(regression.init, rng)
    x, y = np.float32(rng.normal(size=(2, 2, TASKS, 5, 1)))

    def compute_error(params, task, split):
        return np.mean((forward(params, x[split, task], 1) - y[split, task]) ** 2)

    expected = compute_expected_gradients(
        start,
        lambda params, t, _: compute_error(params, t, 0),
        lambda params, t: compute_error(params, t, 1),
        2,
    )
    splits = SupportQuerySplit(*(Examples({DEFAULT_FIELD: x[split]}, y[split]) for split in (0, 1)))
    assert compute_gradient(regression.compute_outer_loss, start, unflatten, splits) == pytest.approx(
        expected[first_order], abs=1e-4
    )


def test_reinforce_meta_gradient():
    rng, shape = np.random.default_rng(1), (2, TASKS, 4, 3)
    inner = Reinforcement(MAMLConfig(**SMALL), make_discrete_spaces((2,), 4))
    start, unflatten = sample_params(inner.model.init_policy, rng)
    x, action, advantage = rng.normal(size=(*shape, 2)), rng.integers(4, size=shape), rng.normal(0, 3, shape)

    def log_prob(params, task, split):
        logits = forward(params, x[split, task], 4)
        action_logits = np.take_along_axis(logits, action[split, task, ..., None], -1)[..., 0]
        return action_logits - np.log(np.exp(logits).sum(-1))

    old_log_prob = np.array([[log_prob(start, task, split) for task in range(TASKS)] for split in (0, 1)])

    def loss(params, task, split):
        return -np.mean(
            np.exp(log_prob(params, task, split) - old_log_prob[split, task]) * advantage[split, task]
        )

    exact, _ = compute_expected_gradients(start, loss, lambda params, task: loss(params, task, 1), 1)
    steps = Steps(
        {DEFAULT_FIELD: x},
        np.zeros(shape, bool),
        np.zeros((*shape, 0)),
        action[..., None],
        np.zeros((*shape, 4)),
        old_log_prob,
        advantage=advantage,
    )
    support, query = jax.tree.map(lambda a: a[0][:, None], steps), jax.tree.map(lambda a: a[1], steps)
    actual = compute_gradient(
        AdaptedModel(inner, compute_ratio_surrogate).compute_policy_loss,
        start,
        unflatten,
        query._replace(support=support),
    )
    assert actual == pytest.approx(exact, abs=1e-4)


def test_ridge_advantages_masked():
    rng, lengths, gamma = np.random.default_rng(2), np.array([30, 12, 1, 25]), 0.9
    inner = Reinforcement(MAMLConfig(**SMALL, gamma=gamma), make_discrete_spaces((2,), 4))
    start, unflatten = sample_params(inner.model.init_policy, rng)
    time = np.indices((30, 4))[0] + 1
    x, reward, mask = rng.normal(size=(30, 4, 2)), rng.normal(size=(30, 4)), time <= lengths
    done = (time == lengths) | (time == 30)
    rollout = Rollout(
        {DEFAULT_FIELD: x},
        np.zeros((30, 4, 1), int),
        reward,
        done,
        done,
        {DEFAULT_FIELD: x},
        np.zeros((4, 0)),
    )
    steps, mean_return = jax.device_get(
        jax.jit(lambda params: inner.estimate_advantages(unflatten(params), rollout))(np.float32(start))
    )

    returns = np.array([gamma ** np.arange(30 - t) @ (reward * mask)[t:] for t in range(30)])[mask]
    design = np.column_stack([x[mask], x[mask] ** 2, np.vander(time[mask] / 100, 4)])
    gram = design.T @ design
    residual = returns - design @ np.linalg.solve(gram + 1e-3 * np.diag(np.diag(gram)), design.T @ returns)
    assert steps.advantage[mask] == pytest.approx((residual - residual.mean()) / residual.std(), abs=2e-3)
    assert not steps.weight[~mask].any() and steps.weight.mean() == pytest.approx(1)
    assert mean_return == pytest.approx(reward[mask].sum() / 4, abs=1e-5)
