"""The limit on the memory that suspended jobs may hold."""

from collections.abc import Iterable
from pathlib import Path

import psutil

MAX_SUSPENDED_MEMORY_FRACTION = 0.25


def can_stay_suspended(pids: Iterable[int], *, with_children: bool = True) -> bool:
    """Whether these processes and their descendants fit in the limit, and hold no GPU memory."""
    try:
        parents = [psutil.Process(pid) for pid in pids]
        children = (child for parent in parents if with_children for child in parent.children(recursive=True))
        processes = [*parents, *children]
        size = sum(process.memory_info().rss for process in processes)
    except psutil.Error:
        return False
    return size <= MAX_SUSPENDED_MEMORY_FRACTION * psutil.virtual_memory().total and not any(
        map(_uses_gpu, processes)
    )


def _uses_gpu(process: psutil.Process) -> bool:
    descriptors = Path(f"/proc/{process.pid}/fd").glob("*") if Path("/dev/nvidiactl").exists() else ()
    return any(path.resolve().name.startswith("nvidia") for path in descriptors)
