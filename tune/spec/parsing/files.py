"""Safe parsing and serialization of YAML and JSON, and atomic file writes."""

import codecs
import os
import re
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any

import pydantic_core
from ruamel.yaml import YAML, YAMLError, events

from tune.errors import InputError
from tune.spec.parsing.tagged_values import is_tagged
from tune.spec.parsing.yaml_scalars import check_visible, needs_quotes, resolve_scalars

MAX_BYTES = 256 * 1024
MAX_VALUES = 20_000
"""Counted with every alias expanded."""
MAX_DEPTH = 20
_make_yaml_parser = partial(YAML, typ="safe", pure=True)
_DECIMAL_NUMBER = re.compile(r"[-+]?((0|[1-9][0-9]*)(\.[0-9]+)?|\.[0-9]+)([eE][-+]?[0-9]+)?")


@contextmanager
def prefix_errors(source: object) -> Iterator[None]:
    """Prefixes the message of an `InputError` with `source`, such as a path or a key."""
    try:
        yield
    except InputError as error:
        raise InputError(f"{source}: {error}") from None


def read_mapping(path: Path) -> dict[str, Any]:
    """Returns the mapping in a YAML or JSON file, or raises an `InputError` that names `path`."""
    with prefix_errors(path):
        return parse_mapping(read_text(path))


def read_text(path: Path) -> str:
    """Returns the text of a YAML or JSON file, or raises `InputError`."""
    try:
        with path.open("rb") as file:
            content = file.read(MAX_BYTES + 1)
    except OSError as error:
        raise InputError(f"{error.strerror}.") from None
    _check_length(content)
    return _decode_text(content)


def parse_mapping(text: str) -> dict[str, Any]:
    """Returns the mapping in the YAML or JSON `text` of a file, or raises `InputError`."""
    if not isinstance(data := parse_yaml(text), dict):
        problem = "is empty" if data is None else f"contains a {type(data).__name__}, not a mapping"
        raise InputError(f"The file {problem}. Write one `name: value` per line.")
    return {str(key): value for key, value in data.items()}


def _check_length(text: str | bytes) -> None:
    if len(text) > MAX_BYTES:
        raise InputError(f"The document is larger than the limit of {MAX_BYTES // 1024} KiB.")


def parse_yaml(text: str | bytes) -> Any:
    """Parses YAML 1.2 or JSON. `resolve_scalars` types unquoted scalars, and no tag constructs an object."""
    _check_length(text)
    if isinstance(text, bytes):
        text = _decode_text(text)
    try:
        _check_size(text)
        loader = _make_yaml_parser()
        if (root := loader.compose(text)) is None:
            return None
        resolve_scalars(root)
        return loader.constructor.construct_document(root)
    except InputError:
        raise
    except (YAMLError, ValueError, TypeError, KeyError) as error:
        # The parser reports a no-break space on its own line or the next.
        if mark := getattr(error, "problem_mark", None):
            start = max(mark.line - 1, 0)
            check_visible("\n".join(text.splitlines()[start : mark.line + 1]), start + 1)
        cause = getattr(error, "problem", None) or str(error).splitlines()[0]
        if "'\\t'" in cause:
            cause = "found a tab. Indent and separate with spaces"
        raise InputError(f"{f'line {mark.line + 1}' if mark else 'Not valid YAML'}: {cause}.") from None


def _decode_text(content: bytes) -> str:
    encoding = "utf-16" if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)) else "utf-8"
    try:
        return content.decode(encoding).removeprefix("\ufeff")
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        cause = f"byte 0x{content[error.start]:02X} is not valid {encoding.upper()}"
        raise InputError(f"line {line}: {cause}. Save the file as UTF-8.") from None


