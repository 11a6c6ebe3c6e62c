"""Return against core-minutes, with a panel for each race."""

import math
from pathlib import Path

import kaleido
import plotly.graph_objects as go
from plotly.subplots import make_subplots
from races import Race
from summary import LABELS, BudgetResult, load_results

COLORS = {"tune": "#6460f0", "tune-poor": "#14b0a0", "zoo": "#ec9422"}
TICKS = (0.5, 1.5, 3, 5, 10, 15, 30, 100)
COLUMNS = 2


def make_selection_trace(side: str, picks: list[BudgetResult]) -> go.Scatter:
    return go.Scatter(
        x=[pick.core_minutes for pick in picks],
        y=[pick.mean for pick in picks],
        error_y={"array": [pick.error for pick in picks], "thickness": 1.5},
        mode="lines+markers",
        marker={"color": COLORS[side], "size": 9},
        name=LABELS[side],
    )


def make_defaults_trace(side: str, defaults: BudgetResult, span: list[float]) -> go.Scatter:
    line = {"color": COLORS[side], "dash": "dot", "width": 1.5}
    return go.Scatter(x=span, y=[defaults.mean] * 2, mode="lines", line=line, name=f"{LABELS[side]}, untuned")


def is_far_below(defaults: BudgetResult, race: Race) -> bool:
    """Whether plotting `defaults` would compress the panel's other traces."""
    shown = [result for side in LABELS for result in load_results(race, side).values() if result != defaults]
    low = min((result.mean - result.error for result in shown), default=defaults.mean)
    high = max((result.mean + result.error for result in shown), default=defaults.mean)
    return low - defaults.mean > 3 * (high - low)


def make_defaults_annotation(side: str, defaults: BudgetResult) -> go.layout.Annotation:
    position = {"x": 1, "y": 0, "xref": "x domain", "yref": "y domain", "showarrow": False}
    text = f"↓ {LABELS[side]}, untuned: {defaults.mean:,.0f}"
    return go.layout.Annotation(text=text, font={"color": COLORS[side]}, **position)


def add_panel(figure: go.Figure, race: Race, row: int, col: int) -> None:
    span = [race.zoo_seconds / 60 / 45, race.zoo_seconds / 60 * 1.4]
    for side in LABELS:
        results = load_results(race, side)
        defaults = results.pop(0, None)
        if defaults and is_far_below(defaults, race):
            figure.add_annotation(make_defaults_annotation(side, defaults), row=row, col=col)
        elif defaults:
            figure.add_trace(make_defaults_trace(side, defaults, span).update(legendgroup=side), row, col)
        if results:
            figure.add_trace(
                make_selection_trace(side, list(results.values())).update(legendgroup=side), row, col
            )
    figure.update_xaxes(range=[math.log10(end) for end in span], row=row, col=col)


def draw(races: list[Race], file: Path) -> None:
    rows, columns = math.ceil(len(races) / COLUMNS), min(len(races), COLUMNS)
    titles = [f"{race.title}, {race.steps // 1000}k steps a trial" for race in races]
    figure = make_subplots(rows, columns, subplot_titles=titles, vertical_spacing=0.18)
    for index, race in enumerate(races):
        add_panel(figure, race, index // columns + 1, index % columns + 1)
    first_traces = {trace.name: trace for trace in reversed(figure.data)}
    figure.update_traces(showlegend=False)
    for trace in first_traces.values():
        trace.showlegend = True
    figure.update_xaxes(type="log", tickvals=TICKS, title="Core-minutes of search")
    figure.update_yaxes(title="Return on held-out seeds", col=1)
    figure.update_layout(
        template="plotly_white",
        legend={
            "orientation": "h",
            "x": 0.5,
            "xanchor": "center",
            "yref": "container",
            "y": 0.99,
            "yanchor": "top",
        },
        margin={"l": 70, "r": 20, "t": 100, "b": 55},
    )
    size = {"width": 960, "height": 110 + 310 * rows, "scale": 1.5}
    # Kaleido would otherwise fetch MathJax from the web.
    kaleido.write_fig_sync(figure, file, opts=size, kopts={"mathjax": False})
