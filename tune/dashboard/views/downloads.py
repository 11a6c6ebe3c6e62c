"""The export buttons."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from tune.dashboard.snapshot import Snapshot
from tune.dashboard.views import labels
from tune.errors import InputError, make_unknown_name_error
from tune.spec.save_options import EXPORT_SUFFIXES
from tune.spec.security.privacy import redact_text
from tune.study.export.formats import render_export
from tune.study.export.sharing import find_study_secrets
from tune.study.model.history import History
from tune.study.model.run_record import RunRecord


@dataclass(frozen=True)
class Download:
    """An exported file."""

    format: str
    filename: str
    render: Callable[[], str]
    """Returns its content, or raises `InputError`."""


@dataclass(frozen=True)
class Button:
    """An export link, or a disabled button if `url` is empty."""

    label: str
    url: str = ""
    filename: str = ""
    disabled_reason: str = ""
    """Why the study cannot be exported in this format."""


@dataclass(frozen=True)
class Video:
    """A recording of the recommended policy."""

    url: str
    mime_type: str


def build_download(history: History, run: RunRecord, format_name: str) -> Download:
    """Exports the trial `run` in the format `format_name`."""
    if format_name not in EXPORT_SUFFIXES:
        raise make_unknown_name_error("format", format_name, EXPORT_SUFFIXES)
    subject = "trials" if format_name == "csv" else f"trial-{run.trial}"
    filename = f"{labels.make_file_stem(history.spec.name)}-{subject}{EXPORT_SUFFIXES[format_name]}"
    return Download(format_name, filename, partial(render_export, history, format_name, run.trial))


def build_buttons(snapshot: Snapshot, run: RunRecord, get_url: Callable[[Download], str]) -> list[Button]:
    """One button for each export format. `get_url` gives the URL of a download."""
    history, buttons = snapshot.history, []
    for format_name in ["csv"] if snapshot.optuna_objective_count else EXPORT_SUFFIXES:
        if format_name == "sh" and not history.spec.task.script:
            continue
        label = format_name.upper() + (" of every trial" if format_name == "csv" else "")
        try:
            file = build_download(history, run, format_name)
            if format_name != "csv":  # It is always available, and slow to render for a large study.
                file.render()
            buttons.append(Button(label, get_url(file), file.filename))
        except InputError as error:
            buttons.append(
                Button(label, disabled_reason=redact_text(str(error), find_study_secrets(history)))
            )
    return buttons
