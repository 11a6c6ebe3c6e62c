"""The options of a study that continues another with wider ranges."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from tune.spec.options import Options, Resume
from tune.spec.search_space.dimensions import Dimension, Range
from tune.spec.security.privacy import find_secrets, redact_text
from tune.study.analysis.insights import Edge, accepts_value
from tune.study.model.algorithm_choice import ALGORITHM
from tune.study.model.study_spec import StudySpec
from tune.study.storage.database import Storage

LOG_FACTOR = 10
_LIMITS = (0, 1)
"""A range is not widened across these, which bound most hyperparameters."""


def widen_ranges(spec: StudySpec, edges: Sequence[Edge]) -> dict[str, Range]:
    """A wider range for each of `edges` that has a valid one."""
    ranges = {}
    for edge in edges:
        dimension = spec.space.searched[edge.name]
        assert isinstance(dimension, Range)
        bounds = (_extend_bound(dimension, edge.side, fraction) for fraction in (1, 0.5, 0.1))
        valid = (
            b for b in bounds if b != getattr(dimension, edge.side) and accepts_value(spec.task, edge.name, b)
        )
        if (bound := next(valid, None)) is not None:
            ranges[edge.name] = dimension.model_copy(update={edge.side: bound})
    return ranges


def _extend_bound(dimension: Range, side: str, fraction: float) -> float:
    """The bound on `side`, moved out by `fraction` of a decade or of half the range's width."""
    bound, sign = (dimension.low, -1) if side == "low" else (dimension.high, 1)
    distance = fraction * (dimension.high - dimension.low) / 2
    if dimension.log:
        distance = abs(bound * LOG_FACTOR ** (sign * fraction) - bound)
    if dimension.spacing:
        distance = math.ceil(distance / dimension.spacing) * dimension.spacing
    room = min((sign * (limit - bound) for limit in _LIMITS if sign * (limit - bound) >= 0), default=math.inf)
    if distance > room:
        distance = room // dimension.spacing * dimension.spacing if dimension.spacing else room
    value = float(f"{bound + sign * distance:.12g}")
    return round(value) if dimension.type == "int" else value


def _describe_dimension(dimension: Dimension) -> dict[str, Any]:
    entry = dimension.model_dump(mode="json", exclude_defaults=True, exclude={"when"})
    if isinstance(dimension, Range):
        entry["type"] = dimension.type
    when = {name: value for name, value in dimension.when.items() if name != ALGORITHM}
    return entry | ({"when": when} if when else {})


def build_wider_options(spec: StudySpec, ranges: Mapping[str, Range], storage: Storage) -> dict[str, Any]:
    """The content of a study file that repeats `spec` with `ranges`, and carries its trials."""
    names = spec.options.model_fields_set - {*Options.list_names(Resume.UNSTORED), "enqueue", "cluster"}
    options = spec.options.model_dump(mode="json", include=names) | spec.task.to_options()
    searched = {**spec.space.searched, **ranges}
    space = {
        n: _describe_dimension(d)
        for n, d in searched.items()
        if not (spec.task.algorithms and n == ALGORITHM)
    }
    options |= {"study": f"{spec.name}-wider", "carry": spec.name, "space": space | spec.space.fixed}
    options["storage"] = str(storage.file or storage)
    secrets = find_secrets(
        [options.get("env_kwargs"), options.get("eval_env_kwargs"), options.get("defaults"), spec.space.fixed]
    )
    return {
        name: _redact_secrets(value, secrets)
        for name, value in options.items()
        if value not in (None, (), [], {})
    }


def _redact_secrets(value: Any, secrets: set[str]) -> Any:
    if isinstance(value, dict):
        return {key: _redact_secrets(item, secrets) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [_redact_secrets(item, secrets) for item in value]
    has_secret = isinstance(value, str) and (find_secrets(value) or any(s in value for s in secrets))
    return redact_text(value, secrets) if has_secret else value
