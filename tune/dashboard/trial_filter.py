"""The user's metrics, and the selection of trials by algorithm, feasibility and metric."""

from dataclasses import dataclass

from tune.spec.constraints import Constraint
from tune.study.model.feasibility import average_metric, get_search_evaluations
from tune.study.model.history import History
from tune.study.model.run_record import RunRecord

METRIC_PREFIX = "info:"
MAX_METRICS = 8


def list_metrics(history: History) -> list[str]:
    """The names of the user's metrics without their prefix, the constrained ones first."""
    keys = dict.fromkeys(key for run in history.get_complete_trials() for key in run.details[-1])
    names = [key.removeprefix(METRIC_PREFIX) for key in keys if key.startswith(METRIC_PREFIX)]
    return list(dict.fromkeys([*(each.name for each in history.spec.constraints), *names]))[:MAX_METRICS]


def measure_metric(name: str, run: RunRecord) -> float | None:
    """The mean of the metric `name` over the evaluations from which the score of `run` comes."""
    return average_metric(Constraint(name, is_lower_bound=True, bound=0), get_search_evaluations([run]))


@dataclass(frozen=True)
class TrialFilter:
    """The fields of the filter form. An empty one selects every trial."""

    algorithm: str = ""
    constraints: str = ""
    """`met` or `violated`."""
    bound: str = ""
    """A bound on a metric, such as `fill_rate>=0.9`."""

    def __bool__(self) -> bool:
        return bool(self.algorithm or self.constraints or self.bound)

    def parse_bound(self) -> Constraint | None:
        """`None` if `bound` is empty or invalid."""
        try:
            return Constraint.parse(METRIC_PREFIX + self.bound.strip().removeprefix(METRIC_PREFIX))
        except ValueError:
            return None

    def select_trials(self, history: History) -> list[RunRecord]:
        """The trials of `history` that pass. An invalid `bound` is ignored."""
        runs = list(history.trials.values())
        if self.algorithm:
            runs = [run for run in runs if history.get_algorithm(run) == self.algorithm]
        if self.constraints:
            runs = [run for run in runs if describe_feasibility(history, run) == self.constraints]
        if bound := self.parse_bound():
            runs = [run for run in runs if bound.is_met(measure_metric(bound.name, run))]
        return runs


def describe_feasibility(history: History, run: RunRecord) -> str:
    """`met` or `violated`; empty for a trial that failed or has no stored metrics yet."""
    if run.failed or not run.details:
        return ""
    return "met" if history.is_feasible(run) else "violated"
