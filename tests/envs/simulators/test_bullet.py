import gc

import gymnasium
import numpy as np
import pybullet
import pytest

from tune.envs.factory import make_env
from tune.envs.names import resolve_env
from tune.envs.simulators.bullet import WalkerStep
from tune.spec.environments import NAMED_ENVS


@pytest.mark.parametrize("name", ["HalfCheetah", "Ant", "Hopper", "Walker2D", "Humanoid"])
def test_walker_matches_stock_env(name):
    spec = resolve_env(name, {"max_episode_steps": 250})
    env, stock = make_env(spec), gymnasium.make(spec.id, max_episode_steps=250)
    assert isinstance(env.unwrapped.step, WalkerStep)
    stock.reset(seed=0)
    rng = np.random.default_rng(0)
    np.testing.assert_array_equal(env.reset(seed=1)[0], stock.reset(seed=1)[0])
    episodes = 0
    for _ in range(600):
        action = rng.uniform(-1.2, 1.2, stock.action_space.shape).astype(np.float32)
        observation, reward, *done_flags, _ = env.step(action)
        expected_observation, expected_reward, *expected_flags, _ = stock.step(action)
        np.testing.assert_allclose(observation, expected_observation, atol=1e-6)
        assert reward == pytest.approx(expected_reward, abs=1e-5)
        assert done_flags == expected_flags
        if any(done_flags):
            episodes += 1
            np.testing.assert_array_equal(env.reset()[0], stock.reset()[0])
    assert episodes >= 2


@pytest.mark.parametrize("name", [name for name, env in NAMED_ENVS.items() if env.family == "PyBullet"])
def test_silent_deterministic_and_closed(name, capfd):
    def count_clients():
        return sum(map(pybullet.isConnected, range(256)))

    def run_episode(seed):
        env.action_space.seed(0)
        return env.reset(seed=seed)[0], [env.step(env.action_space.sample()) for _ in range(40)]

    gc.collect()
    before = count_clients()
    with make_env(resolve_env(name)) as env:
        first, other, repeat = run_episode(5), run_episode(6), run_episode(5)
        assert count_clients() == before + 1
    np.testing.assert_equal(first, repeat)
    assert (first[0] != other[0]).any()
    assert count_clients() == before
    assert capfd.readouterr() == ("", "")


def test_user_wrapper_disables_fast_step(user_ref):
    with make_env(resolve_env("Hopper", wrappers=["NormalizeObservation"])) as env:
        assert isinstance(env.unwrapped.step, WalkerStep)
    with make_env(resolve_env("Hopper", wrappers=[user_ref("Doubled")])) as env:
        assert not isinstance(env.unwrapped.step, WalkerStep)


@pytest.mark.parametrize(("gains", "balanced"), [([60, 10, 5, 6], True), ([0, 0, 0, 0], False)])
def test_cart_pole_linear_control(gains, balanced):
    with make_env(resolve_env("CartPoleContinuous")) as env:
        (observation, _), total, terminated, truncated = env.reset(seed=1), 0, False, False
        while not (terminated or truncated):
            observation, reward, terminated, truncated, _ = env.step(np.float32([observation @ gains]))
            total += reward
    assert (total == 200) == balanced == (not terminated)
