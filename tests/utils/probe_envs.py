"""Probe environments, whose optimal policies are known."""

import gymnasium
import numpy as np
from gymnasium import spaces

GOOD, BAD, TRUNCATION, TERMINATION, DELAY = range(5)
PROBES = {"truncation": TRUNCATION, "termination": TERMINATION, "delay": DELAY}

ACTION_SPACES = {
    "Box": lambda: spaces.Box(np.float32([[2, -30], [-1, 0]]), np.float32([[3, -10], [5, 0.01]])),
    "Discrete": lambda: spaces.Discrete(3, start=-1),
    "MultiDiscrete": lambda: spaces.MultiDiscrete([2, 3], start=[1, -2]),
    "MultiBinary": lambda: spaces.MultiBinary(3),
    "Mixed": lambda: spaces.Dict(gear=spaces.Discrete(3, start=1), steering=spaces.Box(-2, 1, (2,))),
    "probe Box": lambda: spaces.Box(4, 6, (1,)),
    "probe Discrete": lambda: spaces.Discrete(2),
}
OBSERVATION_SPACES = {
    "vector": lambda: spaces.Box(-1, 1, (2, 3), np.float64),
    "Discrete": lambda: spaces.Discrete(5, start=2),
    "image": lambda: spaces.Box(0, 255, (3, 9, 8), np.uint8),
    "Dict": lambda: spaces.Dict(
        camera=spaces.Box(0, 255, (8, 8, 1), np.uint8), gear=spaces.Discrete(3), speed=spaces.Box(-1, 1, (2,))
    ),
}


class ProbeEnv(gymnasium.Env):
    """Episodes start in any of five states. GOOD terminates with +1 and BAD with -1. The others are probes.

    Probe        Optimal action: next state, reward   Other action
    truncation   truncated in GOOD, 0                 truncated in BAD, 0.3
    termination  terminated in BAD, 0.5               terminated in GOOD, 0
    delay        GOOD, 0                              BAD, 0.3

    With `evaluation`, one episode visits all three probes, and each digit of its return is 1 for a pass.
    """

    observation_space = spaces.Discrete(5)

    def __init__(self, continuous, evaluation=False):
        self.action_space = spaces.Box(4, 6, (1,)) if continuous else spaces.Discrete(2)
        self.threshold, self.evaluation = 5 if continuous else 0.5, evaluation

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state = TRUNCATION if self.evaluation else int(self.np_random.integers(5))
        return self.state, {}

    def step(self, action):
        state = self.state
        is_optimal = (np.ravel(action)[0] > self.threshold) == (state != TERMINATION)
        if self.evaluation:
            self.state = min(state + 1, DELAY)
            return self.state, is_optimal * 10.0 ** (DELAY - state), state == DELAY, False, {}
        if state in (GOOD, BAD):
            return state, 1.0 if state == GOOD else -1.0, True, False, {}
        if state == TERMINATION:
            return BAD if is_optimal else GOOD, 0.5 * is_optimal, True, False, {}
        self.state = GOOD if is_optimal else BAD
        return self.state, 0.0 if is_optimal else 0.3, False, state == TRUNCATION, {}


class AnySpaces(gymnasium.Env):
    """Rejects invalid actions. Its reward depends on the action, and episodes terminate or are truncated."""

    def __init__(self, actions, observations="vector"):
        self.action_space = ACTION_SPACES[actions]()
        self.observation_space = OBSERVATION_SPACES[observations]()

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(int(self.np_random.integers(2**31)))
        self.episode_step = 0
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        self.episode_step += 1
        parts = action.values() if isinstance(action, dict) else [action]
        reward = float(np.sin(sum(map(np.sum, parts)) + self.episode_step))
        return (
            self.observation_space.sample(),
            reward,
            self.np_random.random() < 0.1,
            self.episode_step >= 12,
            {},
        )


class ConstantRewardEnv(gymnasium.Env):
    """Returns a constant `reward`. Episodes last `length` steps, or never end if `length` is None."""

    def __init__(self, continuous=True, length=None, terminates=False, reward=1.0, probe_observations=False):
        # With `ProbeEnv`'s observation space, runs on the two environments share their compiled programs.
        self.observation_space = ProbeEnv.observation_space if probe_observations else spaces.Box(-1, 1, (1,))
        self.observation = np.int64(0) if probe_observations else np.zeros(1, np.float32)
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(2)
        self.length, self.terminates, self.reward = length, terminates, reward

    def reset(self, *, seed=None, options=None):
        self.episode_step = 0
        return self.observation.copy(), {}

    def step(self, action):
        self.episode_step += 1
        done = self.episode_step == self.length
        terminated, truncated = done and self.terminates, done and not self.terminates
        return self.observation.copy(), self.reward, terminated, truncated, {"is_success": self.terminates}
