"""Executes a job one evaluation at a time. Every pool type uses this module."""

import errno
import os
import pickle
import time
import traceback
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import Any

from tune.errors import CodeChanged, InputError
from tune.workers.job_context import JobContext, ProgramError, current_job
from tune.workers.protocol import EvaluationResult, Event, Job, JobResult, Report

_MAX_ERROR_LENGTH = 500
_MAX_TRACEBACK_LENGTH = 8000


def get_cpu_seconds() -> float:
    """Returns the CPU time of this process and its terminated children."""
    times = os.times()
    return time.process_time() + times.children_user + times.children_system


def _sanitize_text(text: str) -> str:
    """Escapes surrogates: a filename in an error may hold non-UTF-8 bytes, which JSON cannot encode."""
    return text.encode(errors="backslashreplace").decode()


def _start_lazily(job: Job) -> Generator[EvaluationResult, None, Any]:
    """Defers `job()` to the first iteration, so that a startup error is handled like any other."""
    return (yield from job())


class Execution:
    """A running job and its wall-clock and CPU timers."""

    def __init__(self, key: str, job: Job, cpu_clock: Callable[[], float] = get_cpu_seconds) -> None:
        self.key, self._cpu_clock, self._evaluations = key, cpu_clock, _start_lazily(job)
        self._seconds = self._cpu_seconds = 0.0
        self.context = JobContext()

    def advance(self, should_continue: bool = True) -> Event:
        """Runs the job to its next event, or closes its generator if `should_continue` is false."""
        with current_job.set(self.context):
            event = self._advance(should_continue)
        return replace(event, logs=self.context.logs) if isinstance(event, JobResult) else event

    def _advance(self, should_continue: bool) -> Event:
        # The time for which the job was suspended is not counted.
        self._start, self._cpu_start = time.monotonic() - self._seconds, self._cpu_clock() - self._cpu_seconds
        try:
            if should_continue:
                return Report(self.key, next(self._evaluations), *self._get_elapsed_times())
            self._evaluations.close()
            return JobResult(self.key, *self._get_elapsed_times())
        except StopIteration as stop:
            return JobResult(self.key, *self._get_elapsed_times(), policies=tuple(stop.value or ()))
        except ProgramError as error:
            return JobResult(
                self.key,
                *self._get_elapsed_times(),
                error=_sanitize_text(str(error))[:_MAX_ERROR_LENGTH],
                traceback=error.output,
                lost=error.is_external,
                is_input_error=isinstance(error, InputError),
            )
        except (Exception, SystemExit) as error:
            message = str(error) if isinstance(error, InputError) else f"{type(error).__name__}: {error}"
            return JobResult(
                self.key,
                *self._get_elapsed_times(),
                error=_sanitize_text(" ".join(message.split()))[:_MAX_ERROR_LENGTH],
                traceback=_sanitize_text(traceback.format_exc())[-_MAX_TRACEBACK_LENGTH:],
                lost=isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT),
                is_input_error=isinstance(error, InputError),
                code_changed=isinstance(error, CodeChanged),
            )

    def _get_elapsed_times(self) -> tuple[float, float]:
        self._seconds, self._cpu_seconds = time.monotonic() - self._start, self._cpu_clock() - self._cpu_start
        return self._seconds, self.context.get_cpu_seconds() if self.context.programs else self._cpu_seconds


def run_serialized_job(
    key: str,
    payload: bytes,
    send: Callable[[Event], None],
    receive: Callable[[], bool],
    cpu_clock: Callable[[], float] = get_cpu_seconds,
) -> None:
    """Runs the pickled job in `payload` to completion. `receive` returns the decision on each report."""
    execution = Execution(key, lambda: pickle.loads(payload)(), cpu_clock)
    send(event := execution.advance())
    while isinstance(event, Report):
        send(event := execution.advance(should_continue=receive()))
