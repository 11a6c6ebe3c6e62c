"""A comparison of studies as CSV."""

from dataclasses import asdict
from typing import Any

from tune.study.analysis.aggregates import Aggregate
from tune.study.analysis.comparison import ComparisonSet
from tune.study.export.csv_table import render_csv

_COLUMNS = (
    *("statistic", "environment", "name", "versus", "value", "low", "high", "verdict"),
    *("rank", "algorithm", "trial", "steps", "seeds", "failed_seeds", "violated_constraints"),
)

type Row = dict[str, Any]


def render_comparison_csv(results: ComparisonSet) -> str:
    """Returns one row for each statistic of each study and pair, with unrounded values."""
    rows: list[Row] = []
    for comparison in results.comparisons:
        environment = ", ".join(comparison.envs)
        for rank, score in enumerate(comparison.studies, start=1):
            study = {"environment": environment, "name": score.study}
            counts = {"rank": rank, "seeds": len(score.scores), "failed_seeds": score.scores.count(None)}
            counts |= {"violated_constraints": len(score.violated_constraints)}
            rows.append(asdict(score) | study | counts | {"statistic": "mean", "value": score.mean})
            rows.append(study | {"statistic": "interquartile_mean", "value": score.interquartile_mean})
        for pair in comparison.pairs:
            names = {"environment": environment, "name": pair.first, "versus": pair.second}
            rows.append(asdict(pair) | names | {"statistic": "difference", "value": pair.difference})
            rows.append(
                names | {"statistic": "improvement_probability", "value": pair.improvement_probability}
            )
        rows += _list_aggregate_rows(comparison.aggregate)
    rows += _list_aggregate_rows(results.aggregate)
    return render_csv([_COLUMNS, *([row.get(column) for column in _COLUMNS] for row in rows)])


def _list_aggregate_rows(aggregate: Aggregate | None) -> list[Row]:
    if aggregate is None:
        return []
    envs = {"environment": ", ".join(aggregate.envs)}
    means = envs | {"statistic": "aggregate_interquartile_mean"}
    pairs = envs | {"statistic": "aggregate_improvement_probability"}
    return [asdict(mean) | means for mean in aggregate.interquartile_means] + [
        asdict(each) | pairs | {"name": each.first, "versus": each.second} for each in aggregate.improvements
    ]
