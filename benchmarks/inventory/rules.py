"""Order-up-to rules, tuned by a grid search."""

from typing import NamedTuple

import numpy as np
from common import play_episodes


class Rule(NamedTuple):
    """If stock plus pipeline is below `reorder_point`, orders the valid size that best restores `level`."""

    order_sizes: np.ndarray
    reorder_point: float
    level: float

    def __call__(self, observation, mask):
        position = observation["stock"].sum() + observation["pipeline"].sum()
        quantity = self.level - position if position < self.reorder_point else 0
        return int(np.where(mask, abs(self.order_sizes - quantity), np.inf).argmin())


def tune_rules(env, min_fill_rate, grid_size, episode_count):
    """Returns the best order-up-to rule and the best (s, S) rule, by name.

    The best has the highest profit among those that reach `min_fill_rate`, or else the highest fill rate.
    """
    levels = np.linspace(0, env.observation_space["stock"].high.item(), grid_size + 1)[1:]
    ranks = {}
    for index, level in enumerate(levels):
        for reorder_point in levels[: index + 1]:
            rule = Rule(env.ORDER_SIZES, reorder_point, level)
            profit, fill_rate = play_episodes(env, rule, 0, episode_count).mean(0)
            ranks[reorder_point, level] = min(fill_rate, min_fill_rate), profit
    level = max(levels, key=lambda level: ranks[level, level])
    pair = max(ranks, key=ranks.get)
    return {
        f"Order-up-to, S={level:g}": Rule(env.ORDER_SIZES, level, level),
        "(s, S) = ({:g}, {:g})".format(*pair): Rule(env.ORDER_SIZES, *pair),
    }
