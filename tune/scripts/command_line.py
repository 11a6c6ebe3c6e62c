"""The command line of a trial, for export."""

import shlex
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tune.scripts.placeholders import OUTPUT_DIRECTORY, SEED, STEPS, fill_placeholders
from tune.scripts.spec import Script
from tune.spec.security.privacy import (
    MIN_SECRET_LENGTH,
    REDACTED,
    find_secrets,
    make_portable_path,
    redact_text,
)


def find_command_secrets(script: Script, config: Mapping[str, Any]) -> set[str]:
    """Returns the credentials in the command for `config`, such as the value of `--api-key {key}`."""
    return find_secrets([fill_placeholders(script.command, {SEED: 0, STEPS: 0, **config}), config])


def format_command_line(
    script: Script, config: Mapping[str, Any], seed: int, steps: int | None, directory: Path
) -> str:
    """Returns a shell command to run in `directory`, without credentials and home paths."""
    values = {**config, SEED: seed, STEPS: steps, OUTPUT_DIRECTORY: "output"}
    arguments = fill_placeholders(script.command, values)
    secrets = find_command_secrets(script, config)
    line = " ".join(_quote_argument(argument, secrets) for argument in arguments)
    if Path(script.directory) == directory.resolve():
        return line
    path = make_portable_path(script.directory, directory)
    path = script.directory if path.startswith("~") else path
    return f"cd {_quote_argument(path, secrets)} && {line}"


def _quote_argument(argument: str, secrets: set[str]) -> str:
    key, separator, value = argument.rpartition("=")
    if value in secrets and (separator or len(value) >= MIN_SECRET_LENGTH or not value.isdigit()):
        argument = key + separator + REDACTED
    # `redact_text` writes `~` for a home directory, which a shell would not expand inside quotes.
    parts = redact_text(argument.replace("~", "\0"), {each.replace("~", "\0") for each in secrets}).split("~")
    return '"$HOME"'.join(part and shlex.quote(part.replace("\0", "~")) for part in parts) or "''"
