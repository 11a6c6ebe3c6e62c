"""A tracker in a child process, so that it can neither block the study nor delay its exit without limit.

A thread would not do: the libraries wait for their uploads at exit, and change the process's environment.
"""

import json
import math
import os
import signal
import subprocess
import sys
import threading
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import asdict
from queue import SimpleQueue

from tune.tracking.events import Event, Source

MAX_PENDING_EVENTS = 20_000
"""Further events are dropped while a tracker is this far behind."""
STALL_TIMEOUT_SECONDS = 30.0
"""A tracker has stalled when it has pending events, and has logged none for this long."""
_POLL_SECONDS, _NOTICE_SECONDS = 0.1, 3.0
_DEFAULT_VARIABLES = {
    "MLFLOW_DISABLE_TELEMETRY": "true",
    "WANDB_ERROR_REPORTING": "false",
    "MLFLOW_ALLOW_FILE_STORE": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "2",  # The default retries for minutes before it reports the cause.
}


class TrackerProcess:
    """Sends JSON lines to `tune.tracking.child`, which answers each with its error message or with null."""

    def __init__(self, option: str, destination: str, source: Source, warn: Callable[[str], None]) -> None:
        self._option, self._warn, self._warned_kinds = option, warn, set[str]()
        self._lines = SimpleQueue[str | None]()
        self._submitted_count = self._answered_count = 0
        self._last_progress_time = time.monotonic()
        self._process = subprocess.Popen(
            [sys.executable, "-P", "-m", "tune.tracking.child"],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            encoding="utf-8",
            env=_DEFAULT_VARIABLES | dict(os.environ),
            start_new_session=True,  # Ctrl-C must not end it before it has closed its runs.
        )
        self._put_line(json.dumps([option, destination, asdict(source)]))
        self._reader = threading.Thread(target=self._read_answers, daemon=True)
        self._reader.start()
        threading.Thread(target=self._write_lines, daemon=True).start()

    def submit(self, event: Event) -> None:
        """Queues `event` without blocking."""
        if self._is_stalled():
            self._warn_once("stall", f"has logged nothing for {STALL_TIMEOUT_SECONDS:g} s")
        if self._count_pending() < MAX_PENDING_EVENTS or event.kind == "summary":
            self._put_line(json.dumps(vars(event), default=repr))
        else:
            self._warn_once("overflow", f"is {MAX_PENDING_EVENTS:,} events behind, so newer ones are dropped")

    def end_input(self) -> None:
        """Tells the tracker to close its runs and exit, after the queued events."""
        self._put_line("null")
        self._lines.put(None)

    def wait_until_exit(self, deadline: float, notify: Callable[[str], None]) -> None:
        """Returns when the tracker has exited or stalled, or at the monotonic time `deadline`."""
        notice_time = time.monotonic() + _NOTICE_SECONDS
        while self._reader.is_alive() and not self._is_stalled() and time.monotonic() < deadline:
            self._reader.join(_POLL_SECONDS)
            if not self._count_pending():
                return
            if time.monotonic() > notice_time:
                notice_time = math.inf
                notify(f"Waiting for --{self._option} to log its pending events ({self._count_pending():,})")
        if count := self._count_pending():
            cause = "timed out" if self._reader.is_alive() else "exited"
            self._warn_once("exit", f"{cause} with {count:,} events pending, so its record is incomplete")

    def kill(self) -> None:
        """Ends the tracker and any process that it started."""
        with suppress(ProcessLookupError, PermissionError):
            os.killpg(self._process.pid, signal.SIGKILL)
        self._process.wait()
        self._lines.put(None)

    def _count_pending(self) -> int:
        return self._submitted_count - self._answered_count

    def _is_stalled(self) -> bool:
        idle_seconds = time.monotonic() - self._last_progress_time
        has_started = self._answered_count > 0  # Creating an MLflow database can exceed the timeout.
        return has_started and self._count_pending() > 0 and idle_seconds > STALL_TIMEOUT_SECONDS

    def _put_line(self, line: str) -> None:
        if not self._count_pending():
            self._last_progress_time = time.monotonic()
        self._submitted_count += 1
        self._lines.put(line)

    def _write_lines(self) -> None:
        assert self._process.stdin
        with suppress(OSError), self._process.stdin as pipe:
            for line in iter(self._lines.get, None):
                print(line, file=pipe, flush=True)

    def _read_answers(self) -> None:
        assert self._process.stdout
        with self._process.stdout as pipe:
            for line in pipe:
                if error := json.loads(line):
                    self._warn_once("error", f"failed: {error}")
                else:
                    self._last_progress_time = time.monotonic()
                self._answered_count += 1

    def _warn_once(self, kind: str, problem: str) -> None:
        if kind not in self._warned_kinds:
            self._warned_kinds.add(kind)
            self._warn(f"--{self._option} {problem.rstrip('.')}. Training is not affected.")
