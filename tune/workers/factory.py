"""Selects the pool type from the execution options."""

from importlib.util import find_spec

from tune.errors import InputError, make_missing_extra_error
from tune.workers.inline import InlinePool
from tune.workers.local import LocalPool
from tune.workers.process import ProcessConfig
from tune.workers.protocol import Pool


def count_usable_workers(job_cores: int = 1) -> int:
    """Returns how many jobs the available CPU cores can run concurrently, at least 1."""
    from loky import cpu_count  # It respects CPU affinity and cgroup quotas.

    return max(1, cpu_count() // max(1, job_cores))


def open_pool(
    workers: int | None, job_cores: int = 1, cluster: str | None = None, config: ProcessConfig | None = None
) -> Pool:
    """Returns a Dask pool if `cluster` is set, an inline pool if `workers` is 0, else a local pool."""
    if cluster:
        if workers == 0:
            raise InputError("--workers 0 runs trials in this process, so it cannot be used with --cluster.")
        if not find_spec("distributed"):
            raise make_missing_extra_error("--cluster", "cluster")
        from tune.workers.cluster.pool import ClusterPool

        return ClusterPool(cluster, workers, max(1, job_cores))
    return InlinePool() if workers == 0 else LocalPool(workers or count_usable_workers(job_cores), config)
