"""`--workers 0`: jobs run in the calling process, so debuggers and `print` work."""

import os
import time

from tune.workers.execution import Execution
from tune.workers.memory import can_stay_suspended
from tune.workers.protocol import Event, Job, JobResult


class InlinePool:
    """A `SuspendingPool` whose single job advances during `wait`."""

    size = 1
    _execution: Execution | None = None
    _should_continue = True

    def __init__(self) -> None:
        self._suspended: dict[str, Execution] = {}

    def start(self, key: str, job: Job) -> None:
        self._execution, self._should_continue = Execution(key, job), True

    def wait(self, timeout: float) -> list[Event]:
        if self._execution is None:
            time.sleep(timeout)
            return []
        event = self._execution.advance(self._should_continue)
        if isinstance(event, JobResult):
            self._execution = None
        return [event]

    def send_decision(self, key: str, should_continue: bool) -> None:
        self._should_continue = should_continue

    def suspend(self, key: str, seconds: float) -> bool:
        if not self._execution:
            return False
        pids = [
            pid for each in (self._execution, *self._suspended.values()) for pid in each.context.list_pids()
        ]
        if not can_stay_suspended([os.getpid(), *pids], with_children=False):
            return False
        self._suspended[key], self._execution = self._execution, None
        return True

    def resume(self, key: str) -> None:
        self._execution, self._should_continue = self._suspended.pop(key), True

    def discard(self, key: str) -> None:
        if execution := self._suspended.pop(key, None):
            execution.advance(should_continue=False)

    def abort(self, key: str) -> None:
        if self._execution:
            self._execution.advance(should_continue=False)
        self._execution = None

    def close(self) -> None:
        self.abort("")
        for key in list(self._suspended):
            self.discard(key)
