import numpy as np
import pytest
from gymnasium.envs.classic_control import PendulumEnv
from gymnasium.utils.env_checker import check_env

from tune.envs.compiled.lookup import find_jax_env
from tune.envs.compiled.puzzles import DELAY, SIDE
from tune.envs.factory import make_env
from tune.envs.names import resolve_env
from tune.envs.probe import inspect_env
from tune.envs.spaces import SpaceAdapter
from tune.envs.wrappers import get_time_limit
from tune.errors import InputError


@pytest.mark.parametrize("kwargs", [{}, {"max_episode_steps": 4}])
@pytest.mark.parametrize("name", ["CartPole", "CartPole-v0", "Recall", "Catch"])
def test_jax_env_cached_and_matches_host(name, kwargs):
    jax_env, env = find_jax_env(resolve_env(name, kwargs)), make_env(resolve_env(name, kwargs))
    assert jax_env is find_jax_env(resolve_env(name.lower(), dict(kwargs)))
    assert jax_env.horizon == get_time_limit(env) == kwargs.get("max_episode_steps", jax_env.horizon)
    assert jax_env.spaces == SpaceAdapter(env.observation_space, env.action_space).spaces


@pytest.mark.parametrize(
    ("name", "kwargs", "wrappers"),
    [("Pendulum", {"g": 3.0}, []), ("CartPole", {}, ["ClipReward(0, 1)"]), ("FrozenLake", {}, [])],
)
def test_unsupported_spec_runs_on_host(name, kwargs, wrappers):
    spec = resolve_env(name, kwargs, wrappers)
    assert find_jax_env(spec) is None and not inspect_env(spec).compiled


class CustomPendulum(PendulumEnv):
    pass


@pytest.mark.parametrize(
    ("entry_point", "kwargs"),
    [(CustomPendulum, {}), ("gymnasium.envs.classic_control.pendulum:PendulumEnv", {"g": 1.6})],
)
def test_reregistered_id_runs_on_host(register, entry_point, kwargs):
    assert find_jax_env(resolve_env("Pendulum")) is not None
    register("Pendulum-v1", entry_point, kwargs=kwargs, max_episode_steps=200)
    assert find_jax_env(resolve_env("Pendulum")) is None


def test_wrappers_and_unknown_argument():
    spec = resolve_env("Catch", wrappers=["FrameStackObservation(2)"])
    assert (inspect_env(spec).kind, find_jax_env(spec)) == ("pixels", None)
    with pytest.raises(InputError, match="Unknown argument 'size'"):
        inspect_env(resolve_env("Catch", {"size": 3}))


def test_adapter_passes_env_checker():
    env = make_env(resolve_env("Catch")).unwrapped
    check_env(env, skip_render_check=True, skip_close_check=True)
    assert env.observation_space.dtype == np.uint8


def run_episodes(name, policy):
    """The observations and the rewards of 40 episodes, where `policy` sees each episode so far."""
    env, trajectories = make_env(resolve_env(name)), []
    for seed in range(40):
        observations, rewards, terminated = [env.reset(seed=seed)[0]], [], False
        while not terminated:
            observation, reward, terminated, truncated, _ = env.step(policy(observations))
            assert terminated or not truncated
            observations.append(observation)
            rewards.append(reward)
        trajectories.append((observations, rewards))
    return map(np.array, zip(*trajectories, strict=True))


def test_recall_requires_first_observation():
    observations, rewards = run_episodes("Recall", lambda observations: observations[0].argmax())
    assert (rewards == [0] * DELAY + [1]).all()
    assert (observations[:, 1:] == observations[0, 1:]).all()
    _, rewards = run_episodes("Recall", lambda observations: 0)
    assert abs(rewards.sum(1).mean()) < 0.4


def test_catch_optimal_and_idle_returns():
    def follow_ball(observations):
        ball, paddle = np.nonzero(observations[-1])[1]
        return np.sign(ball - paddle) + 1

    observations, rewards = run_episodes("Catch", follow_ball)
    assert (rewards.sum(1) == 1).all()
    assert len(np.unique(observations[:, 0], axis=0)) == SIDE
    _, rewards = run_episodes("Catch", lambda observations: 1)
    assert rewards.sum(1).mean() < -0.5
