"""Environments and wrappers as a user might write them."""

import os
import signal
import time
from pathlib import Path

import gymnasium
import numpy as np
from gymnasium import spaces


class Walk(gymnasium.Env):
    """A noisy walk that ends at the edge. It reuses one array for all its observations."""

    def __init__(self, stride=1.0):
        self.observation_space = spaces.Box(-np.inf, np.inf, (2,))
        self.action_space = spaces.Box(-1, 1, (1,))
        self.stride, self.observation = stride, np.zeros(2, np.float32)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation[:] = self.np_random.uniform(-1, 1), 0
        return self.observation, {}

    def step(self, action):
        self.observation += self.stride * action[0] + self.np_random.normal(), 1
        position = float(self.observation[0])
        return self.observation, -abs(position), abs(position) > 3, False, {"is_success": position > 0}


def make_limited_walk(**kwargs):
    return Doubled(gymnasium.wrappers.TimeLimit(Walk(**kwargs), 7))


class CartPole(Walk):
    """Shares its name with a stock environment."""


class CustomLimit(Walk):
    def __init__(self, max_episode_steps=3):
        super().__init__()
        self.limit = max_episode_steps


class Doubled(gymnasium.RewardWrapper):
    def __init__(self, env, factor=2.0):
        super().__init__(env)
        self.factor = factor

    def reward(self, reward):
        return self.factor * reward


def wrap_without_return(env):
    Doubled(env)


def make_non_env():
    return "maze"


class Scripted(gymnasium.Env):
    """Takes its spaces and the results of `reset` and `step` as arguments."""

    def __init__(self, observation_space=None, action_space=None, reset_result=None, step_result=None):
        self.observation_space = spaces.Box(-1, 1, (2,)) if observation_space is None else observation_space
        self.action_space = spaces.Discrete(2) if action_space is None else action_space
        self.reset_result, self.step_result = reset_result, step_result

    def reset(self, *, seed=None, options=None):
        return (self.observation_space.sample(), {}) if self.reset_result is None else self.reset_result

    def step(self, action):
        assert action in self.action_space
        return self.step_result or (self.observation_space.sample(), 0, False, False, {})


class Seedless(Walk):
    def reset(self):
        return self.observation


class Noisy(Walk):
    def __init__(self):
        super().__init__()
        os.write(1, b"simulator 1.0\n")
        os.write(2, b"no display\n")
        gymnasium.logger.warn("deprecated")


class SimulatorError(Exception):
    """Cannot be unpickled."""

    def __init__(self, part, fault):
        super().__init__(f"{part} {fault}")


class Faulty(Walk):
    def __init__(self, fault=None, log=None):
        super().__init__()
        self.fault, self.log = fault, log
        if fault == "second" and Path(log).exists():
            raise SimulatorError("license", "taken")
        self.log_event("opened")

    def log_event(self, event):
        if self.log:
            with Path(self.log).open("a") as file:
                file.write(f"{event} {os.getpid()}\n")

    def step(self, action):
        if self.fault == "raise":
            raise SimulatorError("joint", "snapped")
        if self.fault == "die":
            os.kill(os.getpid(), signal.SIGKILL)
        if self.fault == "hang":
            self.log_event("hanging")
            time.sleep(60)
        return super().step(action)

    def close(self):
        self.log_event("closed")


gymnasium.register("UserWalk-v1", Walk, max_episode_steps=9, kwargs={"stride": 0.5})
