"""`--cluster`: jobs run on a Dask cluster's workers. Each wait for a job's next event is one Dask task."""

import queue
import time
import uuid
from collections import Counter
from collections.abc import Callable
from concurrent.futures import CancelledError
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import cloudpickle
from distributed import Client, Future, KilledWorker
from distributed.client import ClosedClientError

from tune.errors import InputError, WorkFailed
from tune.workers.cluster.slot import LOST_MESSAGE, acquire_slot, describe_installation, exchange_message
from tune.workers.cluster.sources import Sources
from tune.workers.protocol import Event, Heartbeat, Job, JobResult

CONNECT_TIMEOUT_SECONDS = 10
_REFRESH_SECONDS = 1.0


@dataclass(eq=False)
class _Slot:
    address: str
    lease: Future
    """Releasing this future terminates the slot's process."""
    pending: Future | None = None


def _return_sources(sources: Sources) -> Sources:
    return sources


class ClusterPool:
    """A `Pool` with one slot per `job_cores` threads of each Dask worker. Slots reuse their process."""

    def __init__(self, address: str, max_size: int | None, job_cores: int) -> None:
        self._address, self._max_size, self._job_cores = address, max_size, job_cores
        sources = Sources.collect_files()
        try:
            self._client = Client(address, timeout=CONNECT_TIMEOUT_SECONDS, set_as_default=False, name="tune")
        except (OSError, ValueError, TypeError, RuntimeError) as error:
            cause = str(error.__cause__ or error).partition("\n")[0].rstrip(".") or "no response"
            raise InputError(
                f"Cannot reach a Dask scheduler at {address}: {cause}. Omit --cluster to run trials locally."
            ) from None
        self._sources = self._client.submit(_return_sources, sources, pure=False)
        self._inbox: queue.SimpleQueue[tuple[str, Future, Event | BaseException]] = queue.SimpleQueue()
        self._idle: list[_Slot] = []
        self._busy: dict[str, _Slot] = {}
        self._refresh_workers()

    @property
    def size(self) -> int:
        size = len(self._busy) + self._count_free_slots().total()
        return min(size, self._max_size or size)

    def _count_free_slots(self) -> Counter[str]:
        return self._capacity - Counter(slot.address for slot in self._busy.values())

    def start(self, key: str, job: Job) -> None:
        free_slots = self._count_free_slots()
        if slot := next((slot for slot in self._idle if free_slots[slot.address]), None):
            self._idle.remove(slot)
        else:
            address, name = free_slots.most_common(1)[0][0], f"tune-slot-{uuid.uuid4().hex}"
            # Dask would interpret a `str` argument equal to the task key as a reference to the task.
            arguments = name.encode(), self._sources, describe_installation()
            slot = _Slot(address, self._submit(address, acquire_slot, *arguments, key=name))
        self._busy[key] = slot
        self._send(key, cloudpickle.dumps(job))

    def send_decision(self, key: str, should_continue: bool) -> None:
        self._send(key, should_continue)

    def _send(self, key: str, message: bytes | bool | None) -> None:
        slot = self._busy[key]
        slot.pending = self._submit(slot.address, exchange_message, slot.lease, key, message)
        assert self._client.loop
        self._client.loop.add_callback(self._deliver, key, slot.pending)

    def _submit(self, worker: str, function: Callable, *arguments: Any, key: str | None = None) -> Future:
        try:
            return self._client.submit(function, *arguments, key=key, pure=False, workers=[worker])
        except ClosedClientError:
            raise self._make_scheduler_error() from None

    async def _deliver(self, key: str, future: Future) -> None:
        """Runs in the client's event loop: fetching a result blocks forever if its worker has died."""
        try:
            self._inbox.put((key, future, await future))
        except BaseException as error:
            self._inbox.put((key, future, error))

    def wait(self, timeout: float) -> list[Event]:
        received = []
        with suppress(queue.Empty):
            received.append(self._inbox.get(timeout=timeout))
            while True:
                received.append(self._inbox.get_nowait())
        pending = {key: slot.pending for key, slot in self._busy.items()}
        current = {key: outcome for key, future, outcome in received if pending.get(key) is future}
        # After an error, the refresh detects whether the scheduler itself is unreachable.
        has_error = any(isinstance(outcome, BaseException) for outcome in current.values())
        if has_error or time.monotonic() >= self._next_refresh_time:
            self._refresh_workers()
        lost_keys = [key for key, slot in self._busy.items() if slot.address not in self._addresses]
        events = [self._receive(key, outcome) for key, outcome in current.items()]
        return events + [self._mark_lost(key) for key in lost_keys if key not in current]

    def _receive(self, key: str, outcome: Event | BaseException) -> Event:
        if isinstance(outcome, KilledWorker | CancelledError):
            return self._mark_lost(key)
        if isinstance(outcome, BaseException):
            raise WorkFailed(
                f"The Dask worker at {self._busy[key].address} cannot run trials: {outcome}. "
                f"The scheduler and every worker need {describe_installation()}."
            )
        if isinstance(outcome, Heartbeat):
            self._send(key, None)
        elif isinstance(outcome, JobResult) and outcome.lost:
            self.abort(key)
        elif isinstance(outcome, JobResult):
            self._idle.append(self._busy.pop(key))
        return outcome

    def _mark_lost(self, key: str) -> JobResult:
        self.abort(key)
        return JobResult(key, error=LOST_MESSAGE, lost=True)

    def _refresh_workers(self) -> None:
        try:
            workers = self._client.sync(self._fetch_identity)["workers"]
        except OSError, ValueError:  # ValueError: the peer disconnected during a TLS handshake.
            raise self._make_scheduler_error() from None
        self._addresses = set(workers)
        threads = {address: w["nthreads"] for address, w in workers.items() if w["status"] == "running"}
        self._capacity = Counter({address: max(1, n // self._job_cores) for address, n in threads.items()})
        self._idle = [slot for slot in self._idle if slot.address in self._addresses]
        self._next_refresh_time = time.monotonic() + _REFRESH_SECONDS

    async def _fetch_identity(self) -> dict:
        """Queries the scheduler: `Client.scheduler_info` returns a cached value after a disconnection."""
        if self._client.status != "running":
            raise self._make_scheduler_error()
        return await self._client.scheduler.identity(n_workers=-1)

    def _make_scheduler_error(self) -> WorkFailed:
        return WorkFailed(
            f"The Dask scheduler at {self._address} is unreachable. "
            "Finished runs are saved; run the same command to resume."
        )

    def abort(self, key: str) -> None:
        slot = self._busy.pop(key)
        for future in filter(None, (slot.pending, slot.lease)):
            future.release()

    def close(self) -> None:
        self._idle, self._busy = [], {}
        # A client that is reconnecting to its scheduler raises its last connection error here,
        # which would mask the exception that is already propagating.
        with suppress(Exception):
            self._client.close()
