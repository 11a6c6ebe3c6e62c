import subprocess
import sys
import warnings
from dataclasses import replace

import numpy as np
import pytest
from gymnasium import spaces

from tune.envs.names import resolve_env
from tune.envs.probe import inspect_env
from tune.errors import InputError
from tune.spec.environments import EnvInfo

OBSERVATION = np.zeros(2, np.float32)
IMAGE = spaces.Box(0, 255, (8, 8, 3), np.uint8)
DICT_SPACE = spaces.Dict(camera=IMAGE, arm=spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (2,))]))
SHAPES = {
    "CartPole": "observation (4,) with Discrete actions (2,)",
    "Catch": "observation (12, 12, 1) with Discrete actions (3,)",
    "Hopper": "observation (15,) with Box actions (3,)",
    "Blackjack": "0 (32,), 1 (11,), 2 (2,) with Discrete actions (2,)",
}


@pytest.mark.parametrize(
    ("name", "info"),
    [
        ("CartPole", EnvInfo("Discrete", True, "control", True, False)),
        ("Catch", EnvInfo("Discrete", True, "pixels", True, False, "image")),
        ("Hopper", EnvInfo("Box", True, "locomotion", False, False, action_size=3)),
        ("Blackjack", EnvInfo("Discrete", True, "control", False, False, "other")),
    ],
)
def test_env_info(name, info):
    actual = inspect_env(resolve_env(name))
    assert "is not a Dict" in actual.goal_fault
    size, max_steps, box_ranks = {
        "CartPole": (4 * 4, 500, {"observation": 1}),
        "Catch": (12 * 12, 9, {"observation": 3}),
        "Hopper": (15 * 4, 1000, {"observation": 1}),
        "Blackjack": (45 * 4, None, {}),
    }[name]
    expected = replace(info, shapes=SHAPES[name], goal_fault=actual.goal_fault, observation_bytes=size)
    expected = replace(expected, info_keys=() if actual.compiled else None)
    assert actual == replace(expected, max_episode_steps=max_steps, box_ranks=box_ranks, byte_images=True)


def test_success_and_unbounded_actions(user_ref):
    assert inspect_env(resolve_env(user_ref("Walk"))).reports_success
    assert not inspect_env(
        resolve_env(user_ref("Scripted"), {"action_space": spaces.Box(0, np.inf, (1,))})
    ).bounded_actions


@pytest.mark.parametrize(
    "script",
    [
        {"observation_space": DICT_SPACE},
        {"reset_result": ([5, 5], {})},
        {"step_result": (np.zeros(2), np.ones(1), np.True_, False, {})},
    ],
)
def test_tolerated_deviations(user_ref, script):
    assert inspect_env(resolve_env(user_ref("Scripted"), script)).actions == "Discrete"


@pytest.mark.parametrize("wrappers", [(), ("TimeLimit(5)", "RecordEpisodeStatistics")])
@pytest.mark.parametrize(
    ("script", "message"),
    [
        ({"observation_space": spaces.Text(5)}, "observation space Text.* is not supported"),
        ({"observation_space": spaces.Dict(a=spaces.Sequence(IMAGE))}, "Sequence.* is not supported"),
        ({"observation_space": spaces.Dict()}, "is empty"),
        ({"observation_space": spaces.Discrete(10**9)}, "1,000,000,000 entries"),
        ({"reset_result": OBSERVATION}, r"must return \(observation, info\).*old Gym"),
        ({"step_result": (OBSERVATION, 0, False, {})}, "five values.*not four.*old Gym"),
        ({"step_result": 7}, "five values.*not 7"),
        ({"reset_result": (np.zeros(3), {})}, r"`reset` returned an observation of shape \(3,\)"),
        ({"reset_result": (None, {})}, "observation None that does not match"),
        (
            {"step_result": (OBSERVATION[None], 0, False, False, {})},
            r"`step` returned an observation of shape \(1, 2\)",
        ),
        ({"step_result": (OBSERVATION * np.nan, 0, False, False, {})}, "NaN"),
        ({"step_result": (OBSERVATION, OBSERVATION, False, False, {})}, "not one finite number"),
        ({"step_result": (OBSERVATION, None, False, False, {})}, "reward None"),
        ({"step_result": (OBSERVATION, 0, False, False, None)}, "info None"),
        (
            {"observation_space": spaces.Discrete(3), "reset_result": (3, {})},
            "observation 3 that does not match",
        ),
        ({"observation_space": IMAGE, "reset_result": (np.zeros((8, 8, 3)), {})}, "type float64"),
        (
            {"observation_space": DICT_SPACE, "reset_result": ({"arm": (0, OBSERVATION)}, {})},
            "without the key 'camera'",
        ),
        (
            {
                "observation_space": DICT_SPACE,
                "reset_result": ({"arm": (4, OBSERVATION), "camera": IMAGE.low}, {}),
            },
            r"\['arm'\]\[0\] 4",
        ),
        (
            {"observation_space": DICT_SPACE, "reset_result": (OBSERVATION, {})},
            "does not match its space, Dict",
        ),
    ],
)
def test_invalid_env(user_ref, script, message, wrappers):
    with pytest.raises(InputError, match=message):
        inspect_env(resolve_env(user_ref("Scripted"), script, wrappers))


@pytest.mark.parametrize(
    ("name", "kwargs", "message"),
    [
        ("Seedless", {}, "takes no seed.*old Gym"),
        ("Seedless", {"max_episode_steps": 5}, "takes no seed.*old Gym"),
        ("make_non_env", {}, "returned a str"),
        ("Faulty", {"fault": "raise"}, r"SimulatorError: joint snapped \(.*user_envs.py, line \d+\)"),
    ],
)
def test_construction_and_step_errors(user_ref, name, kwargs, message):
    with pytest.raises(InputError, match=message):
        inspect_env(resolve_env(user_ref(name), kwargs))


def test_invalid_env_is_closed(user_ref, tmp_path):
    with pytest.raises(InputError):
        inspect_env(resolve_env(user_ref("Faulty"), {"fault": "raise", "log": tmp_path / "log"}))
    assert (tmp_path / "log").read_text().split()[::2] == ["opened", "closed"]


def test_probe_is_silent(user_ref, capfd):
    with warnings.catch_warnings(record=True, action="always") as caught:
        inspect_env(resolve_env(user_ref("Noisy")))
    assert (*capfd.readouterr(), caught) == ("", "", [])


def test_probe_imports_no_jax():
    script = """
import sys
from tune.envs.names import resolve_env
from tune.envs.probe import inspect_env
names = "Acrobot", "Hopper", "CartPoleContinuous"
print([inspect_env(resolve_env(name)).compiled for name in names], "jax" in sys.modules)
"""
    process = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert (process.stdout, process.stderr) == ("[True, False, False] False\n", "")
