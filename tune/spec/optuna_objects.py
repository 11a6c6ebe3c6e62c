"""Optuna sampler and pruner objects as the values of the options `sampler` and `pruner`."""

from functools import partial
from typing import Any, Self

from pydantic import PlainSerializer, ValidatorFunctionWrapHandler, WrapValidator

from tune.errors import InputError

_PREFIX = "optuna:"


class OptunaObjectName(str):
    """The stored name of an object, such as `optuna:GPSampler`. Only the caller's process has `target`."""

    __slots__ = ("target",)
    target: Any

    @classmethod
    def create(cls, name: str, target: Any) -> Self:
        instance = cls(name)
        instance.target = target
        return instance


def _validate_choice(option: str, value: Any, validate_name: ValidatorFunctionWrapHandler) -> Any:
    if isinstance(value, OptunaObjectName):
        return value
    if isinstance(value, str):
        return OptunaObjectName.create(value, None) if value.startswith(_PREFIX) else validate_name(value)
    import optuna

    base = optuna.samplers.BaseSampler if option == "sampler" else optuna.pruners.BasePruner
    if not isinstance(value, base):
        raise ValueError(f"Input should be a name, or an instance of optuna.{option}s.{base.__name__}")
    return OptunaObjectName.create(_PREFIX + type(value).__name__, value)


ACCEPTS_SAMPLER = WrapValidator(partial(_validate_choice, "sampler"))
ACCEPTS_PRUNER = WrapValidator(partial(_validate_choice, "pruner"))
SERIALIZES_NAME = PlainSerializer(str, return_type=str)


def check_object_supplied(option: str, value: str) -> None:
    """Raises `InputError` if `value` names an Optuna object that this process was not given."""
    if isinstance(value, OptunaObjectName) and value.target is None:
        raise InputError(
            f"{option}={value} is a Python object, which a study does not store. To search, pass "
            f"{option}={value.removeprefix(_PREFIX)}(...) to tune.run. `tune confirm` does not need it."
        )
