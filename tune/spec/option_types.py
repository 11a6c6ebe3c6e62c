"""The types of options' values, each with the parser that validates and normalizes it."""

import os
import re
from collections.abc import Mapping
from typing import Annotated, Any

from pydantic import AfterValidator, BaseModel, BeforeValidator, Field, model_serializer

from tune.spec.destinations import parse_destination
from tune.spec.extractors import rebase_extractors
from tune.spec.parsing.files import parse_quoted_numbers, prefix_errors, read_mapping, to_json_value
from tune.spec.parsing.references import expand_user_path
from tune.spec.parsing.tagged_values import encode_argument, is_tagged
from tune.spec.parsing.units import parse_count, parse_duration
from tune.spec.search_space.fields import ENV_PREFIX
from tune.spec.search_space.sweeps import Sweep, convert_sweep

MEMORY_STORAGE = ":memory:"


def _to_list(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


def _parse_none(value: Any) -> Any:
    return None if isinstance(value, str) and value.strip().lower() == "none" else value


def _parse_location(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, str | int | os.PathLike):
        raise ValueError(f"Input should be a path, a URL string, or '{MEMORY_STORAGE}'")
    return str(value)


def _parse_dataset(value: Any) -> str:
    if not isinstance(value, str | os.PathLike) or not str(value).strip() or not str(value).isprintable():
        raise ValueError("Input should be a Minari dataset's id or directory")
    return str(value)


def _check_printable(name: str) -> str:
    if not name.strip() or not name.isprintable():
        raise ValueError("Input should be one line of printable text")
    return name


def _check_scheduler_address(address: str) -> str:
    match = re.fullmatch(r"(?:(?:tcp|tls)://)?(?:[\w.-]+|\[[\w:.%]+\]):(\d{1,5})", address)
    if not match or not 0 < int(match[1]) < 2**16:
        raise ValueError("Input should be a Dask scheduler's address, as tcp://host:8786 or tls://host:8786")
    return address


def _encode_arguments(arguments: Any) -> Any:
    if not isinstance(arguments, Mapping):
        return arguments
    return {name: encode_argument(name, value) for name, value in arguments.items()}


def _encode_values(values: Any) -> Any:
    """Encodes hyperparameters as JSON values, and `env.*` values as tagged values."""
    if not isinstance(values, Mapping):
        return values
    return {
        str(name): encode_argument(name, value) if str(name).startswith(ENV_PREFIX) else to_json_value(value)
        for name, value in values.items()
    }


def _encode_entries(entries: Any) -> Any:
    """Like `_encode_values`, where an entry may also be a range or choices."""
    if not isinstance(entries, Mapping):
        return entries
    return {str(name): _encode_entry(str(name), entry) for name, entry in entries.items()}


def _encode_entry(name: str, entry: Any) -> Any:
    if not isinstance(entry, Mapping) or is_tagged(entry) or not entry.keys() & {"choices", "low", "high"}:
        return _encode_values({name: entry})[name]
    encoded = {}
    for key, value in entry.items():
        if key == "when":
            encoded[key] = _encode_values(value)
        elif key == "choices" and isinstance(value, list | tuple):
            encoded[key] = _encode_values({name: list(value)})[name]
        else:
            encoded[key] = to_json_value(value)
    return encoded


NonNegativeCount = Annotated[int, BeforeValidator(parse_count), Field(ge=0, lt=2**31)]
PositiveCount = Annotated[NonNegativeCount, Field(ge=1)]
TrialCount = Annotated[PositiveCount, Field(le=1_000_000)]
WorkerCount = Annotated[NonNegativeCount, Field(le=1024)]
DatasetName = Annotated[str, BeforeValidator(_parse_dataset)]
StudyName = Annotated[str, Field(max_length=200), AfterValidator(_check_printable)]
Location = Annotated[str, BeforeValidator(_parse_location), Field(min_length=1)]
Destination = Annotated[str, BeforeValidator(parse_destination)]
Address = Annotated[str, AfterValidator(_check_scheduler_address)]
Seconds = Annotated[float, BeforeValidator(parse_duration), Field(gt=0, allow_inf_nan=False)]
Values = Annotated[dict[str, Any], BeforeValidator(_encode_values)]
Entries = Annotated[dict[str, Any], BeforeValidator(_encode_entries)]
Arguments = Annotated[dict[str, Any], BeforeValidator(_encode_arguments)]
Names = Annotated[tuple[str, ...], BeforeValidator(_to_list)]
ACCEPTS_NONE = BeforeValidator(_parse_none)
"""An omitted limit keeps its stored value, so the string `none` is needed to remove it."""


class SourcedMapping(BaseModel):
    """A mapping and the name of its source file, for error messages."""

    source: str
    values: Entries
    sweep: Sweep | None = None
    """The other tuner's file that `values` were converted from."""

    @model_serializer
    def _serialize_values(self) -> dict[str, Any]:
        return self.values


def _load_sourced_mapping(value: Any) -> Any:
    if isinstance(value, str | os.PathLike):
        path = expand_user_path(value)
        values = rebase_extractors(read_mapping(path), path.parent)
        is_export = values.keys() >= {"config", "source"}  # An export quotes only strings.
        return SourcedMapping(source=str(value), values=values if is_export else parse_quoted_numbers(values))
    return SourcedMapping(source="", values=value) if isinstance(value, Mapping) else value


def _convert_sweep(space: SourcedMapping) -> SourcedMapping:
    with prefix_errors(space.source or "space"):
        sweep = convert_sweep(space.values)
    return SourcedMapping(source=space.source, values=sweep.entries, sweep=sweep) if sweep else space


MappingOrFile = Annotated[SourcedMapping, BeforeValidator(_load_sourced_mapping)]
SpaceOrFile = Annotated[MappingOrFile, AfterValidator(_convert_sweep)]
MappingsOrFiles = Annotated[tuple[MappingOrFile, ...], BeforeValidator(_to_list)]
