"""Goal-conditioned probe environments, whose optimal policies are known."""

import gymnasium
import numpy as np
from gymnasium import spaces

from tests.utils.probe_envs import AnySpaces, ProbeEnv

GOAL_SPACE = spaces.Box(-np.inf, np.inf, (1,))


def make_observation_space(observation):
    return spaces.Dict(observation=observation, achieved_goal=GOAL_SPACE, desired_goal=GOAL_SPACE)


def make_observation(observation, achieved, desired):
    return {
        "observation": observation,
        "achieved_goal": np.float32([achieved]),
        "desired_goal": np.float32([desired]),
    }


class GoalWrapper(gymnasium.Wrapper):
    """Adds a 1-D goal, with `penalty` per step away from it. The original reward is in `info`."""

    def __init__(self, env, penalty):
        super().__init__(env)
        self.observation_space, self.penalty = make_observation_space(env.observation_space), penalty

    def compute_reward(self, achieved, desired, info):
        return info["base_reward"] - self.penalty * float(abs(achieved[0] - desired[0]) > 0.5)

    def reset(self, **options):
        observation, info = self.env.reset(**options)
        self.position, self.goal = self.np_random.normal(size=2) * self.penalty
        return make_observation(observation, self.position, self.goal), info

    def step(self, action):
        observation, reward, terminated, truncated, _ = self.env.step(action)
        self.position += self.penalty * np.sin(np.sum(action))
        observation, info = make_observation(observation, self.position, self.goal), {"base_reward": reward}
        reward = self.compute_reward(observation["achieved_goal"], observation["desired_goal"], info)
        return observation, reward, terminated, truncated, info


def any_spaces(**kwargs):
    return GoalWrapper(AnySpaces(**kwargs), penalty=1)


def make_probe_env(**kwargs):
    return GoalWrapper(ProbeEnv(**kwargs), penalty=0)


class UnreachableGoalEnv(gymnasium.Env):
    """The action is the achieved goal. Desired goals are reachable only with `evaluation`: it needs HER."""

    observation_space = make_observation_space(spaces.Discrete(5))

    def __init__(self, continuous=True, evaluation=False):
        self.action_space = spaces.Box(-1, 1, (1,)) if continuous else spaces.Discrete(3, start=-1)
        self.evaluation = evaluation

    def compute_reward(self, achieved, desired, info):
        return -1.0 * (abs(achieved - desired)[..., 0] > 0.45)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.episode_step = 0
        return self.observe(0), {}

    def observe(self, achieved):
        return make_observation(0, achieved, [-0.9, 0, 0.9][self.episode_step % 3] if self.evaluation else 2)

    def step(self, action):
        outcome = self.observe(np.ravel(action)[0])
        self.episode_step += 1
        reward = self.compute_reward(outcome["achieved_goal"], outcome["desired_goal"], {})
        return self.observe(np.ravel(action)[0]), float(reward), False, self.episode_step == 3, {}
