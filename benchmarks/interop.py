"""Checks that RL Zoo trains and evaluates each `sb3` export, and that optuna-dashboard opens our database.

The other Python needs `rl-zoo3`, `ale-py`, `opencv-python-headless`, `pybullet-envs-gymnasium`, `panda-gym`
and `optuna-dashboard`. CHECKS names the cases to run, or `optuna-dashboard`; the default is all of them.
"""

import json
import shlex
import subprocess
import sys
import tempfile
from dataclasses import dataclass, field
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import click

import tune
from tune.envs.names import resolve_env
from tune.envs.probe import inspect_env
from tune.spec.options import Options
from tune.study.export.rl_zoo import render_zoo_file
from tune.study.model.task import TrainingTask


@dataclass(frozen=True)
class Case:
    algorithm: str
    env: str
    env_kwargs: dict[str, Any] = field(default_factory=dict)
    eval_env_kwargs: dict[str, Any] = field(default_factory=dict)
    params: dict[str, Any] = field(default_factory=dict)
    wrappers: tuple[str, ...] = ()


STEP_COUNT = 64
SHORT_EPISODES = {"max_episode_steps": 10}
CASES = {
    "ddpg": Case("ddpg", "Pendulum-v1"),
    "td3": Case("td3", "Pendulum-v1"),
    "sac": Case("sac", "Pendulum-v1"),
    "tqc": Case("tqc", "Pendulum-v1", params={"critic_hidden": [8], "activation": "silu"}),
    "critic-size": Case("ppo", "CartPole-v1", params={"critic_width": 8, "activation": "gelu"}),
    "dqn": Case("dqn", "CartPole-v1"),
    "a2c": Case("a2c", "CartPole-v1"),
    "ppo": Case("ppo", "CartPole-v1"),
    "trpo": Case("trpo", "Pendulum-v1"),
    "pybullet": Case("ddpg", "HalfCheetahBulletEnv-v0", SHORT_EPISODES),
    "panda": Case("her", "PandaReach-v3", SHORT_EPISODES),
    "atari-v5": Case("ppo", "ALE/Breakout-v5", SHORT_EPISODES, params={"shared_torso": True}),
    "atari-no-frameskip": Case("dqn", "PongNoFrameskip-v4", SHORT_EPISODES),
    "atari-ram": Case("ppo", "ALE/Pong-v5", SHORT_EPISODES | {"obs_type": "ram"}),
    "atari-grayscale": Case("a2c", "ALE/Pong-v5", SHORT_EPISODES | {"obs_type": "grayscale"}),
    "action-bounds": Case("ppo", "Pendulum-v1", params={"initial_log_std": -1}),
    "small-image": Case("ppo", "interop_envs:SmallImage-v0"),
    "large-image": Case("sac", "interop_envs:LargeImage-v0"),
    "tuple": Case("ppo", "Blackjack-v1"),
    "dict": Case("td3", "interop_envs:Dict-v0"),
    "dict-with-image": Case("ppo", "interop_envs:DictWithImage-v0"),
    "her": Case("her", "interop_envs:Goal-v0", SHORT_EPISODES, params={"learning_starts": 0}),
    "evaluation-arguments": Case("ppo", "Pendulum-v1", {"g": 5.0}, {"g": 12.0}),
    "wrapper": Case("ppo", "CartPole-v1", wrappers=("FrameStackObservation(stack_size=2)",)),
}
REPLAY_PARAMS = {"n_envs": 2, "learning_starts": 16, "batch_size": 8, "buffer_size": 256, "hidden": [16]}
ROLLOUT_PARAMS = {"n_envs": 2, "rollout_steps": 16, "hidden": [16]}
SMALL_PARAMS = {
    **dict.fromkeys(("ddpg", "td3", "sac", "tqc", "dqn", "her"), REPLAY_PARAMS),
    "a2c": ROLLOUT_PARAMS,
    "ppo": ROLLOUT_PARAMS | {"batch_size": 16, "epochs": 1},
    "trpo": ROLLOUT_PARAMS | {"batch_size": 16, "value_steps": 2},
}
ENVIRONMENTS = """
import gymnasium
import numpy as np
from gymnasium.spaces import Box, Dict, Discrete

class Sampled(gymnasium.Env):
    def __init__(self, space):
        self.observation_space, self.action_space = space, Box(0, 10, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        assert self.action_space.contains(action), action
        return self.observation_space.sample(), 1.0, False, False, {}

class Goal(Sampled):
    def compute_reward(self, achieved, desired, info):
        return -np.abs(achieved - desired).sum(-1)

    def step(self, action):
        observation = self.observation_space.sample()
        reward = self.compute_reward(observation["achieved_goal"], observation["desired_goal"], {})
        return observation, float(reward), False, False, {}

vector, image = Box(0, 100, (2,)), Box(0, 255, (40, 40, 3), np.uint8)
for name, env_type, space in [
    ("SmallImage", Sampled, Box(0, 255, (10, 10, 3), np.uint8)),
    ("LargeImage", Sampled, image),
    ("Dict", Sampled, Dict(position=vector, nested=Dict(mode=Discrete(3)))),
    ("DictWithImage", Sampled, Dict(position=vector, mode=Discrete(3), camera=image)),
    ("Goal", Goal, Dict(observation=vector, achieved_goal=vector, desired_goal=vector)),
]:
    gymnasium.register(f"{name}-v0", env_type, max_episode_steps=10, kwargs={"space": space})
"""
TRAIN_IN_ZOO = """
import contextlib, io, json, pathlib, sys, traceback
from rl_zoo3.train import train

failure_count = 0
for name, arguments in json.loads(sys.argv[1]).items():
    sys.argv = ["train", *arguments, "--log-folder", name]
    try:
        with contextlib.redirect_stdout(io.StringIO()):
            train()
        assert list(pathlib.Path(name).rglob("evaluations.npz")), "it did not evaluate"
        print(f"RL Zoo, {name}: ok", flush=True)
    except Exception:
        failure_count += 1
        print(f"RL Zoo, {name}: FAILED", traceback.format_exc(-3), flush=True)
sys.exit(failure_count > 0)
"""
OPEN_IN_OPTUNA_DASHBOARD = """
import json, wsgiref.util
import optuna_dashboard

app = optuna_dashboard.wsgi("sqlite:///tune.db")

def get(path):
    request = {"PATH_INFO": path}
    wsgiref.util.setup_testing_defaults(request)
    return json.loads(b"".join(app(request, lambda *_: None)))

for study in get("/api/studies")["study_summaries"]:
    trials = get(f"/api/studies/{study['study_id']}")["trials"]
    assert trials and all(len(trial["intermediate_values"]) == 10 for trial in trials)
    print(study["study_name"], end=" ")
"""


