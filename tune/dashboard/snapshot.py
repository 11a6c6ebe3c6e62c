"""An immutable view of a study, and its state."""

import math
from dataclasses import dataclass, field
from functools import cache, cached_property
from typing import Any, Literal

from tune.study.analysis.confirmation import get_recommended_trial
from tune.study.analysis.held_out import HeldOutRuns, list_held_out_runs
from tune.study.model.history import History
from tune.study.model.run_record import RunRecord
from tune.study.storage.incremental import TrialTimes

type State = Literal["running", "checking", "finished", "stopped", "failed", "empty"]
type StudySummary = dict[str, Any]

ACTIVE_STATES = ("running", "checking")
"""In these states the verdict may still change, so none is shown."""
_MEMOIZED_METHODS = (
    *("get_winner", "get_worst_score", "get_complete_trials", "get_searched_trials"),
    *("get_full_steps", "get_usual_steps", "compute_costs"),
)


@dataclass(frozen=True, eq=False)
class Snapshot:
    """`StudyReader` returns the same object until the study changes."""

    history: History
    state: State = "finished"
    times: TrialTimes = field(default_factory=dict)
    """Start and end times by trial number."""
    optuna_objective_count: int = 0
    """The objectives of a study that was made with Optuna alone; 0 for one of tune's."""

    @property
    def is_active(self) -> bool:
        return self.state in ACTIVE_STATES

    @cached_property
    def recommended(self) -> RunRecord | None:
        """The recommended trial, or while the study is active, the search's winner so far."""
        return self.history.get_winner() if self.is_active else get_recommended_trial(self.history)

    @cached_property
    def held_out_runs(self) -> list[HeldOutRuns]:
        """The input to a comparison; empty while the study is active."""
        return [] if self.is_active else list_held_out_runs(self.history)


def memoize_history(history: History) -> History:
    """A view of `history`, which must not change, that computes each pass over all trials once."""
    view = History(history.spec, history.trials, history.auxiliary_runs, history.superseded)
    for name in _MEMOIZED_METHODS:
        setattr(view, name, cache(getattr(view, name)))
    return view


def get_state(
    summary: StudySummary, is_running: bool, has_unfinished_trials: bool, auxiliary_runs: list[RunRecord]
) -> State:
    """The state of the study that `summary` describes."""
    unfinished = {run.purpose for run in auxiliary_runs if not run.finished}
    if is_running:
        is_searching = has_unfinished_trials or unfinished - {"check"}
        return (
            "running" if is_searching or all(run.purpose != "check" for run in auxiliary_runs) else "checking"
        )
    if summary["trials_finished"] and not summary["best"]:
        return "failed"
    if has_unfinished_trials or unfinished:
        return "stopped"
    if not summary["trials_finished"]:
        return "empty"
    if summary["budget"] and not summary.get("budget_has_room"):
        return "finished"
    return "stopped" if summary["trials_finished"] < (summary["trials_wanted"] or math.inf) else "finished"
