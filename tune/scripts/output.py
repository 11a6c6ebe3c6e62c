"""Splits a program's output into lines, and keeps a bounded log of it."""

import codecs
import os
import re
from pathlib import Path

MAX_LINE_LENGTH = 2**16
"""Of a longer line, the first and the last half of this many characters are kept."""
MAX_LOG_BYTES, LOG_HEAD_BYTES, LOG_TAIL_BYTES = 2**20, 2**17, 2**18
"""A log that would exceed the maximum is cut to its head and its tail, and then grows again."""
_OMISSION_MARKER = b"\n[tune: output omitted]\n"
_ESCAPE_SEQUENCE = re.compile(r"\x1b(?:\[[0-?]*[ -/]*[@-~]|\][^\x07\x1b\n]*(?:\x07|\x1b\\)|[ -/]*[0-~])")
_LAST_LINE_COUNT, _MAX_SHOWN_LINE_LENGTH = 15, 300


class LineSplitter:
    """Decodes one stream as UTF-8. A carriage return ends a line, and ANSI escape sequences are removed."""

    def __init__(self) -> None:
        self._decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
        self._partial_line = ""

    def split_lines(self, chunk: bytes) -> list[str]:
        """Returns the lines that `chunk` completes. An empty `chunk` ends the stream."""
        text = self._partial_line + self._decoder.decode(chunk, final=not chunk).replace("\r", "\n")
        complete, _, partial_line = (text if chunk else f"{text}\n").rpartition("\n")
        if len(partial_line) > MAX_LINE_LENGTH:
            partial_line = f"{partial_line[: MAX_LINE_LENGTH // 2]} {partial_line[-MAX_LINE_LENGTH // 2 :]}"
        self._partial_line = partial_line
        return (_ESCAPE_SEQUENCE.sub("", complete) if "\x1b" in complete else complete).split("\n")


class BoundedLog:
    """A file of at most `MAX_LOG_BYTES`, which can be followed while it is written."""

    def __init__(self, path: Path, header: str) -> None:
        # Only its owner may read it, since a command line or its output may hold credentials.
        self._descriptor = os.open(path, os.O_RDWR | os.O_CREAT | os.O_TRUNC | os.O_APPEND, 0o600)
        self._size = self._header_size = os.write(self._descriptor, os.fsencode(header)[:LOG_HEAD_BYTES])

    def write(self, chunk: bytes) -> None:
        """`chunk` has at most `LOG_TAIL_BYTES`."""
        if self._size + len(chunk) > MAX_LOG_BYTES:
            chunk = _OMISSION_MARKER + self._read_from(self._size - LOG_TAIL_BYTES) + chunk
            os.ftruncate(self._descriptor, LOG_HEAD_BYTES)
            self._size = LOG_HEAD_BYTES
        self._size += os.write(self._descriptor, chunk)

    def read_content(self) -> bytes:
        return self._read_from(0)

    def read_last_lines(self) -> list[str]:
        """Returns the last lines of output that are not blank, shortened and without control characters."""
        tail = self._read_from(max(self._header_size, self._size - MAX_LINE_LENGTH // 2))
        lines = [line.rstrip() for line in LineSplitter().split_lines(tail + b"\n") if line.strip()]
        shown = (line[:_MAX_SHOWN_LINE_LENGTH] for line in lines[-_LAST_LINE_COUNT:])
        return ["".join(each if each.isprintable() else " " for each in line) for line in shown]

    def _read_from(self, offset: int) -> bytes:
        return os.pread(self._descriptor, self._size - offset, offset)

    def close(self) -> None:
        os.close(self._descriptor)
