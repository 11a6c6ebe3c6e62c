"""Search spaces: parsing of layers of dimensions and fixed values, and their resolution into a `Space`."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from graphlib import CycleError, TopologicalSorter
from typing import Any, Protocol

from pydantic import BaseModel

from tune.errors import InputError, make_unknown_name_error
from tune.spec.parsing.files import parse_quoted_numbers, prefix_errors
from tune.spec.parsing.tagged_values import is_tagged
from tune.spec.parsing.validation import validate_model
from tune.spec.search_space.dimensions import Choices, Dimension, Range, matches_condition

MAX_DIMENSIONS = 200
MAX_GRID_SIZE = 100_000


class Fields(Protocol):
    """The names and types that a search space may contain."""

    def validate_value(self, name: str, value: Any) -> Any:
        """Returns the normalized `value`, or raises `InputError`."""

    def is_integer(self, name: str) -> bool | None:
        """Returns whether `name` is an integer, or None if that is to be inferred from its bounds."""


@dataclass(frozen=True)
class Fixed:
    """A constant in a layer."""

    value: Any


class Space(BaseModel):
    """A resolved search space: the dimensions to sample and the fixed values."""

    searched: dict[str, Dimension] = {}
    """In topological order: each dimension follows those that its condition refers to."""
    fixed: dict[str, Any] = {}

    def sample_point(self, sample_value: Callable[[str, Dimension], Any]) -> dict[str, Any]:
        """Returns a point with `sample_value(name, dimension)` for each active dimension."""
        point: dict[str, Any] = {}
        for name, dimension in self.searched.items():
            if _is_active(dimension, point):
                point[name] = sample_value(name, dimension)
        return point

    def from_unit_cube(self, fractions: Iterable[float]) -> dict[str, Any]:
        """Maps one fraction in [0, 1] for each searched dimension to a point."""
        by_name = dict(zip(self.searched, fractions, strict=True))
        return self.sample_point(lambda name, dimension: dimension.from_unit(float(by_name[name])))

    def get_active_values(self, values: Mapping[str, Any]) -> dict[str, Any]:
        """Returns the value, or None, of each dimension that is active under `values`."""
        return self.sample_point(lambda name, _: values.get(name))

    def find_point(self, values: Mapping[str, Any]) -> dict[str, Any] | None:
        """Returns the point of the complete configuration `values`, or None if it is outside the space."""
        point = self.get_active_values(values)
        is_inside = all(name in values and value in self.searched[name] for name, value in point.items())
        return point if is_inside and all(values.get(k) == v for k, v in self.fixed.items()) else None

    def build_grid(self) -> list[dict[str, Any]]:
        """Returns every grid point, or raises `InputError` if there are more than `MAX_GRID_SIZE`."""
        points: list[dict[str, Any]] = [{}]
        for name, dimension in self.searched.items():
            size = sum(dimension.get_grid_size() if _is_active(dimension, point) else 1 for point in points)
            if size > MAX_GRID_SIZE:
                remedy = "Fix some values, or use another sampler."
                raise InputError(f"The grid has over {MAX_GRID_SIZE:,} points. {remedy}")
            entries = [{name: value} for value in dimension.build_grid()]
            points = [p | entry for p in points for entry in (entries if _is_active(dimension, p) else [{}])]
        return points


def _is_active(dimension: Dimension, point: Mapping[str, Any]) -> bool:
    conditions = dimension.when.items()
    return all(name in point and matches_condition(point[name], expected) for name, expected in conditions)


type Layer = dict[str, Dimension | Fixed]


def read_layer(entries: Mapping[str, Any], fields: Fields) -> Layer:
    """Parses the entries of one search space file and validates them against `fields`."""
    if len(entries) > MAX_DIMENSIONS:
        raise InputError(f"A search space has at most {MAX_DIMENSIONS} names, got {len(entries)}.")
    layer: Layer = {}
    for name, entry in entries.items():
        is_integer = fields.is_integer(name)
        if isinstance(entry, dict) and not is_tagged(entry):
            with prefix_errors(name):
                layer[name] = _read_dimension(name, entry, is_integer, fields)
        else:
            layer[name] = Fixed(fields.validate_value(name, entry))
    for name, dimension in layer.items():
        if not isinstance(dimension, Fixed):
            with prefix_errors(name):
                _check_condition(dimension, layer)
    return layer


def _read_dimension(name: str, entry: dict[str, Any], is_integer: bool | None, fields: Fields) -> Dimension:
    dimension: Dimension
    keys = Range.model_fields | Choices.model_fields
    for key in entry.keys() - keys:
        raise make_unknown_name_error("key", key, keys)
    if "choices" in entry:
        if range_keys := entry.keys() - Choices.model_fields:
            raise InputError(f"`{min(range_keys)}` is a range key and cannot be combined with `choices`.")
        dimension = validate_model(Choices, entry)
        entry = {**entry, "choices": [fields.validate_value(name, choice) for choice in dimension.choices]}
    else:
        if is_integer is None:
            numbers = [parse_quoted_numbers(entry.get(key, 1)) for key in ("low", "high", "step")]
            is_integer = all(type(number) is int for number in numbers)
        elif is_integer and entry.get("type") == "float":
            raise InputError(f"`type: float` is invalid, because {name} is an integer. Remove `type`.")
        entry = {"type": "int" if is_integer else "float", **entry}
        dimension = validate_model(Range, entry)
        for bound in dimension.get_extreme_values():
            fields.validate_value(name, bound)
    when = {parent: _read_condition(parent, expected, fields) for parent, expected in dimension.when.items()}
    return validate_model(type(dimension), {**entry, "when": when})


def _read_condition(parent: str, expected: Any, fields: Fields) -> Any:
    try:
        return fields.validate_value(parent, expected)
    except InputError:
        if not isinstance(expected, list):
            raise
        return [fields.validate_value(parent, value) for value in expected]


def _check_condition(dimension: Dimension, layer: Layer) -> None:
    for name, expected in dimension.when.items():
        parent = layer.get(name)
        if isinstance(parent, Range) and not parent.spacing:
            raise InputError(f"`when` needs choices or an integer range, but {name} is a continuous range.")
        if isinstance(parent, Range | Choices) and not _can_match(parent, expected):
            raise InputError(f"`when` is never true: {name} takes {parent}, not {expected!r}.")


def _can_match(parent: Dimension, expected: Any) -> bool:
    return expected in parent or (isinstance(expected, list) and any(value in parent for value in expected))


def _always_matches(parent: Dimension, expected: Any) -> bool:
    if parent.when or not isinstance(parent, Range) or parent.type != "int":
        return False
    return all(matches_condition(value, expected) for value in range(int(parent.low), int(parent.high) + 1))


def get_fixed_values(layers: Sequence[Layer]) -> dict[str, Any]:
    """Returns the names that are fixed after later layers override earlier ones, with their values."""
    return {name: entry.value for name, entry in _merge_layers(layers).items() if isinstance(entry, Fixed)}


def _merge_layers(layers: Sequence[Layer]) -> Layer:
    return {name: entry for layer in layers for name, entry in layer.items()}


def resolve_space(layers: Sequence[Layer], defaults: Mapping[str, Any]) -> Space:
    """Merges `layers`, later ones overriding by name, and evaluates conditions on constants."""
    entries, fixed = _merge_layers(layers), get_fixed_values(layers)
    constants = {**defaults, **fixed}
    dimensions = {name: entry for name, entry in entries.items() if not isinstance(entry, Fixed)}
    try:
        order = list(TopologicalSorter({name: d.when for name, d in dimensions.items()}).static_order())
    except CycleError as error:
        raise InputError(f"The `when` conditions form a cycle: {' -> '.join(error.args[1])}.") from None
    searched: dict[str, Dimension] = {}
    for name in order:
        if name not in dimensions:
            if name not in constants:
                raise make_unknown_name_error("name in a `when` condition:", name, [*dimensions, *constants])
            continue
        when = {}
        for parent, expected in dimensions[name].when.items():
            if parent not in searched:
                if not matches_condition(constants.get(parent), expected):
                    break
            elif not _can_match(searched[parent], expected):
                break
            elif not _always_matches(searched[parent], expected):
                when[parent] = expected
        else:  # Every condition can hold.
            searched[name] = dimensions[name].model_copy(update={"when": when})
    return Space(searched=searched, fixed=fixed)
