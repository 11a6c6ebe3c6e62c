"""A parser of the values in Hydra's override grammar."""

import re
from dataclasses import dataclass
from typing import Any

from tune.errors import InputError

MAX_NESTING = 10
_TOKEN = re.compile(
    r"""\s*('(?:\\.|[^'\\])*'|"(?:\\.|[^"\\])*"|[][(){},=:]|[^][(){},='"\s:][^][(){},='"]*)"""
)
_INTEGER = re.compile(r"[-+]?(0|[1-9](_?[0-9])*)")
_FLOAT = re.compile(r"[-+]?((0|[1-9](_?[0-9])*)(\.([0-9](_?[0-9])*)?)?|\.[0-9](_?[0-9])*)([eE][-+]?[0-9]+)?")
_TEXT = re.compile(r"[\w/:+.%*@?|\- ]+", re.ASCII)
_CONSTANTS = {"true": True, "false": False, "null": None}


@dataclass(frozen=True)
class Call:
    """A function of the grammar, such as `interval(0, 1)`."""

    name: str
    args: list[Any]
    kwargs: dict[str, Any]


def parse_override_value(text: str) -> Any:
    """Returns a scalar, a list or a `Call`. `a,b` is the call `choice(a, b)`."""
    if "${" in text:
        raise InputError(f"The interpolation in {text!r} is not resolved. Write its value.")
    if "{" in text:
        raise InputError(f"The mapping in {text!r} is not supported. Use one dotted name for each key.")
    if _TOKEN.sub("", text).strip():
        raise InputError(f"{text!r} has an unclosed quote.")
    tokens = [token.strip() for token in _TOKEN.findall(text)]
    try:
        remaining = [*tokens, ""][::-1]
        items, keywords = _parse_items(remaining, "", 0)
    except IndexError, SyntaxError:
        raise InputError(f"{text!r} is not valid in Hydra's override grammar.") from None
    if not items or keywords:
        raise InputError(f"Expected a value or a sweep, got {text!r}.")
    return items[0] if len(items) == 1 else Call("choice", items, {})


def _parse_items(tokens: list[str], closer: str, depth: int) -> tuple[list[Any], dict[str, Any]]:
    """Pops comma-separated items up to `closer`. The next token is the last of `tokens`."""
    items: list[Any] = []
    keywords: dict[str, Any] = {}
    while tokens[-1] != closer:
        if depth > MAX_NESTING or ((items or keywords) and tokens.pop() != ","):
            raise SyntaxError
        if tokens[-2] == "=" and closer == ")":
            key, _ = tokens.pop(), tokens.pop()
            keywords[key] = _parse_item(tokens, depth)
        else:
            items.append(_parse_item(tokens, depth))
    tokens.pop()
    return items, keywords


def _parse_item(tokens: list[str], depth: int) -> Any:
    token = tokens.pop()
    if token == "[":
        return _parse_items(tokens, "]", depth + 1)[0]
    if token.startswith(("'", '"')):
        return token[1:-1].replace(f"\\{token[0]}", token[0])
    if not _TEXT.fullmatch(token):
        raise SyntaxError
    if tokens[-1] == "(":
        tokens.pop()
        return Call(token, *_parse_items(tokens, ")", depth + 1))
    if _FLOAT.fullmatch(token):
        return int(token) if _INTEGER.fullmatch(token) else float(token)
    if re.fullmatch(r"(?i)[-+]?(0\d+|inf|nan)", token):
        raise InputError(f"{token} is ambiguous: write a finite number with a decimal point, or quote it.")
    return _CONSTANTS.get(token.lower(), token)
