"""Where each finished unit of work is kept: results/RACE/SIDE/NAME.json."""

import hashlib
import json
import platform
import re
from importlib.metadata import version
from pathlib import Path
from typing import Any

from races import Race

Record = dict[str, Any]
RESULTS = Path(__file__).with_name("results")


def path(race: Race, side: str, name: str) -> Path:
    return RESULTS / race.name / side / f"{name}.json"


def get_selection_path(race: Race, side: str, seed: int, budget: int) -> Path:
    return path(race, side, f"pick-{seed}-{budget}s")


def picks(race: Race, side: str) -> list[Record]:
    return [read(file) for file in sorted((RESULTS / race.name / side).glob("pick-*.json"))]


def get_retraining_path(race: Race, side: str, config: Record | None) -> Path:
    """Named by the configuration, so that equal picks are retrained once. None is the side's defaults."""
    digest = hashlib.sha256(json.dumps(config, sort_keys=True).encode()).hexdigest()[:10]
    return path(race, side, "defaults" if config is None else f"retrained-{digest}")


def read(file: Path) -> Record:
    return json.loads(file.read_text()) if file.exists() else {}


def write(file: Path, record: Record) -> None:
    file.parent.mkdir(parents=True, exist_ok=True)
    # Renamed into place, so that a kill never leaves half a file.
    temporary_path = file.with_suffix(".draft")
    temporary_path.write_text(json.dumps(record) + "\n")
    temporary_path.replace(file)


def get_platform_info(*packages: str) -> Record:
    """Returns the CPU model and the versions of Python and the libraries."""
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    versions = {name: version(name) for name in (*packages, "jax", "optuna", "gymnasium", "pybullet")}
    return {"cpu": model[1] if model else platform.machine(), "python": platform.python_version(), **versions}
