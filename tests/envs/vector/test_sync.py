import numpy as np
import pytest

from tune.envs.factory import make_env
from tune.envs.names import resolve_env
from tune.envs.spaces import DEFAULT_FIELD
from tune.envs.vector.sync import SyncVectorEnv


def test_matches_single_env(user_ref):
    spec = resolve_env(user_ref("make_limited_walk"))
    envs = SyncVectorEnv(spec, 3)
    actions = np.random.default_rng(0).uniform(-1, 1, (80, 3, 1)).astype(np.float32)
    first = envs.reset([5, 6, 7])
    results = [envs.step(action) for action in actions]

    env, done_flags = make_env(spec), set()
    np.testing.assert_array_equal(first[DEFAULT_FIELD][1], env.reset(seed=6)[0])
    for action, result in zip(actions, results, strict=True):
        observation, reward, terminated, truncated, info = env.step(action[1])
        done = terminated or truncated
        np.testing.assert_array_equal(result.next_observation[DEFAULT_FIELD][1], observation)
        assert (result.reward[1], result.terminated[1], result.done[1]) == (reward, terminated, done)
        np.testing.assert_equal(result.success[1], float(info["is_success"]))
        np.testing.assert_array_equal(
            result.observation[DEFAULT_FIELD][1], env.reset()[0] if done else observation
        )
        done_flags.add((terminated, truncated))
    assert done_flags >= {(True, False), (False, True)}


def test_inactive_env_not_stepped(user_ref):
    envs = SyncVectorEnv(resolve_env(user_ref("Walk"), {"stride": 0}), 2)
    envs.reset([0, 0])
    early = envs.step(np.zeros((2, 1)), np.array([True, False]))
    late = envs.step(np.zeros((2, 1)), np.array([False, True]))
    assert early.reward[0] == late.reward[1] != 0 == early.reward[1]


def test_closes_envs_after_failed_start(user_ref, tmp_path):
    with pytest.raises(Exception, match="license taken"):
        SyncVectorEnv(resolve_env(user_ref("Faulty"), {"fault": "second", "log": tmp_path / "log"}), 2)
    assert (tmp_path / "log").read_text().split()[::2] == ["opened", "closed"]
