"""The click parameters that derive from `Options`."""

import click

from tune.cli import cli
from tune.cli.options import parse_options
from tune.spec.options import Options


def test_declared_flags_reach_commands():
    for name, flag in Options.list_flags():
        for command in map(cli.commands.__getitem__, flag.commands.split()):
            flags = {param.name: param.opts for param in command.get_params(click.Context(command))}
            assert flags[name] == flag.usage.split()[:1]


def test_omitted_flags_stay_unset():
    """A default passed by click would override a stored study's value."""
    values = cli.commands["run"].make_context("run", ["--trials", "3"]).params
    del values["as_json"]
    assert parse_options(values).get_explicit_values() == {"trials": 3}
