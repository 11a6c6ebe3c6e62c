"""Reduction of a run's evaluations to a score, and the direction of optimization."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import pairwise
from statistics import fmean
from typing import Literal

from tune.spec.environments import EnvInfo
from tune.spec.metric_names import get_detail_name
from tune.spec.options import Direction, ScoreName
from tune.spec.schedule import compute_tail_length
from tune.study.model.run_record import RunRecord

SMOOTHING_WINDOW = 2
"""Evaluations averaged into the score that a pruner compares."""

type Measure = Literal["return", "error"]


def get_measure(env_infos: Sequence[EnvInfo]) -> Measure:
    """The quantity that an evaluation measures. It is the same in all of a study's environments."""
    return env_infos[0].measure if env_infos else "return"


@dataclass(frozen=True)
class Scoring:
    name: ScoreName = "final"
    direction: Direction = "maximize"

    @property
    def lower_is_better(self) -> bool:
        return self.direction == "minimize"

    @property
    def detail_name(self) -> str | None:
        """The detail that is scored, or `None` if the return is."""
        return get_detail_name(self.name)

    def to_signed_score(self, score: float) -> float:
        """Converts `score` so that higher is better. All comparisons of scores use this."""
        return -score if self.lower_is_better else score

    def get_series(self, run: RunRecord) -> list[float]:
        if name := self.detail_name:
            return [details[name] for details in run.details]
        return [value for _, value in run.curve]

    def compute_area(self, run: RunRecord) -> float:
        """The mean over the run, with each evaluation weighted by the steps since the previous one."""
        spans = [after - before for before, after in pairwise([0, *(step for step, _ in run.curve)])]
        return fmean(self.get_series(run), spans if run.last_step else None)

    def get_tail(self, run: RunRecord) -> list[float]:
        """The evaluations from which the run's score comes."""
        if self.name == "auc":
            return [self.compute_area(run)]
        return self.get_series(run)[-get_tail_length(run) :]

    def compute_selection_score(self, run: RunRecord) -> float:
        """The mean of the last evaluations, which lags slightly but has much less variance than one."""
        return fmean(self.get_tail(run))

    def compute_final_score(self, run: RunRecord) -> float:
        """The final policy's score. The final check reduces variance by averaging over seeds instead."""
        return self.get_tail(run)[-1]


def get_tail_length(run: RunRecord) -> int:
    return compute_tail_length(len(run.curve))


def smooth_series(series: Sequence[float]) -> list[float]:
    return [fmean(series[max(0, end - SMOOTHING_WINDOW) : end]) for end in range(1, len(series) + 1)]


def get_latest_smoothed(series: Sequence[float]) -> float:
    return fmean(series[-SMOOTHING_WINDOW:])
