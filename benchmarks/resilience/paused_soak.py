"""Kills workers and the coordinator of an adaptive search of a built-in algorithm, and audits its pauses.

python -m benchmarks.resilience.paused_soak --kills 20 --budget 20 --seed 0
"""

import argparse
import json
import random
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.resilience.soak import is_alive, kill_random_worker
from benchmarks.resilience.utils import TUNE, audit_study, wait_until
from tune.study.search.rungs import MAX_PAUSED

WORKERS = 2
TASK = "ddpg --env CartPoleContinuous --steps 3k --eval-episodes 2 --set batch_size=64 --set noise=gaussian"
KILLS = {"worker": 3, "kill": 1, "terminate": 1}


def run_command(directory, arguments):
    return subprocess.run([*TUNE, *arguments.split()], cwd=directory, capture_output=True, check=True).stdout


def start_study(directory, budget):
    arguments = f"run {TASK} --study s --budget {budget} --workers {WORKERS} --confirm-seeds 2".split()
    with (directory / "output").open("a") as output:
        return subprocess.Popen([*TUNE, *arguments], cwd=directory, stdout=output, stderr=output)


def measure_checkpoints(directory):
    """Returns the number of files that paused trials hold, and their bytes."""
    sizes = []
    for path in directory.glob("studies/*/*/paused/*/*"):
        with suppress(FileNotFoundError):
            sizes.append(path.stat().st_size)
    return len(sizes), sum(sizes)


def is_curve_repeated(directory, trial):
    run_command(directory, f"export s --trial {trial['trial']} -o trial.yaml --overwrite")
    curve = json.loads(run_command(directory, "train trial.yaml --workers 0 --json --overwrite"))["curve"]
    return curve[: len(trial["curve"])] == trial["curve"]


def run_soak(directory, kills, budget, seed):
    rng, kill_counts, processes, peak = random.Random(seed), Counter(), set(), (0, 0)
    coordinator = start_study(directory, budget)

    def count_stopped_runs():
        return (directory / "output").read_text().count("s]")

    try:
        while kill_counts.total() < kills:
            expected_count = count_stopped_runs() + 2
            wait_until(lambda: count_stopped_runs() >= expected_count or coordinator.poll() is not None, 600)  # noqa: B023
            time.sleep(rng.uniform(0, 0.5))
            if coordinator.poll() is not None:
                break
            peak = max(peak, measure_checkpoints(directory))
            processes.update(children := psutil.Process(coordinator.pid).children(recursive=True))
            (kind,) = rng.choices(list(KILLS), KILLS.values())
            if kind == "worker":
                kill_counts[kind] += kill_random_worker(children, rng)
                continue
            getattr(coordinator, kind)()
            coordinator.wait(60)
            kill_counts[kind] += 1
            coordinator = start_study(directory, budget)
        status = coordinator.wait(1800)
    finally:
        coordinator.kill()
    study, output = json.loads(run_command(directory, "show s --json")), (directory / "output").read_text()
    complete = [trial for trial in study["trials"] if trial["status"] == "complete"]
    resumed = [trial for trial in complete if f"trial {trial['trial']}: paused" in output][:2]
    interrupted = [trial for trial in study["trials"] if trial["lost_workers"]][:2]
    return audit_study(directory) | {
        "kills": dict(kill_counts),
        "exit status": status,
        "full runs": study["insights"]["compute"]["search_full_runs"],
        "pauses": output.count(": paused"),
        "peak checkpoint files and bytes": peak,
        "checkpoint files left": measure_checkpoints(directory)[0],
        "processes left": sum(map(is_alive, processes)),
        "exports that repeat their curve": [is_curve_repeated(directory, t) for t in resumed + interrupted],
    }


def has_passed(result, kills):
    repeats = result["exports that repeat their curve"]
    return (
        not any(result[k] for k in ("processes left", "tracebacks", "exit status", "checkpoint files left"))
        and sum(result["kills"].values()) == kills
        and result["states"].keys() <= {"COMPLETE", "PRUNED"}
        and result["integrity"] == "ok"
        and 0 < result["peak checkpoint files and bytes"][0] <= MAX_PAUSED + 2 * WORKERS
        and bool(repeats)
        and all(repeats)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"--kills": 20, "--budget": 20, "--seed": 0}.items():
        parser.add_argument(name, type=int, default=default)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        result = run_soak(Path(scratch), args.kills, args.budget, args.seed)
    print(json.dumps(result, indent=2))
    raise SystemExit(not has_passed(result, args.kills))
