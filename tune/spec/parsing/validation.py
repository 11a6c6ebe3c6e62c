"""Conversion of pydantic validation errors to one-line `InputError` messages."""

import reprlib
from collections.abc import Mapping
from typing import Any

from pydantic import BaseModel, ValidationError

from tune.errors import InputError, make_unknown_name_error


def validate_model[T: BaseModel](model: type[T], values: Mapping[str, Any], key_label: str = "key") -> T:
    """Returns `values` as a `model`, or raises an `InputError` that names the first invalid key."""
    for name in values:
        if name not in model.model_fields:
            raise make_unknown_name_error(key_label, str(name), model.model_fields)
    try:
        return model.model_validate(values)
    except ValidationError as error:
        first, message = error.errors()[0], get_error_message(error)
        if isinstance(cause := first.get("ctx", {}).get("error"), InputError):
            raise cause from None
        if not first["loc"]:
            raise InputError(f"{message}.") from None
        if (name := str(first["loc"][0])) not in values:
            raise InputError(f"`{name}` is missing.") from None
        raise InputError(f"{name}={reprlib.repr(values[name])} is not possible: {message}.") from None


def get_error_message(error: ValidationError) -> str:
    """Returns the first message of `error`, without pydantic's prefix or a final period."""
    return error.errors()[0]["msg"].removeprefix("Value error, ").rstrip(".")
