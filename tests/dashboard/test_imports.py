"""Reading a study imports none of the code that it names."""

import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import tune

USER_CODE = """
from dataclasses import replace
from pathlib import Path

import gymnasium
from tune.spec.registry import ALGORITHMS

Path(__file__).with_suffix(".imported").touch()
ALGORITHM = replace(ALGORITHMS["ddpg"], name="custom")


def make_env(**kwargs):
    return gymnasium.make("Pendulum-v1", **kwargs)


class Wrapper(gymnasium.Wrapper):
    pass


def train(params, seed):
    yield 1, params["x"]
"""
READER_SCRIPT = """
from tests.utils.dashboard import make_client, run_command

client = make_client("tune.db")
run_command("list", "--storage", "tune.db")
for name in ("function", "algorithm"):
    for command, *options in (["show"], ["show", "--json"], ["show", "--trial", 1], ["export"], ["report"]):
        run_command(command, name, "--storage", "tune.db", *options)
    for url in ("/study?name=", "/trial?study=", "/compare?study=", "/export?format=yaml&study="):
        assert client.get(url + name).status_code == 200, url
assert client.get("/").status_code == 200
"""


def train_without_jax(algorithm, config, env, steps, seed, **_):
    yield steps, config.tau, {}


def test_readers_import_no_user_code(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))
    monkeypatch.setitem(sys.modules, "tune.training.run", SimpleNamespace(train=train_without_jax))
    Path("named_code.py").write_text(USER_CODE)
    options = {"storage": "tune.db", "trials": 3, "confirm_seeds": 2, "workers": 0, "progress": False}
    tune.run("named_code.py:train", study="function", space={"x": {"low": 0.0, "high": 1.0}}, **options)
    env = {"env": "named_code.py:make_env", "wrappers": ["named_code.py:Wrapper"], "steps": 5000}
    tune.run("named_code.py:ALGORITHM", study="algorithm", **env, **options)
    marker = Path("named_code.imported")
    marker.unlink()

    # A new process, because this one has the module cached.
    subprocess.run([sys.executable, "-c", READER_SCRIPT], check=True)
    assert not marker.exists()
