"""A study's page or a comparison as a self-contained file, with no credential, home path or traceback."""

import base64
from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime
from pathlib import Path
from typing import Any

from tune.dashboard.snapshot import Snapshot, memoize_history
from tune.dashboard.views import downloads, tables
from tune.dashboard.views.comparison_page import ComparisonPage
from tune.dashboard.views.rendering import PLOTLY_JS, STATIC_DIRECTORY, render_template
from tune.dashboard.views.study_page import StudyPage
from tune.display.comparison import render_latex
from tune.errors import make_unknown_name_error
from tune.study.export.comparison_table import render_comparison_csv
from tune.study.export.sharing import redact_history
from tune.study.model.history import History
from tune.study.storage.videos import MIME_TYPES

COMPARISON_FORMATS = ("html", "csv", "tex")
MAX_VIDEO_BYTES = 20_000_000
"""A larger video is left out of a report."""


def _redact_snapshot(snapshot: Snapshot) -> Snapshot:
    history = snapshot.history
    # A new `History`, because the memoized methods of the old one return unredacted records.
    redacted = redact_history(History(history.spec, history.trials, history.auxiliary_runs))
    return replace(snapshot, history=memoize_history(redacted))


def build_shared_page(snapshot: Snapshot) -> StudyPage:
    """The study's page, redacted."""
    return StudyPage(_redact_snapshot(snapshot))


def build_shared_comparison(snapshots: Sequence[Snapshot]) -> ComparisonPage:
    """The Compare page, redacted."""
    return ComparisonPage(list(map(_redact_snapshot, snapshots)))


def render_report(page: StudyPage, snapshot: Snapshot, video_path: Path | None = None) -> str:
    """`page` is from `build_shared_page`. The downloads are exports of the unredacted `snapshot`."""
    run, video = snapshot.recommended, None
    if video_path and video_path.stat().st_size <= MAX_VIDEO_BYTES:
        mime_type = MIME_TYPES[video_path.suffix]
        video = downloads.Video(_to_data_url(video_path.read_bytes(), mime_type), mime_type)
    return _render_file(
        "study",
        page=page,
        table=tables.build_trial_table(page.trials, with_links=False),
        buttons=downloads.build_buttons(snapshot, run, lambda f: _to_data_url(f.render().encode()))
        if run
        else [],
        next_steps=[],  # Commands contain the storage path, which the file's recipient cannot use.
        video=video,
    )


def render_comparison_file(page: ComparisonPage, format_name: str) -> str:
    """`page`, which is from `build_shared_comparison`, in one of `COMPARISON_FORMATS`."""
    if format_name not in COMPARISON_FORMATS:
        raise make_unknown_name_error("format", format_name, COMPARISON_FORMATS)
    if format_name == "html":
        return _render_file("compare", page=page, missing_names=[])
    return render_latex(page.results) if format_name == "tex" else render_comparison_csv(page.results)


def _render_file(template: str, **values: Any) -> str:
    scripts = [STATIC_DIRECTORY / f"{name}.js" for name in ("theme", "focus", "figures", "tables")]
    return render_template(
        "report",
        parent_template=f"{template}.html",
        is_served=False,
        created_at=datetime.now(),
        stylesheet="".join(path.read_text("utf-8") for path in sorted(STATIC_DIRECTORY.glob("*.css"))),
        scripts=[path.read_text("utf-8") for path in (PLOTLY_JS, *scripts)],
        **values,
    )


def _to_data_url(content: bytes, mime_type: str = "text/plain") -> str:
    return f"data:{mime_type};base64,{base64.b64encode(content).decode()}"
