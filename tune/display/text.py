"""Consoles, tables and number formats."""

import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from tune.spec.search_space.dimensions import Dimension

_PIPE_WIDTH = 240


def make_console(stderr: bool = False) -> Console:
    """Markup is off, so that a study named `[red]` or a value `[64, 64]` is shown as it is."""
    console = Console(stderr=stderr, markup=False, highlight=False, emoji=False, force_jupyter=False)
    if not console.is_terminal:
        console.width = _PIPE_WIDTH
    return console


def print_line(console: Console, line: str = "", style: str = "") -> None:
    """Prints without wrapping, so that a command can be copied and a log searched."""
    console.print(Text(escape_unprintable(line), style), soft_wrap=True)


def escape_unprintable(text: str) -> str:
    return "".join(c if c.isprintable() or c == "\n" else repr(c)[1:-1] for c in text)


def build_table(headings: Sequence[str], rows: Iterable[Sequence[str]], right: Sequence[str] = ()) -> Table:
    """`right` names the columns of numbers."""
    result = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False)
    for heading in headings:
        result.add_column(heading, justify="right" if heading in right else "left", overflow="fold")
    for row in rows:
        result.add_row(*map(escape_unprintable, row))
    return result


def format_score(value: float | None) -> str:
    if value is None:
        return "-"
    return f"{value:,.0f}" if 1000 <= abs(value) < 1e12 else f"{value:.4g}"


def format_value(item: Any) -> str:
    if isinstance(item, float):
        return f"{item:.4g}"
    return item if isinstance(item, str) else json.dumps(item, separators=(",", ":"), ensure_ascii=False)


def format_values(params: Mapping[str, Any]) -> str:
    return " ".join(f"{name}={format_value(item)}" for name, item in params.items())


def format_dimension(dimension: Dimension) -> str:
    return f"{dimension}" + (f", when {format_values(dimension.when)}" if dimension.when else "")


def pluralize_count(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
