"""Scores a final policy. Both sides play the same episodes of the stock Gymnasium environment."""

import statistics
from collections.abc import Callable
from typing import Any

import gymnasium
import pybullet_envs_gymnasium  # noqa: F401
from races import Race


def compute_mean_return(race: Race, policy: Callable[[Any], Any], seed: int) -> float:
    returns = []
    with gymnasium.make(race.env) as env:
        for episode in range(race.episodes):
            observation, _ = env.reset(seed=seed * 1000 + episode)
            total, done = 0.0, False
            while not done:
                observation, reward, terminated, truncated, _ = env.step(policy(observation))
                total, done = total + float(reward), terminated or truncated
            returns.append(total)
    return round(statistics.fmean(returns), 2)
