"""Writes the format 1 fixtures in this directory, and the values that their version of tune gave.

Install commit bbc8c13 with the `minari` extra on Python 3.11, and run this file with that interpreter:

    python tests/formats/format_1/generate.py

It works in /opt/project, so that stored absolute paths are neutral. That directory must not exist, and is
deleted at the end. Later versions of tune cannot run this file: they write other formats.
"""

import json
import os
import shutil
import signal
import socket
import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
from click.testing import CliRunner

import tune
from tune.cli import cli

PROJECT_DIRECTORY = Path("/opt/project")
OUTPUT_DIRECTORY = Path(__file__).resolve().parent
CHECKPOINT_EVALUATION_COUNT = 7

USER_FUNCTION = """\
import math
import random


def train(params, seed):
    generator = random.Random(seed)
    quality = -abs(math.log10(params["lr"]) + 3) + 0.1 * params["depth"]
    for step in (10, 20, 30):
        yield step, quality + generator.gauss(0, 0.05), {"loss": 1 / step}
"""
USER_SPACE = """\
lr: {low: 1e-5, high: 1e-1, log: true}
depth: {low: 1, high: 3}
optimizer: {choices: [adam, sgd]}
momentum: {low: 0.5, high: 0.9, when: {optimizer: sgd}}
"""

NETWORK = "--set hidden=[4] --eval-episodes 2"
ROLLOUT = f"{NETWORK} --steps 80 --set n_envs=2 --set rollout_steps=4"
REPLAY = f"{ROLLOUT} --set batch_size=4 --set learning_starts=16"
OFFLINE = f"{NETWORK} --steps 20 --set batch_size=4"
META = f"{NETWORK} --set tasks=2 --set shots=2"
SHORT = "--env-kwarg max_episode_steps=10"
DDPG = f"ddpg --env Pendulum {SHORT} {REPLAY} --set noise=gaussian"
HOST = "--env CartPole --wrapper gymnasium.wrappers.RecordEpisodeStatistics"
DETOUR_DATASET = f"--env Detour {SHORT} --dataset datasets/detour {OFFLINE}"

ONLINE_RUNS = {
    "ddpg": DDPG,
    "reinforce": f"reinforce --env Recall {ROLLOUT} --set max_wait=8",
    "her": f"her --env Detour {SHORT} {REPLAY} --set subgoals=1",
    "dqn": f"dqn --env CartPole {SHORT} {REPLAY} --set replay=prioritized",
    "ppo_gru": f"ppo {HOST} {SHORT} {ROLLOUT} --set batch_size=4 --set gru_size=3 --set epochs=1",
    "acktr": f"acktr --env Navigation2D {SHORT} {ROLLOUT}",
    "a2c_images": f"a2c --env Catch {ROLLOUT} --set shared_torso=true",
    "maml": f"maml --env Sine {META} --steps 20",
}
OFFLINE_RUNS = {
    "bc": f"bc --env Recall --dataset datasets/recall {OFFLINE}",
    "msg": f"msg {DETOUR_DATASET} --set n_critics=2 --set best_of=2",
    "cql": f"cql {DETOUR_DATASET} --set coefficient=lagrange",
}
DATASET_OF_POLICY = {"reinforce": "recall", "her": "detour"}
POLICY_ONLY_RUNS = ("a2c_images",)
"""The checkpoint of a convolutional network is too large to keep."""

FINISHED_STUDIES = {
    "finished": f"{DDPG} --trials 4 --confirm-seeds 2",
    "multi": f"{DDPG} --env MountainCarContinuous --trials 2 --confirm-seeds 0",
    "function": "file.py:train --space space.yaml --trials 6 --confirm-seeds 2 "
    "--default lr=3e-5 --default depth=1 --default optimizer=adam --default momentum=0.9",
    "offline": f"{OFFLINE_RUNS['bc']} --set loss=likelihood --trials 2 --confirm-seeds 0",
}
INTERRUPTED_STUDY = f"{DDPG} --trials 4 --confirm-seeds 2 --pruner none --seed 1"


def invoke_cli(command):
    result = CliRunner().invoke(cli, command.split(), catch_exceptions=False)
    assert result.exit_code == 0, f"{command}: {result.output}"
    return json.loads(result.stdout) if "--json" in command else result.stdout


def write_expected(name, values):
    path = Path("expected", f"{name}.json")
    path.write_text(json.dumps(values, default=lambda array: array.tolist()) + "\n")


def record_actions(path):
    policy = tune.load_policy(path)
    space = gymnasium.make(policy.header.env.id).observation_space
    if isinstance(space, gymnasium.spaces.Box) and space.dtype != np.uint8:
        space = gymnasium.spaces.Box(-2, 2, space.shape)
    space.seed(0)
    observations = [space.sample() for _ in range(8)]
    return {"observations": observations, "actions": [policy(each) for each in observations]}


