"""One trial of every algorithm, through the command line and through Python. See docs/performance.md."""

import os
import resource
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import click

import tune
from tune.spec.registry import ALGORITHMS

ON_POLICY, OFFLINE = ("reinforce", "vpg", "a2c", "ppo", "npg", "trpo", "acktr"), ("bc", "td3bc", "cql", "msg")
WORK = {
    **{name: {"env": "Pendulum", "steps": 20_000} for name in ("ddpg", "td3", "sac")},
    "dqn": {"env": "CartPole", "steps": 100_000},
    **{name: {"env": "CartPole", "steps": 200_000} for name in ON_POLICY},
    "her": {"env": "Puck", "steps": 10_000},
    **{name: {"env": "Pendulum", "steps": 3_000, "dataset": "./recorded"} for name in OFFLINE},
    "maml": {"env": "Sine", "steps": 10_000},
}
ONE_TRIAL = {"trials": 1, "confirm_seeds": 0, "workers": 1}


def measure_cpu_seconds(*arguments):
    """Returns the CPU time of a new Python process and its worker."""
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    subprocess.run([sys.executable, *arguments], check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def time_command_line(name, options):
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in options.items()]
    return measure_cpu_seconds("-m", "tune", "run", name, *flags)


def time_python_api(name, options):
    return measure_cpu_seconds("-c", f"import tune; tune.run({name!r}, **{options!r})")


def measure(name):
    os.environ["XDG_CACHE_HOME"] = str(Path(f"cache-{name}").absolute())
    cells = []
    for time_study, kind in (
        (time_command_line, "cold"),
        (time_command_line, "command"),
        (time_python_api, "python"),
    ):
        study = f"{name}-{kind}"
        seconds = time_study(name, WORK[name] | ONE_TRIAL | {"study": study})
        seconds_per_step = tune.load(study).history.trials[0].cpu_seconds_per_step
        cells += [f"{seconds:.1f}"] if kind == "cold" else [f"{seconds:.1f}", f"{1 / seconds_per_step:,.0f}"]
    return cells


@click.command(help=__doc__)
@click.argument("names", nargs=-1, type=click.Choice(list(ALGORITHMS)))
def main(names):
    print(
        "| Run | Steps | Empty cache, s | Command line, s | Steps a second | Python, s | Steps a second |\n"
        + "|---" * 7
        + "|"
    )
    with TemporaryDirectory() as directory:
        os.chdir(directory)
        for name in names or WORK:
            if name in OFFLINE and not Path("recorded").exists():
                measure_cpu_seconds("-m", "tune", "train", "ddpg", "--env=Pendulum", "-o", "expert")
                measure_cpu_seconds("-m", "tune", "collect", "expert", "--dataset=./recorded")
            work = WORK[name]
            print(f"| {name} {work['env']} | {work['steps']:,} | {' | '.join(measure(name))} |", flush=True)


if __name__ == "__main__":
    main()
