"""Running commands on the format 1 fixtures, and comparing their output with the recorded values."""

import json
from importlib.util import find_spec
from pathlib import Path

import pytest
from click.testing import CliRunner

from tune.cli import cli

FORMAT_1_DIRECTORY = Path(__file__).parents[1] / "formats/format_1"
ORIGINAL_DIRECTORY = "/opt/project"
STORED_TOLERANCE = 1e-9
COMPUTED_TOLERANCE = 1e-3
"""For values that a network computes, which depend on the version of JAX and on the processor."""

requires_minari = pytest.mark.skipif(find_spec("minari") is None, reason="Minari is not installed")


def invoke_cli(command, exit_code=0):
    """Returns the parsed document of a command with --json, and otherwise its output."""
    result = CliRunner().invoke(cli, command.split(), catch_exceptions=False)
    assert result.exit_code == exit_code, result.output
    return json.loads(result.stdout) if "--json" in command else result.output


def read_expected(name):
    return json.loads((FORMAT_1_DIRECTORY / "expected" / f"{name}.json").read_text())


def assert_contains(actual, expected, tolerance=STORED_TOLERANCE, location=""):
    """Asserts that `actual` equals `expected`, except that its mappings may have more keys.

    A path in the original project also matches any path to its counterpart in the working directory.
    """
    if isinstance(expected, dict):
        assert isinstance(actual, dict), location
        for key, value in expected.items():
            assert key in actual, f"{location}/{key}"
            assert_contains(actual[key], value, tolerance, f"{location}/{key}")
    elif isinstance(expected, list):
        assert len(actual) == len(expected), location
        for index, value in enumerate(expected):
            assert_contains(actual[index], value, tolerance, f"{location}/{index}")
    elif isinstance(expected, float):
        assert actual == pytest.approx(expected, rel=tolerance, abs=tolerance), location
    elif isinstance(expected, str) and expected.startswith(ORIGINAL_DIRECTORY):
        moved_path = Path(expected).relative_to(ORIGINAL_DIRECTORY).resolve()
        assert actual == expected or Path(actual).resolve() == moved_path, location
    else:
        assert actual == expected, location
