import gymnasium
import jax
import numpy as np
import pytest

from tune.envs.compiled.lookup import find_jax_env
from tune.envs.factory import make_env
from tune.envs.names import resolve_env
from tune.envs.probe import inspect_env
from tune.errors import InputError
from tune.spec.registry import ALGORITHMS, check_compatibility

KEYS = jax.random.split(jax.random.key(0, impl="philox4x32"), 4000)


def sample_states(name):
    jax_env = find_jax_env(resolve_env(name))
    return jax_env, jax.jit(jax.vmap(jax_env.reset))(KEYS)


def assert_uniform(values, low, high):
    assert low <= values.min() and values.max() <= high
    quantiles = np.linspace(0, 1, 11)
    assert np.quantile(values, quantiles) == pytest.approx(
        low + quantiles * (high - low), abs=0.03 * (high - low)
    )


def test_sine_restart_keeps_task():
    jax_env, first = sample_states("Sine")
    restarted, targets = jax.jit(jax.vmap(lambda *args: (s := jax_env.restart(*args), jax_env.target(s))))(
        first, KEYS
    )
    amplitude, phase, x = map(np.ravel, jax.device_get(restarted))
    assert_uniform(amplitude, 0.1, 5)
    assert_uniform(phase, 0, np.pi)
    assert_uniform(x, -5, 5)
    assert np.array_equal(restarted[:2], first[:2]) and not np.isin(x[:5], first.x).any()
    assert np.ravel(targets) == pytest.approx(amplitude * np.sin(x - phase), abs=1e-5)


def test_navigation_goal_distribution():
    assert_uniform(np.ravel(sample_states("Navigation2D")[1].goal), -0.5, 0.5)
    cells = 10 * np.asarray(sample_states("Navigation2DDiscrete")[1].goal)
    assert cells == pytest.approx(cells.round(), abs=1e-5)
    assert set(map(tuple, cells.round())) == {(x, y) for x in range(-5, 6) for y in range(-5, 6)}


def test_navigation_clipping_and_termination():
    env = make_env(resolve_env("Navigation2D", {"goal": [0.2, -0.05]}))
    assert env.action_space == gymnasium.spaces.Box(-0.1, 0.1, (2,))
    assert env.reset(seed=0)[0].tolist() == [0, 0]
    for action, position, done in [
        ([3, -0.05], [0.1, -0.05], False),
        ([0.089, 0], [0.189, -0.05], False),
        ([0.002, 0.009], [0.191, -0.041], True),
    ]:
        observation, reward, terminated, *_ = env.step(action)
        assert observation == pytest.approx(position, abs=1e-6) and terminated == done
        assert reward == pytest.approx(-np.hypot(position[0] - 0.2, position[1] + 0.05), abs=1e-6)
    env.reset()
    assert [env.step([0, 0])[3] for _ in range(100)] == [False] * 99 + [True]


def test_discrete_navigation_show_goal():
    env = make_env(resolve_env("Navigation2DDiscrete", {"goal": [-0.1, 0], "show_goal": True}))
    env.reset(seed=0)
    observations, _, terminations, *_ = zip(*map(env.step, [0, 1, 2, 2, 3]), strict=True)
    positions = [(0.1, 0), (0.1, 0.1), (0, 0.1), (-0.1, 0.1), (-0.1, 0)]
    assert np.array(observations) == pytest.approx(
        np.array([(*position, -0.1, 0) for position in positions]), abs=1e-6
    )
    assert terminations == (False, False, False, False, True)


@pytest.mark.parametrize("arguments", [{"goal": [1]}, {"goal": "far"}, {"show_goal": "maybe"}])
def test_navigation_invalid_arguments(arguments):
    with pytest.raises(InputError, match="goal must be"):
        inspect_env(resolve_env("Navigation2D", arguments))


def test_algorithm_compatibility():
    check_compatibility(ALGORITHMS["sac"], inspect_env(resolve_env("Navigation2D")), "Navigation2D")
    check_compatibility(
        ALGORITHMS["dqn"], inspect_env(resolve_env("Navigation2DDiscrete")), "Navigation2DDiscrete"
    )
    with pytest.raises(InputError, match=r"regression problem\. These fit it: maml"):
        check_compatibility(ALGORITHMS["ppo"], inspect_env(resolve_env("Sine")), "Sine")
