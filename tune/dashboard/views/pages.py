"""The dashboard's pages, as HTML."""

from collections import defaultdict
from collections.abc import Sequence

from tune.dashboard.figures import curves
from tune.dashboard.figures.trials import Trials
from tune.dashboard.reader import StudyList
from tune.dashboard.snapshot import Snapshot, StudySummary
from tune.dashboard.trial_filter import TrialFilter
from tune.dashboard.views import downloads, labels, links, tables
from tune.dashboard.views.comparison_page import ComparisonPage
from tune.dashboard.views.next_steps import NextSteps
from tune.dashboard.views.rendering import render_template
from tune.dashboard.views.study_page import StudyPage, build_parameter_rows
from tune.display.trials import describe_non_finite
from tune.study.export.config import choose_trial
from tune.study.model.run_record import RunRecord
from tune.study.storage.database import Storage
from tune.study.storage.log_paths import get_log_directory


def group_comparable_studies(summaries: Sequence[StudySummary]) -> dict[str, list[str]]:
    """Study names grouped by their environments, the largest group first."""
    by_env = defaultdict(list)
    for summary in summaries:
        by_env[", ".join(map(labels.shorten_reference, summary["env"]))].append(summary["study"])
    groups = [(env, names) for env, names in by_env.items() if env and len(names) > 1]
    return dict(sorted(groups, key=lambda pair: -len(pair[1])))


def render_study_list(studies: StudyList, storage: Storage) -> str:
    """The page that lists all studies."""
    table, groups = tables.build_study_table(studies.summaries), group_comparable_studies(studies.summaries)
    return render_template("studies", table=table, comparable_groups=groups, storage=str(storage))


def _build_export_buttons(snapshot: Snapshot, run: RunRecord) -> list[downloads.Button]:
    name = snapshot.history.spec.name
    return downloads.build_buttons(snapshot, run, lambda f: links.get_export_url(name, f.format, run.trial))


def render_study(
    snapshot: Snapshot,
    storage: Storage,
    trial_filter: TrialFilter = TrialFilter(),  # noqa: B008
    video: downloads.Video | None = None,
) -> str:
    """The page of one study. `trial_filter` applies to the search's figures and table."""
    page = StudyPage(snapshot, trial_filter)
    return render_template(
        "study",
        page=page,
        table=tables.build_trial_table(page.trials, with_links=True),
        buttons=_build_export_buttons(snapshot, page.recommended) if page.recommended else [],
        next_steps=NextSteps(page, storage).list_steps(),
        video=video,
        is_served=True,
    )


def render_trial(snapshot: Snapshot, number: int | None, storage: Storage) -> str:
    """The page of trial `number`, or of the recommended trial if it is `None`."""
    history, spec = snapshot.history, snapshot.history.spec
    trials, run = Trials(history), choose_trial(history, number)
    auxiliary_runs, (own_spec, params) = history.auxiliary_runs.values(), spec.resolve_params(run.params)
    return render_template(
        "trial",
        spec=spec,
        run=run,
        trials=trials,
        is_tune_study=not snapshot.optuna_objective_count,
        is_recommended=run is snapshot.recommended and not snapshot.is_active,
        started_at=snapshot.times[run.trial][0],
        rank=next((rank for rank, other in enumerate(trials.ranked, start=1) if other is run), None),
        non_finite_note=describe_non_finite(run),
        log_directory=spec.task.script and get_log_directory(storage, spec.name),
        parameter_rows=build_parameter_rows(history, run),
        default_values={name: v for name, v in own_spec.build_config({}).items() if name not in params},
        reruns=[other for other in auxiliary_runs if other.trial == run.trial and other.purpose != "scale"],
        curve=curves.plot_trial_curve(trials, run),
        diagnostics=curves.plot_diagnostics(spec, run),
        buttons=_build_export_buttons(snapshot, run),
    )


def render_comparison(
    snapshots: Sequence[Snapshot], all_names: Sequence[str], missing_names: Sequence[str] = ()
) -> str:
    """The page that compares `snapshots`, with a checkbox for each study in `all_names`."""
    page = ComparisonPage(snapshots)
    return render_template(
        "compare", page=page, all_names=all_names, missing_names=missing_names, is_served=True
    )
