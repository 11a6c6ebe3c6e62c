"""The time that tune adds to each run of a script.

    python benchmarks/scripts/overhead.py [--trials 40]

The script prints 1,000 episodes and does nothing else. A study with one worker and SQLite on disk is compared
with running the script as often in a loop. The CPU time is that of tune and all its child processes.
"""

import argparse
import contextlib
import io
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from tune import run
from tune.workers.execution import get_cpu_seconds

SCRIPT = """import sys
for episode in range(1, 1001):
    print(f"step={episode * 100 - int(sys.argv[2]) % 50} return={float(sys.argv[1]) * episode}")
"""


def measure_times[T](function: Callable[[], T]) -> tuple[T, float, float]:
    start, cpu_start = time.monotonic(), get_cpu_seconds()
    return function(), time.monotonic() - start, get_cpu_seconds() - cpu_start


def run_study(trial_count: int) -> int:
    with contextlib.redirect_stderr(io.StringIO()):
        result = run(
            command=[sys.executable, "train.py", "{gain}", "{seed}"],
            metric=r"step=(?P<step>\d+) return=(?P<score>\S+)",
            space={"gain": {"low": 0.0, "high": 1.0}},
            trials=trial_count,
            pruner="none",
            workers=1,
        )
    return len(list(result.history.iterate_runs()))


def run_directly(run_count: int) -> None:
    for seed in range(run_count):
        subprocess.run([sys.executable, "train.py", "0.5", str(seed)], stdout=subprocess.DEVNULL, check=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--trials", type=int, default=40)
    trial_count = parser.parse_args().trials
    with tempfile.TemporaryDirectory() as directory, contextlib.chdir(directory):
        Path("train.py").write_text(SCRIPT)
        run_count, seconds, cpu_seconds = measure_times(lambda: run_study(trial_count))
        _, direct_seconds, direct_cpu_seconds = measure_times(lambda: run_directly(run_count))
    print(
        f"{run_count} runs. Overhead per run: {(seconds - direct_seconds) / run_count:.3f} s, "
        f"{(cpu_seconds - direct_cpu_seconds) / run_count:.3f} s of CPU"
    )


if __name__ == "__main__":
    main()
