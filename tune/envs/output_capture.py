"""Suppresses simulators' terminal output."""

import ctypes
import os
import sys
import threading
import warnings
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

# Overlapping threads would restore each other's sink, and discard output permanently.
_REDIRECT_LOCK = threading.RLock()


def _flush_streams() -> None:
    for stream in filter(None, (sys.stdout, sys.stderr)):
        stream.flush()
    ctypes.CDLL(None).fflush(None)


def redirect_mujoco_log() -> None:
    """Converts MuJoCo's warnings to Python warnings, so that it writes no MUJOCO_LOG.TXT."""
    mujoco = sys.modules.get("mujoco")
    if mujoco and not mujoco.get_mju_user_warning():
        mujoco.set_mju_user_warning(warnings.warn)


@contextmanager
def suppress_output() -> Iterator[None]:
    """Discards warnings and the process's standard output and error, including writes from C.

    `sys.stdout` is not replaced, since a logger created inside the block would keep the replacement.
    """
    with _REDIRECT_LOCK, warnings.catch_warnings(action="ignore"), ExitStack() as cleanup:
        _flush_streams()
        sink = os.open(os.devnull, os.O_WRONLY)
        cleanup.callback(os.close, sink)
        for descriptor, stream in ((1, sys.__stdout__), (2, sys.__stderr__)):
            if stream:  # In a process started without the stream, `descriptor` may refer to any file.
                original = os.dup(descriptor)
                cleanup.callback(os.close, original)
                cleanup.callback(os.dup2, original, descriptor)
                os.dup2(sink, descriptor)
        cleanup.callback(_flush_streams)
        yield
