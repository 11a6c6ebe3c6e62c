"""Validation of search space values against a configuration's fields, or against untyped names."""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Annotated, Any, get_args

from pydantic import ConfigDict, TypeAdapter, ValidationError

from tune.errors import InputError, make_unknown_name_error
from tune.spec.config import BaseConfig
from tune.spec.parsing.files import to_json_value
from tune.spec.parsing.validation import get_error_message

ENV_PREFIX = "env."
"""`env.gravity` is the environment's keyword argument `gravity`."""


def add_env_prefix(arguments: Mapping[str, Any]) -> dict[str, Any]:
    """Returns an environment's keyword arguments under their search space names."""
    return {ENV_PREFIX + name: value for name, value in arguments.items()}


def split_env_arguments(values: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Splits `values` into hyperparameters and unprefixed environment keyword arguments."""
    hyperparameters = {k: v for k, v in values.items() if not k.startswith(ENV_PREFIX)}
    arguments = {k.removeprefix(ENV_PREFIX): v for k, v in values.items() if k.startswith(ENV_PREFIX)}
    return hyperparameters, arguments


@dataclass(frozen=True)
class UntypedFields:
    """Names without declared types. A float in `defaults` makes that name's range continuous."""

    defaults: Mapping[str, Any]

    def validate_value(self, name: str, value: Any) -> Any:
        if isinstance(value, float) and math.isnan(value):
            raise InputError(f"{name}=nan is not possible: Input should be a number.")
        return value

    def is_integer(self, name: str) -> bool | None:
        return False if isinstance(self.defaults.get(name), float) else None


@dataclass(frozen=True)
class ConfigFields:
    """The fields of `config`, and the environment arguments under `ENV_PREFIX`."""

    config: type[BaseConfig]
    env_arguments: UntypedFields

    def _get_field(self, name: str) -> Any:
        if name not in self.config.model_fields:
            raise make_unknown_name_error("hyperparameter", name, self.config.model_fields)
        return self.config.model_fields[name]

    def validate_value(self, name: str, value: Any) -> Any:
        if name.startswith(ENV_PREFIX):
            return self.env_arguments.validate_value(name, value)
        field = self._get_field(name)
        annotation: Any = Annotated[field.annotation, None, *field.metadata]
        adapter = TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False))
        try:
            return to_json_value(adapter.validate_python(value))
        except ValidationError as error:
            raise InputError(f"{name}={value!r} is not possible: {get_error_message(error)}.") from None

    def is_integer(self, name: str) -> bool | None:
        if name.startswith(ENV_PREFIX):
            return self.env_arguments.is_integer(name)
        return _accepts_int(self._get_field(name).annotation)


def _accepts_int(annotation: Any) -> bool:
    return annotation is int or any(map(_accepts_int, get_args(annotation)))
