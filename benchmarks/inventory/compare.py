"""Masked PPO's speed and a policy's profit on an inventory environment, beside sb3-contrib's MaskablePPO.

The environment needs `action_masks()`, `ORDER_SIZES`, the observation keys `stock` and `pipeline`, and
`info["fill_rate"]`, as the one in docs/masks.md has.
"""

import json
import os
import statistics
import subprocess
import sys
from pathlib import Path

import click
import numpy as np
from common import EVALUATION_SEED, load_env_class, play_episodes
from rules import tune_rules
from scipy import stats

import tune
from tune.workers.process import ALLOCATORS

env_option = click.option("--env", required=True, metavar="FILE.py:Class")
python_option = click.option("--sb3-python", default=".venv-sb3/bin/python", show_default=True)


def run_library(python, library, *arguments):
    command = [python, Path(__file__).with_name(f"with_{library}.py"), *map(str, arguments)]
    result = subprocess.run(
        command, stdout=subprocess.PIPE, text=True, env=ALLOCATORS | os.environ, check=True
    )
    return json.loads(result.stdout.splitlines()[-1])


@click.group(help=__doc__)
def main():
    pass


@main.command("speed")
@env_option
@python_option
@click.option("--rounds", default=3, show_default=True, help="Alternating rounds to take the median of.")
@click.option("--rollouts", default=10, show_default=True, help="Timed rollouts of 2,048 steps in a round.")
@click.option("--core", default=0, show_default=True)
def compare_speed(env, sb3_python, rounds, rollouts, core):
    """Training steps per CPU second, with the same networks, batches and number of updates."""
    os.sched_setaffinity(0, {core})
    libraries = (sys.executable, "tune"), (sb3_python, "sb3")
    rows = [[run_library(*library, "speed", env, rollouts) for library in libraries] for _ in range(rounds)]
    ours, theirs = map(statistics.median, zip(*rows, strict=True))
    print("| tune | MaskablePPO | Ratio |\n|---|---|---|")
    print(f"| {ours:,.0f} | {theirs:,.0f} | {ours / theirs:.2f} |")


def format_interval(values):
    half_width = stats.t.ppf(0.975, len(values) - 1) * stats.sem(values)
    return f"{values.mean():,.0f} ± {half_width:,.0f}"


@main.command("profit")
@env_option
@python_option
@click.option("--policy", required=True, type=click.Path(exists=True), help="A policy that tune saved.")
@click.option("--steps", type=int, help="MaskablePPO's training steps. [default: the policy's]")
@click.option("--seeds", default=3, show_default=True, help="MaskablePPO's training runs.")
@click.option("--episodes", default=1000, show_default=True)
@click.option("--fill-rate", default=0.0, show_default=True, help="The fill rate that the rules must reach.")
@click.option("--grid-size", default=24, show_default=True, help="Levels in the rules' grid search.")
@click.option(
    "--tuning-episodes", default=50, show_default=True, help="Episodes for each point of that grid."
)
def compare_profit(env, sb3_python, policy, steps, seeds, episodes, fill_rate, grid_size, tuning_episodes):
    """Mean profit and fill rate on the same episodes, with 95% confidence intervals over episodes."""
    instance, loaded = load_env_class(env)(), tune.load_policy(policy)
    if loaded.state_size:
        raise click.UsageError(f"{policy} has a recurrent state, which this benchmark does not reset.")
    steps = steps or loaded.header.steps
    baseline = play_episodes(instance, loaded, EVALUATION_SEED, episodes)

    def print_row(name, rows):
        cells = (
            format_interval(rows[:, 0]),
            f"{rows[:, 1].mean():.4f}",
            format_interval(baseline[:, 0] - rows[:, 0]),
        )
        print(f"| {name} | {' | '.join(cells)} |", flush=True)

    print("| Policy | Profit | Fill rate | tune's lead in profit |\n|---|---|---|---|")
    print_row(f"tune's {loaded.header.algorithm}, {loaded.header.steps:,} steps", baseline)
    for name, rule in tune_rules(instance, fill_rate, grid_size, tuning_episodes).items():
        print_row(name, play_episodes(instance, rule, EVALUATION_SEED, episodes))
    for seed in range(seeds):
        rows = run_library(sb3_python, "sb3", "profit", env, steps, seed, episodes)
        print_row(f"MaskablePPO, {steps:,} steps, seed {seed}", np.array(rows))


if __name__ == "__main__":
    main()
