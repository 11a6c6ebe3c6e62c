import os

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from tune.errors import InputError
from tune.spec.options import Options
from tune.spec.parsing.files import MAX_BYTES, parse_yaml, read_mapping, to_yaml, write_atomically

SPACE_YAML = "tau: {low: 0.001, high: 0.1, log: true}\nbatch_size: {choices: [64, 128]}\n"
NESTED_ALIASES = "a0: &a0 [1, 1]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))


@pytest.mark.parametrize(
    "content",
    [
        SPACE_YAML.encode("utf-8-sig"),
        SPACE_YAML.encode("utf-16"),
        SPACE_YAML.replace("\n", "\r\n").encode(),
        SPACE_YAML.replace("0.001", "1e-3").encode(),
        SPACE_YAML.replace("0.001", '"1e-3"').replace("64", "'64'").encode(),
        b'{"tau": {"low": 1E-3, "high": 0.1, "log": true},\n\t"batch_size": {"choices": [64, 128]}}',
    ],
)
def test_encoding_and_syntax_variants(tmp_path, content):
    (tmp_path / "space.yaml").write_bytes(content)
    assert Options.parse({"space": tmp_path / "space.yaml"}).space.values == yaml.safe_load(SPACE_YAML)


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("tau: 1\ngamma: 2\ntau: 3", 'line 3: found duplicate key "tau"'),
        ("tau: {low: 1, low: 2}", 'duplicate key "low"'),
        ("tau: [1", "line 1"),
        ("", "empty"),
        ("- tau", "name: value"),
        ("tau: !!python/object/apply:os.getcwd []", "constructor"),
        ("tau: !!int x", "Not valid YAML"),
        ("tau: \x00", "Not valid YAML"),
        (NESTED_ALIASES, "more than 20,000 values"),
        ("a: &a [*a]", "more than 20,000 values"),
        ("a: " + "[" * 5000, "nested more than 20"),
        ("#" * (MAX_BYTES + 1), "256 KiB"),
    ],
    ids=lambda text: text[:20],
)
def test_invalid_file_message(tmp_path, content, cause):
    (tmp_path / "bad.yaml").write_text(content)
    with pytest.raises(InputError, match=rf"bad\.yaml: .*{cause}"):
        read_mapping(tmp_path / "bad.yaml")


SCALARS = (
    st.floats(allow_nan=False)
    | st.integers(-(2**40), 2**40)
    | st.sampled_from([None, True, "1e3", "007", "0o7", "no", "null", "a: b", "é", "2020-01-01"])
)


@settings(derandomize=True, max_examples=60, deadline=None)
@given(st.dictionaries(st.sampled_from("abn"), SCALARS | st.lists(SCALARS, max_size=3), min_size=1))
def test_yaml_round_trip_in_both_versions(data):
    assert parse_yaml(to_yaml(data)) == yaml.safe_load(to_yaml(data)) == data


def test_failed_write_keeps_original(tmp_path):
    (tmp_path / "a").write_text("old")
    with pytest.raises(OSError, match="full"), write_atomically(tmp_path / "a") as temporary_path:
        temporary_path.write_text("half")
        raise OSError("full")
    assert {path.name: path.read_text() for path in tmp_path.iterdir()} == {"a": "old"}


def test_write_through_symlink_and_pipe(tmp_path):
    link, pipe = tmp_path / "link", tmp_path / "pipe"
    link.symlink_to("target")
    os.mkfifo(pipe)
    with os.fdopen(os.open(pipe, os.O_RDONLY | os.O_NONBLOCK)) as reader:
        for path in (link, pipe):
            with write_atomically(path) as temporary_path:
                temporary_path.write_text("new")
        assert reader.read() == (tmp_path / "target").read_text() == "new"
    assert link.is_symlink() and pipe.is_fifo()
