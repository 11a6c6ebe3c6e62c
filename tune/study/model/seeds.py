"""Seed derivation. Each purpose has its own range, so held-out seeds never overlap the search's."""

import hashlib

from tune.study.model.run_record import Purpose

_BLOCK_SIZE = 2**29
_BLOCKS: tuple[Purpose, ...] = ("trial", "scale", "finalist", "check")
# Odd, so that a block has no repeats; large, so that `seed + 1` is not another run's seed.
_STRIDE = 331_804_471


def hash_values(*parts: object) -> int:
    """A hash below 2**32 that is the same in every process."""
    return int.from_bytes(hashlib.sha256(repr(parts).encode()).digest()[:4])


def get_nth_seed(origin: int, purpose: Purpose, index: int) -> int:
    return _BLOCKS.index(purpose) * _BLOCK_SIZE + (origin + index * _STRIDE) % _BLOCK_SIZE


def get_seed_sequence(first: int, count: int) -> list[int]:
    """`first` and the seeds that come after it in its block."""
    return [first - first % _BLOCK_SIZE + (first + k * _STRIDE) % _BLOCK_SIZE for k in range(count)]
