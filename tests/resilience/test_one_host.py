import errno
import resource
import signal
import socket
import subprocess
import threading
from pathlib import Path

import pytest

import tune
from benchmarks.resilience import cold_starts, soak
from benchmarks.resilience.utils import query_database
from tests.utils.resilience.processes import (
    build_arguments,
    build_command,
    invoke_cli,
    read_lines,
    wait_for_blocked_run,
)
from tests.utils.studies import search, trials
from tune.study.storage import locks
from tune.study.storage.database import Storage
from tune.study.storage.policy_paths import get_policy_directory
from tune.study.storage.url import parse_storage_url, redact_url


def test_soak(directory):
    result = soak.run_soak(directory, kills=4, trials=25, seed=0)
    assert soak.has_passed(result, kills=4, trials=25), result


def test_cold_starts_with_dashboard(directory):
    result = cold_starts.run_cold_starts(directory, processes=3, trials=12)
    assert cold_starts.has_passed(result, processes=3, trials=12), result


def test_full_disk_preserves_finished_runs(directory):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (120_000, 120_000))

    argv = build_command("train_with_gate", "--trials", 20, "--workers", 0)
    process = subprocess.run(argv, preexec_fn=limit_file_size, capture_output=True, text=True, timeout=120)
    assert (
        process.returncode == 1 and "Cannot write to" in process.stderr and "Traceback" not in process.stderr
    )
    finished = [run for run in trials(tune.load("s")) if run.finished]
    assert len(finished) == process.stdout.count("\ntrial ") > 0
    assert invoke_cli(*build_arguments("train_with_gate")).exit_code == 0
    assert trials(tune.load("s"))[: len(finished)] == finished and len(set(read_lines("calls"))) == 20
    assert query_database(directory, "PRAGMA integrity_check") == [("ok",)]


def test_full_disk_trial_retry():
    errors = [OSError(errno.ENOSPC, "No space left on device")]

    def train(params, seed):
        if errors:
            raise errors.pop()
        yield 1, 1.0

    assert [run.status for run in trials(search(train, trials=1))] == ["complete"]


def test_delete_command(start_process):
    search(storage="studies/tune.db", study="other", trials=1)
    Path("gate").touch()
    process = start_process(build_command("train_with_gate", "--trials", 3, "--workers", 0))
    wait_for_blocked_run()
    process.send_signal(signal.SIGSTOP)
    storage = Storage("studies/tune.db")
    policies = [get_policy_directory(storage, name) for name in ("s", "other")]
    for item in policies:
        item.mkdir(parents=True)
        (item / "policy").touch()
    rejection = invoke_cli("delete", "s", "--yes")
    assert rejection.exit_code == 2 and "is running" in rejection.stderr
    process.kill()
    process.wait()
    assert invoke_cli("delete", "s", input="n\n").exit_code == 1 and invoke_cli("delete", "s").exit_code == 2
    assert "Did you mean 'other'" in invoke_cli("delete", "others", "--yes").stderr
    assert storage.read_attributes().keys() == {"s", "other"}
    assert invoke_cli("delete", "s", input="y\n").exit_code == 0
    assert storage.read_attributes().keys() == {"other"} and [item.exists() for item in policies] == [
        False,
        True,
    ]


@pytest.mark.parametrize("locks_are_shared", [True, False])
def test_second_host_is_rejected(monkeypatch, locks_are_shared):
    monkeypatch.setattr(locks, "HEARTBEAT_SECONDS", 0.1)
    search(storage="tune.db", trials=1)
    monkeypatch.setattr(socket, "gethostname", lambda: "node1")
    first = Storage("tune.db")
    with first.locks.acquire_owner_lock("s") as owner:
        monkeypatch.setattr(socket, "gethostname", lambda: "node2")
        if not locks_are_shared:
            monkeypatch.setattr(locks, "_is_held", lambda path: False)
        with pytest.raises(tune.InputError, match=r"host node1.*PostgreSQL.*--cluster"):
            search(storage="tune.db", trials=2)
    Path("tune.db.locks", owner).touch()  # The stale lock file of a killed process.
    assert len(trials(search(storage="tune.db", trials=2))) == 2


def test_lost_owner_lock_restarts_run():
    lock_removed = threading.Event()

    def train(params, seed):
        yield 1, float(lock_removed.is_set())
        if not lock_removed.is_set():
            next(Path("tune.db.locks").glob("*@*")).unlink()
            lock_removed.set()

    assert [run.score for run in trials(search(train, storage="tune.db", trials=2))] == [1.0, 1.0]


@pytest.mark.parametrize("password", ["p@ss@w0rd", "p/w0rd", "p?w0rd#", "p:w0rd {}", "p%w0rd", "pä w0rd"])
def test_password_parsing_and_redaction(password):
    url = parse_storage_url(f"postgresql://me:{password}@db:5432/tune?sslmode=require&sslpassword=w0rd@")
    assert url.password == password and redact_url(url) == "postgresql://me:***@db:5432/tune?sslmode=require"
