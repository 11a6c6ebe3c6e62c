"""The offline algorithms.

`tune train sac` makes an expert and `tune collect` records it: alone, and mixed half and half with random
episodes. Every policy is scored on the same 20 held-out episodes.
"""

import json
import subprocess
import sys
from pathlib import Path
from statistics import fmean
from tempfile import TemporaryDirectory

from utils import SEEDS, format_values, format_verdict, is_selected

ENV = "Pendulum"
EPISODE_SEEDS = range(10_000, 10_020)
DATASETS = {"expert": (), "mixed": ("--random-episodes", 0.5, "--noise", 0.1)}
RUNS = (("bc", "expert"), ("bc", "mixed"), ("td3bc", "mixed"), ("cql", "mixed"), ("msg", "mixed"))
COLUMNS = ("Run", "Steps", "Goal", "Final returns", "CPU seconds a run", "Passes")


def run_tune(*arguments):
    command = [sys.executable, "-m", "tune", *map(str, arguments), "--json"]
    process = subprocess.run(command, capture_output=True, text=True)
    if process.returncode:
        raise RuntimeError(process.stderr)
    return json.loads(process.stdout)


def score_policy(path):
    import tune
    from tune.envs.factory import make_env
    from tune.training.inference.collection import run_episode

    policy = tune.load_policy(path)
    with make_env(policy.header.eval_env) as env:
        return fmean(sum(run_episode(env, policy, seed).rewards) for seed in EPISODE_SEEDS)


def build_rows(pool, filters):
    """Returns all rows or none, since each goal depends on other rows."""
    if not any(is_selected(f"{name} {ENV}", filters) for name, _ in RUNS):
        return []
    with TemporaryDirectory() as temporary_directory:
        directory = Path(temporary_directory)

        def train(name, seed, data=None):
            options = (
                "--env",
                ENV,
                "--seed",
                seed,
                "--workers",
                0,
                "-o",
                directory / f"{name}-{data}-{seed}",
            )
            return run_tune("train", name, *options, *(("--dataset", directory / data) if data else ()))

        expert_path = train("sac", 0)["policy"]
        recorded = {
            data: run_tune("collect", expert_path, "--dataset", directory / data, *options)["mean_return"]
            for data, options in DATASETS.items()
        }
        jobs = {(name, data): [pool.submit(train, name, seed, data) for seed in SEEDS] for name, data in RUNS}
        trained = {run: [job.result() for job in group] for run, group in jobs.items()}
        scores = {run: [score_policy(result["policy"]) for result in group] for run, group in trained.items()}
        expert = score_policy(expert_path)

    def check_goal(name, data):
        seed_scores = scores[name, data]
        if data == "expert":
            return f"within 10% of the expert's {expert:,.0f}", [
                s >= expert - abs(expert) / 10 for s in seed_scores
            ]
        if name == "bc":
            return "none: the baseline", None
        threshold = max(*scores["bc", data], recorded[data])
        return f"above bc's best seed and the data's {recorded[data]:,.0f}", [
            s > threshold for s in seed_scores
        ]

    table = []
    for (name, data), runs in trained.items():
        goal, goals_met = check_goal(name, data)
        table.append(
            (
                f"{name} {ENV}, {data} data",
                f"{runs[0]['steps']:,}",
                goal,
                format_values(scores[name, data], ",.0f"),
                f"{min(run['cpu_seconds'] for run in runs):.0f}",
                "-" if goals_met is None else format_verdict(goals_met),
            )
        )
    return table
