import time
from contextlib import closing

import pytest

from tests.workers.test_pools import wait_for_event
from tune.study.execution.watchdog import HangWatchdog
from tune.study.model.run_record import RunRecord
from tune.workers import process
from tune.workers.local import LocalPool
from tune.workers.protocol import Heartbeat

HOUR = 3600


@pytest.mark.parametrize(
    ("method", "has_step_time", "hours"),
    [
        (None, True, 0.5),
        (None, False, 0.5),
        ("record_cpu_activity", True, 0.5),  # A simulator in a busy loop.
        ("record_cpu_activity", False, 6),  # Possibly a slow user function.
        ("record_progress", True, None),
    ],
)
def test_first_evaluation_timeout(monkeypatch, method, has_step_time, hours):
    now = 0
    monkeypatch.setattr(time, "monotonic", lambda: now)
    watchdog, run = (
        HangWatchdog(None, 0.0),
        RunRecord(purpose="trial", trial=0, params={}, seed=0, steps=None),
    )
    watchdog.record_start(run.key)
    timeout_hours = None
    for now in range(0, 12 * HOUR, 5):
        watchdog.tick()
        if watchdog.get_abort_reason(run, 1.0, has_step_time):
            timeout_hours = round(now / HOUR, 1)
            break
        if method:
            getattr(watchdog, method)(run.key)
    assert timeout_hours == hours


def test_cpu_activity_heartbeat(monkeypatch):
    monkeypatch.setattr(process, "CPU_POLL_SECONDS", 0.1)
    with closing(LocalPool(1)) as pool:
        pool.start("spins", lambda: sum(range(10**10)))
        assert wait_for_event(pool) == Heartbeat("spins", progress=False)
