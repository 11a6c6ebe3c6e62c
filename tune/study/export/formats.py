"""Renders an export in each supported format."""

import json
from pathlib import Path

from tune.errors import InputError
from tune.spec.parsing.files import to_json, to_json_value, to_yaml
from tune.spec.security.privacy import redact_text
from tune.study.export.config import build_export, choose_trial
from tune.study.export.csv_table import render_trials_csv
from tune.study.export.rl_zoo import render_zoo_file
from tune.study.export.sharing import find_study_secrets, redact_history
from tune.study.model.history import History


def render_export(history: History, format_name: str, trial: int | None, directory: Path = Path()) -> str:
    """Returns the export of `trial` (of every trial for CSV) as text.

    `format_name` is one of `tune.spec.save_options.EXPORT_SUFFIXES`. Paths are relative to `directory`.
    """
    if format_name == "csv":
        return render_trials_csv(redact_history(history))
    run = choose_trial(history, trial)
    if format_name == "sb3":
        spec, params = history.spec.resolve_params(run.params)
        own_history = History(spec.with_steps(run.steps or spec.task.steps))
        text = render_zoo_file(own_history, run.model_copy(update={"params": params}))
        return redact_text(text, find_study_secrets(history))
    document = build_export(history, run, directory)
    if format_name == "sh":
        if "command" not in document:
            raise InputError(f"The format sh needs a study of a command, but '{history.spec.name}' has none.")
        return document["command"] + "\n"
    if format_name == "yaml":
        return to_yaml(document)
    text = to_json(document)
    if any(json.loads(text).get(key) != to_json_value(document[key]) for key in document.keys() - {"source"}):
        raise InputError(f"Trial {run.trial} has an infinite value, which JSON cannot hold. Use YAML.")
    return text + "\n"
