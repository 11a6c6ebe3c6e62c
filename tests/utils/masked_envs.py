"""Environments that raise on any action that their action mask or their action space forbids."""

import gymnasium
import numpy as np
from gymnasium import spaces

from tests.utils.goal_envs import GoalWrapper
from tune.envs.names import resolve_env

ACTION_SPACES = {
    "discrete": lambda: spaces.Discrete(5, start=-2),
    "multi": lambda: spaces.MultiDiscrete([4, 2, 3], start=[1, 0, -1]),
    "binary": lambda: spaces.MultiBinary(3),
    "mixed": lambda: spaces.Dict(
        gear=spaces.Discrete(3, start=1),
        pedals=spaces.Tuple((spaces.Box(2, 5, (2,)), spaces.MultiDiscrete([2, 4]))),
    ),
}


def list_discrete_entries(space, action):
    """Returns (index, number of values) for each discrete entry of `action`."""
    match space:
        case spaces.Dict():
            return [entry for key in space for entry in list_discrete_entries(space[key], action[key])]
        case spaces.Tuple():
            return [
                entry for pair in zip(space, action, strict=True) for entry in list_discrete_entries(*pair)
            ]
        case spaces.Discrete():
            return [(action - space.start, space.n)]
        case spaces.MultiDiscrete():
            return list(zip(action - space.start, space.nvec, strict=True))
        case spaces.MultiBinary():
            return [(bit, 2) for bit in action]
    return []


class GuardEnv(gymnasium.Env):
    """Has a random mask that the observation does not reveal, and an empty one after the last step."""

    def __init__(self, actions="discrete", source="method", terminates=True, empty_step=6):
        self.action_space, self.source = ACTION_SPACES[actions](), source
        self.terminates, self.empty_step = terminates, empty_step
        self.counts = [
            count for _, count in list_discrete_entries(self.action_space, self.action_space.sample())
        ]
        self.observation_space = spaces.Box(0, 6, (1,))
        if source == "observation":
            mask_space = spaces.MultiBinary(int(sum(self.counts)))
            self.observation_space = spaces.Dict(time=self.observation_space, action_mask=mask_space)
        if source == "method":
            self.action_masks = lambda: np.concatenate(self.masks)

    def observe(self):
        self.masks = [
            self.np_random.permutation(count) < self.np_random.integers(1, 3) for count in self.counts
        ]
        self.masks[-1] &= self.step_count not in (self.empty_step, 6)
        observation, mask = np.float32([self.step_count]), np.concatenate(self.masks).astype(np.int8)
        if self.source == "observation":
            return {"time": observation, "action_mask": mask}, {}
        return observation, {"action_mask": mask} if self.source == "info" else {}

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.step_count = 0
        return self.observe()

    def step(self, action):
        indices = [index for index, _ in list_discrete_entries(self.action_space, action)]
        if action not in self.action_space or not all(map(np.take, self.masks, indices, strict=True)):
            raise RuntimeError(f"invalid action {action} for the masks {self.masks}")
        self.step_count += 1
        (observation, info), done = self.observe(), self.step_count == 6
        return observation, float(sum(indices)), done and self.terminates, done and not self.terminates, info


def make_goal_env():
    return GoalWrapper(GuardEnv(), penalty=1)


def resolve_guard_env(**kwargs):
    return resolve_env(f"{__file__}:GuardEnv", kwargs)
