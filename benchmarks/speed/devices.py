"""Whole studies on all the CPU's cores, and on the GPU, each with an empty compilation cache."""

import json
import os
import subprocess
import sys
import time
from tempfile import TemporaryDirectory

import click

WIDE = "--set hidden=[256,256] --set batch_size=256 --set updates_per_step=1"
ROWS = {
    "ppo-cartpole": "ppo --env CartPole --trials 48",
    "sac-pendulum-256": f"sac --env Pendulum --trials 48 --steps 10k {WIDE}",
    "ppo-minatar": "ppo --env gymnax:Breakout-MinAtar --trials 48 --steps 100k",
    "ppo-pong": "ppo --env Pong --trials 8 --steps 10k --eval-episodes 1 --confirm-seeds 0",
}


def time_study(arguments, device):
    with TemporaryDirectory() as directory:
        command = [sys.executable, "-m", "tune", "run", *arguments.split(), "--device", device, "--json"]
        start_time, variables = time.monotonic(), os.environ | {"XDG_CACHE_HOME": directory}
        process = subprocess.run(command, cwd=directory, env=variables, capture_output=True, text=True)
        seconds = time.monotonic() - start_time
    if process.returncode:
        raise click.ClickException(process.stderr[-2000:])
    document = json.loads(process.stdout)
    confirmation, counts = document["confirmation"], document["counts"]
    status_counts = ", ".join(f"{count} {status}" for status, count in sorted(counts.items()))
    mean = f"{confirmation['mean']:,.1f}" if confirmation else ""
    return f"{seconds:.0f} | {status_counts} | {mean}"


@click.command(help=__doc__)
@click.argument("rows", nargs=-1, type=click.Choice(list(ROWS)))
@click.option("--device", "devices", multiple=True, type=click.Choice(["cpu", "gpu"]), default=["cpu", "gpu"])
def main(rows, devices):
    print("| Row | Device | Seconds | Trials | Winner on held-out seeds |\n|---|---|---|---|---|")
    for row in rows or ROWS:
        for device in devices:
            print(f"| `{row}` | {device} | {time_study(ROWS[row], device)} |", flush=True)


if __name__ == "__main__":
    main()