def export_case(case: Case) -> str:
    """An export depends on the task, the probe's result and the parameters only, so tune trains nothing."""
    env = resolve_env(case.env, case.env_kwargs, case.wrappers)
    task = TrainingTask(
        algorithm=case.algorithm, envs=(env,), eval_env_kwargs=case.eval_env_kwargs, steps=STEP_COUNT
    )
    spec = SimpleNamespace(name="interop", task=task, env_infos=[inspect_env(env)], build_config=dict)
    spec.options, spec.resolve_params = Options(), lambda params: (spec, params)
    run = SimpleNamespace(trial=0, params=SMALL_PARAMS[case.algorithm] | case.params, steps=None)
    return render_zoo_file(SimpleNamespace(spec=spec), run)


def check_zoo(python: str, names: list[str], directory: Path) -> bool:
    """Runs the command in each export's header, all in one process."""
    (directory / "interop_envs.py").write_text(ENVIRONMENTS)
    sys.path.insert(0, str(directory))
    commands = {}
    for name in names:
        text = export_case(CASES[name])
        (directory / f"{name}.yml").write_text(text)
        arguments = shlex.split(text.splitlines()[1].partition("rl_zoo3.train")[2])
        arguments[arguments.index("THIS_FILE.yml")] = f"{name}.yml"
        arguments += ["--gym-packages", "interop_envs", "--seed", "0", "--num-threads", "1"]
        commands[name] = [*arguments, "--eval-freq", str(STEP_COUNT), "--eval-episodes", "1"]
    return subprocess.run([python, "-c", TRAIN_IN_ZOO, json.dumps(commands)], cwd=directory).returncode == 0


def check_optuna_dashboard(python: str, directory: Path) -> bool:
    options = {"steps": 1200, "trials": 1, "confirm_seeds": 0, "workers": 0, "progress": False}
    tune.run("dqn", env="CartPole-v1", storage=directory / "tune.db", **options)
    passed = subprocess.run([python, "-c", OPEN_IN_OPTUNA_DASHBOARD], cwd=directory).returncode == 0
    print(f"optuna-dashboard: {'ok' if passed else 'FAILED'}")
    return passed


@click.command(help=__doc__)
@click.option("--python", default=".venv-sb3/bin/python", show_default=True, type=click.Path(exists=True))
@click.argument("checks", nargs=-1, type=click.Choice([*CASES, "optuna-dashboard"]), metavar="[CHECKS]...")
def main(python: str, checks: tuple[str, ...]) -> None:
    python, results = str(Path(python).absolute()), []
    with tempfile.TemporaryDirectory() as directory:
        if names := [name for name in checks or CASES if name in CASES]:
            results.append(check_zoo(python, names, Path(directory)))
        if not checks or "optuna-dashboard" in checks:
            results.append(check_optuna_dashboard(python, Path(directory)))
    raise SystemExit(not all(results))


if __name__ == "__main__":
    main()
