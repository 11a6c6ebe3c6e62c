"""Results as HTML for a notebook: the terminal's text above the dashboard's figures.

Notebooks are shared, so the HTML has no credential or home path, and loads nothing from the network.
"""

import html
from collections.abc import Callable, Sequence

import plotly.io
from rich.console import Console
from rich.text import Text

from tune.dashboard.figures import curves, search
from tune.dashboard.figures.style import FONT, TEMPLATES, Figure, build_axis, build_steps_axis
from tune.dashboard.figures.trials import Trials
from tune.display.labels import MetricLabels
from tune.display.result import print_study_result
from tune.display.text import make_console
from tune.display.training import print_result
from tune.spec.security.privacy import redact_text
from tune.study.analysis.confirmation import get_longest_confirmation
from tune.study.export.sharing import redact_history
from tune.study.model.history import History
from tune.study.model.run_record import RunRecord

_TITLE_PIXELS = 40
_STYLE = (
    f"body {{margin: 0; background: white}} h4 {{margin: 0 8px; font: 600 14px/{_TITLE_PIXELS}px {FONT}}}"
)


def render_study(history: History) -> str:
    """The verdict, the held-out seeds, the learning curves and the search's progress."""
    history = redact_history(history)
    trials, check = Trials(history), get_longest_confirmation(history)
    figures = [
        check and curves.plot_held_out_seeds(trials, check),
        curves.plot_learning_curves(trials),
        search.plot_history(trials),
    ]
    text = _render_text(lambda console: print_study_result(console, history))
    return text + _render_figures([figure for figure in figures if figure])


def render_run(run: RunRecord, labels: MetricLabels) -> str:
    """The final score and the learning curve."""
    trace = {"x": [step for step, _ in run.curve], "y": [score for _, score in run.curve], "type": "scatter"}
    layout = {"xaxis": build_steps_axis(labels.unit), "yaxis": build_axis(labels.evaluation)}
    figure = Figure("curve", "Learning curve", "", [trace], layout)
    return _render_text(lambda console: print_result(console, run, labels)) + _render_figures([figure])


def _render_text(print_to: Callable[[Console], None]) -> str:
    console = make_console()
    with console.capture() as capture:
        print_to(console)
    text = Text.from_ansi(capture.get()).plain
    return f'<pre style="white-space: pre-wrap">{html.escape(redact_text(text.strip()))}</pre>'


def _render_figures(figures: Sequence[Figure]) -> str:
    """A sandboxed frame, so that Plotly neither depends on the notebook's scripts nor can reach them."""
    if not figures:
        return ""
    page = f'<!doctype html><meta charset="utf-8"><style>{_STYLE}</style>'
    for index, figure in enumerate(figures):
        layout = figure.layout | {"template": TEMPLATES["light"], "height": figure.height}
        page += f"<h4>{html.escape(figure.title)}</h4>" + plotly.io.to_html(
            {"data": figure.data, "layout": layout},
            config={"displayModeBar": False},
            include_plotlyjs=index == 0,
            full_html=False,
            validate=False,
            div_id=figure.id,
        )
    height = sum(figure.height + _TITLE_PIXELS for figure in figures)
    style = f"width: 100%; height: {height}px; border: 0"
    attributes = f'title="Figures" sandbox="allow-scripts" style="{style}" srcdoc="{html.escape(page)}"'
    return f"<iframe {attributes}></iframe>"
