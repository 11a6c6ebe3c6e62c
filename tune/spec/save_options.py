"""File suffixes, and the files that a training run writes or starts from."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

EXPORT_SUFFIXES = {"yaml": ".yaml", "json": ".json", "sb3": ".yml", "csv": ".csv", "sh": ".sh"}
POLICY_SUFFIX = ".safetensors"


@dataclass(frozen=True)
class SaveOptions:
    policy: bool = False
    """Whether to return the serialized final policy."""
    checkpoint: Path | None = None
    """Written at every evaluation. A run whose checkpoint exists continues from it."""
    start_from: Path | None = None
    """A saved policy, whose networks and normalizer replace the initial ones."""
    restart_steps: tuple[int, ...] = ()
    """Evaluations after which episodes restart, so that a run is the same whether or not it paused there."""
    pause_path: Path | None = None
    """A checkpoint that is written at each restart step if it is small enough, and resumed if it exists."""

    def for_member(self, index: int) -> Self:
        """For one environment and seed of a job, whose `pause_path` is a directory."""
        return replace(self, pause_path=self.pause_path and self.pause_path / f"{index}{POLICY_SUFFIX}")
