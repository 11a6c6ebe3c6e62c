"""A dataset as the flat arrays that replay uses."""

from functools import lru_cache
from typing import Any

import jax
import numpy as np

from tune.data.replay import Steps
from tune.envs.datasets.reader import DatasetReader, open_dataset
from tune.envs.spaces import SpaceAdapter
from tune.errors import InputError
from tune.spec.datasets import DatasetSpec

_ALIGNMENT = 64


def read_steps(dataset: DatasetSpec, space_adapter: SpaceAdapter) -> Steps:
    """Returns the dataset's concatenated episodes, as read-only NumPy arrays that all runs share."""
    reader, steps = _load_dataset(dataset)
    reader.check_spaces(space_adapter, "the environment")
    return steps


@lru_cache(maxsize=1)
def _load_dataset(dataset: DatasetSpec) -> tuple[DatasetReader, Steps]:
    """Cached, so that a worker reads its study's dataset once."""
    _load_dataset.cache_clear()  # Frees the previous dataset before the next is allocated.
    with open_dataset(dataset.name) as reader:
        steps = _concatenate_episodes(reader)
        if reader.digest != dataset.digest:
            raise InputError(f"The data has changed: expected digest {dataset.digest}, got {reader.digest}.")
    return reader, steps


def _concatenate_episodes(reader: DatasetReader) -> Steps:
    arrays: Any = None
    start = 0
    for observations, *columns in reader.iterate_episodes():
        before = {name: part[:-1] for name, part in observations.items()}
        after = {name: part[1:] for name, part in observations.items()}
        steps = Steps._make([before, *columns, after])
        arrays = arrays or jax.tree.map(lambda column: _allocate_aligned(reader.steps, column), steps)
        end = start + len(steps.reward)
        for array, column in zip(jax.tree.leaves(arrays), jax.tree.leaves(steps), strict=True):
            array[start:end] = column
        start = end
    for array in jax.tree.leaves(arrays):
        array.flags.writeable = False
    return arrays


def _allocate_aligned(row_count: int, template: np.ndarray) -> np.ndarray:
    """Allocates an aligned array, which JAX on a CPU uses without copying."""
    size = row_count * template[0].nbytes
    buffer = np.empty(size + _ALIGNMENT, np.uint8)
    start = -buffer.ctypes.data % _ALIGNMENT
    return buffer[start : start + size].view(template.dtype).reshape(row_count, *template.shape[1:])
