import jax
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tune.data import priorities, replay
from tune.data.rollout import Rollout
from tune.envs.spaces import ObservationField, Spaces

LENGTH, N_ENVS = 5, 3
CAPACITY = replay.compute_capacity(1, LENGTH, N_ENVS)
add, gather = jax.jit(replay.add_rollout), jax.jit(replay.gather_batch)


@settings(max_examples=25, deadline=None, derandomize=True)
@given(
    st.integers(0, 999), st.integers(1, 20), st.integers(1, 32), st.floats(0, 1), st.sampled_from([0, 0.2])
)
def test_n_step_returns(seed, rollouts, n_step, gamma, end_rate):
    rng, shape = np.random.default_rng(seed), (rollouts * LENGTH, N_ENVS)
    step_ids = np.arange(np.prod(shape), dtype=np.float32).reshape(*shape, 1)
    reward, done = rng.normal(size=shape), rng.random(shape) < end_rate
    terminated = done & (rng.random(shape) < 0.5)
    history = Rollout({"x": step_ids}, -step_ids, reward, terminated, done, {"x": step_ids + 0.5}, None)
    buffer = replay.create_buffer(Spaces((ObservationField("x", (1,)),), "Box", 1), CAPACITY)
    for rows in np.split(np.arange(shape[0]), rollouts):
        buffer = add(buffer, jax.tree.map(lambda column, rows=rows: column[rows], history), gamma, n_step)

    batch = jax.device_get(gather(buffer, np.arange(CAPACITY)))
    indices = batch.observation["x"][: buffer.size, 0].astype(int)
    assert sorted(indices) == list(range(step_ids.size))[-CAPACITY:]
    for slot, first in enumerate(indices):
        (row, env), total, count = divmod(first, N_ENVS), 0.0, 0
        while True:
            total, count = total + gamma**count * reward[row, env], count + 1
            if count == n_step or done[row, env] or row == shape[0] - 1:
                break
            row += 1
        discount = 0 if terminated[row, env] else gamma**count
        actual = (
            batch.action[slot, 0],
            batch.reward[slot],
            batch.discount[slot],
            batch.next_observation["x"][slot, 0],
        )
        np.testing.assert_allclose(actual, (-first, total, discount, step_ids[row, env, 0] + 0.5), atol=1e-4)


@pytest.mark.parametrize(
    ("head", "size", "recency", "sixteenths"),
    [(2, 2, 1, [8, 8, 0, 0]), (1, 4, 1, [4, 4, 4, 4]), (1, 4, 2, [7, 1, 3, 5])],
)
def test_recency_sampling(head, size, recency, sixteenths):
    buffer = replay.create_buffer(Spaces((ObservationField("x", (1,)),), "Box", 1), 4)._replace(
        head=head, size=size
    )
    counts = np.bincount(replay.sample_slots(buffer, jax.random.key(0), 160_000, recency), minlength=4)
    np.testing.assert_allclose(counts / 10_000, sixteenths, rtol=0.04)


def test_images_stored_as_uint8():
    buffer = replay.create_buffer(Spaces((ObservationField("x", (8, 8, 3)),), "Discrete", 1, (2,)), 10)
    assert buffer.steps.observation["x"].dtype == buffer.steps.next_observation["x"].dtype == np.uint8


@pytest.mark.parametrize("capacity", [9, 5000])
def test_prioritized_sampling(capacity):
    slots = np.linspace(0, capacity - 1, 5).astype(int)
    set_priorities = jax.jit(priorities.set_priorities)
    tree = set_priorities(priorities.create_tree(capacity), slots, np.float32([1e6, 1, 1, 1, 1]))
    latest_priorities = np.float32([4, 3, 0, 2, 1])
    tree = set_priorities(tree, slots, latest_priorities)
    samples, values = jax.jit(priorities.sample_slots, static_argnums=2)(tree, jax.random.key(0), 100_000)
    expected = np.zeros(capacity)
    expected[slots] = latest_priorities
    np.testing.assert_allclose(np.bincount(samples, minlength=capacity) / 10_000, expected, rtol=0.04)
    np.testing.assert_array_equal(values, expected[samples])
    assert tree.max_priority == 1e6
