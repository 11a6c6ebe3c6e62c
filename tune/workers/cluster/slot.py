"""The Dask worker's side: each slot has a local worker process, so that a job cannot crash Dask's."""

import platform
import tempfile
import threading
import time
from importlib.metadata import version
from pathlib import Path

from distributed import Worker, get_worker, secede

from tune.workers.cluster.sources import Sources
from tune.workers.local import LocalPool
from tune.workers.protocol import Event, JobResult

LOST_MESSAGE = "The worker left the cluster"
_POLL_SECONDS = 0.5


def describe_installation() -> str:
    """Returns the versions that must match on both hosts for a job to be unpickled."""
    return f"rl-tune {version('rl-tune')} on Python {'.'.join(platform.python_version_tuple()[:2])}"


class _Slot:
    def __init__(self, sources: Sources, worker: Worker) -> None:
        self.scratch = tempfile.TemporaryDirectory(prefix="tune-", dir=worker.local_directory)
        self.pool = LocalPool(1, sources.extract_files(Path(self.scratch.name)))
        self.lock, self.released = threading.Lock(), threading.Event()


def _get_slots(worker: Worker) -> dict[str, _Slot]:
    """Returns the slots by name. They are stored on `worker`, so that they persist between its tasks."""
    return vars(worker).setdefault("tune_slots", {})


def acquire_slot(task_name: bytes, sources: Sources, expected: str) -> str:
    """Creates a slot and returns its name. It exists while the coordinator holds this task's result."""
    if describe_installation() != expected:
        raise RuntimeError(f"the worker has {describe_installation()}, but the coordinator has {expected}")
    name, worker = task_name.decode(), get_worker()
    if name not in (slots := _get_slots(worker)):
        slots[name] = _Slot(sources, worker)
        threading.Thread(target=_close_when_released, args=(name, worker), daemon=True).start()
    return name


def _close_when_released(name: str, worker: Worker) -> None:
    """The scheduler releases a client's results however the client ends, so no process is left behind."""
    while (task := worker.state.tasks.get(name)) and task.state != "released":
        time.sleep(_POLL_SECONDS)
    slot = _get_slots(worker).pop(name)
    slot.released.set()
    with slot.lock:
        slot.pool.close()
        slot.scratch.cleanup()


def exchange_message(name: str, key: str, message: bytes | bool | None) -> Event:
    """Starts a job (`bytes`), sends a decision (`bool`) or only waits (`None`); returns the next event."""
    secede()  # Frees the thread for the task that replaces an aborted job; this task only waits.
    if slot := _get_slots(get_worker()).get(name):
        with slot.lock:
            if isinstance(message, bytes) and not slot.released.is_set():
                slot.pool.start_serialized(key, message)
            # False if the Dask worker has restarted at the same address.
            if slot.pool.is_running(key):
                if isinstance(message, bool):
                    slot.pool.send_decision(key, message)
                while not slot.released.is_set():
                    for event in slot.pool.wait(_POLL_SECONDS):
                        return event
    return JobResult(key, error=LOST_MESSAGE, lost=True)
