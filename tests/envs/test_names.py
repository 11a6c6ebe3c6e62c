import shutil
import sys
from pathlib import Path

import pytest

from tune.envs import extras
from tune.envs.factory import make_env
from tune.envs.names import resolve_env
from tune.envs.probe import inspect_env
from tune.envs.wrappers import get_time_limit
from tune.errors import InputError
from tune.spec.environments import NAMED_ENVS


@pytest.fixture
def directory(tmp_path, monkeypatch, user_ref):
    """A working directory with a module of environments in it."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("sys.path", sys.path.copy())
    shutil.copy(Path(user_ref("").rstrip(":")), "my_walks.py")
    return tmp_path


@pytest.mark.parametrize(
    ("name", "env_id"),
    [
        ("HalfCheetah", "HalfCheetahBulletEnv-v0"),
        ("hALFcheetah", "HalfCheetahBulletEnv-v0"),
        ("cartpolecontinuous", "CartPoleContinuousBulletEnv-v0"),
        ("CartPole-v0", "CartPole-v0"),
        ("frozenlake-V1", "FrozenLake-v1"),
        ("FrozenLake", "FrozenLake-v1"),
        ("recall", "tune/Recall-v0"),
    ],
)
def test_resolve_names(name, env_id):
    assert resolve_env(name).id == env_id


@pytest.mark.parametrize("name", NAMED_ENVS)
def test_named_env_matches_id(name):
    named = NAMED_ENVS[name]
    if named.extra and not extras.is_installed(named.extra):
        pytest.skip(f"needs the {named.extra} extra")
    assert resolve_env(name.upper()).id == resolve_env(named.id).id == named.id


@pytest.mark.parametrize("source", ["my_walks", "my_walks.py"])
@pytest.mark.parametrize(
    ("member", "class_name", "horizon"),
    [
        ("Walk", "Walk", None),
        ("make_limited_walk", "Walk", 7),
        ("UserWalk-v1", "Walk", 9),
        ("userwalk", "Walk", 9),
        ("CartPole", "CartPole", None),
    ],
)
def test_module_and_file_references(directory, source, member, class_name, horizon):
    env = make_env(resolve_env(f"{source}:{member}"))
    assert (type(env.unwrapped).__name__, get_time_limit(env)) == (class_name, horizon)


def test_references_are_absolute(directory, monkeypatch):
    spec = resolve_env("my_walks.py:Walk", wrappers=["my_walks.py:Doubled(3)"])
    monkeypatch.chdir(directory.parent)
    assert make_env(spec).factor == 3
    assert resolve_env(spec.id, spec.kwargs, spec.wrappers) == spec


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("HalfCheeta", "Did you mean 'HalfCheetah'"),
        ("no such thing!", "Unknown environment"),
        ("", "Unknown environment"),
        ("Pendulum-v0", "current version is Pendulum-v1"),
        ("LunarLander-v2", "current version is LunarLander-v3"),
        ("HalfCheetah-v3", "current version is HalfCheetah-v5"),
        ("my_walks.py", "my_walks.py:ClassOrFactory"),
        ("my_walks.py:Wakl", "Did you mean 'Walk'"),
        ("my_walks:UserWalk-v0", "current version is UserWalk-v1"),
        ("absent.py:Walk", "There is no file"),
        ("absent:Walk-v0", "Cannot import absent"),
    ],
)
def test_invalid_name(directory, name, message):
    with pytest.raises(InputError, match=message):
        resolve_env(name)


@pytest.mark.parametrize(
    ("name", "extra"),
    [
        ("LunarLander", "box2d"),
        ("CarRacing-v3", "box2d"),
        ("Swimmer-v5", "mujoco"),
        ("pong", "atari"),
        ("ALE/Freeway-v5", "atari"),
        ("PongNoFrameskip-v4", "atari"),
        ("gymnax:Pong-misc", "gymnax"),
        ("brax:ant", "brax"),
    ],
)
def test_missing_extra(monkeypatch, name, extra):
    monkeypatch.setitem(extras.MODULES, extra, ("a_module_that_is_absent",))
    with pytest.raises(InputError, match=rf'pip install "\.\[{extra}\]"'):
        resolve_env(name)


def test_env_kwargs(user_ref):
    assert make_env(resolve_env("Pendulum", {"g": 3.0})).unwrapped.g == 3
    assert make_env(resolve_env(user_ref("make_limited_walk"), {"stride": 4})).unwrapped.stride == 4
    assert make_env(resolve_env(user_ref("UserWalk-v1"))).unwrapped.stride == 0.5
    assert make_env(resolve_env(user_ref("CustomLimit"), {"max_episode_steps": 5})).unwrapped.limit == 5


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("Walk", {"strid": 1}, "Unknown argument 'strid'. Did you mean 'stride'"),
        ("UserWalk-v1", {"strid": 1}, "Unknown argument 'strid'. Did you mean 'stride'"),
        ("make_limited_walk", {"speed": 1}, "Unknown argument 'speed'"),
        ("Walk", {"max_episode_step": 1}, "Did you mean 'max_episode_steps'"),
        *[("Walk", {"max_episode_steps": steps}, "whole number") for steps in (0, -1, 2.5, "many", True)],
    ],
)
def test_invalid_env_kwargs(user_ref, name, kwargs, message):
    with pytest.raises(InputError, match=message):
        inspect_env(resolve_env(user_ref(name), kwargs))


@pytest.mark.parametrize(
    ("name", "steps", "horizon"),
    [("Walk", 1e3, 1000), ("CustomLimit", 5, 5), ("UserWalk-v1", 50, 50), ("make_limited_walk", 50, 7)],
)
def test_effective_time_limit(user_ref, name, steps, horizon):
    assert get_time_limit(make_env(resolve_env(user_ref(name), {"max_episode_steps": steps}))) == horizon


def test_wrapper_order_and_arguments(user_ref):
    wrappers = [
        user_ref("Doubled(factor=-50)"),
        "gymnasium.wrappers.ClipReward(-1, 3.5)",
        "gymnasium.wrappers:TimeLimit(4)",
        "FrameStackObservation(3, padding_type='zero')",
    ]
    env = make_env(resolve_env("Acrobot", wrappers=wrappers))
    observation, _ = env.reset(seed=0)
    assert observation.shape == (3, 6) and not observation[:2].any()
    assert (env.step(0)[1], get_time_limit(env)) == (3.5, 4)


@pytest.mark.parametrize(
    ("wrapper", "message"),
    [
        ("TimeLimt(4)", "Did you mean 'TimeLimit'"),
        ("TimeLimit", "missing a required argument: 'max_episode_steps'"),
        ("my_walks.py:Doubled(facter=2)", "unexpected keyword argument 'facter'"),
        ("TimeLimit(n)", "must be Python literals"),
        ("TimeLimit(4)(5)", "must be Python literals"),
        ("TimeLimit(4", "must have the form"),
        ("my_walks:wrap_without_return", "returned a NoneType"),
    ],
)
def test_invalid_wrapper(directory, wrapper, message):
    with pytest.raises(InputError, match=message):
        inspect_env(resolve_env("CartPole", wrappers=[wrapper]))