def write_training_runs(runs):
    from tune.training.keeper import Keeper

    write_checkpoint = Keeper.write_checkpoint

    def write_early_checkpoint(self, path, curve):
        if len(curve) <= CHECKPOINT_EVALUATION_COUNT:
            write_checkpoint(self, path, curve)

    Keeper.write_checkpoint = write_early_checkpoint
    for name, arguments in runs.items():
        policy = f"policies/{name}.safetensors"
        checkpoint = "" if name in POLICY_ONLY_RUNS else f"--checkpoint checkpoints/{name}.safetensors"
        values = {
            "arguments": arguments,
            "train": invoke_cli(f"train {arguments} -o {policy} {checkpoint} --workers 0 --json"),
            "play": invoke_cli(f"play {policy} --json"),
            **record_actions(policy),
        }
        if name == "maml":
            adapted = tune.load_adaptable(policy).adapted_to_points([-1.0, 0.0, 2.0], [0.5, 1.0, -1.0])
            values["adapted_action"] = adapted(np.array([0.5]))
        if name in DATASET_OF_POLICY:
            dataset = DATASET_OF_POLICY[name]
            options = f"--dataset datasets/{dataset} --episodes 3 --random-actions 0.5"
            write_expected(f"dataset_{dataset}", invoke_cli(f"collect {policy} {options} --json"))
        write_expected(f"run_{name}", values)
    Keeper.write_checkpoint = write_checkpoint


def run_until_killed(finished_run_count, command):
    """Sends SIGKILL to this process during the run that follows `finished_run_count` finished runs."""
    from tune.study.ledger import Ledger

    save, finished_keys = Ledger.save, set()

    def save_and_kill(self, run, *arguments, **keywords):
        result = save(self, run, *arguments, **keywords)
        if run.status == "complete":
            finished_keys.add(run.key)
        elif run.status == "running" and len(finished_keys) >= int(finished_run_count):
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    Ledger.save = save_and_kill
    invoke_cli(command)


def write_studies():
    for name, arguments in FINISHED_STUDIES.items():
        invoke_cli(f"run {arguments} --study {name} --workers 0")
    for finished_run_count, command in (
        ("2", f"run {INTERRUPTED_STUDY} --study interrupted"),
        ("3", "confirm function --confirm-seeds 3"),
    ):
        assert run_stage("kill", finished_run_count, f"{command} --workers 0") == -signal.SIGKILL
    for name, arguments in {**FINISHED_STUDIES, "interrupted": INTERRUPTED_STUDY}.items():
        values = {
            "arguments": arguments,
            "show": invoke_cli(f"show {name} --json"),
            "csv": invoke_cli(f"export {name} --format csv"),
        }
        write_expected(f"study_{name}", values)
        for suffix in ("yaml", "json"):
            invoke_cli(f"export {name} -o exports/{name}.{suffix}")
    write_expected("list", invoke_cli("list --json"))


def run_stage(*arguments):
    command = [sys.executable, "-B", str(OUTPUT_DIRECTORY / "generate.py"), *arguments]
    return subprocess.run(command, cwd=PROJECT_DIRECTORY).returncode


def write_fixtures():
    for name in ("checkpoints", "datasets/recall", "datasets/detour", "expected", "exports", "policies"):
        (PROJECT_DIRECTORY / name).mkdir(parents=True)
    (PROJECT_DIRECTORY / "file.py").write_text(USER_FUNCTION)
    (PROJECT_DIRECTORY / "space.yaml").write_text(USER_SPACE)
    # The offline runs and the offline study need the datasets of the first stage.
    names = list(ONLINE_RUNS)
    for stages in (
        [("train", "reinforce", "ddpg"), ("train", "her")],
        [("studies",), ("train", *OFFLINE_RUNS), ("train", *names[3:6]), ("train", *names[6:])],
    ):
        with ThreadPoolExecutor() as executor:
            assert not any(list(executor.map(lambda stage: run_stage(*stage), stages)))
    with closing(sqlite3.connect(PROJECT_DIRECTORY / "studies/tune.db")) as database:
        database.execute("VACUUM")
    shutil.copytree(PROJECT_DIRECTORY / "expected", OUTPUT_DIRECTORY / "expected")
    ignore = shutil.ignore_patterns("expected", "__pycache__", "*lock*")
    shutil.copytree(PROJECT_DIRECTORY, OUTPUT_DIRECTORY / "project", ignore=ignore)


if __name__ == "__main__":
    socket.gethostname = lambda: "localhost"
    match sys.argv[1:]:
        case ["train", *run_names]:
            write_training_runs({name: (ONLINE_RUNS | OFFLINE_RUNS)[name] for name in run_names})
        case ["studies"]:
            write_studies()
        case ["kill", run_count, cli_command]:
            run_until_killed(run_count, cli_command)
        case _:
            PROJECT_DIRECTORY.mkdir()
            for directory_name in ("expected", "project"):
                shutil.rmtree(OUTPUT_DIRECTORY / directory_name, ignore_errors=True)
            write_fixtures()
            shutil.rmtree(PROJECT_DIRECTORY)
