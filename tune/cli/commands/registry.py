"""`algos`, `envs` and `space`: listings of the registries."""

from collections.abc import Sequence
from typing import Any

import click

from tune.cli import options
from tune.cli.output import print_json, reserve_stdout


def _print_rows(name: str, header: tuple[str, ...], rows: Sequence[tuple[str, ...]], as_json: bool) -> None:
    from tune.display import text

    if as_json:
        print_json({name: [dict(zip(header, row, strict=True)) for row in rows]})
    else:
        text.make_console().print(text.build_table(header, rows))


@click.command()
@options.as_json
def algos(as_json: bool) -> None:
    """List the algorithms."""
    from tune.spec.registry import ALGORITHMS

    rows = [(name, ", ".join(entry.actions), entry.summary) for name, entry in ALGORITHMS.items()]
    _print_rows("algorithms", ("name", "actions", "summary"), rows, as_json)


@click.command()
@options.as_json
def envs(as_json: bool) -> None:
    """List the environments that have short names."""
    from tune.spec.environments import NAMED_ENVS

    rows = [
        (name, e.id, e.family, f"the {e.extra} extra" if e.extra else "") for name, e in NAMED_ENVS.items()
    ]
    _print_rows("environments", ("name", "id", "family", "needs"), rows, as_json)
    if not as_json:
        click.echo("\n--env also takes any Gymnasium id, module:Id, or file.py:ClassOrFactory.")


@click.command(cls=options.Command)
@click.argument("algorithm", metavar="ALGO")
@options.as_json
def space(as_json: bool, **values: Any) -> None:
    """Show an algorithm's hyperparameters, defaults and ranges.

    Defaults can differ by the kind of environment: --env shows those for one.
    """
    from tune.display import text
    from tune.study.export.imports import apply_imports
    from tune.study.planning.problem import Problem
    from tune.study.planning.space_builder import build_space

    with reserve_stdout(as_json):
        parsed = apply_imports(options.parse_options(values))
        problem = Problem.from_options(parsed) if parsed.env else Problem.without_environment(parsed)
        search_space, defaults = build_space(parsed, problem)
    defaults = defaults or {}
    if as_json:
        entries = search_space.model_dump(mode="json")
        print_json({"algorithm": problem.task.algorithm, **entries, "defaults": defaults})
        return
    fields = problem.algorithm.config.model_fields if problem.algorithm else {}
    searched = dict.fromkeys(search_space.fixed, "fixed") | {
        name: text.format_dimension(dimension) for name, dimension in search_space.searched.items()
    }
    rows = [
        (
            name,
            text.format_value(defaults[name]) if name in defaults else "-",
            searched.get(name, ""),
            (fields[name].description or "") if name in fields else "",
        )
        for name in {**search_space.searched, **defaults}
    ]
    text.make_console().print(text.build_table(("name", "default", "searched", "meaning"), rows))
