"""Outputs replace only their own earlier versions, hold no secret, and import only named code."""

import base64
import re
from pathlib import Path

import pytest
from click.testing import CliRunner

from tune.cli.commands.export import export
from tune.cli.commands.play import play
from tune.cli.commands.report import report
from tune.cli.commands.run import run
from tune.cli.commands.train import train
from tune.errors import InputError
from tune.spec.parsing.tagged_values import WITHHELD
from tune.spec.security.privacy import (
    make_portable_reference,
    withhold_arguments,
    withhold_from_dataset_metadata,
)
from tune.spec.security.trust import check_trusted, record_trusted

SECRET = "zq81-private"
OBJECTIVE = """
def train(config, seed):
    if config["x"] > 0.7:
        raise ValueError(f"{config['api_key']} rejected in {__file__}")
    yield 1, config["x"]
"""
ENVIRONMENT = """
from gymnasium.envs.classic_control import CartPoleEnv

def make(api_key):
    assert api_key == "zq81-private"
    return CartPoleEnv()
"""


def invoke(command, arguments):
    result = CliRunner().invoke(command, arguments.split(), catch_exceptions=False)
    assert result.exit_code == 0, result.output
    return result.stdout


@pytest.fixture(autouse=True)
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("HOME", str(tmp_path))
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))


@pytest.fixture
def study():
    Path("objective.py").write_text(OBJECTIVE)
    Path("space.yaml").write_text("x: {choices: [0.1, 0.5, 0.9]}")
    options = f"--set api_key={SECRET} --trials 8 --sampler random --workers 0 --confirm-seeds 2"
    invoke(run, f"objective.py:train --space space.yaml --study first {options}")


def test_withhold_nested_arguments():
    public = {"key": "state", "pad_token": 0, "max_tokens": 9, "url": "https://example.org/a?b=1"}
    private = {"apiKey": "a", "HF_TOKEN": "b", "db": "postgresql://me:pw@db/x", "log": str(Path.home() / "x")}
    expected = public | dict.fromkeys(private, WITHHELD)
    assert withhold_arguments({"clients": [public | private]}) == {"clients": [expected]}
    assert (
        make_portable_reference(f"{Path.cwd()}/w.py:W(token='abc')", Path("out")) == "../w.py:W(<withheld>)"
    )


@pytest.mark.parametrize("reference", ["/a/envs.py:Maze", "envs:Maze-v0", "wrappers.Skip(4)"])
def test_trust_named_code(reference):
    check_trusted(["ppo", "ALE/Pong-v5", "brax:ant", "gymnasium.wrappers.TimeLimit(5)"])
    with pytest.raises(InputError, match="not named"):
        check_trusted([reference])
    record_trusted([reference])
    check_trusted([reference])


@pytest.mark.parametrize(("command", "name"), [(export, "best.yaml"), (report, "first.html")])
def test_output_ownership(study, command, name):
    Path(name).write_text("notes")
    with pytest.raises(InputError, match="--overwrite"):
        invoke(command, f"first -o {name}")
    assert Path(name).read_text() == "notes"
    invoke(command, f"first -o {name} --overwrite")
    invoke(command, f"first -o {name}")
    for path, message in (("studies/tune.db", "database"), ("paper.pdf", "another format")):
        with pytest.raises(InputError, match=message):
            invoke(command, f"first -o {path} --overwrite")


def test_shared_files_omit_private_text(study, tmp_path):
    invoke(report, "first")
    html = Path("first.html").read_text()
    downloads = [
        base64.b64decode(data).decode() for data in re.findall(r"text/plain;base64,([\w+/=]+)", html)
    ]
    assert len(downloads) == 3 and "rejected in" in html
    for content in (html, *downloads):
        assert not any(text in content for text in (SECRET, str(tmp_path), "Traceback"))
    invoke(export, "first -o exports/best.yaml")
    with pytest.raises(InputError, match="--set api_key"):
        invoke(train, "exports/best.yaml --workers 0")
    invoke(train, f"exports/best.yaml --workers 0 --set api_key={SECRET}")


def test_policy_trust_and_secrets(tmp_path, monkeypatch):
    Path("envs.py").write_text(ENVIRONMENT)
    arguments = "--env envs.py:make --env-kwarg max_episode_steps=5 --steps 200 --eval-episodes 1 --workers 0"
    invoke(train, f"a2c {arguments} --env-kwarg api_key={SECRET} -o p.safetensors")
    content = Path("p.safetensors").read_bytes()
    assert SECRET.encode() not in content and bytes(tmp_path) not in content
    expected = invoke(play, "p.safetensors")
    with pytest.raises(InputError, match="--overwrite"):
        invoke(train, f"a2c {arguments} --env-kwarg api_key={SECRET} -o p.safetensors --seed 1")

    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "other_user"))
    with pytest.raises(InputError, match=r"envs\.py:make, which you have not named"):
        invoke(play, "p.safetensors")
    record_trusted([f"{tmp_path}/envs.py:make"])
    with pytest.raises(InputError, match="--env-kwarg api_key"):
        invoke(play, "p.safetensors")
    assert invoke(play, f"p.safetensors --env-kwarg api_key={SECRET}") == expected


def test_dataset_metadata_omits_env_spec():
    public = {"env_spec": '{"id": "Maze-v0", "kwargs": {"size": 4}}'}
    assert withhold_from_dataset_metadata(public) == public
    private = {"env_spec": '{"kwargs": {"token": "abc"}}', "description": f"On {Path.home()}/envs.py:Maze"}
    assert withhold_from_dataset_metadata(private) == {"description": "On ~/envs.py:Maze"}
