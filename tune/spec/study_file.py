"""Reads options from a study file or an export."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from tune.errors import InputError
from tune.spec.datasets import resolve_dataset_name
from tune.spec.destinations import check_file_destinations, is_local_path
from tune.spec.extractors import rebase_extractors
from tune.spec.option_types import ACCEPTS_NONE, MEMORY_STORAGE, SourcedMapping
from tune.spec.options import RUN_STATE_OPTIONS, Options, normalize_key
from tune.spec.parsing.files import parse_quoted_numbers, prefix_errors, read_mapping
from tune.spec.parsing.references import expand_user_path, is_file_reference, make_absolute_reference

FILE_SUFFIXES = (".yaml", ".yml", ".json")


def is_config_file(algorithm: str | None) -> bool:
    """Whether the `algorithm` argument names a study file or an exported configuration."""
    return algorithm is not None and algorithm.lower().endswith(FILE_SUFFIXES)


def apply_study_file(options: Options) -> Options:
    """If `options.algorithm` names a study file, merges `options` over that file's options."""
    if not is_config_file(options.algorithm):
        return options
    path = expand_user_path(str(options.algorithm))
    values = read_mapping(path)
    with prefix_errors(path):
        if "config" in values:
            raise InputError("This is an exported configuration: pass it to `tune train` or to --enqueue.")
        file_options = parse_file_options(values, path)
        for name in file_options.model_fields_set.intersection(RUN_STATE_OPTIONS):
            raise InputError(f"`{name}` describes one exported run, and would have no effect on a study.")
        check_file_destinations(file_options.get_explicit_values(), options.get_explicit_values())
        return options.merge_over_file(file_options)


def parse_file_options(values: Mapping[str, Any], path: Path) -> Options:
    """Parses `values` from the file at `path`. Relative paths resolve against that file's directory."""

    def resolve_value(name: str, value: Any) -> Any:
        field = Options.model_fields.get(name)
        if value is None and (name == "pruner" or (field and ACCEPTS_NONE in field.metadata)):
            return "none"
        if name in ("command", "metric"):
            return value
        if isinstance(value, list):
            return [resolve_value(name, item) for item in value]
        if name in ("space", "enqueue") and isinstance(value, dict):
            return SourcedMapping(source=f"{path}: {name}", values=parse_quoted_numbers(value))
        if name in ("set", "defaults"):
            return parse_quoted_numbers(value)
        if not isinstance(value, str):
            return value
        if name == "dataset" and value.strip():
            return resolve_dataset_name(value, path.parent)
        is_database_file = name == "storage" and "://" not in value and value != MEMORY_STORAGE
        if (
            name in ("space", "enqueue", "defaults_from", "command_directory")
            or is_database_file
            or is_local_path(name, value)
        ):
            return str(path.parent / expand_user_path(value))
        if is_file_reference(value):
            return make_absolute_reference(str(path.parent / expand_user_path(value)))
        return value

    values = rebase_extractors(values, path.parent)
    if "command" in values and "command_directory" not in map(normalize_key, values):
        values = {**values, "command_directory": "."}
    return Options.parse({key: resolve_value(normalize_key(key), value) for key, value in values.items()})
