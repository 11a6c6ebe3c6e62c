"""Returns, advantages and baselines, compared with loop implementations of their definitions."""

import jax
import numpy as np
import pytest

from tune.ops import baselines
from tune.ops.returns import compute_gae, compute_reward_to_go, compute_running_return

TIME, ROWS = 12, 3


def sample_episodes(seed):
    rng = np.random.default_rng(seed)
    reward, value, next_value = rng.normal(size=(3, TIME, ROWS)).astype(np.float32)
    done = rng.random((TIME, ROWS)) < 0.25
    return reward, value, next_value, done & (rng.random(done.shape) < 0.5), done, *rng.random(2)


def find_last_step(done, time, row):
    return next((t for t in range(time, TIME) if done[t, row]), TIME - 1)


@pytest.mark.parametrize("seed", range(10))
def test_reward_to_go(seed):
    reward, *_, done, gamma, _ = sample_episodes(seed)
    actual = np.array(jax.jit(compute_reward_to_go)(reward, done, gamma))
    for time, row in np.ndindex(TIME, ROWS):
        rest = reward[time : find_last_step(done, time, row) + 1, row]
        assert actual[time, row] == pytest.approx(np.polyval(rest[::-1], gamma), abs=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_gae_matches_n_step_mean(seed):
    reward, value, next_value, terminated, done, gamma, lam = sample_episodes(seed)
    next_value[:-1] = np.where(done[:-1], next_value[:-1], value[1:])
    actual = np.array(jax.jit(compute_gae)(reward, value, next_value, terminated, done, gamma, lam))
    for time, row in np.ndindex(TIME, ROWS):
        last, expected = find_last_step(done, time, row), -value[time, row]
        for stop in range(time, last + 1):
            bootstrap = 0 if terminated[stop, row] else next_value[stop, row]
            n_step = np.polyval([bootstrap, *reward[time : stop + 1, row][::-1]], gamma)
            expected += lam ** (stop - time) * (1 if stop == last else 1 - lam) * n_step
        assert actual[time, row] == pytest.approx(expected, abs=1e-5)


def test_running_return():
    carry, sums = compute_running_return(
        np.float32([1, 2, 3, 4]), np.array([0, 1, 0, 0], bool), 0.5, np.float32(8)
    )
    assert sums.tolist() == [5, 4.5, 3, 5.5]
    assert carry == 5.5


RETURNS = np.float32([[3, 5], [2, 4], [7, 900]])
STEP = np.float32([[1, 1], [2, 2], [1, 1]])
MASK = RETURNS < 900


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("none", [3, 5, 2, 4, 7]),
        ("standardized", (np.array([3, 5, 2, 4, 7]) - 4.2) / 2.96**0.5),
        ("time", [-2, 0, -1, 1, 2]),
    ],
)
def test_baseline_mask(name, expected):
    actual = jax.jit(baselines.BASELINES[name])(RETURNS, STEP, MASK, np.zeros((3, 2, 0)))
    np.testing.assert_allclose(np.array(actual)[MASK], expected, atol=1e-5)


def test_ridge_matches_least_squares():
    rng = np.random.default_rng(0)
    features, time = rng.normal(size=(100, 4, 2)), np.tile(np.arange(100.0)[:, None], 4)
    noise, mask = rng.normal(size=time.shape), rng.random(time.shape) < 0.8
    returns = 3 * features[..., 0] - features[..., 1] ** 2 + (time / 50) ** 2 + 2 + noise
    design = np.dstack([features, features**2, *(time**power for power in range(4))])[mask]
    expected = returns[mask] - design @ np.linalg.lstsq(design, returns[mask])[0]
    actual = jax.jit(baselines.subtract_ridge_fit)(np.where(mask, returns, 1e4), time, mask, features)
    assert np.std(np.array(actual)[mask] - expected) < 0.1 * np.std(expected)
