"""Output files: policies, videos, logs and exports."""

import csv
import io
import json
import struct
from pathlib import Path

import imageio_ffmpeg
import pytest
import yaml
from click.testing import CliRunner
from tensorboardX.proto.event_pb2 import Event

import tune
from tune.cli import cli
from tune.study.export.formats import render_export

TINY = ["--steps", "300", "--set", "hidden=[8]", "--set", "learning_starts=50", "--workers", "0"]


def run_cli(*arguments, status=0):
    result = CliRunner().invoke(cli, arguments, catch_exceptions=False)
    assert result.exit_code == status, result.output
    return json.loads(result.stdout) if "--json" in arguments else result.output


def read_logged_returns(directory):
    (data,) = (path.read_bytes() for path in Path(directory).iterdir())
    while data:
        (size,) = struct.unpack("<Q", data[:8])
        event, data = Event.FromString(data[12 : 12 + size]), data[16 + size :]
        yield from (
            [event.step, value.simple_value] for value in event.summary.value if value.tag == "return"
        )


@pytest.mark.parametrize(("env", "video"), [("Hopper", "a b.mp4"), ("Pendulum", "b.gif")])
def test_train_play_and_video(env, video):
    env_arguments = ["--env", env, "--env-kwarg", "max_episode_steps=6"]
    trained = run_cli("train", "ddpg", *env_arguments, *TINY, "--tensorboard", "logs", "--json")
    assert list(read_logged_returns("logs")) == [
        [step, pytest.approx(value)] for step, value in trained["curve"]
    ]
    assert run_cli("play", trained["policy"], "--video", video, "--json")["return"] == trained["return"]
    frames = list(imageio_ffmpeg.read_frames(video))[1:]
    assert len(frames) >= 3 and frames[0] != frames[-1]
    other = run_cli("play", trained["policy"], "--seed", "9", "--episodes", "12", "--json")
    assert len(set(other["returns"])) == 12
    assert "other observations or actions" in run_cli("play", trained["policy"], "--env", "Ant", status=2)
    assert "must end in" in run_cli("play", trained["policy"], "--video", "a.txt", status=2)
    train_arguments = ["train", "ddpg", *env_arguments, *TINY, "--seed", "1"]
    assert "is a policy, not a checkpoint" in run_cli(
        *train_arguments, "--checkpoint", trained["policy"], status=2
    )
    assert "Cannot write" in run_cli(*train_arguments, "-o", "space.yaml/policy", status=2)


CRASHING_ENV_SOURCE = """
from gymnasium.envs.classic_control import PendulumEnv

class Crashing(PendulumEnv):
    steps = 0

    def step(self, action):
        self.steps += 1
        assert self.steps < 5, "it broke"
        return super().step(action)
"""


def test_checkpoint_resume_and_play_crash():
    train = ["train", "ddpg", "--env", "Pendulum", "--env-kwarg", "max_episode_steps=6", *TINY]
    assert "Continuing" not in run_cli(*train, "--checkpoint", "checkpoint", "-o", "p")
    assert "Continuing from checkpoint, not p" in run_cli(
        *train, "--checkpoint", "checkpoint", "--from-policy", "p"
    )
    Path("crashing.py").write_text(CRASHING_ENV_SOURCE)
    assert "crashed: AssertionError: it broke" in run_cli(
        "play", "p", "--env", "crashing.py:Crashing", status=1
    )


def test_confirmation_saves_policies():
    env_arguments = ["--env", "Pendulum", "--env-kwarg", "max_episode_steps=6", "--study", "../up"]
    fixed = ["--set", "batch_size=128", "--set", "noise=gaussian", "--trials", "2", "--confirm-seeds", "2"]
    runs = run_cli("run", "ddpg", *env_arguments, *TINY, *fixed, "--json")["other_runs"]
    assert len(runs) >= 2
    for run in runs:
        (path,) = run["policies"]
        assert Path(path).parent.parent == Path("studies/tune.db.policies").resolve()
        assert run_cli("play", path, "--json")["return"] == run["curve"][-1][1]
    exported = yaml.safe_load(run_cli("export", "../up", "--format", "sb3", "--trial", "0"))
    assert exported["Pendulum-v1"]["policy_kwargs"] == "dict(net_arch=[8])"
    assert "# What does not carry over" in run_cli("export", "../up", "--format", "sb3")


def test_csv_escapes_formulas():
    texts = ["=1+1", " @SUM(A1)", "-2+3", 'a;=2,"b"\n+c']

    def train(params, seed):
        if params["=name"] == texts[0]:
            raise ValueError("=cmd")
        yield 10, -1.5

    space = {"=name": {"choices": texts}}
    result = tune.run(train, space=space, sampler="grid", workers=0, storage=":memory:", confirm_seeds=0)
    text = render_export(result.history, "csv", None)
    rows = list(csv.DictReader(io.StringIO(text)))
    assert [row["trial"] for row in rows] == ["0", "1", "2", "3"]
    assert {row["'=name"] for row in rows} == {"'=1+1", "' @SUM(A1)", "'-2+3", 'a,=2,"b" +c'}
    assert sorted(row["return_at_10"] for row in rows) == ["", "-1.5", "-1.5", "-1.5"]
    with pytest.raises(tune.InputError, match="RL Zoo has no train"):
        render_export(result.history, "sb3", None)


def test_json_rejects_infinity():
    def train(params, seed):
        yield 1, params["x"]

    options = {"trials": 1, "workers": 0, "storage": ":memory:", "confirm_seeds": 0}
    history = tune.run(train, space={"x": {"low": 0, "high": 1}, "clip": float("inf")}, **options).history
    assert yaml.safe_load(render_export(history, "yaml", None))["config"]["clip"] == float("inf")
    with pytest.raises(tune.InputError, match="JSON cannot hold"):
        render_export(history, "json", None)
