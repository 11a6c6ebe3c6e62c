"""The number of episodes in each evaluation on a host environment."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tune.spec.schedule import EvaluationSpec, compute_tail_length, get_evaluation_steps

MAX_EVAL_ENVS = 10
"""Further episodes run in additional rounds, because each simulator instance uses memory."""
MIN_EPISODES, MAX_EPISODES = 2, 50
"""Bounds on the regular episodes of an evaluation when `eval_episodes` is None."""
EVALUATION_COST_FRACTION = 1 / 6
"""Evaluation steps per training step. It keeps evaluation under 15% of a run's time."""
MIN_STUDY_STEPS, MAX_STUDY_FRACTION = 20_000, 3 / 4
"""A study's short run evaluates for this many steps, up to this fraction of its training steps."""
MAX_FINAL_EPISODES = 100
FINAL_RELATIVE_ERROR = 0.01
"""The standard error, relative to the mean return, below which a held-out run adds no episodes."""


def compute_standard_error(returns: Sequence[float]) -> float:
    """Returns the standard error of the mean of at least two `returns`."""
    return float(np.std(returns, ddof=1, dtype=np.float64)) / math.sqrt(len(returns))


class EpisodeLimits(NamedTuple):
    """One evaluation runs its regular episodes, then extra ones while their mean is imprecise."""

    regular_episodes: int
    regular_steps: float
    max_episodes: int
    max_steps: float = 0

    def needs_round(self, returns: Sequence[float], steps_after_round: float) -> bool:
        """Whether to run another round, after which about `steps_after_round` steps would be spent."""
        if len(returns) < self.regular_episodes and steps_after_round <= self.regular_steps:
            return True
        if len(returns) >= self.max_episodes or steps_after_round > self.max_steps:
            return False
        return compute_standard_error(returns) > FINAL_RELATIVE_ERROR * abs(float(np.mean(returns)))


class EpisodeBudget:
    """Divides the evaluation steps of a run of `steps` among its evaluations."""

    def __init__(self, steps: int, horizon: int | None, episodes: int | None, spec: EvaluationSpec) -> None:
        """`horizon` is the time limit. `episodes`, if given, is the exact count in each evaluation."""
        self._horizon, self._evaluation_count = horizon, len(get_evaluation_steps(steps, spec.count))
        self._favors_final_policy = spec.budget == "final" and not episodes
        self._total_steps = EVALUATION_COST_FRACTION * steps
        if spec.budget:
            self._total_steps = max(self._total_steps, min(MIN_STUDY_STEPS, MAX_STUDY_FRACTION * steps))
        steps_each = self._total_steps / spec.count
        if episodes or horizon:
            count = episodes or int(np.clip(steps_each // (horizon or 1), MIN_EPISODES, MAX_EPISODES))
            self.env_count = math.ceil(count / math.ceil(count / MAX_EVAL_ENVS))
            self._regular_limits = EpisodeLimits(count, math.inf, count)
        else:  # Episode lengths are unknown, so rounds run until the steps are spent.
            self.env_count = MIN_EPISODES
            self._regular_limits = EpisodeLimits(MAX_EPISODES, steps_each, MAX_EPISODES)

    def get_limits(self, index: int) -> EpisodeLimits:
        """Returns the limits of evaluation `index`."""
        if not self._favors_final_policy:
            return self._regular_limits
        # The last evaluation is the score. The rest of the tail bounds its variance, so needs episodes too.
        tail_length = compute_tail_length(self._evaluation_count)
        early_count, early_episodes = self._evaluation_count - tail_length, math.ceil(self.env_count / 4)
        if index < early_count:
            return EpisodeLimits(early_episodes, math.inf, early_episodes)
        tail_steps = self._total_steps - early_count * early_episodes * (self._horizon or 0)
        weight = 2 if index == self._evaluation_count - 1 else 1
        max_steps = tail_steps * weight / (tail_length + 1)
        return self._regular_limits._replace(max_episodes=MAX_FINAL_EPISODES, max_steps=max_steps)
