"""A comparison of studies as tables of text, for the terminal, the dashboard and LaTeX."""

from dataclasses import dataclass

from rich.console import Console

from tune.display.precision import make_distinct_formatter
from tune.display.text import build_table, format_score, pluralize_count, print_line
from tune.spec.parsing.units import format_count
from tune.study.analysis.aggregates import Aggregate
from tune.study.analysis.comparison import Comparison, ComparisonSet, StudyScore

_LATEX_ESCAPES = str.maketrans(
    {character: f"\\{character}" for character in "&%$#_{}"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "\n": " "}
    | {"<": r"\textless{}", ">": r"\textgreater{}", "|": r"\textbar{}", "[": "{[}", "]": "{]}", "*": "{*}"}
)


@dataclass(frozen=True)
class TextTable:
    """A table of formatted cells."""

    title: str
    headings: tuple[str, ...]
    numeric_headings: tuple[str, ...]
    rows: list[tuple[str, ...]]


def _format_interval(low: float, high: float) -> str:
    return f"{format_score(low)} to {format_score(high)}"


def _describe_failures(score: StudyScore) -> str:
    notes = [f"violates {constraint}" for constraint in score.violated_constraints]
    if failure_count := score.scores.count(None):
        notes.append(f"{pluralize_count(failure_count, 'failed run')} counted as its worst evaluation")
    return "; ".join(notes)


def build_ranking_table(comparison: Comparison) -> TextTable:
    """One row for each study, best first."""
    format_mean = make_distinct_formatter((score.mean for score in comparison.studies), format_score)
    rows: list[tuple[str, ...]] = [
        (
            *(str(rank), score.study, score.algorithm, str(score.trial)),
            *(format_count(score.steps), str(len(score.scores)), format_mean(score.mean)),
            *(_format_interval(score.low, score.high), format_score(score.interquartile_mean)),
            _describe_failures(score),
        )
        for rank, score in enumerate(comparison.studies, start=1)
    ]
    numeric = ("Trial", "Steps", "Seeds", "Mean", "95% interval", "IQM")
    title = "Recommended configurations on held-out seeds"
    title += f" of {', '.join(comparison.envs)}" if comparison.envs else ""
    title += " (lower is better)" if comparison.direction == "minimize" else ""
    return TextTable(title, ("Rank", "Study", "Algorithm", *numeric, "Note"), numeric, rows)


def build_pair_table(comparison: Comparison) -> TextTable:
    """One row for each pair of studies."""
    rows: list[tuple[str, ...]] = [
        (
            *(pair.first, pair.second, format_score(pair.difference), _format_interval(pair.low, pair.high)),
            *(f"{pair.improvement_probability:.0%}", pair.verdict),
        )
        for pair in comparison.pairs
    ]
    numeric = ("Difference", "Interval", "P(improvement)")
    title = "Pairs, whose intervals all hold together with 95% confidence"
    return TextTable(title, ("First", "Second", *numeric, "Verdict"), numeric, rows)


def build_aggregate_tables(aggregate: Aggregate) -> list[TextTable]:
    """The interquartile means, and the probabilities of improvement."""
    envs = pluralize_count(len(aggregate.envs), "environment")
    means: list[tuple[str, ...]] = [
        (mean.name, f"{mean.value:.3f}", f"{mean.low:.3f} to {mean.high:.3f}")
        for mean in aggregate.interquartile_means
    ]
    improvements: list[tuple[str, ...]] = [
        (each.first, each.second, f"{each.value:.0%}", f"{each.low:.0%} to {each.high:.0%}")
        for each in aggregate.improvements
    ]
    mean_title = f"Interquartile mean across {envs}, from 0 for the worst run in each to 1 for the best"
    mean_columns, pair_columns = (("IQM", "Bootstrap interval"), ("P(improvement)", "Bootstrap interval"))
    pair_title = f"Probability of improvement across {envs}"
    return [
        TextTable(mean_title, ("Name", *mean_columns), mean_columns, means),
        TextTable(pair_title, ("First", "Second", *pair_columns), pair_columns, improvements),
    ]


def _list_sections(results: ComparisonSet) -> list[TextTable | str]:
    """The tables and notes of `results`, in reading order."""
    sections: list[TextTable | str] = []
    for comparison in results.comparisons:
        sections += [build_ranking_table(comparison), *comparison.notes]
        sections += [build_pair_table(comparison)] if comparison.pairs else []
        sections += build_aggregate_tables(comparison.aggregate) if comparison.aggregate else []
    return sections + (build_aggregate_tables(results.aggregate) if results.aggregate else [])


def print_comparisons(console: Console, results: ComparisonSet) -> None:
    """Prints every table and note of `results`."""
    for section in _list_sections(results):
        if isinstance(section, str):
            print_line(console, section, "yellow")
        else:
            print_line(console, f"\n{section.title}:", "bold")
            console.print(build_table(section.headings, section.rows, right=section.numeric_headings))


def render_latex(results: ComparisonSet) -> str:
    """Every table of `results` as a LaTeX `table`, and every note as a paragraph. It needs no package."""
    sections = _list_sections(results)
    blocks = (s.translate(_LATEX_ESCAPES) if isinstance(s, str) else _render_table(s) for s in sections)
    return "\n\n".join(blocks) + "\n"


def _render_table(table: TextTable) -> str:
    def render_row(cells: tuple[str, ...]) -> str:
        return " & ".join(cell.translate(_LATEX_ESCAPES) for cell in cells) + r" \\"

    alignment = "".join("r" if heading in table.numeric_headings else "l" for heading in table.headings)
    lines = [
        *(r"\begin{table}", r"\centering", rf"\caption{{{table.title.translate(_LATEX_ESCAPES)}}}"),
        *(rf"\begin{{tabular}}{{{alignment}}}", r"\hline", render_row(table.headings), r"\hline"),
        *map(render_row, table.rows),
        *(r"\hline", r"\end{tabular}", r"\end{table}"),
    ]
    return "\n".join(lines)
