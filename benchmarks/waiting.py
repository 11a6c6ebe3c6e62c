"""Latency of the commands. Prints the figures of "The main job" and "Waiting" in docs/performance.md."""

import json
import os
import pty
import re
import signal
import statistics
import subprocess
import sys
import time
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryDirectory

import click
import psutil
from learning.utils import start_training

from tune.spec.schedule import get_evaluation_steps

TUNE = str(Path(sys.executable).with_name("tune"))
MAIN_JOB, STUDY = ("run", "ddpg", "--env", "HalfCheetah"), "ddpg-HalfCheetah"
EVALUATION_PATTERN = re.compile(rb"k steps, -?\d")
TRIALS = (
    ("ddpg", "HalfCheetah"),
    ("ppo", "LunarLander"),
    ("ppo", "CartPole"),
    ("a2c", "CartPole"),
    ("dqn", "Acrobot"),
    ("dqn", "MountainCar"),
    ("ddpg", "Pendulum"),
    ("sac", "Pendulum"),
    ("her", "Puck"),
    ("maml", "Navigation2D"),
)


@click.group(help=__doc__)
def main():
    pass


@contextmanager
def run_in_terminal(*arguments):
    """Yields the process and an iterator over its output chunks. Sends SIGINT on exit."""
    master_fd, slave_fd = pty.openpty()
    process = subprocess.Popen([TUNE, *arguments], stdout=slave_fd, stderr=slave_fd)
    os.close(slave_fd)

    def read_chunks():
        with suppress(OSError):  # Reading a closed pseudo-terminal raises EIO.
            while chunk := os.read(master_fd, 65536):
                yield chunk

    yield process, read_chunks()
    process.send_signal(signal.SIGINT)
    list(read_chunks())
    process.wait()


def measure_job(seed):
    start_time, check_start_time, max_rss = time.monotonic(), None, 0
    with run_in_terminal(*MAIN_JOB, "--seed", seed) as (process, chunks):
        for chunk in chunks:
            with suppress(psutil.NoSuchProcess):
                workers = psutil.Process(process.pid).children()
                max_rss = max([max_rss, *(worker.memory_info().rss for worker in workers)])
            if check_start_time is None and b"held-out seed" in chunk:
                check_start_time = time.monotonic()
                psutil.cpu_percent()  # The next call gives the mean since this one.
    end_time = time.monotonic()
    print(f"The whole job: {end_time - start_time:.0f} s. Largest worker: {max_rss / 2**20:.0f} MiB")
    print(f"The final check: {end_time - check_start_time:.0f} s, at {psutil.cpu_percent():.0f}% CPU")
    study = json.loads(subprocess.check_output([TUNE, "show", STUDY, "--json"]))
    print(study["counts"], study["confirmation"])


def time_first_evaluation():
    start_time = time.monotonic()
    with run_in_terminal(*MAIN_JOB, "--study", "again") as (_, chunks):
        next(chunk for chunk in chunks if EVALUATION_PATTERN.search(chunk))
        return time.monotonic() - start_time


def time_command(*arguments):
    start_time = time.monotonic()
    subprocess.run([TUNE, *arguments], check=True, capture_output=True)
    return time.monotonic() - start_time


@main.command(help="Runs the main job with an empty compilation cache, then times the quick commands.")
@click.option("--seed", default="0", show_default=True)
def job(seed):
    with TemporaryDirectory() as directory:
        os.chdir(directory)
        os.environ |= {"XDG_CACHE_HOME": str(Path(directory, "cache")), "TERM": "xterm"}
        measure_job(seed)
        for arguments in (("--help",), ("list",), ("export", STUDY)):
            print(
                f"tune {arguments[0]}: {statistics.median(time_command(*arguments) for _ in range(5)):.2f} s"
            )
        print(f"The first evaluation, with a warm cache: {time_first_evaluation():.1f} s")


def measure_evaluation_fraction(name, env_name):
    training, evaluating = [], []
    with ExitStack() as cleanup:
        loop, steps = start_training(name, env_name, None, 0, None, cleanup)
        for step in get_evaluation_steps(steps):
            start_time = time.process_time()
            loop.advance(step)
            training_end_time = time.process_time()
            loop.evaluate(loop.train_state.policy, loop.step)
            training.append(training_end_time - start_time)
            evaluating.append(time.process_time() - training_end_time)
    # The first round also compiles.
    return sum(evaluating[1:]) / sum(training[1:] + evaluating[1:])


@main.command(help="Evaluation's fraction of the CPU time of a trial with the defaults.")
def share():
    for name, env_name in TRIALS:
        print(f"{name} {env_name}: {measure_evaluation_fraction(name, env_name):.0%}", flush=True)


if __name__ == "__main__":
    main()
