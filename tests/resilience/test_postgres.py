import signal
from pathlib import Path
from urllib.parse import quote

import pytest

import tune
from benchmarks.resilience.utils import wait_until
from tests.utils.resilience.processes import (
    PASSWORD,
    build_arguments,
    build_command,
    invoke_cli,
    read_lines,
    wait_for_blocked_run,
)
from tune.dashboard.reader import StudyReader
from tune.study.storage.database import Storage

pytestmark = pytest.mark.xdist_group("postgres")


def get_trial_states(database):
    return [trial.state.name for trial in tune.load("s", storage=database).study.trials]


@pytest.fixture
def blocked_process(database, start_process):
    """Another `tune run`, in the middle of the second of three trials."""
    Path("gate").touch()
    process = start_process(
        build_command("train_with_gate", "--trials", 3, "--workers", 0, "--storage", database)
    )
    wait_for_blocked_run()
    return process


def finish_study(database):
    assert (
        invoke_cli(*build_arguments("train_with_gate", "--workers", 0, "--storage", database)).exit_code == 0
    )


def test_concurrent_cold_starts(database, start_process):
    argv = build_command("train_with_gate", "--trials", 30, "--workers", 0, "--storage", database)
    for process in [start_process(argv) for _ in range(3)]:
        output = process.communicate(timeout=120)[0]
        assert process.returncode == 0, output
    assert get_trial_states(database) == ["COMPLETE"] * 30
    assert len(set(read_lines("calls"))) == len(read_lines("calls"))


def test_dead_process_trial_retry(database, blocked_process):
    assert StudyReader(database).read_snapshot("s").state == "running"
    assert "is running" in invoke_cli("delete", "s", "--yes", "--storage", database).stderr
    blocked_process.kill()
    wait_until(lambda: StudyReader(database).read_snapshot("s").state == "stopped")
    finish_study(database)
    assert get_trial_states(database) == ["COMPLETE"] * 3
    assert len(read_lines("calls")) == 4 and read_lines("calls")[1] == read_lines("calls")[2]
    assert invoke_cli("delete", "s", "--yes", "--storage", database).exit_code == 0
    assert not Storage(database).read_attributes()


def test_suspended_host_is_not_counted_twice(postgres, database, blocked_process):
    blocked_process.send_signal(signal.SIGSTOP)
    assert StudyReader(database).read_snapshot("s").state == "running"
    # Simulates the server's keepalive timeout.
    name = database.rpartition("/")[2]
    postgres.execute(
        f"SELECT pg_terminate_backend(pid, 60000) FROM pg_stat_activity WHERE datname = '{name}'"
    )
    finish_study(database)
    before = tune.load("s", storage=database).study.trials
    Path("gate").unlink()
    blocked_process.send_signal(signal.SIGCONT)
    output = blocked_process.communicate(timeout=120)[0]
    assert blocked_process.returncode == 0 and "Lost touch" in output and "hunter" not in output
    assert tune.load("s", storage=database).study.trials == before and len(before) == 3


def test_server_restart(postgres, database, blocked_process):
    postgres.control("stop", "-m", "fast")
    try:
        Path("gate").unlink()
        assert any("Lost touch" in line for line in blocked_process.stdout)
    finally:
        postgres.control("start")
    assert (
        blocked_process.wait(120) == 0
        and get_trial_states(database) == ["COMPLETE"] * 3
        and len(read_lines("calls")) == 4
    )


@pytest.mark.parametrize("form", ["raw", "encoded", "query"])
def test_password_redaction(database, form, monkeypatch):
    server, encoded = database.rpartition("@")[2], quote(PASSWORD, safe="")
    url = {
        "raw": database,
        "encoded": f"postgres://tune:{encoded}@{server}",
        "query": f"postgresql://tune@{server}?sslmode=disable&password={encoded.replace('%40', '@')}",
    }[form]
    commands = [
        build_arguments("train_with_gate", "--trials", 2, "--workers", 0),
        *(["list"], ["show", "s", "--json"], ["export", "s"]),
        *([["report", "s", "-o", "report.html"]] if form == "query" else []),
    ]
    results = [invoke_cli(*argv, "--storage", url) for argv in commands]
    assert [result.exit_code for result in results] == [0] * len(commands)
    rejections = [
        invoke_cli("show", "t", "--storage", url),
        invoke_cli("list", "--storage", url.replace("two", "six")),
    ]
    assert [result.exit_code for result in rejections] == [2, 2] and "authentication" in rejections[1].stderr
    outputs = [result.output for result in results + rejections] + read_lines("report.html")
    outputs += [str(Storage(url).read_attributes()), str(StudyReader(url).storage)]
    assert not [text for text in outputs if "hunter" in text or "sesame" in text]
    monkeypatch.setenv("PGPASSWORD", PASSWORD)
    assert tune.load("s", storage=str(Storage(url))).name == "s", "the redacted URL is usable"


def test_empty_and_foreign_databases(postgres, database):
    name, tables = database.rpartition("/")[2], "SELECT tablename FROM pg_tables WHERE schemaname = 'public'"
    assert invoke_cli("list", "--storage", database).exit_code == 0 and postgres.execute(tables, name) == []
    postgres.execute("CREATE TABLE trials (patient text)", name)
    assert "other program" in invoke_cli(*build_arguments("train_with_gate", "--storage", database)).stderr
    assert postgres.execute(tables, name) == [("trials",)]
