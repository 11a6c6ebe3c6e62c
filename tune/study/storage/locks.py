"""Mutual exclusion and liveness detection for the `tune` processes that share a storage."""

import fcntl
import os
import socket
import threading
import time
import uuid
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from pathlib import Path
from typing import Protocol

from filelock import FileLock

from tune.errors import InputError
from tune.study.model.seeds import hash_values

HEARTBEAT_SECONDS = 2.0
_MAX_MISSED_HEARTBEATS = 4


class OwnerLockLost(Exception):
    """This process was considered dead and its trials may have been rerun, so it must not write results."""


class Locks(Protocol):
    """The locks of one storage."""

    def acquire_write_lock(self) -> AbstractContextManager[object]:
        """Serializes read-modify-write access to studies. Raises `OwnerLockLost`."""

    def acquire_owner_lock(self, study: str) -> AbstractContextManager[str]:
        """Yields an owner ID, which `list_live_owners` includes until the block or process exits.

        A dead process's lock is released immediately, while a suspended process keeps its lock. Heartbeats
        could not distinguish the two cases.
        """

    def list_live_owners(self) -> set[str]:
        """Returns the IDs whose owner lock is held. It writes nothing, so readers may call it."""


def get_owner_prefix(study: str) -> int:
    """Returns the prefix of the owner IDs of the processes that run `study`."""
    return hash_values(study) >> 1


class NoLocks:
    """No-op `Locks` for an in-memory storage."""

    def acquire_write_lock(self) -> AbstractContextManager[object]:
        return nullcontext()

    def acquire_owner_lock(self, study: str) -> AbstractContextManager[str]:
        return nullcontext(str(get_owner_prefix(study)))

    def list_live_owners(self) -> set[str]:
        return set()


class FileLocks:
    """`Locks` for a single host. Each process locks a file whose name is its owner ID, ending in `@host`."""

    def __init__(self, directory: Path, storage: str) -> None:
        self._directory, self._storage = directory, storage
        self._owner_file: Path | None = None

    @contextmanager
    def acquire_write_lock(self) -> Iterator[None]:
        with FileLock(self._directory / "decisions", poll_interval=0.01):
            if self._owner_file and not self._owner_file.exists():
                raise OwnerLockLost
            yield

    @contextmanager
    def acquire_owner_lock(self, study: str) -> Iterator[str]:
        path = self._directory / f"{get_owner_prefix(study)}-{uuid.uuid4().hex}@{socket.gethostname()}"
        lock, stop_event = FileLock(path), threading.Event()
        try:
            with self.acquire_write_lock():
                for other in self._list_files():
                    if _is_local(other) and not _is_held(other):
                        other.unlink(missing_ok=True)
                lock.acquire()
            threading.Thread(target=_write_heartbeats, args=(path, stop_event), daemon=True).start()
            self.reject_other_hosts()
            self._owner_file = path
            yield path.name
        finally:
            self._owner_file = None
            stop_event.set()
            lock.release()
            path.unlink(missing_ok=True)

    def list_live_owners(self) -> set[str]:
        return {path.name for path in self._list_files() if _is_held(path)}

    def reject_other_hosts(self) -> None:
        """Raises `InputError` if another host is writing to the storage.

        Some network file systems do not share locks between hosts, so unlocked files are polled for
        heartbeats too.
        """
        mtimes = {path: _read_last_heartbeat(path) for path in self._list_files() if not _is_local(path)}
        for _ in range(_MAX_MISSED_HEARTBEATS if mtimes else 0):
            if not any(map(_is_held, mtimes)):
                time.sleep(HEARTBEAT_SECONDS)
            for path, mtime in mtimes.items():
                if _is_held(path) or _read_last_heartbeat(path) not in (mtime, None):
                    raise InputError(
                        f"{self._storage} is being written from the host {path.name.partition('@')[2]}, "
                        "and a second host would corrupt it. To use several hosts, give them a PostgreSQL "
                        "--storage, or start one `tune run` with --cluster."
                    )
        for path in mtimes:
            path.unlink(missing_ok=True)

    def _list_files(self) -> list[Path]:
        return list(self._directory.glob("*@*"))


def _is_local(path: Path) -> bool:
    return path.name.partition("@")[2] == socket.gethostname()


def _is_held(path: Path) -> bool:
    try:
        with suppress(FileNotFoundError), path.open() as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
    except BlockingIOError, PermissionError:
        return True
    return False


def _write_heartbeats(path: Path, stop_event: threading.Event) -> None:
    while not stop_event.wait(HEARTBEAT_SECONDS):
        with suppress(OSError):
            os.utime(path)


def _read_last_heartbeat(path: Path) -> int | None:
    # On NFS, `open` revalidates with the server, whereas `stat` would use cached attributes.
    with suppress(FileNotFoundError), path.open() as file:
        return os.fstat(file.fileno()).st_mtime_ns
    return None
