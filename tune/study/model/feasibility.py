"""Measures runs against a study's constraints."""

from collections.abc import Iterable, Mapping, Sequence
from statistics import fmean

from tune.spec.constraints import Constraint
from tune.study.model.run_record import RunRecord
from tune.study.model.scoring import get_tail_length

MIN_HELD_OUT_RUNS = 3
"""From this many held-out runs on, they decide whether a trial meets the constraints."""

type Evaluations = Sequence[Mapping[str, float]]


def get_search_evaluations(runs: Iterable[RunRecord]) -> Evaluations:
    """The details of the evaluations from which the scores of `runs` come."""
    return [details for run in runs if not run.failed for details in run.details[-get_tail_length(run) :]]


def get_final_evaluations(runs: Iterable[RunRecord]) -> Evaluations:
    """The details of the final policies of `runs`."""
    return [run.details[-1] for run in runs if not run.failed]


def average_metric(constraint: Constraint, evaluations: Evaluations) -> float | None:
    values = [value for details in evaluations if (value := constraint.find_value(details)) is not None]
    return fmean(values) if values else None


def compute_violation(constraints: Iterable[Constraint], evaluations: Evaluations) -> float:
    """The sum of the relative violations by the means over `evaluations`. It is 0 if all are met."""
    return sum(each.compute_violation(average_metric(each, evaluations)) for each in constraints)
