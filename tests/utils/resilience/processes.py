import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from click.testing import CliRunner

from benchmarks.resilience.utils import TUNE, wait_until
from tune.cli import cli

OBJECTIVES = Path(__file__).with_name("objectives.py")
PASSWORD = "hunter@two/#{sesame}?:"


def build_arguments(objective, *options):
    defaults = ["--space", "space.yaml", "--study", "s", "--confirm-seeds", "0", "--pruner", "none"]
    return ["run", f"{OBJECTIVES}:{objective}", *defaults, *map(str, options)]


def build_command(objective, *options):
    return [*TUNE, *build_arguments(objective, *options)]


def invoke_cli(*argv, input=None):
    return CliRunner().invoke(cli, list(map(str, argv)), input=input, catch_exceptions=False)


def read_lines(name):
    return Path(name).read_text().splitlines() if Path(name).exists() else []


def wait_for_blocked_run():
    """Waits until a run of `train_with_gate` blocks, and returns its process ID."""
    wait_until(lambda: read_lines("blocked"))
    return int(read_lines("blocked")[-1])


class Postgres:
    def __init__(self, bin_directory, home, port):
        self.bin_directory, self.home, self.port = bin_directory, home, port
        self.user = "postgres" if os.geteuid() == 0 else None  # The server refuses to run as root.
        (home / "password").write_text(PASSWORD)
        if self.user:
            shutil.chown(home, self.user)
            shutil.chown(home / "password", self.user)
        self.run(
            "initdb", "-D", "data", "-U", "tune", "-A", "scram-sha-256", "--pwfile=password", "--no-sync"
        )

    def run(self, program, *options):
        argv = [self.bin_directory / program, *options]
        subprocess.run(
            argv, cwd=self.home, user=self.user, check=True, stdout=subprocess.DEVNULL, timeout=120
        )

    def control(self, action, *options):
        settings = f"-h 127.0.0.1 -p {self.port} -k '' -F"
        self.run("pg_ctl", action, "-w", "-D", "data", "-l", "log", "-o", settings, *options)

    def execute(self, statement, database="postgres"):
        import psycopg

        address = {"host": "127.0.0.1", "port": self.port, "dbname": database}
        with psycopg.connect(user="tune", password=PASSWORD, autocommit=True, **address) as connection:
            cursor = connection.execute(statement)
            return cursor.fetchall() if cursor.description else None


class Cluster:
    """Runs Dask's CLI. Every address is explicit, because the defaults probe for an external interface."""

    def __init__(self, directory, protocol="tcp"):
        self.directory, self.workers = directory, []
        self.loopback = ["--host", "127.0.0.1", "--protocol", protocol, "--no-dashboard"]
        self.loopback += ["--dashboard-address", "127.0.0.1:0"]

    def __enter__(self):
        file = self.directory / "scheduler.json"
        self.scheduler = self.start("scheduler", "--port", "0", "--scheduler-file", file)
        wait_until(lambda: file.exists() and file.read_text().endswith("}"))
        self.address = json.loads(file.read_text())["address"]
        return self

    def start(self, *argv):
        with (self.directory / "log").open("a") as log:
            argv = [sys.executable, "-m", "dask", *argv, *self.loopback]
            return subprocess.Popen(argv, cwd=self.directory, stdout=log, stderr=log)

    def add_worker(self):
        options = "--nthreads", "1", "--no-nanny", "--local-directory", self.directory
        self.workers.append(self.start("worker", self.address, *options))

    def kill_worker(self):
        worker = self.workers.pop(0)
        worker.kill()
        worker.wait()

    def __exit__(self, *error):
        while self.workers:
            self.kill_worker()
        self.scheduler.kill()
        self.scheduler.wait()
