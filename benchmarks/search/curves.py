"""Recorded curves: `.npz` files, each with `returns` by configuration, seed and checkpoint."""

from pathlib import Path

import numpy as np


def load_tasks(directory: Path) -> dict[str, np.ndarray]:
    """A run that diverged is given its task's first percentile from there on."""
    tasks = {path.stem: np.load(path)["returns"].astype(float) for path in sorted(directory.glob("*.npz"))}
    if not tasks:
        raise SystemExit(f"There are no .npz files in {directory}.")
    return {name: np.where(np.isnan(r), np.nanpercentile(r, 1), r) for name, r in tasks.items()}
