"""An estimate of the final score of every stopped trial, on the scale of the complete ones."""

from bisect import bisect_left
from functools import cache
from statistics import fmean

import numpy as np

from tune.study.model.feasibility import compute_violation, get_search_evaluations
from tune.study.model.history import History
from tune.study.model.run_record import RunRecord
from tune.study.model.scoring import SMOOTHING_WINDOW

FLOOR_QUANTILE = 0.05
"""Scores below this quantile are raised to it, so that one outlier does not flatten all the others."""
MAX_REFERENCE_TRIALS = 200
_PROGRESS_DIGITS = 2


def project_scores(history: History) -> dict[int, float]:
    """By trial, for all that are not active: the signed score that it had or would probably have reached.

    A pruned or paused trial is compared with the complete trials at the step where it stopped: it gets the
    same fraction of their final gain over the floor as it had of their gain by then. A trial that failed
    gets the floor, and so does a complete one that violates a constraint which others meet.
    """
    scoring, constraints = history.spec.scoring, history.spec.constraints
    complete, usual_steps = history.get_complete_trials(), history.get_usual_steps()
    if not complete:
        return {}

    def get_score_at(run: RunRecord, progress: float) -> float:
        step = progress * history.get_length(run, usual_steps)
        end = min(bisect_left(run.curve, step, key=lambda point: point[0]) + 1, len(run.curve))
        return scoring.to_signed_score(fmean(scoring.get_series(run)[max(0, end - SMOOTHING_WINDOW) : end]))

    scores = {run.trial: scoring.to_signed_score(run.score or 0) for run in complete}
    references = complete[:: 1 + len(complete) // MAX_REFERENCE_TRIALS]
    final_mean = fmean(scores[run.trial] for run in references)
    get_mean_at = cache(lambda progress: fmean(get_score_at(run, progress) for run in references))
    stopped = [run for run in history.trials.values() if run.status in ("pruned", "paused") and run.details]
    latest = {
        run.trial: scoring.to_signed_score(fmean(scoring.get_series(run)[-SMOOTHING_WINDOW:]))
        for run in stopped
    }
    floor = float(np.quantile([*scores.values(), *latest.values()], FLOOR_QUANTILE, method="lower"))
    for run in stopped:
        progress = run.last_step / (history.get_length(run, usual_steps) or run.last_step or 1)
        gain = get_mean_at(round(progress, _PROGRESS_DIGITS) - 10**-_PROGRESS_DIGITS) - floor
        fraction = min((latest[run.trial] - floor) / gain, 1) if gain > 0 else 0
        scores[run.trial] = max(latest[run.trial], floor + fraction * (final_mean - floor))
    infeasible = [
        run
        for run in complete
        if constraints and compute_violation(constraints, get_search_evaluations([run]))
    ]
    rejected = [run for run in history.trials.values() if run.failed]
    rejected += infeasible if len(infeasible) < len(complete) else []
    if rejected and floor >= final_mean:  # All the trials with a score tie, so the floor must lie below them.
        floor = min(scoring.to_signed_score(history.get_worst_score()), floor)
    return {trial: max(score, floor) for trial, score in scores.items()} | {
        run.trial: floor for run in rejected
    }
