"""Environments that use class state, global generators or unusual bounds."""

import os
import random

import gymnasium
import numpy as np
from gymnasium import spaces


class Counter(gymnasium.Env):
    observation_space = spaces.Box(0, 9, (1,))
    action_space = spaces.Discrete(2)

    def get_state(self):
        return self

    def get_reward(self):
        return 1.0

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.get_state().count = 0
        return np.float32([0]), {}

    def step(self, action):
        state = self.get_state()
        state.count += 1
        done = state.count >= 6
        return np.float32([state.count]), self.get_reward(), done, False, {"success": True} if done else {}


class Unseeded(Counter):
    def get_reward(self):
        return float(int.from_bytes(os.urandom(4)))


class SharedCounter(Unseeded):
    def get_state(self):
        return SharedCounter


class Exclusive(Counter):
    was_built = False

    def __init__(self):
        assert not Exclusive.was_built
        Exclusive.was_built = True


class GlobalNoise(Counter):
    def get_reward(self):
        return random.random() + np.random.normal()


class SilentFailure(Counter):
    def __init__(self):
        assert self.action_space.n == 3


def make_normalized():
    return gymnasium.wrappers.NormalizeReward(Counter())
