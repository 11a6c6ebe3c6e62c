"""The values of the tracker options, and the rule that a file alone cannot send data off the machine."""

import os
from collections.abc import Mapping
from typing import Any

from tune.errors import InputError
from tune.spec.security.privacy import redact_text
from tune.spec.security.user_records import get_record_path, write_record

TRACKER_OPTIONS = ("tensorboard", "wandb", "mlflow")


def parse_destination(value: Any) -> str:
    """Validates the value of a tracker option."""
    is_text = isinstance(value, str | int | os.PathLike) and not isinstance(value, bool)
    if not is_text or not str(value).strip() or not str(value).isprintable():
        raise ValueError("Input should be a directory, a project name or a URI")
    return str(value)


def is_local_path(option: str, value: str) -> bool:
    """Whether `value` of `option` is a tracker's directory, rather than a project name or a URI."""
    is_uri = "://" in value or value.startswith("file:") or value == "databricks"
    return option == "tensorboard" or (option == "mlflow" and not is_uri)


def _is_remote(option: str, value: str) -> bool:
    if option == "wandb":
        return os.environ.get("WANDB_MODE") not in ("offline", "disabled")
    return not is_local_path(option, value) and not value.startswith(("file:", "sqlite:"))


def check_file_destinations(from_file: Mapping[str, Any], from_command: Mapping[str, Any]) -> None:
    """Raises `InputError` for a study file's remote tracker, until a command has also named it."""
    for option in TRACKER_OPTIONS:
        if (value := from_file.get(option)) is None or not _is_remote(option, value):
            continue
        record = get_record_path("trackers", repr((option, value)).encode())
        if from_command.get(option) == value:
            write_record(record)
        elif option not in from_command and not record.exists():
            shown = redact_text(value)
            raise InputError(
                f"{option}={shown} would send the study's results off this machine. "
                f"To allow that, add --{option} {shown} to the command once. Otherwise remove the key."
            )
