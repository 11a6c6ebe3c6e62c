"""The keys under which the fields of a state class are stored in policy and checkpoint files."""

from collections.abc import Callable
from typing import Any


def declare_stored_keys[State: tuple](*keys: str) -> Callable[[type[State]], type[State]]:
    """Decorates a NamedTuple with one stored key for each field, in field order.

    The keys are part of the file format: leave them unchanged when a field is renamed.
    """

    def attach_keys(state_type: Any) -> Any:
        if not len(keys) == len(set(keys)) == len(state_type._fields):
            raise TypeError(f"{state_type.__name__} needs one distinct key for each field, got {keys=}")
        state_type._stored_keys = keys
        return state_type

    return attach_keys


def has_stored_keys(node: Any) -> bool:
    """Returns whether the class of `node` is decorated with `declare_stored_keys`."""
    return "_stored_keys" in vars(type(node))


def get_stored_key(state: Any, field_name: str) -> str:
    """Returns the declared key of `field_name`, or `field_name` itself if `state`'s class declares none."""
    return state._stored_keys[state._fields.index(field_name)] if has_stored_keys(state) else field_name
