"""A study's runs as a pandas table."""

from typing import TYPE_CHECKING, Any

from tune.errors import make_missing_extra_error
from tune.study.analysis.confirmation import get_recommended_trial
from tune.study.analysis.run_scores import get_run_score
from tune.study.model.history import History
from tune.study.model.run_record import RunRecord

if TYPE_CHECKING:
    import pandas

_COLUMNS = (
    *("purpose", "trial", "algorithm", "seed", "status", "score", "steps", "last_step"),
    *("seconds", "cpu_seconds", "origin", "reason", "recommended", "curve"),
)


def build_dataframe(history: History) -> pandas.DataFrame:
    """Returns one row for each run: the trials by number, then the other runs."""
    try:
        import pandas
    except ImportError:
        raise make_missing_extra_error("to_dataframe", "pandas") from None
    best = get_recommended_trial(history)

    def build_row(run: RunRecord) -> dict[str, Any]:
        spec, params = history.spec.resolve_params(run.params)
        derived = {
            "algorithm": spec.task.algorithm,
            "score": get_run_score(history, run),
            "steps": history.get_planned_steps(run),
            "recommended": best is not None and run.trial == best.trial,
            "curve": list(run.curve),
        }
        row = {name: derived[name] if name in derived else getattr(run, name) for name in _COLUMNS}
        return row | {f"params_{name}": value for name, value in params.items()}

    runs = sorted(
        history.iterate_runs(),
        key=lambda run: (
            run.purpose != "trial",
            run.purpose == "check",
            run.trial,
            run.steps or 0,
            run.index,
        ),
    )
    table = pandas.DataFrame([build_row(run) for run in runs], columns=None if runs else _COLUMNS)
    return table.astype({"score": float, "steps": "Int64"})
