"""Conversion of other tuners' sweep files to search space entries."""

from collections.abc import Mapping
from typing import Any

from tune.spec.search_space.sweeps.config_space import convert_config_space
from tune.spec.search_space.sweeps.entries import Sweep
from tune.spec.search_space.sweeps.hydra import convert_hydra_config
from tune.spec.search_space.sweeps.wandb import convert_wandb_sweep

__all__ = ["Sweep", "convert_sweep"]


def convert_sweep(document: Mapping[str, Any]) -> Sweep | None:
    """Converts a W&B, Hydra or Hypersweeper `document`. Returns None for tune's own format."""
    if _is_section(document.get("parameters")):
        return convert_wandb_sweep(document)
    if _is_section(document.get("hydra")):
        return convert_hydra_config(document)
    for space in (document, document.get("search_space")):
        section = space.get("hyperparameters") if isinstance(space, Mapping) else None
        if _is_section(section) or (isinstance(section, list) and section and all(map(_is_named, section))):
            return convert_config_space(space)
    return None


def _is_section(value: Any) -> bool:
    """False for a dimension or a constant, so that a user's hyperparameter may have a section's name."""
    return isinstance(value, dict) and not value.keys() & {"low", "high", "choices"}


def _is_named(value: Any) -> bool:
    return isinstance(value, dict) and "name" in value
