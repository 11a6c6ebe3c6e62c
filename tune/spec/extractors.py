"""The hyperparameter `feature_extractor`, whose value is a reference to the user's code.

A study's records hold the reference as the user wrote it, relative to the working directory. Its task maps
each such value to an absolute reference, so that moving the project changes no trial's hyperparameters.
"""

import os
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, Self

from tune.spec.parsing.references import (
    expand_user_path,
    is_file_reference,
    load_reference,
    make_absolute_reference,
)

EXTRACTOR = "feature_extractor"


class LoadedExtractor(str):
    """A trusted reference with the object that it named when it was loaded.

    It compares by that object, so that compiled code is not reused after the user's file was edited.
    """

    __slots__ = ("target",)
    target: Any

    def __new__(cls, reference: str) -> Self:
        loaded = super().__new__(cls, reference)
        loaded.target = load_reference(reference)
        return loaded

    def __eq__(self, other: object) -> bool:
        return isinstance(other, LoadedExtractor) and self.target is other.target

    def __hash__(self) -> int:
        return id(self.target)


def map_extractors(values: Any, convert: Callable[[str], str]) -> Any:
    """Applies `convert` to each feature extractor in `values`, such as a configuration or a search space."""

    def visit(value: Any, is_extractor: bool) -> Any:
        if isinstance(value, Mapping):
            return {
                key: visit(item, is_extractor if key == "choices" else _is_extractor_key(key))
                for key, item in value.items()
            }
        if isinstance(value, list | tuple):
            return type(value)(visit(item, is_extractor) for item in value)
        return convert(value) if is_extractor and value and isinstance(value, str) else value

    return visit(values, False)


def _is_extractor_key(key: object) -> bool:
    return isinstance(key, str) and key.rpartition(".")[2] == EXTRACTOR and not key.startswith("env.")


def locate_extractors(values: Any) -> dict[str, str]:
    """Returns the absolute reference of each feature extractor in `values`."""
    references: dict[str, str] = {}
    map_extractors(values, lambda value: references.setdefault(value, make_absolute_reference(value)))
    return references


def rebase_extractors(values: Any, directory: Path) -> Any:
    """Rewrites each extractor path in `values` from relative to `directory` to relative to `Path.cwd()`."""

    def rebase_reference(reference: str) -> str:
        file, _, name = reference.rpartition(":")
        if not is_file_reference(reference) or expand_user_path(file).is_absolute():
            return reference
        return f"{os.path.relpath((directory / file).resolve())}:{name}"

    return map_extractors(values, rebase_reference)
