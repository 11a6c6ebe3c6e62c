import tomllib
from contextlib import closing
from pathlib import Path

import gymnasium
import jax
import numpy as np
import pytest
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation

from tune.envs import extras
from tune.envs.compiled.lookup import find_jax_env
from tune.envs.factory import make_env
from tune.envs.names import resolve_env
from tune.envs.output_capture import suppress_output
from tune.envs.probe import inspect_env
from tune.envs.spaces import DEFAULT_FIELD, ObservationField
from tune.envs.vector.sync import SyncVectorEnv
from tune.errors import InputError
from tune.spec.environments import NAMED_ENVS

KEY = jax.random.key(0)


def require_extra(extra):
    return pytest.mark.skipif(not extras.is_installed(extra), reason=f"needs the {extra} extra")


def test_extras_match_pyproject():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    named = {env.extra for env in NAMED_ENVS.values() if env.extra}
    assert named | {"minari", "video"} == set(extras.MODULES) <= set(project["optional-dependencies"])


@pytest.mark.parametrize(
    ("name", "kind", "horizon"),
    [
        pytest.param("LunarLander", "control", 1000, marks=require_extra("box2d")),
        pytest.param("BipedalWalker", "locomotion", 1600, marks=require_extra("box2d")),
        pytest.param("HalfCheetah-v5", "locomotion", 1000, marks=require_extra("mujoco")),
        pytest.param("Pong", "pixels", 27_000, marks=require_extra("atari")),
    ],
)
def test_host_extra_deterministic_and_silent(name, kind, horizon, capfd, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with closing(SyncVectorEnv(resolve_env(name), 1)) as envs:

        def run_episode():
            actions = np.ones((1, envs.spaces.action_size), envs.spaces.action_dtype)
            return envs.reset([3]), [envs.step(actions) for _ in range(40)]

        np.testing.assert_equal(run_episode(), run_episode())
    assert (inspect_env(resolve_env(name)).kind, envs.horizon) == (kind, horizon)
    assert (*capfd.readouterr(), list(tmp_path.iterdir())) == ("", "", [])


@require_extra("atari")
def test_atari_preprocessing():
    env = make_env(resolve_env("ALE/SpaceInvaders-v5", {"max_num_frames_per_episode": 1000}))
    game = gymnasium.make("ALE/SpaceInvaders-v5", frameskip=1, max_num_frames_per_episode=1000)
    stock = FrameStackObservation(AtariPreprocessing(game), 4)
    np.testing.assert_array_equal(env.reset(seed=0)[0], stock.reset(seed=0)[0], strict=True)
    rewards, truncated = [], False
    while not truncated:
        actual, expected = env.step(1)[:4], stock.step(1)[:4]
        np.testing.assert_equal(actual, expected)
        _, reward, terminated, truncated = actual
        rewards.append(reward)
    assert max(rewards) > 1 and not terminated and 240 < len(rewards) <= 250


@require_extra("atari")
def test_atari_names_and_ram():
    names = {
        "freeway": "ALE/Freeway-v5",
        "Blackjack": "Blackjack-v1",
        "ale/alien-v5": "ALE/Alien-v5",
        "PongNoFrameskip-v4": "PongNoFrameskip-v4",
    }
    assert {name: resolve_env(name).id for name in names} == names
    assert SyncVectorEnv(resolve_env("Pong", {"obs_type": "ram"}), 1).spaces.fields == (
        ObservationField(DEFAULT_FIELD, (128,)),
    )


@require_extra("gymnax")
@pytest.mark.parametrize(
    ("name", "scale", "is_truncated"),
    [("Breakout-MinAtar", 255, False), ("Pendulum-v1", 1, True), ("BernoulliBandit-misc", 1, True)],
)
def test_gymnax_episode_matches_library(name, scale, is_truncated):
    jax_env = find_jax_env(resolve_env(f"gymnax:{name}"))
    import gymnax

    env, params = gymnax.make(name)
    action = np.ones(1, jax_env.spaces.action_dtype)
    library_action = action[0] if jax_env.spaces.choices else env.action_space(params).high * action
    step, library_step = jax.jit(jax_env.step), suppress_output()(jax.jit(env.step_env))
    _, library_state = suppress_output()(jax.jit(env.reset_env))(KEY, params)
    state, done, steps = jax.jit(jax_env.reset)(KEY), False, 0
    while not done:
        key, steps = jax.random.key(steps), steps + 1
        state, reward, terminated = step(state, action, key)
        observation, library_state, library_reward, done, _ = library_step(
            key, library_state, library_action, params
        )
        np.testing.assert_allclose(
            jax_env.observe(state)[DEFAULT_FIELD], np.asarray(observation) * scale, atol=1e-4
        )
        assert float(reward) == pytest.approx(float(library_reward), abs=1e-4)
        assert bool(terminated) == (bool(done) and not is_truncated)
    assert (steps == jax_env.horizon) == is_truncated


@require_extra("gymnax")
def test_gymnax_arguments():
    jax_env = find_jax_env(resolve_env("gymnax:Catch-bsuite", {"rows": 7, "max_steps_in_episode": 3}))
    assert (jax_env.spaces.fields[0].shape, jax_env.horizon) == ((35,), 3)
    with pytest.raises(InputError, match="Did you mean 'rows'"):
        find_jax_env(resolve_env("gymnax:Catch-bsuite", {"row": 7}))


@require_extra("gymnax")
def test_unknown_library_name(capfd):
    with pytest.raises(InputError, match="Did you mean 'Breakout-MinAtar'"):
        inspect_env(resolve_env("gymnax:Breakout"))
    assert capfd.readouterr() == ("", "")


@require_extra("brax")
@pytest.mark.filterwarnings("ignore::DeprecationWarning:brax")
def test_brax_termination(capfd):
    jax_env = find_jax_env(resolve_env("brax:inverted_pendulum", {"backend": "spring"}))

    def step(state, _):
        state, reward, terminated = jax_env.step(state, np.float32([0.2]), KEY)
        return state, (jax_env.observe(state)[DEFAULT_FIELD], reward, terminated)

    observations, rewards, terminated = jax.device_get(
        jax.jit(lambda: jax.lax.scan(step, jax_env.reset(KEY), length=20)[1])()
    )
    np.testing.assert_array_equal(terminated, abs(observations[:, 1]) > 0.2)
    assert not terminated[0] and terminated[-1] and (rewards == 1).all()
    assert (jax_env.horizon, jax_env.spaces.fields, jax_env.spaces.action_size) == (
        1000,
        (ObservationField(DEFAULT_FIELD, (4,)),),
        1,
    )
    assert capfd.readouterr() == ("", "")
