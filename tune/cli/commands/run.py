import time
from typing import Any

import click

from tune.cli import options


class _RunCommand(options.Command):
    """Passes the arguments after `--` as the option `command`."""

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        index = args.index("--") if "--" in args else len(args)
        remaining = super().parse_args(ctx, args[:index])
        ctx.params["command"] = tuple(args[index + 1 :])
        return remaining

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), "[-- COMMAND...]"]


@click.command(short_help="Search, then check the winner on held-out seeds.", cls=_RunCommand)
@click.argument("algorithm", metavar="ALGO", required=False)
@options.as_json
def run(as_json: bool, **values: Any) -> None:
    """Search for good hyperparameters, then check the winner against the defaults on held-out seeds.

    ALGO is a name from `tune algos`, a study file, or your own generator as file.py:train.
    To tune a script instead, give --metric, and after `--` its command with placeholders such as {seed}.
    Repeating the command resumes the study; an omitted option keeps its stored value,
    and `none` removes a stored --budget, --timeout or --trial-timeout.
    """
    start_time = time.monotonic()
    from tune.cli.study_execution import execute_study
    from tune.study.execution.runner import prepare_search

    execute_study(lambda parsed: prepare_search(parsed, None, start_time), values, as_json)
