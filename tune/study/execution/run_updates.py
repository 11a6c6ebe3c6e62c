"""Applies a worker's events to a run's record."""

import math

from tune.study.model.run_record import RunRecord, Status
from tune.study.model.scoring import Scoring
from tune.workers.protocol import JobResult, Report

DIVERGENCE_THRESHOLD = 1e100
"""A score of this size counts as infinite, since the statistics of larger ones overflow."""


def is_diverged(score: float) -> bool:
    return not abs(score) < DIVERGENCE_THRESHOLD


def record_report(run: RunRecord, report: Report) -> bool:
    """False if the run has diverged."""
    step, value, details = report.evaluation
    run.seconds, run.cpu_seconds = report.seconds, report.cpu_seconds
    non_finite = {name: step for name, item in details.items() if not math.isfinite(item)}
    run.non_finite_steps = non_finite | run.non_finite_steps
    if is_diverged(value):
        value_text = f"{value:.3g}" if math.isfinite(value) else "not a finite number"
        run.reason = f"Its score was {value_text} at step {step:,}"
        return False
    if not run.curve:
        run.first_seconds, run.first_cpu_seconds = report.seconds, report.cpu_seconds
    run.curve.append((step, value))
    run.details.append({name: item for name, item in details.items() if name not in non_finite})
    return True


def record_job_result(
    run: RunRecord, result: JobResult, stop_status: Status | None, scoring: Scoring
) -> None:
    """`stop_status` is the status for which the coordinator stopped the run, if it did."""
    run.seconds, run.cpu_seconds = max(run.seconds, result.seconds), max(run.cpu_seconds, result.cpu_seconds)
    if stop_status:
        run.status = stop_status
    elif result.error or not run.curve:
        run.status, run.traceback = "crashed", result.traceback
        run.reason = result.error or "The algorithm ended without yielding a score"
    else:
        run.status = "complete"
        run.score, run.area = scoring.compute_selection_score(run), scoring.compute_area(run)
