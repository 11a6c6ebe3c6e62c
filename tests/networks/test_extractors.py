"""A user's Haiku module: its validation, and its reference in studies, exports and policies."""

import shutil
from pathlib import Path

import pytest
import safetensors.numpy
import yaml

import tune
from tests.utils.formats import invoke_cli
from tune.envs.spaces import ObservationField, Spaces
from tune.errors import InputError
from tune.networks.extractors import check_extractor
from tune.spec.extractors import LoadedExtractor, rebase_extractors
from tune.spec.parsing.references import unload_edited_files
from tune.training.checkpoints.header import read_header

SOURCE = """import haiku as hk
import jax.numpy as jnp

class Encoder(hk.Module):
    def __call__(self, x):
        return {}
"""
VALID_BODY = "jnp.sin(hk.Linear(5)(x))"
VECTOR = Spaces((ObservationField("observation", (3,)),), "Box", 1)


def write_extractor(path, body=VALID_BODY):
    path.parent.mkdir(exist_ok=True)
    path.write_text(SOURCE.format(body))
    return f"{path}:Encoder"


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ("x['speed']", r"fails on observation \(1, 3\): .*net.py, line 6"),
        ("x.sum(-1)", r"must return float32\[1, features\], but returned float32\[1\]"),
        ("x.reshape(1, -1)", r"must return float32\[3, features\], but returned float32\[1, 9\]"),
        ("x, x", "but returned tuple"),
        ("hk.dropout(hk.next_rng_key(), 0.5, x)", "no random layers such as dropout"),
        ("hk.BatchNorm(True, True, 0.9)(x, True)", "has state in encoder/batch_norm"),
    ],
)
def test_invalid_module_rejected(tmp_path, body, message):
    with pytest.raises(InputError, match=message):
        check_extractor(LoadedExtractor(write_extractor(tmp_path / "net.py", body)), VECTOR)


def test_other_callable_rejected():
    with pytest.raises(InputError, match=r"math:sqrt is not a subclass of haiku\.Module"):
        check_extractor(LoadedExtractor("math:sqrt"), VECTOR)


def test_edited_module_changes_compilation_key(tmp_path):
    reference = write_extractor(tmp_path / "net.py")
    before = LoadedExtractor(reference)
    assert {before} == {LoadedExtractor(reference)}
    write_extractor(tmp_path / "net.py", "x")
    unload_edited_files()
    assert (before,) != (LoadedExtractor(reference),)


def test_references_in_file_are_relative_to_it(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    space = {"ppo.feature_extractor": {"choices": ["", "a.py:A", "lib.nets:B"]}, "env.model": "a.py:A"}
    expected = space | {"ppo.feature_extractor": {"choices": ["", "spaces/a.py:A", "lib.nets:B"]}}
    assert rebase_extractors(space, Path("spaces")) == expected


def test_reference_in_study_export_and_policy(tmp_path, monkeypatch):
    def switch_user(name):
        monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / name))

    project, moved, name_option = (
        tmp_path / "project",
        tmp_path / "moved",
        "--set feature_extractor=net.py:Encoder",
    )
    write_extractor(project / "net.py")
    monkeypatch.chdir(project)
    switch_user("author")
    Path("space.yaml").write_text("{width: 4, depth: 1, n_envs: 2, rollout_steps: 8}")
    common = "--study custom --workers 0"
    start = (
        f"run a2c --env Pendulum --steps 100 --eval-episodes 1 --confirm-seeds 0 --space space.yaml {common}"
    )
    invoke_cli(f"{start} --trials 1 --set feature_extractor=net.py:Missing", exit_code=2)
    invoke_cli(f"{start} --trials 1 {name_option}")

    Path("shared").mkdir()
    invoke_cli("export custom -o shared/best.yaml")
    assert (
        yaml.safe_load(Path("shared/best.yaml").read_text())["config"]["feature_extractor"]
        == "../net.py:Encoder"
    )
    trained = invoke_cli("train shared/best.yaml -o shared/policy.safetensors --workers 0 --json")
    assert read_header(Path("shared/policy.safetensors")).config["feature_extractor"] == "../net.py:Encoder"
    assert safetensors.numpy.load_file("shared/policy.safetensors")["policy/encoder/linear/w"].shape == (3, 5)

    shutil.move(project, moved)
    monkeypatch.chdir(moved)
    switch_user("recipient")
    for command in ("play shared/policy.safetensors", f"run {common} --env Pendulum"):
        assert "net.py:Encoder, which you have not named" in " ".join(
            invoke_cli(command, exit_code=2).split()
        )
    with pytest.raises(InputError, match="which you have not named"):
        tune.load_policy("shared/policy.safetensors")
    played = invoke_cli(f"play shared/policy.safetensors {name_option} --json")
    assert played["return"] == pytest.approx(trained["curve"][-1][1])

    assert tune.load_policy("shared/policy.safetensors")([1.0, 0.0, 0.0]).shape == (1,)
    switch_user("python")
    tune.load_policy("shared/policy.safetensors", feature_extractor="net.py:Encoder")

    switch_user("author")
    invoke_cli(f"{start} --trials 1 {name_option}")
    write_extractor(moved / "net.py", "jnp.cos(hk.Linear(5)(x))")
    assert "has changed: net.py" in " ".join(invoke_cli(f"run {common}", exit_code=2).split())
