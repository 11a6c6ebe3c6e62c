"""The view model of a study's page, shared by the dashboard and the report."""

import io
from collections import Counter
from dataclasses import dataclass, replace
from typing import Any

from rich.console import Console

from tune.dashboard.figures import budget, curves, search, space
from tune.dashboard.figures.axes import build_parameter_axes
from tune.dashboard.figures.parallel import plot_parallel_coordinates
from tune.dashboard.figures.style import Figure
from tune.dashboard.figures.trials import Trials, get_status_group
from tune.dashboard.snapshot import Snapshot, memoize_history
from tune.dashboard.trial_filter import TrialFilter, list_metrics
from tune.display.precision import make_distinct_formatter
from tune.display.result import format_infeasibility, print_insights
from tune.display.scripts import warn_of_missing_seed
from tune.study.analysis.budget_usage import measure_budget_usage
from tune.study.analysis.confirmation import get_confirmation_runs, get_confirmations, has_unusable_check
from tune.study.analysis.insights import Insights, find_insights
from tune.study.analysis.projection import project_scores
from tune.study.model.history import History
from tune.study.model.run_record import RunRecord
from tune.study.model.study_spec import StudySpec

MAX_FAILURES = 5


@dataclass(frozen=True)
class ParameterRow:
    """A trial's value of one hyperparameter, and the default."""

    name: str
    value: str
    default: str
    range: str
    position: float | None
    default_position: float | None
    """Each value's position in the range, from 0 to 1."""


def build_parameter_rows(history: History, run: RunRecord) -> list[ParameterRow]:
    """One row for each of the run's params, the searched ones first."""
    defaults, dimensions = history.spec.defaults or {}, history.spec.space.searched

    def get_position(name: str, values: dict[str, Any]) -> float | None:
        is_in_range = name in dimensions and name in values and values[name] in dimensions[name]
        return dimensions[name].to_unit(values[name]) if is_in_range else None

    def build_row(name: str, value: Any) -> ParameterRow:
        dimension = dimensions.get(name)
        format_value = make_distinct_formatter(
            [value, defaults.get(name), *(dimension.get_extreme_values() if dimension else ())]
        )
        default = format_value(defaults[name]) if name in defaults else "-"
        positions = get_position(name, run.params), get_position(name, defaults)
        return ParameterRow(name, format_value(value), default, str(dimension or "fixed"), *positions)

    return [
        build_row(*pair) for pair in sorted(run.params.items(), key=lambda pair: pair[0] not in dimensions)
    ]


class StudyPage:
    """The values and figures that `templates/study.html` renders."""

    def __init__(self, snapshot: Snapshot, trial_filter: TrialFilter = TrialFilter()) -> None:  # noqa: B008
        self.snapshot, self.trial_filter = snapshot, trial_filter
        self.history = history = snapshot.history
        self.state, self.spec = snapshot.state, history.spec
        self.trials = Trials(history, trial_filter)
        self.winner, self.recommended = history.get_winner(), snapshot.recommended
        self.checks = [] if self.state == "running" else get_confirmations(history)[::-1]
        """The longest first. During the search there are none, since the winner may change."""
        self.check = self.checks[0] if self.checks else None
        self.has_unusable_check = has_unusable_check(history)
        self.infeasibility = None if snapshot.is_active else format_infeasibility(history)
        self.insights = find_insights(history)
        self.notes = (
            _build_notes(self.spec, self.insights)
            if self.winner and not snapshot.optuna_objective_count
            else []
        )
        self.parameter_rows = build_parameter_rows(history, self.recommended) if self.recommended else []
        self.finished_count = history.count_finished_trials()
        self.status_counts = Counter(map(get_status_group, history.get_searched_trials()))
        self.failures = history.group_failures()[:MAX_FAILURES]
        self.metrics = list_metrics(history)
        established = {effect.name for effect in self.insights.effects}
        self.undetermined_names = [name for name in self.spec.space.searched if name not in established]
        """The searched hyperparameters whose effect the trials do not establish."""
        self.figures = self._plot_sections()
        """The figures of each section, in page order."""

    def count_held_out_seeds(self) -> dict[str, int]:
        """The finished held-out runs of each side, at the run length of the latest one."""
        checks = [run for run in self.history.auxiliary_runs.values() if run.purpose == "check"]
        sides = {"defaults": self.history.get_baseline(), "winner": self.winner}
        return {
            name: len(get_confirmation_runs(self.history, trial, checks[-1].steps)) if checks else 0
            for name, trial in reversed(sides.items())
            if trial and (name == "winner" or trial is not self.winner)
        }

    def get_figures(self) -> list[Figure]:
        """All figures, in page order."""
        return [figure for figures in self.figures.values() for figure in figures]

    def _plot_sections(self) -> dict[str, list[Figure]]:
        trials, importances = self.trials, self.insights.importances
        axes = build_parameter_axes(trials, importances)
        by_name, important = {axis.name: axis for axis in axes}, [a for a in axes if importances.get(a.name)]
        usage = None if self.snapshot.optuna_objective_count else measure_budget_usage(self.history)
        results = [curves.plot_held_out_seeds(trials, check) for check in self.checks]
        return {
            "results": results or _drop_none(curves.plot_best_so_far(trials)),
            "check": _drop_none(
                *(curves.plot_check_progress(self.history, each) for each in self.checks[:1])
            ),
            "effects": [
                space.plot_effect(trials, by_name[each.name], each) for each in self.insights.effects
            ],
            "curves": _drop_none(curves.plot_learning_curves(trials)),
            "progress": _drop_none(search.plot_history(trials), search.plot_importances(importances)),
            "budget": _drop_none(budget.plot_rungs(trials, usage), budget.plot_budget(usage))
            if usage
            else [],
            "metrics": _drop_none(
                *(search.plot_metric(trials, name, i) for i, name in enumerate(self.metrics))
            ),
            "slices": space.plot_slices(trials, axes),
            "parallel": _drop_none(plot_parallel_coordinates(trials, axes)),
            "contours": space.plot_contours(trials, important, project_scores(self.history))
            if important[1:]
            else [],
            "cost": _drop_none(search.plot_cost(trials), budget.plot_timeline(trials, self.snapshot.times)),
        }


def build_study_figures(history: History) -> list[Figure]:
    """The figures of the page of the study `history`, except the timeline."""
    return StudyPage(Snapshot(memoize_history(history))).get_figures()


def _drop_none(*figures: Figure | None) -> list[Figure]:
    return [figure for figure in figures if figure]


def _build_notes(spec: StudySpec, insights: Insights) -> list[str]:
    """The insights, in the same sentences as the terminal output."""
    buffer = io.StringIO()
    console = Console(file=buffer, color_system=None)
    warn_of_missing_seed(console, spec)
    print_insights(console, replace(insights, effects=[]))  # The effects have their own section.
    return list(filter(None, buffer.getvalue().splitlines()))
