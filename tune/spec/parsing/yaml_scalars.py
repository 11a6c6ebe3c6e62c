"""The meaning of unquoted YAML scalars on which YAML 1.1, YAML 1.2, Python and locales disagree."""

import re
import unicodedata
from collections.abc import Iterator
from itertools import pairwise

from ruamel.yaml.nodes import MappingNode, Node, ScalarNode, SequenceNode

from tune.errors import InputError

_TAG_PREFIX = "tag:yaml.org,2002:"
_BOOLEANS = re.compile(r"yes|no|on|off|true|false", re.IGNORECASE)
_INVISIBLE_CHARACTERS = re.compile("[\u00a0\u2000-\u200d\u202f\u2060\u3000]")
_AMBIGUOUS_SCALARS = {
    r"[-+]?0\d+": "a number (write it without the leading zero)",
    r"[-+]?\d[\d.]*(,\s?\d+)+(\.\d+)?([eE][-+]?\d+)?": (
        "a number (write a decimal point and no comma), a list (write it in [brackets])"
    ),
    r"[-+]?\d{1,3}([ '\u2019]\d{3})+(\.\d+)?": "a number (write it without thousands separators)",
    r"\d+:\d\d": "a duration (write it as 1h30m or 90s)",
    r"(?i)[-+]?(inf|infinity|nan)": "a number (write .inf, -.inf or .nan)",
    r"\([-+\d.,\s]*\)?": "a list (write it in [brackets])",
    r"[\u2212\u2013][\d.].*|[\d.]+[eE][\u2212\u2013]\d+": "a number (write an ASCII minus sign)",
    r"[\u2018\u201c\u201e].*": "a quoted value (write ASCII quotes)",
}
"""Maps each pattern to its possible meaning other than text."""


def needs_quotes(text: str) -> bool:
    """Returns whether `resolve_scalars` would convert or reject `text` if it were unquoted."""
    is_converted = text == "None" or _BOOLEANS.fullmatch(text)
    return bool(is_converted or _INVISIBLE_CHARACTERS.search(text) or _find_ambiguity(text))


def check_visible(text: str, first_line: int = 1) -> None:
    """Raises `InputError` for a character that looks like a space but is not YAML white space."""
    if match := _INVISIBLE_CHARACTERS.search(text):
        line = first_line + text.count("\n", 0, match.start())
        name = unicodedata.name(match[0]).lower()
        raise InputError(f"line {line}: found a {name} (U+{ord(match[0]):04X}). Use an ordinary space.")


def resolve_scalars(root: Node) -> None:
    """Retags unquoted booleans, `None` and dates in place, and raises `InputError` for ambiguous scalars."""
    is_legacy_export = _is_format_1_export(root)
    overrides = _find_hydra_overrides(root)
    for node, is_key in _walk_nodes(root):
        if not isinstance(node, ScalarNode):
            _check_decimal_commas(node)
        elif node in overrides and "," in node.value:
            check_visible(node.value, node.start_mark.line + 1)
        elif node.style is None and not _has_explicit_tag(node):
            _resolve_scalar(node, is_key, is_legacy_export)


def _resolve_scalar(node: ScalarNode, is_key: bool, is_legacy_export: bool) -> None:
    text, line = node.value, node.start_mark.line + 1
    if node.tag == f"{_TAG_PREFIX}timestamp":
        node.tag = f"{_TAG_PREFIX}str"
    elif not is_key and _BOOLEANS.fullmatch(text):
        node.tag = f"{_TAG_PREFIX}bool"
    elif is_legacy_export and node.tag == f"{_TAG_PREFIX}str":
        return  # Format 1 wrote text such as None and 0,01 without quotes.
    elif not is_key and text == "None":
        node.tag = f"{_TAG_PREFIX}null"
    else:
        check_visible(text, line)
        if (not is_key or text.isdigit()) and (meaning := _find_ambiguity(text)):
            raise InputError(f"line {line}: {text} is ambiguous: {meaning} or text (write '{text}').")


def _find_ambiguity(text: str) -> str | None:
    return next((value for pattern, value in _AMBIGUOUS_SCALARS.items() if re.fullmatch(pattern, text)), None)


def _has_explicit_tag(node: ScalarNode) -> bool:
    """A node's marks span its tag and anchor as well as its value."""
    width = node.end_mark.index - node.start_mark.index
    return not node.anchor and node.start_mark.line == node.end_mark.line and width > len(node.value)


def _is_format_1_export(root: Node) -> bool:
    if not isinstance(root, MappingNode):
        return False
    entries = {key.value: value.value for key, value in root.value if isinstance(key, ScalarNode)}
    return entries.get("format") == "1" and "source" in entries


def _find_hydra_overrides(root: Node) -> list[Node]:
    """Returns the values of `hydra.sweeper.params`, in which `1,2` is a choice."""
    nodes = [root]
    for name in ("hydra", "sweeper", "params", None):
        pairs = [pair for node in nodes if isinstance(node, MappingNode) for pair in node.value]
        nodes = [value for key, value in pairs if name in (None, key.value)]
    return nodes


def _walk_nodes(node: Node, is_key: bool = False) -> Iterator[tuple[Node, bool]]:
    yield node, is_key
    if isinstance(node, MappingNode):
        for key, value in node.value:
            yield from _walk_nodes(key, is_key=True)
            yield from _walk_nodes(value)
    elif isinstance(node, SequenceNode):
        for item in node.value:
            yield from _walk_nodes(item)


def _is_split_number(left: Node, right: Node) -> bool:
    return (
        all(isinstance(node, ScalarNode) and node.style is None for node in (left, right))
        and right.start_mark.index == left.end_mark.index + 1
        and re.fullmatch(r"[-+]?\d+,\d+([eE][-+]?\d+)?", f"{left.value},{right.value}") is not None
    )


def _check_decimal_commas(node: Node) -> None:
    """In a flow collection a decimal comma splits a number: `{low: 0,5}`, `[0,01]`, `[0,5, 1,5]`."""
    items = node.value
    if isinstance(node, MappingNode):
        adjacent = [(previous, key) for (_, previous), (key, value) in pairwise(items) if value.value == ""]
        pairs = [pair for pair in adjacent if _is_split_number(*pair)]
    else:
        adjacent = list(pairwise(items))
        pairs = [pair for pair in adjacent if _is_split_number(*pair)]
        if not any(right.start_mark.index > left.end_mark.index + 1 for left, right in adjacent):
            pairs = [pair for pair in pairs if re.match(r"0\d", pair[1].value)]  # [64,64] is a list.
    for left, right in pairs:
        raise InputError(
            f"line {left.start_mark.line + 1}: {left.value},{right.value} is ambiguous: one number (write "
            f"{left.value}.{right.value}, with a decimal point) or two values (add a space after the comma)."
        )
