"""Removal of corrupt entries from tune's compilation cache, about which JAX only warns."""

import os
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from jax._src.compilation_cache import decompress_executable

_LOCK_TIMEOUT_SECONDS = 10


def remove_corrupt_entries(directory: Path) -> None:
    """Reads only the entries changed since the last check. Does nothing if `directory` is read-only."""
    marker, probe = directory / ".checked", directory / ".checking"
    with suppress(OSError):
        checked_ns = marker.stat().st_mtime_ns if marker.exists() else 0
        start_ns = _get_filesystem_time(probe)
        if candidates := [entry for entry in directory.glob("*-cache") if _is_corrupt(entry, checked_ns)]:
            # Recheck under JAX's lock, because another process may have been writing the entry.
            with FileLock(directory / ".lockfile", timeout=_LOCK_TIMEOUT_SECONDS):
                for entry in candidates:
                    if _is_corrupt(entry, checked_ns):
                        entry.unlink(missing_ok=True)
                        _get_access_time_path(entry).unlink(missing_ok=True)
        marker.touch()
        os.utime(marker, ns=(start_ns, start_ns))


def _get_filesystem_time(probe: Path) -> int:
    """Returns the file system's current time, which on a network can differ from the local clock."""
    probe.touch()
    return probe.stat().st_mtime_ns


def _get_access_time_path(entry: Path) -> Path:
    return entry.with_name(entry.name.removesuffix("-cache") + "-atime")


def _is_corrupt(entry: Path, checked_ns: int) -> bool:
    # An entry without its access-time file makes every later write to a size-limited cache fail.
    if not _get_access_time_path(entry).exists():
        return True
    try:
        return entry.stat().st_ctime_ns >= checked_ns and not decompress_executable(entry.read_bytes())
    except Exception:  # The exception type depends on the compressor that JAX uses.
        return True
