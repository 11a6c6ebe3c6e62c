"""Translations of elementwise primitives and reductions."""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any

import numpy as np
from jax import lax

from tune.training.onnx_export.graph import Graph, Tensor, Unsupported, get_graph_dtype

_OPERATORS = {
    **{
        name: name.capitalize()
        for name in ("abs", "neg", "sign", "floor", "ceil", "exp", "log", "sqrt", "erf")
    },
    **{name: name.capitalize() for name in ("sin", "cos", "tan", "asin", "acos", "atan")},
    **{name: name.capitalize() for name in ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh")},
    **{name: name.capitalize() for name in ("add", "sub", "mul", "div", "pow")},
    "add_any": "Add",
    "logistic": "Sigmoid",
    "eq": "Equal",
}
_ORDER_OPERATORS = {"lt": "Less", "le": "LessOrEqual", "gt": "Greater", "ge": "GreaterOrEqual"}
_REDUCTIONS = {"sum": "Sum", "prod": "Prod", "max": "Max", "min": "Min", "or": "Max", "and": "Min"}


def _apply_operator(operator: str, graph: Graph, *operands: Tensor, **_: Any) -> str:
    return graph.add_node(operator, *(operand.name for operand in operands))


def _to_number(graph: Graph, x: Tensor) -> str:
    return graph.cast(x.name, np.int64) if x.dtype == np.bool_ else x.name


def _restore_dtype(graph: Graph, name: str, x: Tensor) -> str:
    return graph.cast(name, bool) if x.dtype == np.bool_ else name


def _compare(operator: str, graph: Graph, x: Tensor, y: Tensor) -> str:
    return graph.add_node(operator, _to_number(graph, x), _to_number(graph, y))


def _select_extreme(operator: str, graph: Graph, x: Tensor, y: Tensor) -> str:
    return _restore_dtype(graph, _compare(operator, graph, x, y), x)


def _apply_logic(operator: str, graph: Graph, *operands: Tensor) -> str:
    if operands[0].dtype != np.bool_:
        raise Unsupported(f"dtype={operands[0].dtype}")
    return _apply_operator(operator, graph, *operands)


def _convert_type(graph: Graph, x: Tensor, *, new_dtype: Any, **_: Any) -> str:
    source, target = get_graph_dtype(x.dtype), get_graph_dtype(new_dtype)
    name = x.name
    if target == np.int64 and new_dtype.itemsize < 4 and not np.can_cast(x.dtype, new_dtype):
        low, high = np.iinfo(new_dtype).min, np.iinfo(new_dtype).max
        if source == np.float32:  # JAX saturates a float, and wraps an integer.
            name = graph.add_node("Clip", name, *(graph.add_constant(bound, source) for bound in (low, high)))
        else:
            shifted = graph.add_node("Sub", name, graph.add_constant(low))
            wrapped = graph.add_node("Mod", shifted, graph.add_constant(high - low + 1))
            name = graph.add_node("Add", wrapped, graph.add_constant(low))
    return name if source == target else graph.cast(name, target)


def _select(graph: Graph, which: Tensor, *cases: Tensor) -> str:
    if which.dtype == np.bool_:
        return graph.select(which.name, cases[-1].name, cases[0].name, cases[0].dtype)
    result = cases[0].name
    for index, case in enumerate(cases[1:], 1):
        is_selected = graph.add_node("Equal", which.name, graph.add_constant(index))
        result = graph.select(is_selected, case.name, result, case.dtype)
    return result


def _raise_to_integer(graph: Graph, x: Tensor, *, y: int) -> str:
    if not 0 < y <= 4:
        return graph.add_node("Pow", x.name, graph.add_constant(y, get_graph_dtype(x.dtype)))
    return reduce(partial(graph.add_node, "Mul"), [x.name] * y)


def _round(graph: Graph, x: Tensor, *, rounding_method: Any) -> str:
    if rounding_method == lax.RoundingMethod.TO_NEAREST_EVEN:
        return graph.add_node("Round", x.name)
    shifted = graph.add_node("Add", graph.add_node("Abs", x.name), graph.add_constant(0.5, np.float32))
    return graph.add_node("Mul", graph.add_node("Sign", x.name), graph.add_node("Floor", shifted))


def _reduce(operator: str, graph: Graph, x: Tensor, *, axes: Any, **_: Any) -> str:
    if not len(axes):
        return x.name
    result = graph.add_node(operator, _to_number(graph, x), graph.add_constant(axes), keepdims=0)
    return _restore_dtype(graph, result, x)


def _find_extreme_index(operator: str, graph: Graph, x: Tensor, *, axes: Any, **_: Any) -> str:
    return graph.add_node(operator, _to_number(graph, x), axis=int(axes[0]), keepdims=0)


def _get_one(graph: Graph) -> str:
    return graph.add_constant(1, np.float32)


TRANSLATIONS: dict[str, Callable[..., Any]] = {
    **{name: partial(_apply_operator, operator) for name, operator in _OPERATORS.items()},
    **{name: partial(_compare, operator) for name, operator in _ORDER_OPERATORS.items()},
    **{name: partial(_select_extreme, name.capitalize()) for name in ("max", "min")},
    **{name: partial(_apply_logic, name.capitalize()) for name in ("and", "or", "xor", "not")},
    **{f"reduce_{name}": partial(_reduce, f"Reduce{operator}") for name, operator in _REDUCTIONS.items()},
    **dict.fromkeys(("copy", "stop_gradient", "name"), lambda g, x, **_: x.name),
    "argmax": partial(_find_extreme_index, "ArgMax"),
    "argmin": partial(_find_extreme_index, "ArgMin"),
    "clamp": lambda g, low, x, high: g.add_node("Min", g.add_node("Max", x.name, low.name), high.name),
    "convert_element_type": _convert_type,
    "cumsum": lambda g, x, axis, reverse: g.add_node(
        "CumSum", x.name, g.add_constant(axis), reverse=int(reverse)
    ),
    "erfc": lambda g, x, **_: g.add_node("Sub", _get_one(g), g.add_node("Erf", x.name)),
    "expm1": lambda g, x, **_: g.add_node("Sub", g.add_node("Exp", x.name), _get_one(g)),
    "integer_pow": _raise_to_integer,
    "is_finite": lambda g, x: g.add_node(
        "Less", g.add_node("Abs", x.name), g.add_constant(np.inf, np.float32)
    ),
    "log1p": lambda g, x, **_: g.add_node("Log", g.add_node("Add", x.name, _get_one(g))),
    "ne": lambda g, x, y: g.add_node("Not", g.add_node("Equal", x.name, y.name)),
    "rem": lambda g, x, y: g.add_node("Mod", x.name, y.name, fmod=1),
    "round": _round,
    "rsqrt": lambda g, x, **_: g.add_node("Reciprocal", g.add_node("Sqrt", x.name)),
    "select_n": _select,
    "square": partial(_raise_to_integer, y=2),
}
"""By primitive: a function of the graph, the operands and the parameters, which returns the result's name."""
