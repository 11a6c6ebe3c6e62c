"""The click parameters that derive from `Options`. Values stay strings here; `Options` validates them."""

from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from tune.errors import InputError

if TYPE_CHECKING:
    from tune.spec.options import Options

FILE = click.Path(dir_okay=False, path_type=Path)
DIRECTORY = click.Path(file_okay=False, path_type=Path)
_PAIR_METAVAR = "NAME=VALUE"

as_json = click.option("--json", "as_json", is_flag=True, help="Print one JSON document and nothing else.")
overwrite = click.option(
    "--overwrite", is_flag=True, help="Replace a file that tune did not write for the same study or run."
)


class Command(click.Command):
    """A command that also takes each `Flag` that `Options` declares for its name.

    The parameters are built on first use, so that `tune --help` does not import pydantic.
    """

    @cached_property
    def _declared_params(self) -> list[click.Option]:
        return list(_build_params(self.name))

    def get_params(self, ctx: click.Context) -> list[click.Parameter]:
        return [*self._declared_params, *super().get_params(ctx)]


def _build_params(command: str | None) -> Iterator[click.Option]:
    from tune.spec.options import Options

    for name, flag in Options.list_flags():
        if command not in flag.commands.split():
            continue
        field, (switch, _, metavar) = Options.model_fields[name], flag.usage.partition(" ")
        is_repeatable = field.default == () or metavar == _PAIR_METAVAR
        text = f"{flag.help or field.description}{' Repeatable.' if is_repeatable else ''}"
        text += " VALUE is YAML." if metavar == _PAIR_METAVAR else ""
        if flag.default or type(field.default) in (str, int):
            text += f"  [default: {flag.default or field.default}]"
        # An omitted switch must be None rather than False, so that it counts as omitted.
        settings: dict[str, Any] = {"metavar": metavar} if metavar else {"is_flag": True, "default": None}
        yield click.Option(
            [switch, name], multiple=is_repeatable, required=flag.required, help=text, **settings
        )


def parse_options(values: dict[str, Any]) -> Options:
    """Converts a command's parameter values to `Options`."""
    from tune.spec.options import Options

    explicit = {name: value for name, value in values.items() if value != ()}
    for name, flag in Options.list_flags():
        if flag.usage.endswith(_PAIR_METAVAR) and name in explicit:
            explicit[name] = _parse_pairs(flag.usage.split()[0], values[name])
    return Options.parse(explicit)


def _parse_pairs(flag: str, items: tuple[str, ...]) -> dict[str, Any]:
    from tune.spec.parsing.files import parse_yaml, prefix_errors

    values = {}
    for item in items:
        name, equals, value = (part.strip() for part in item.partition("="))
        with prefix_errors(f"{flag} {item[:100]}"):
            if not (name and equals and value):
                raise InputError(f"Expected {_PAIR_METAVAR}.")
            if name in values:
                raise InputError(f"{name} is given twice.")
            values[name] = parse_yaml(value)
    return values
