"""Diagnostics of a study: hyperparameter importance, ranges to widen, ties and compute."""

import math
from dataclasses import dataclass
from statistics import fmean, stdev
from typing import Literal

from tune.errors import InputError
from tune.spec.registry import ALGORITHMS
from tune.spec.search_space.dimensions import Range
from tune.spec.search_space.fields import ConfigFields, UntypedFields
from tune.study.analysis.confirmation import get_confirmation_runs
from tune.study.analysis.effects import Effect, estimate_effects
from tune.study.analysis.importance import compute_importances
from tune.study.model.history import History
from tune.study.model.run_record import RunRecord
from tune.study.model.task import TrainingTask

EDGE_FRACTION = 0.05
"""A value within this fraction of the range from a bound is at the edge."""
RELIABLE_TRIAL_COUNT = 30
"""From this many trials on, finding no important hyperparameter is evidence against widening any range."""
CHEAPER_COST_RATIO = 0.8
"""A cheaper configuration is reported if it takes at most this fraction of the winner's CPU time."""


@dataclass(frozen=True)
class Edge:
    name: str
    value: float
    side: Literal["low", "high"]


@dataclass(frozen=True)
class Ties:
    score: float
    trials: int
    limit: Literal["ceiling", "floor"] = "ceiling"
    """The probable cause of the tie."""
    learned: bool = True
    """False if it is also the worst evaluation in the study."""


@dataclass(frozen=True)
class Cheapest:
    trial: int
    score: float
    cpu_seconds: float
    winner_cpu_seconds: float


@dataclass(frozen=True)
class Compute:
    search_cpu_seconds: float
    check_cpu_seconds: float
    saved_cpu_seconds: float
    """The CPU time that the pruned trials would have needed to finish, each at its own speed."""
    search_full_runs: float


@dataclass(frozen=True)
class Insights:
    importances: dict[str, float]
    effects: list[Effect]
    edges: list[Edge]
    ties: Ties | None
    cheapest: Cheapest | None
    compute: Compute
    capped: float
    """The fraction of the winner's evaluation episodes that reached the step cap."""


def find_insights(history: History) -> Insights:
    winner, importances = history.get_winner(), compute_importances(history)
    edges = _find_edges(history, winner) if winner else []
    if importances or len(history.trials) >= RELIABLE_TRIAL_COUNT:
        edges = [edge for edge in edges if importances.get(edge.name)]
    return Insights(
        importances=importances,
        effects=estimate_effects(history, importances),
        edges=edges,
        ties=_find_ties(history),
        cheapest=_find_cheapest(history, winner) if winner else None,
        compute=_summarize_compute(history),
        capped=fmean(details.get("capped", 0.0) for details in winner.details) if winner else 0.0,
    )


def _find_edges(history: History, winner: RunRecord) -> list[Edge]:
    edges = []
    for name, value in (history.spec.find_point(winner.params) or {}).items():
        dimension = history.spec.space.searched[name]
        if not isinstance(dimension, Range):
            continue
        # Both values of a two-value range are at an edge, which is uninformative.
        if dimension.high - dimension.low <= (dimension.spacing or 0):
            continue
        position = dimension.to_unit(value)
        edge = Edge(name, value, "low" if position < 0.5 else "high")
        if not EDGE_FRACTION < position < 1 - EDGE_FRACTION and _can_widen(
            history.spec.task, dimension, edge
        ):
            edges.append(edge)
    return edges


def _can_widen(task: TrainingTask, dimension: Range, edge: Edge) -> bool:
    """False if the range already ends at the limit that a built-in algorithm accepts."""
    bound, direction = (dimension.low, -1) if edge.side == "low" else (dimension.high, 1)
    beyond = bound + direction if dimension.type == "int" else math.nextafter(bound, direction * math.inf)
    return accepts_value(task, edge.name, beyond)


def accepts_value(task: TrainingTask, name: str, value: float) -> bool:
    """False if a built-in algorithm rejects `value` for the hyperparameter `name`."""
    algorithm, _, field = name.partition(".") if task.algorithms else (task.algorithm, "", name)
    if task.is_user_function or algorithm not in ALGORITHMS:
        return True
    try:
        ConfigFields(ALGORITHMS[algorithm].config, UntypedFields({})).validate_value(field, value)
    except InputError:
        return False
    return True


def _find_ties(history: History) -> Ties | None:
    best = next((run.score for run in history.get_best_trials(1)), None)
    tied = sum(run.score == best for run in history.get_complete_trials())
    if history.spec.constraints:  # The best trial's score need not be the highest.
        return None
    limit: Literal["ceiling", "floor"] = "floor" if history.spec.scoring.lower_is_better else "ceiling"
    return (
        Ties(best, tied, limit, best != history.get_worst_score()) if best is not None and tied > 1 else None
    )


def _find_cheapest(history: History, winner: RunRecord) -> Cheapest | None:
    """The cheapest trial within the winner's held-out deviation, or without one, 5% of its gain."""
    scoring = history.spec.scoring
    held_out_scores = [
        scoring.compute_final_score(run)
        for run in get_confirmation_runs(history, winner, history.spec.task.steps)
        if not run.failed
    ]
    best_score = history.compute_pooled_score(winner)
    tolerance = (
        stdev(held_out_scores)
        if len(held_out_scores) > 1
        else 0.05 * abs(best_score - history.get_worst_score())
    )
    candidates = [
        r
        for r in history.get_complete_trials()
        if scoring.to_signed_score(r.score or 0.0) >= scoring.to_signed_score(best_score) - tolerance
        and history.compute_trial_violation(r) <= history.compute_trial_violation(winner)
    ]
    cheapest = min(candidates, key=_estimate_cost, default=winner)
    # Under a second, the difference is noise.
    if _estimate_cost(cheapest) > min(
        CHEAPER_COST_RATIO * _estimate_cost(winner), _estimate_cost(winner) - 1
    ):
        return None
    return Cheapest(cheapest.trial, cheapest.score or 0.0, _estimate_cost(cheapest), _estimate_cost(winner))


def _estimate_cost(run: RunRecord) -> float:
    return run.cpu_seconds_per_step * run.last_step


def _summarize_compute(history: History) -> Compute:
    full_steps, searched = history.get_full_steps(), history.get_searched_trials()
    auxiliary = history.auxiliary_runs.values()
    saved = sum(
        run.cpu_seconds_per_step * max(0, history.get_length(run, full_steps) - run.last_step)
        for run in searched
        if run.status in ("paused", "pruned")
    )
    return Compute(
        search_cpu_seconds=sum(run.cpu_seconds for run in (*searched, *auxiliary) if run.purpose != "check"),
        check_cpu_seconds=sum(run.cpu_seconds for run in auxiliary if run.purpose == "check"),
        saved_cpu_seconds=saved,
        search_full_runs=history.compute_cost()
        + sum(run.purpose == "finalist" and run.finished for run in auxiliary),
    )
