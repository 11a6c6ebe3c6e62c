"""A parser of the Python expressions that the Zoo evaluates, such as `dict(activation_fn=nn.ReLU)`."""

import ast
from typing import Any

from tune.errors import InputError


def parse_keyword_arguments(name: str, value: Any) -> dict[str, Any]:
    """Returns the mapping that setting `name` holds or spells. A class such as `nn.ReLU` stays text."""
    try:
        parsed = (
            _convert_node(ast.parse(value.strip(), mode="eval").body) if isinstance(value, str) else value
        )
    except SyntaxError, ValueError, TypeError, RecursionError, MemoryError:
        parsed = None
    if not isinstance(parsed, dict):
        raise InputError(
            f"{name} must be a mapping, or a dict(...) of literals and class names, got {value!r}. "
            "tune does not evaluate it."
        )
    return dict(parsed)


def _convert_node(node: ast.expr) -> Any:
    match node:
        case ast.Call(ast.Name("dict"), [], keywords) if all(keyword.arg for keyword in keywords):
            return {keyword.arg: _convert_node(keyword.value) for keyword in keywords}
        case ast.Dict(keys, values) if all(isinstance(key, ast.Constant) for key in keys):
            return {_convert_node(k): _convert_node(v) for k, v in zip(keys, values, strict=True) if k}
        case ast.List(items) | ast.Tuple(items):
            return list(map(_convert_node, items))
        case ast.Name(identifier):
            return identifier
        case ast.Attribute(ast.Name() | ast.Attribute() as owner, attribute):
            return f"{_convert_node(owner)}.{attribute}"
    return ast.literal_eval(node)
