"""Every trial as a row of CSV that is safe to open in a spreadsheet."""

import csv
import io
import json
from collections.abc import Iterable
from typing import Any

from tune.spec.metric_names import INFO_PREFIX
from tune.study.model.history import History

MAX_STEP_COLUMNS = 200
"""Curves get one column per step, unless the trials reported more distinct steps than this."""
_COLUMNS = ("trial", "status", "origin", "score", "last_step", "seed", "seconds", "cpu_seconds", "reason")
_FORMULA_PREFIXES = tuple("=+-@\uff1d\uff0b\uff0d\uff20")
# A spreadsheet configured with another separator would start a new cell or row at these characters.
_SEPARATOR_REPLACEMENTS = str.maketrans({";": ",", "\t": " ", "\r": " ", "\n": " "})


def _escape_cell(value: Any) -> Any:
    if value is None or isinstance(value, int | float):
        return value
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    text = text.translate(_SEPARATOR_REPLACEMENTS)
    return f"'{text}" if text.lstrip().startswith(_FORMULA_PREFIXES) else text


def render_trials_csv(history: History) -> str:
    """Returns one row per trial, with its hyperparameters, learning curve and last `info` metrics."""
    spec, runs = history.spec, [history.trials[number] for number in sorted(history.trials)]
    names = dict.fromkeys([*spec.space.searched, *(name for run in runs for name in run.params)])
    steps = sorted({step for run in runs for step, _ in run.curve})
    steps = steps if len(steps) <= MAX_STEP_COLUMNS else []
    param_columns = [f"params_{name}" if name in _COLUMNS else name for name in names]
    last_details = [run.details[-1] if run.details else {} for run in runs]
    metrics = sorted({name for details in last_details for name in details if name.startswith(INFO_PREFIX)})
    header = [*_COLUMNS, *param_columns, *(f"{spec.measure}_at_{s}" for s in steps), *metrics]
    rows: list[list[Any]] = [[*header, *(["feasible"] if spec.constraints else [])]]
    for run, details in zip(runs, last_details, strict=True):
        row = [*(getattr(run, name) for name in _COLUMNS), *map(run.params.get, names)]
        row += [*map(dict(run.curve).get, steps), *map(details.get, metrics)]
        rows.append([*row, *([history.is_feasible(run)] if spec.constraints else [])])
    return render_csv(rows)


def render_csv(rows: Iterable[Iterable[Any]]) -> str:
    """Returns `rows` as CSV in which no text is read as a formula."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([_escape_cell(value) for value in row] for row in rows)
    return text.getvalue()
