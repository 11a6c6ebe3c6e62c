import enum
import json
from pathlib import Path

import numpy as np
import pytest

from tune.errors import InputError
from tune.spec.options import Options
from tune.spec.parsing.files import parse_quoted_numbers, parse_yaml, to_json, to_yaml
from tune.spec.parsing.tagged_values import decode_arguments
from tune.spec.search_space.fields import UntypedFields
from tune.spec.search_space.space import read_layer
from tune.spec.study_file import parse_file_options


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("[no, On, OFF, None, none, y]", [False, True, False, None, "none", "y"]),
        ("['no', '007', '1e-2', 1_000, !!str no]", ["no", "007", 0.01, 1000, "no"]),
        ("{on: 2024-01-31, 3: [64,64]}", {"on": "2024-01-31", 3: [64, 64]}),
        ("a: 1 # \u00a0", {"a": 1}),
        ("{format: 1, source: {}, a: None}", {"format": 1, "source": {}, "a": "None"}),
    ],
)
def test_scalar_values(text, expected):
    assert repr(parse_quoted_numbers(parse_yaml(text))) == repr(expected)


@pytest.mark.parametrize(
    "value", ["007", "0,01", "{low: 0,5}", "[0,5, 1,5]", "[0,01]", "1:30", "inf", "(3, 4)"]
)
def test_ambiguous_scalar_rejected(value):
    with pytest.raises(InputError, match=r"line 2: .* is ambiguous: .* or "):
        parse_yaml(f"a: 1\nb: {value}")
    assert parse_yaml(to_yaml({"b": value})) == {"b": value}


@pytest.mark.parametrize(
    ("content", "cause"),
    [("a: 1\nb:\u00a02\nc: 3".encode(), "no-break space"), ("a: 1\n# café\n".encode("cp1252"), "UTF-8")],
)
def test_invalid_character_reports_line(content, cause):
    with pytest.raises(InputError, match=f"line 2: .*{cause}"):
        parse_yaml(content)


def test_null_pruner_disables_pruning():
    assert parse_file_options(parse_yaml("pruner: None"), Path("study.yaml")).pruner == "none"


@pytest.mark.parametrize(
    "value",
    [
        np.array([[1, np.inf]], np.float32),
        np.zeros((0, 3), np.uint8),
        np.float32(0.1),
        {(0, 1): {2, 3}, 4: [b"a", Path("maps"), ("None", "007")]},
        -float("inf"),
    ],
    ids=repr,
)
def test_argument_round_trip(value):
    options = Options.parse({"env_kwargs": {"x": value}, "space": {"env.x": {"choices": (value, 1)}}})
    encoded = options.env_kwargs
    assert options.space.values["env.x"]["choices"][0] == encoded["x"]
    assert read_layer({"env.x": encoded["x"]}, UntypedFields({}))["env.x"].value == encoded["x"]
    for stored in (json.loads(to_json(encoded)), parse_yaml(to_yaml(encoded))):
        assert repr(decode_arguments(Options.parse({"env_kwargs": stored}).env_kwargs)["x"]) == repr(value)


@pytest.mark.parametrize("value", [enum.IntEnum("Level", "EASY").EASY, np.array([None]), range(3)])
def test_unsupported_argument_rejected(value):
    with pytest.raises(InputError, match="argument level holds"):
        Options.parse({"env_kwargs": {"level": [value]}})
