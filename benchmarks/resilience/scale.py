"""Worker utilization under one coordinator, when trials only sleep between reports.

python -m benchmarks.resilience.scale --workers 128 --pause 5 --seconds 60

The study (TPE, the median pruner, SQLite) and Dask's scheduler, workers and TCP traffic are real. The
cluster lives in one other process, where each trial is a thread instead of a process of its own.
"""

import argparse
import asyncio
import json
import logging
import multiprocessing
import pickle
import tempfile
import time
from contextlib import AsyncExitStack, suppress
from pathlib import Path

from benchmarks.resilience.utils import OBJECTIVES
from tune.workers.inline import InlinePool

THREADS = 8
LOOPBACK = {"host": "127.0.0.1", "protocol": "tcp", "dashboard_address": "127.0.0.1:0", "dashboard": False}


class ThreadPool(InlinePool):
    def __init__(self, size, process_config):
        super().__init__()

    def start_serialized(self, key, payload):
        self.start(key, pickle.loads(payload))

    def is_running(self, key):
        return True


def serve_cluster(workers, scratch, addresses):
    from distributed import Scheduler, Worker

    from tune.study.planning import training_job  # noqa: F401
    from tune.workers.cluster import slot

    async def serve():
        async with AsyncExitStack() as stack:
            scheduler = await stack.enter_async_context(Scheduler(port=0, **LOOPBACK))
            for _ in range(workers // THREADS):
                settings = {"nthreads": THREADS, "local_directory": scratch, "memory_limit": 0}
                await stack.enter_async_context(Worker(scheduler.address, **settings, **LOOPBACK))
            addresses.put(scheduler.address)
            await asyncio.sleep(3600)

    logging.disable()  # The scheduler logs an error for each message for a client that has stopped.
    slot.LocalPool = ThreadPool
    asyncio.run(serve())


def measure_utilization(address, scratch, workers, pause, seconds):
    from tune.display.progress import NullObserver
    from tune.spec.options import Options
    from tune.study.execution.runner import prepare_search

    class Stopwatch(NullObserver):
        def on_start(self, history, workers, device):
            self.start_time, self.cpu_start = time.time(), time.process_time()

        def update(self, running, forecast):
            if time.time() > self.start_time + seconds:
                self.cpu = time.process_time() - self.cpu_start
                raise KeyboardInterrupt

    log, stopwatch = scratch / "sleeps", Stopwatch()
    options = {
        "algorithm": f"{OBJECTIVES}:train_with_delay",
        "space": {name: {"low": 0.0, "high": 1.0} for name in "xyzw"},
        "set": {"pause": pause, "log": str(log)},
        "trials": 100_000,
        "storage": scratch / "tune.db",
        "cluster": address,
    }
    session = prepare_search(Options.parse(options))
    with suppress(KeyboardInterrupt):
        session.run(stopwatch)
    sleeps = [float(line) - stopwatch.start_time for line in log.read_text().split()]

    def get_utilization(since):
        sleep_seconds = sum(max(0, min(start + pause, seconds) - max(start, since)) for start in sleeps)
        return round(sleep_seconds / (workers * (seconds - since)), 3)

    return {
        "busy, from the start": get_utilization(0),
        "busy, in the second half": get_utilization(seconds / 2),
        "reports a second, in the second half": round(get_utilization(seconds / 2) * workers / pause, 1),
        "trials finished": sum(run.finished for run in session.repository.history.get_searched_trials()),
        "coordinator's share of a core": round(stopwatch.cpu / seconds, 2),
    }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=128, help=f"a multiple of {THREADS}")
    parser.add_argument("--pause", type=float, default=5.0, help="seconds between a worker's reports")
    parser.add_argument("--seconds", type=float, default=60.0)
    args, context = parser.parse_args(), multiprocessing.get_context("spawn")
    with tempfile.TemporaryDirectory() as scratch:
        addresses = context.Queue()
        cluster = context.Process(target=serve_cluster, args=(args.workers, scratch, addresses))
        cluster.start()
        try:
            result = measure_utilization(
                addresses.get(timeout=60), Path(scratch), args.workers, args.pause, args.seconds
            )
        finally:
            cluster.kill()
            cluster.join()
    print(json.dumps(result, indent=2))
