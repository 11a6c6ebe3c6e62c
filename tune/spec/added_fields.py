"""Values for hyperparameters that were added after a study, policy or checkpoint was stored."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from tune.spec.config import BaseConfig


@dataclass(frozen=True)
class AddedWith:
    """Annotates a field that was added to a released configuration.

    Example: `weight_decay: Annotated[NonNegative, AddedWith(legacy_value=0.0)] = 1e-4`.

    A subclass that redeclares the field inherits the marker.
    """

    legacy_value: Any
    """The JSON value that reproduces the behavior from before the field existed. It must never change."""


def complete_stored_config(config_type: type[BaseConfig], values: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a copy of `values` in which each missing field marked `AddedWith` has its legacy value.

    Missing fields without the marker stay missing, so `config_type.parse` gives them their defaults.
    """
    legacy_values = {
        name: marker.legacy_value
        for base in reversed(config_type.__mro__)
        if issubclass(base, BaseConfig)
        for name, field in base.model_fields.items()
        for marker in field.metadata
        if isinstance(marker, AddedWith) and name not in values
    }
    return {**values, **legacy_values}
