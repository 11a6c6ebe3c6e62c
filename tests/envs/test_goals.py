from contextlib import closing

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from tune.envs.factory import make_env
from tune.envs.goals import GoalReward, find_goal_interface_error
from tune.envs.names import resolve_env
from tune.envs.points import Detour, Puck
from tune.envs.probe import inspect_env
from tune.envs.vector.sync import SyncVectorEnv, copy_info
from tune.errors import InputError
from tune.spec.registry import ALGORITHMS, check_compatibility


class ScalarReward(Detour):
    def compute_reward(self, achieved, desired, info):
        return -float(np.linalg.norm(achieved - desired))


class InvalidBatchReward(Detour):
    def compute_reward(self, achieved, desired, info):
        return -np.linalg.norm(achieved - desired) * np.ones(achieved.shape[:-1])


class ReadsInfo(gymnasium.Wrapper):
    def compute_reward(self, achieved, desired, info):
        return -float(np.linalg.norm(achieved - desired)) - info["effort"]

    def step(self, action):
        observation, _, terminated, truncated, _ = self.env.step(action)
        info = {"effort": abs(action).sum()}
        return (
            observation,
            self.compute_reward(observation["achieved_goal"], observation["desired_goal"], info),
            terminated,
            truncated,
            info,
        )


@pytest.mark.parametrize(
    ("env", "expected", "needs_info"),
    [
        (Detour(), [-1, 0], False),
        (ScalarReward(), [-0.5, 0], False),
        (InvalidBatchReward(), [-0.5, 0], False),
        (ReadsInfo(Detour()), [-1.5, -2], True),
    ],
)
def test_goal_reward(env, expected, needs_info):
    reward, infos = GoalReward(env), np.array([{"effort": 1}, {"effort": 2}])
    assert reward(np.float32([[0.3, 0.4], [0, 0]]), np.zeros((2, 2), np.float32), infos) == pytest.approx(
        expected
    )
    assert reward.needs_info == needs_info


def make_patched_env(**attributes):
    env = gymnasium.Wrapper(Detour())
    for name, value in attributes.items():
        setattr(env, name, value)
    return env


def scale_observation(observation):
    return {name: 100 * array for name, array in observation.items()}


def make_env_with_goal(space):
    return make_patched_env(
        observation_space=spaces.Dict({**Detour().observation_space, "desired_goal": space})
    )


@pytest.mark.parametrize(
    ("env", "message"),
    [
        (gymnasium.make("Pendulum-v1"), "not a Dict"),
        (
            gymnasium.wrappers.TransformReward(Detour(), lambda r: 2 * r),
            "gave -1 for a step whose reward was -2",
        ),
        (make_patched_env(compute_reward=lambda achieved, desired: 0), "raised TypeError"),
        (
            make_patched_env(compute_reward=lambda achieved, desired, info: -1),
            "the same for a goal that was reached",
        ),
        (
            gymnasium.wrappers.TransformObservation(Detour(), scale_observation, None),
            "a wrapper changes its goals",
        ),
        (make_env_with_goal(spaces.Box(0, 1, (3,))), "differ in shape"),
        (make_env_with_goal(spaces.Box(0, 255, (8, 8, 1), np.uint8)), "images"),
    ],
)
def test_goal_interface_errors(env, message):
    assert message in find_goal_interface_error(env)


def test_info_read_only_at_goal():
    env = make_patched_env(
        compute_reward=lambda achieved, desired, info: -1 if any(achieved != desired) else info["is_success"]
    )
    assert GoalReward(env).needs_info


def test_copy_info():
    info = {"force": np.zeros(3), "frame": np.zeros((84, 84)), "name": "cube"}
    copied = copy_info(info)
    info["force"] += 1
    assert list(copied) == ["force", "name"] and not copied["force"].any()


def test_her_rejects_non_goal_env():
    with pytest.raises(
        InputError, match=r"goal environment, which it is not.*not a Dict.*These fit it: ddpg"
    ):
        check_compatibility(ALGORITHMS["her"], inspect_env(resolve_env("Pendulum")), "it")


def test_detour_and_puck_dynamics():
    detour, puck, right = Detour(), Puck(), np.float32([1, 0])
    detour.goal = puck.goal = 0.62 + 0.7j
    for height, end in ((0.3, 0.48), (0.7, 0.54)):
        detour.point = complex(0.48, height)
        assert detour.step(right)[0]["achieved_goal"] == pytest.approx([end, height])
    assert detour.step(right)[1:3] == (0, True)
    puck.point, puck.puck = 0.3 + 0.7j, 0.45 + 0.7j
    steps = [puck.step(right) for _ in range(3)]
    assert [observation["achieved_goal"][0] for observation, *_ in steps] == pytest.approx([0.48, 0.54, 0.6])
    assert [step[1] for step in steps] == [-1, -1, 0]


def test_panda_goals_and_determinism():
    spec = resolve_env("pandapush", {"max_episode_steps": 6})
    with make_env(spec) as env:
        assert find_goal_interface_error(env) is None
    actions = np.random.default_rng(0).uniform(-1, 0, (15, 1, 3)).astype(np.float32)

    def run_episodes(seed):
        with closing(SyncVectorEnv(spec, 1)) as envs:
            envs.reset([seed])
            return np.array([np.hstack([*envs.step(action).observation.values()]) for action in actions])

    first = run_episodes(1)
    assert not np.array_equal(run_episodes(2), first)
    assert np.array_equal(run_episodes(1), first)
