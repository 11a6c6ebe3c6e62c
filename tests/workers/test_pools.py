import os
from contextlib import closing

import psutil
import pytest

from tune.workers.factory import open_pool
from tune.workers.protocol import JobResult, Report


def wait_for_event(pool):
    while not (events := pool.wait(0.1)):
        pass
    (event,) = events
    return event


@pytest.mark.parametrize("workers", [0, 1])
def test_pool_contract(tmp_path, workers):
    def job():
        try:
            for step in (1, 2):
                (tmp_path / f"reached {step}").touch()
                yield step, float(os.getpid()), {}
        finally:
            (tmp_path / "closed").touch()

    with closing(open_pool(workers)) as pool:
        pool.start("stopped", job)
        first = wait_for_event(pool)
        pool.send_decision("stopped", should_continue=False)
        assert isinstance(first, Report) and wait_for_event(pool).error is None
        assert sorted(path.name for path in tmp_path.iterdir()) == ["closed", "reached 1"]

        pool.start("raises", lambda: 1 / 0)
        assert wait_for_event(pool).error == "ZeroDivisionError: division by zero"

        pool.start("aborted", job)
        assert wait_for_event(pool).evaluation == first.evaluation, "the same process runs every job"
        pool.abort("aborted")
        assert pool.wait(0.01) == []

        pool.start("empty", lambda: iter(()))
        assert isinstance(wait_for_event(pool), JobResult)


def test_worker_is_single_threaded():
    def job():
        import numpy as np

        np.ones((300, 300)) @ np.ones((300, 300))
        yield 1, float(psutil.Process().num_threads()), {}

    with closing(open_pool(1)) as pool:
        pool.start("threads", job)
        assert wait_for_event(pool).evaluation[1] == 1
