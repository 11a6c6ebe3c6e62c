"""Dataset names and metadata."""

import re
from dataclasses import dataclass, field
from pathlib import Path

from tune.spec.parsing.references import expand_user_path

MINARI_ID = re.compile(r"([-\w]{2,}/)*[-\w]+-v\d+")


@dataclass(frozen=True)
class DatasetSpec:
    """A dataset's identity. Equality compares contents, not locations."""

    name: str = field(compare=False)
    """A Minari id, or the absolute path of a directory."""
    digest: str = ""
    """Hash of the spaces and episodes. `inspect_dataset` sets this field and the following ones."""
    steps: int = 0
    episodes: int = 0
    mean_return: float = field(default=0.0, compare=False)

    @property
    def short_name(self) -> str:
        path = Path(self.name)
        return path.name if path.is_absolute() else self.name

    def __str__(self) -> str:
        return f"{self.name} ({self.steps:,} steps, {self.digest})"


def resolve_dataset_name(text: str, base_directory: Path = Path()) -> str:
    """Returns a Minari id or an absolute path. An existing directory takes precedence over an equal id."""
    directory = base_directory / expand_user_path(text)
    return text if MINARI_ID.fullmatch(text) and not directory.is_dir() else str(directory.resolve())
