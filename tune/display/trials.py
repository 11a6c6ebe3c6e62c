"""A study's trials as a table, and one trial in full."""

from rich.console import Console

from tune.display.labels import MetricLabels
from tune.display.text import build_table, format_score, format_values, pluralize_count, print_line
from tune.spec.parsing.units import format_count, format_duration
from tune.study.model.history import History
from tune.study.model.run_record import RunRecord

MAX_ROWS = 50
_MAX_REASONS = 5


def print_trials(console: Console, history: History, every: bool) -> None:
    trials = list(history.trials.values())
    if len(trials) > MAX_ROWS and not every:
        shown_trials = {
            0,
            *(run.trial for run in (*history.get_best_trials(MAX_ROWS // 2), *trials[-MAX_ROWS // 2 :])),
        }
        print_line(console, f"The best and the latest of {len(trials):,} trials; --all shows every one.")
        trials = [run for run in trials if run.trial in shown_trials]
    rows = [
        (
            str(run.trial),
            run.status + ("" if run.origin == "sampled" else f" ({run.origin})"),
            format_score(run.curve[-1][1] if run.score is None and run.curve else run.score),
            format_count(run.last_step),
            format_duration(run.cpu_seconds) if not run.is_active else "-",
            format_values(
                {name: value for name, value in run.params.items() if name not in history.spec.space.fixed}
            ),
        )
        for run in trials
    ]
    labels = MetricLabels.from_study_spec(history.spec)
    numeric_columns = ("error" if labels.measure == "error" else "score", labels.unit, "CPU")
    console.print(
        build_table(("trial", "state", *numeric_columns, "values"), rows, right=("trial", *numeric_columns))
    )
    for runs in history.group_failures()[:_MAX_REASONS]:
        others = f" and {pluralize_count(len(runs) - 1, 'other')}" if len(runs) > 1 else ""
        print_line(console, f"{runs[0].label}{others} {runs[0].status}: {runs[0].reason}", "yellow")


def describe_non_finite(run: RunRecord) -> str | None:
    """Names the diagnostics of `run` that became NaN or infinite, the earliest first."""
    steps = sorted(run.non_finite_steps.items(), key=lambda pair: pair[1])
    events = ", ".join(f"{name} at step {step:,}" for name, step in steps)
    return f"First NaN or infinite: {events}." if events else None


def print_trial(console: Console, run: RunRecord, labels: MetricLabels) -> None:
    print_line(
        console,
        f"{run.label}: {run.status}, seed {run.seed}, {format_duration(run.cpu_seconds)} of CPU",
        "bold",
    )
    if run.device == "gpu":
        print_line(console, "It trained on a GPU, so a repeat differs by rounding, which learning magnifies.")
    print_line(console, format_values(run.params))
    if run.curve:
        names = list(dict.fromkeys(name for details in run.details for name in details))
        rows = [
            (f"{step:,}", format_score(value), *(format_score(details.get(name)) for name in names))
            for (step, value), details in zip(run.curve, run.details or [{}] * len(run.curve), strict=True)
        ]
        headings = ("step", labels.measure, *names)
        console.print(build_table(headings, rows, right=headings))
    for note in (run.reason, describe_non_finite(run), run.traceback):
        if note:
            print_line(console, note)
