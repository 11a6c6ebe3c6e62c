"""When a run is evaluated, and on which episodes. No hyperparameter affects it, so trials are comparable."""

import math
from bisect import bisect_right
from typing import Literal

from pydantic import BaseModel, ConfigDict

EVALUATION_COUNT = 10
TAIL_LENGTH = 3
"""Evaluations averaged into a trial's score."""

type EvalPolicy = Literal["deterministic", "stochastic"]
type EvalBudget = Literal["curve", "final"]


def get_evaluation_steps(steps: int, count: int = EVALUATION_COUNT) -> list[int]:
    """Returns up to `count` evenly spaced steps, the last of which is `steps`."""
    return sorted({-(-steps * k // count) for k in range(1, count + 1)})


def compute_tail_length(evaluation_count: int) -> int:
    """The last few evaluations count toward a score, and at most the last third of a short curve."""
    return min(TAIL_LENGTH, math.ceil(evaluation_count / 3))


class EvaluationSpec(BaseModel):
    """How a run is evaluated. Policies and checkpoints store it, and older files get the defaults."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    count: int = EVALUATION_COUNT
    policy: EvalPolicy = "deterministic"
    seed: int | None = None
    """Seeds the episodes in place of the training seed, so that runs can share them."""
    budget: EvalBudget | None = None
    """Where a study's run spends its host episodes: evenly along the `curve`, or on the `final` policy.

    `None`, for a run outside a study or in one of format 1, spends fewer steps evenly.
    """

    @property
    def is_indexed(self) -> bool:
        """Whether episodes depend on an evaluation's index, rather than on the exact training step."""
        return self.seed is not None or self.budget is not None

    def get_index(self, step: int, steps: int) -> int:
        """Returns the index of the last evaluation at or before `step`, in a run of `steps`."""
        return max(0, bisect_right(get_evaluation_steps(steps, self.count), step) - 1)
