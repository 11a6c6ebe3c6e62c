import gymnasium
import jax
import numpy as np
import pytest
from scipy.stats import ks_2samp

from tune.envs.compiled.lookup import find_jax_env
from tune.envs.names import resolve_env
from tune.envs.spaces import DEFAULT_FIELD, SpaceAdapter

# Bounds of the sampled states, which extend beyond every wall, speed limit and goal.
STATE_BOUNDS = {
    "CartPole": [2.5, 3, 0.22, 3],
    "Pendulum": [20, 8],
    "Acrobot": [np.pi, np.pi, 8, 14],
    "MountainCar": [1.2, 0.07],
    "MountainCarContinuous": [1.2, 0.07],
}


@pytest.fixture(params=STATE_BOUNDS, scope="module")
def env_pair(request):
    spec = resolve_env(request.param)
    jax_env, env = find_jax_env(spec), gymnasium.make(spec.id, disable_env_checker=True)
    return request.param, jax_env, env


def sample_actions(shapes, rng, count):
    if shapes.choices:
        return rng.integers(shapes.choices[0], size=(count, 1), dtype=np.int32)
    return rng.uniform(-1.3, 1.3, (count, 1)).astype(np.float32)


def assert_steps_match(jax_env, env, states, actions):
    """Steps both implementations from each state. Returns how many of the steps terminated."""

    def step(state, action):
        state, reward, terminated = jax_env.step(state, action, jax.random.key(0))
        return jax_env.observe(state)[DEFAULT_FIELD], reward, terminated

    expected = []
    for state, action in zip(states, make_adapter(env).to_env_actions(actions), strict=True):
        env.reset()
        env.unwrapped.state = state.astype(np.float64)
        expected.append(env.step(action)[:3])
    observations, rewards, terminated = jax.jit(jax.vmap(step))(states, actions)
    expected_observations, expected_rewards, expected_terminated = zip(*expected, strict=True)
    np.testing.assert_allclose(
        observations, expected_observations, rtol=1e-4, atol=1e-4 * states.std(0).min()
    )
    np.testing.assert_allclose(rewards, expected_rewards, atol=1e-4)
    np.testing.assert_array_equal(terminated, expected_terminated)
    assert (rewards.dtype, observations.dtype) == (np.float32, np.float32)
    return terminated.sum()


def make_adapter(env):
    return SpaceAdapter(env.observation_space, env.action_space)


def test_spaces_and_horizon(env_pair):
    _, jax_env, env = env_pair
    assert jax_env.spaces == make_adapter(env).spaces
    assert jax_env.horizon == env.spec.max_episode_steps


def test_step_matches_gymnasium(env_pair):
    name, jax_env, env = env_pair
    rng, bounds = np.random.default_rng(0), np.array(STATE_BOUNDS[name])
    states = rng.uniform(-bounds, bounds, (1000, len(bounds))).astype(np.float32)
    terminations = assert_steps_match(jax_env, env, states, sample_actions(jax_env.spaces, rng, len(states)))
    assert (terminations == 0) if name == "Pendulum" else (0 < terminations < len(states))


def test_episode_matches_gymnasium(env_pair):
    _, jax_env, env = env_pair
    actions = sample_actions(jax_env.spaces, np.random.default_rng(1), 60)
    observation, _ = env.reset(seed=0)
    state, step = np.float32(env.unwrapped.state), jax.jit(jax_env.step)
    observe = jax.jit(jax_env.observe)
    for action, env_action in zip(actions, make_adapter(env).to_env_actions(actions), strict=True):
        np.testing.assert_allclose(observe(state)[DEFAULT_FIELD], observation, atol=2e-4)
        state, reward, terminated = step(state, action, jax.random.key(0))
        observation, expected_reward, expected_terminated, _, _ = env.step(env_action)
        assert (reward, terminated) == (pytest.approx(expected_reward, abs=1e-3), expected_terminated)
        if terminated:
            break


def test_reset_distribution(env_pair):
    _, jax_env, env = env_pair
    actual = np.asarray(jax.jit(jax.vmap(jax_env.reset))(jax.random.split(jax.random.key(0), 2000)))
    env.reset(seed=0)
    expected = np.array([env.reset() and env.unwrapped.state for _ in range(2000)])
    assert ks_2samp(actual, expected).statistic.max() < 0.06
    for extreme in (np.min, np.max):
        assert (abs(extreme(actual, 0) - extreme(expected, 0)) <= 0.01 * np.ptp(expected, 0)).all()
