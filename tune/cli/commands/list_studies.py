from collections.abc import Iterator
from typing import Any

import click

from tune.cli import options
from tune.cli.output import print_json


@click.command("list", cls=options.Command)
@options.as_json
def list_studies(storage: str | None, as_json: bool) -> None:
    """List the studies in the storage."""
    from tune.display import text
    from tune.spec.options import DEFAULT_STORAGE
    from tune.study.storage.database import Storage
    from tune.study.storage.repository import read_summaries

    database = Storage(storage or DEFAULT_STORAGE)
    summaries = read_summaries(database)
    if as_json:
        print_json({"studies": summaries})
        return
    console = text.make_console()
    if not summaries:
        example = "tune run ddpg --env HalfCheetah"
        text.print_line(console, f"There are no studies in {database}. Start one with: {example}")
        return
    rows = [
        (
            study["study"],
            study["algorithm"],
            ", ".join(study["env"]) or "-",
            f"{study['trials_finished']}/{study['trials_wanted'] or '-'}",
            text.format_score((study["best"] or {}).get("score")),
            text.format_score(_get_held_out_mean(study)),
            (study["confirmation"] or {}).get("verdict") or "-",
            "; ".join(_iterate_notes(study)),
        )
        for study in summaries
    ]
    numeric_columns = ("trials", "best", "held-out seeds")
    headings = ("study", "algorithm", "environment", *numeric_columns, "verdict", "")
    console.print(text.build_table(headings, rows, right=numeric_columns))


def _get_held_out_mean(study: dict[str, Any]) -> float | None:
    """Returns the recommended configuration's mean score on held-out seeds."""
    check = study["confirmation"]
    return check and check["mean" if check["recommended"] == check["trial"] else "default_mean"]


def _iterate_notes(study: dict[str, Any]) -> Iterator[str]:
    from tune.spec.parsing.units import format_count

    if best := study["best"]:
        is_winner = best["trial"] == study["winner"]["trial"]
        yield f"use trial {best['trial']}" if is_winner else "use the defaults"
        if is_winner and not best["confirmed"]:
            yield "unconfirmed"
    if study["direction"] == "minimize":
        yield "lower is better"
    if (check := study["confirmation"]) and study["steps"] not in (None, check["steps"]):
        yield f"searched at {format_count(study['steps'])} steps, checked at {format_count(check['steps'])}"
