"""Kills workers and the coordinator at random moments in one study, and audits the result.

python -m benchmarks.resilience.soak --kills 50 --trials 200 --seed 0
"""

import argparse
import json
import random
import signal
import tempfile
import time
from collections import Counter
from contextlib import suppress
from pathlib import Path

import psutil

from benchmarks.resilience.utils import (
    DATABASE,
    audit_study,
    count_starts,
    query_database,
    start_study,
    wait_until,
)

WORKERS = 2
KILLS = {"worker": 6, "coordinator": 2, "coordinator, SIGTERM": 1, "coordinator, starting": 1}
FINISHED_RUNS_QUERY = """
    SELECT value_json FROM trial_user_attributes JOIN trials USING (trial_id)
    WHERE key = 'tune:run' AND state NOT IN ('RUNNING', 'WAITING')
    UNION ALL SELECT value_json FROM study_user_attributes
    WHERE key LIKE 'tune:run/%' AND json_extract(value_json, '$.status') = 'complete'
"""


def read_finished_runs(directory):
    """Returns the start count of each finished run, by its JSON record."""
    records = (
        [record for (record,) in query_database(directory, FINISHED_RUNS_QUERY)]
        if (directory / DATABASE).exists()
        else []
    )
    start_counts = count_starts(directory)
    return {record: start_counts["{seed} {params[x]}".format(**json.loads(record))] for record in records}


def is_alive(process):
    with suppress(psutil.NoSuchProcess):
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    return False


def kill_random_worker(children, rng):
    with suppress(psutil.NoSuchProcess, IndexError):
        rng.choice([child for child in children if "tune.workers.main" in child.cmdline()]).kill()
        return True
    return False


def run_soak(directory, kills, trials, seed):
    rng, kill_counts, observed_runs, processes = random.Random(seed), Counter(), set(), set()
    coordinator = start_study(directory, trials, WORKERS)
    try:
        while kill_counts.total() < kills:
            (kind,) = rng.choices(list(KILLS), KILLS.values())
            if kind != "coordinator, starting":
                previous = count_starts(directory)
                wait_until(lambda: count_starts(directory) != previous or coordinator.poll() is not None)  # noqa: B023
            time.sleep(rng.uniform(0, 1.5 if kind == "coordinator, starting" else 0.3))
            if coordinator.poll() is not None:
                break
            children = psutil.Process(coordinator.pid).children(recursive=True)
            processes.update(children)
            if kind == "worker":
                kill_counts[kind] += kill_random_worker(children, rng)
                continue
            coordinator.send_signal(signal.SIGTERM if kind.endswith("SIGTERM") else signal.SIGKILL)
            coordinator.wait(60)
            kill_counts[kind] += 1
            observed_runs.update(read_finished_runs(directory).items())
            coordinator = start_study(directory, trials, WORKERS)
        status = coordinator.wait(600)
    finally:
        coordinator.kill()
    final, start_counts = read_finished_runs(directory), count_starts(directory)
    return audit_study(directory) | {
        "kills": dict(kill_counts),
        "exit status": status,
        "crashed": [run["reason"] for run in map(json.loads, final) if run["status"] == "crashed"],
        "attempts repeated": start_counts.total() - len(start_counts),
        "finished runs lost or changed": len({record for record, _ in observed_runs} - final.keys()),
        "finished runs started again": sum(
            final.get(record, count) != count for record, count in observed_runs
        ),
        "runs begun but not finished once": len(start_counts) - len(final),
        "processes left": sum(map(is_alive, processes)),
    }


def has_passed(result, kills, trials):
    fault_keys = (
        "finished runs lost or changed",
        "finished runs started again",
        "runs begun but not finished once",
    )
    return (
        not any(result[key] for key in (*fault_keys, "processes left", "tracebacks", "exit status"))
        and sum(result["kills"].values()) == kills
        and sum(result["states"].values()) == trials
        and result["states"].keys() <= {"COMPLETE", "PRUNED"}
        and result["integrity"] == "ok"
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    for name, default in {"--kills": 50, "--trials": 200, "--seed": 0}.items():
        parser.add_argument(name, type=int, default=default)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        result = run_soak(Path(scratch), args.kills, args.trials, args.seed)
    print(json.dumps(result, indent=2))
    raise SystemExit(not has_passed(result, args.kills, args.trials))