def _check_size(text: str) -> None:
    """Counts the values before constructing any, so that nested aliases cannot exhaust memory."""
    count, sizes = 0, dict[str, int]()
    open_collections: list[tuple[str, int]] = []
    for event in _make_yaml_parser().parse(text):
        if isinstance(event, events.CollectionStartEvent):
            open_collections.append((event.anchor, count))
            sizes[event.anchor] = MAX_VALUES  # A recursive alias expands without bound.
            count += 1
        elif isinstance(event, events.CollectionEndEvent):
            anchor, start_count = open_collections.pop()
            sizes[anchor] = count - start_count
        elif isinstance(event, events.ScalarEvent):
            sizes[event.anchor] = 1 + len(event.value) // 100
            count += sizes[event.anchor]
        elif isinstance(event, events.AliasEvent):
            count += sizes.get(event.anchor, 0)
        if count > MAX_VALUES:
            raise InputError(f"The document has more than {MAX_VALUES:,} values with its aliases expanded.")
        if len(open_collections) > MAX_DEPTH:
            raise InputError(f"The document is nested more than {MAX_DEPTH} levels deep.")


def to_json_value(value: Any) -> Any:
    """Returns `value` converted to JSON types, as a study stores it."""

    def convert_numpy(item: Any) -> Any:
        if not hasattr(item, "tolist"):
            raise InputError(f"{item!r} cannot be stored: use numbers, text, lists and mappings.")
        return item.tolist()

    try:
        return pydantic_core.to_jsonable_python(value, fallback=convert_numpy)
    except pydantic_core.PydanticSerializationError as error:
        raise InputError(f"{error}.") from None


def parse_quoted_numbers(value: Any) -> Any:
    """Converts decimal strings in `value` to numbers, recursively. Other forms, such as "007", stay text."""
    if isinstance(value, dict) and not is_tagged(value):
        return {key: parse_quoted_numbers(item) for key, item in value.items()}
    if isinstance(value, list):
        return [parse_quoted_numbers(item) for item in value]
    if isinstance(value, str) and _DECIMAL_NUMBER.fullmatch(text := value.strip()):
        return int(text) if text.lstrip("+-").isdigit() else float(text)
    return value


def to_json(data: Any, indent: int | None = 2) -> str:
    """Serializes `data` as strict JSON, in which NaN and infinity become null."""
    return pydantic_core.to_json(data, indent=indent, inf_nan_mode="null").decode()


def to_yaml(data: Mapping[str, Any]) -> str:
    """Serializes `data` as YAML that versions 1.1 and 1.2 parse to the same values."""
    # PyYAML writes 1e-05 as 1.0e-05, which YAML 1.1 parsers also read as a number.
    import yaml

    class Dumper(yaml.SafeDumper):
        def represent_list(self, data: Any) -> yaml.Node:
            return self.represent_sequence("tag:yaml.org,2002:seq", data, flow_style=True)

        def represent_str(self, data: str) -> yaml.ScalarNode:
            is_quoted = needs_quotes(data) or re.fullmatch(r"[-+.\d][-+.\w]*", data)
            return self.represent_scalar("tag:yaml.org,2002:str", data, "'" if is_quoted else None)

    Dumper.add_representer(list, Dumper.represent_list)
    Dumper.add_representer(str, Dumper.represent_str)
    return yaml.dump(to_json_value(data), Dumper=Dumper, sort_keys=False, allow_unicode=True, width=110)


def is_stream(path: Path) -> bool:
    """Returns whether `path` is a character device or a pipe, which must be written to, not replaced."""
    return path.is_char_device() or path.is_fifo()


@contextmanager
def write_atomically(path: Path) -> Iterator[Path]:
    """Yields a temporary path that replaces `path` if the block succeeds. A stream is yielded as is."""
    if is_stream(path):
        yield path
        return
    path = Path(os.path.realpath(path))  # Preserves a symbolic link.
    path.parent.mkdir(parents=True, exist_ok=True)
    temporary_path = path.with_name(f".{path.name}.{os.getpid()}.tmp")
    try:
        yield temporary_path
        temporary_path.replace(path)
    finally:
        temporary_path.unlink(missing_ok=True)
