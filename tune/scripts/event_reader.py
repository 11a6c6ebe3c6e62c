"""Reads scores from the TensorBoard event files that a run writes."""

import os
import re
import struct
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import numpy as np
from google.protobuf.message import DecodeError
from tensorboardX.proto import event_pb2, summary_pb2, types_pb2

from tune.scripts.aggregation import Sample
from tune.scripts.process_tree import ProcessTree

_HEADER, _CHECKSUM_BYTES = struct.Struct("<QI"), 4
_MAX_RECORD_BYTES = 2**20
"""A larger record holds an image, a video or a graph."""
_TENSOR_TYPES = {types_pb2.DT_FLOAT: "<f4", types_pb2.DT_DOUBLE: "<f8"}
# PyTorch and TensorFlow append the writer's process ID and a counter. tensorboardX does not.
_WRITER_PID = re.compile(r"\.(\d{1,7})\.\d+(?:\.v2)?$")
_MAX_DEPTH, _MAX_LISTED_TAGS = 6, 20
_MIN_POLL_SECONDS, _SEARCH_TIME_FRACTION = 0.05, 0.05


class EventReader:
    """Concurrent runs may share a directory, so a file belongs to the run whose process writes it."""

    has_steps = True

    def __init__(
        self, tag: str, directories: Sequence[Path], output_directory: Path, tree: ProcessTree
    ) -> None:
        self._tag, self._tree = tag, tree
        self._directories, self._output_directory = directories, output_directory
        self._offsets: dict[Path, int] = {}
        self._other_tags: set[str] = set()
        self._has_found_tag, self._next_poll_time = False, 0.0

    def read_samples(self, lines: list[str], is_last: bool) -> Iterator[Sample]:
        if (start_time := time.monotonic()) < self._next_poll_time and not is_last:
            return
        if not self._has_found_tag:
            self._offsets = dict.fromkeys(self._find_own_files(is_last), 0) | self._offsets
        search_seconds = time.monotonic() - start_time
        self._next_poll_time = start_time + max(_MIN_POLL_SECONDS, search_seconds / _SEARCH_TIME_FRACTION)
        for path in self._offsets:
            for event in self._read_events(path):
                for value in event.summary.value:
                    if (score := _get_scalar(value)) is None:
                        continue
                    if value.tag == self._tag:
                        self._has_found_tag = True
                        yield Sample(event.step, {"score": score})
                    elif len(self._other_tags) < _MAX_LISTED_TAGS:
                        self._other_tags.add(value.tag)

    def _find_own_files(self, is_last: bool) -> list[Path]:
        own_files = list(_find_event_files(self._output_directory, 0))
        start_time = self._tree.start_time
        candidates = {path for root in self._directories for path in _find_event_files(root, start_time)}
        self._tree.refresh_members()
        anonymous = []
        for path in candidates:
            if not (match := _WRITER_PID.search(path.name)):
                anonymous.append(path)
            elif int(match[1]) in self._tree.seen_pids:
                own_files.append(path)
        if anonymous:
            own_files += self._tree.list_open_files().intersection(anonymous)
        if is_last and not own_files and not self._offsets and len(anonymous) == 1:
            return anonymous  # It was closed before a search could see who had it open.
        return own_files

    def _read_events(self, path: Path) -> Iterator[event_pb2.Event]:
        """Yields the complete records that were appended since the last call."""
        with suppress(FileNotFoundError), path.open("rb") as file:
            size = os.fstat(file.fileno()).st_size
            while self._offsets[path] + _HEADER.size <= size:
                file.seek(self._offsets[path])
                length = _HEADER.unpack(file.read(_HEADER.size))[0]
                if (end := file.tell() + length + _CHECKSUM_BYTES) > size:
                    return
                self._offsets[path] = end
                if length <= _MAX_RECORD_BYTES:
                    with suppress(DecodeError):
                        yield event_pb2.Event.FromString(file.read(length))

    def explain_no_samples(self) -> str:
        metric = f"metric='tensorboard:{self._tag}'"
        if self._offsets:
            return (
                f"{metric} matched no scalar. The run wrote: {', '.join(sorted(self._other_tags)) or 'none'}"
            )
        return (
            f"{metric} matched nothing: no event file of this run was found under {self._directories[0]}. "
            "If the script takes a log directory, pass it {output_directory}"
        )


def _find_event_files(root: Path, start_time: float) -> Iterator[Path]:
    """Yields the event files under `root` that were modified after `start_time`."""
    for directory, subdirectories, names in root.walk():
        if "pyvenv.cfg" in names or len(directory.parts) - len(root.parts) >= _MAX_DEPTH:
            subdirectories.clear()
        subdirectories[:] = [name for name in subdirectories if not name.startswith((".", "__pycache__"))]
        for name in names:
            with suppress(OSError):
                if ".tfevents." in name and (directory / name).stat().st_mtime >= start_time:
                    yield directory / name


def _get_scalar(value: summary_pb2.Summary.Value) -> float | None:
    if value.HasField("simple_value"):
        return value.simple_value
    tensor = value.tensor
    if tensor.dtype not in _TENSOR_TYPES:
        return None
    numbers = [*tensor.float_val, *tensor.double_val] or np.frombuffer(
        tensor.tensor_content, _TENSOR_TYPES[tensor.dtype]
    )
    return float(numbers[0]) if len(numbers) == 1 else None
