"""Runs a mock study through the real CLI, and audits its database and output."""

import sqlite3
import subprocess
import sys
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

OBJECTIVES = Path(__file__).with_name("objectives.py")
TUNE = [sys.executable, "-m", "tune"]
DATABASE = "studies/tune.db"


def start_study(directory, trials, workers):
    space = directory / "space.yaml"
    if not space.exists():
        space.write_text("x: {low: 0.0, high: 1.0}")
    options = f"--space space.yaml --default x=0.5 --study s --trials {trials} --workers {workers}".split()
    with (directory / "output").open("a") as output:
        return subprocess.Popen(
            [*TUNE, "run", f"{OBJECTIVES}:train_short", *options], cwd=directory, stdout=output, stderr=output
        )


def wait_until(condition, timeout=120):
    deadline = time.monotonic() + timeout
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.02)


def count_starts(directory):
    """Returns the number of starts of each (seed, x) pair."""
    log = directory / "starts"
    return Counter(log.read_text().splitlines() if log.exists() else [])


def query_database(directory, statement):
    """Read-only, so that a killed writer's write-ahead log is left for tune to recover."""
    with closing(sqlite3.connect(f"file:{directory / DATABASE}?mode=ro", uri=True)) as database:
        return database.execute(statement).fetchall()


def audit_study(directory):
    return {
        "states": dict(query_database(directory, "SELECT state, count(*) FROM trials GROUP BY state")),
        "integrity": query_database(directory, "PRAGMA integrity_check")[0][0],
        "tracebacks": (directory / "output").read_text().count("Traceback"),
    }
