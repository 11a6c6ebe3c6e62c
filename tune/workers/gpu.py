"""Detects the GPU that JAX would use. Detection allocates GPU memory, so it runs in a subprocess."""

import os
from collections.abc import Generator
from contextlib import closing
from functools import cache
from importlib.metadata import entry_points
from typing import NamedTuple


def get_memory_fraction_variable() -> str:
    """Returns the environment variable that limits GPU memory. JAX rejects setting both of its names."""
    legacy_name = "XLA_PYTHON_CLIENT_MEM_FRACTION"
    return legacy_name if os.getenv(legacy_name) else "XLA_CLIENT_MEM_FRACTION"


class Gpu(NamedTuple):
    """A GPU that JAX can use."""

    name: str
    memory: int
    """JAX's memory limit, in bytes."""
    memory_fraction: float
    """`memory` as a fraction of the device's total memory."""


class NoGpu(NamedTuple):
    """The result of a failed detection."""

    reason: str


@cache
def find_gpu() -> Gpu | NoGpu:
    """Returns the first GPU, or the reason why none is usable."""
    if not entry_points(group="jax_plugins"):
        return NoGpu('the installed JAX is CPU-only. For NVIDIA GPUs: pip install "jax[cuda13]"')
    from tune.envs.vector.child_process import ChildProcess

    with closing(ChildProcess(_detect_gpu)) as child:
        return child.receive()


def _detect_gpu() -> Generator[Gpu | NoGpu]:
    os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
    os.environ.pop("XLA_PYTHON_CLIENT_ALLOCATOR", None)  # Not every allocator keeps statistics.
    import jax

    try:
        device, fraction = jax.devices("gpu")[0], float(os.getenv(get_memory_fraction_variable()) or 0.75)
        yield Gpu(device.device_kind, device.memory_stats()["bytes_limit"], fraction)
    except RuntimeError as error:
        yield NoGpu(" ".join(str(error).split()).rstrip("."))
