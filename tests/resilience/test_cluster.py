import os
import shutil
import signal
import socket
import subprocess
import sys
import time
from contextlib import closing, suppress
from functools import partial
from pathlib import Path

import dask
import psutil
import pytest
from distributed import Client

import tune
from benchmarks.resilience.utils import wait_until
from tests.cli.test_processes import has_exited
from tests.utils.resilience.processes import (
    Cluster,
    build_arguments,
    build_command,
    invoke_cli,
    read_lines,
    wait_for_blocked_run,
)
from tests.utils.studies import rising, search, trials
from tests.workers.test_pools import wait_for_event
from tune.spec.parsing.references import load_reference
from tune.study.execution import watchdog
from tune.workers.factory import open_pool
from tune.workers.protocol import Heartbeat

pytestmark = pytest.mark.xdist_group("dask")


def test_cluster_matches_local(cluster):
    options = {"trials": 10, "defaults": {"x": 0.5}, "confirm_seeds": 2}
    remote, local = search(rising, cluster=cluster.address, workers=1, **options), search(rising, **options)
    outcomes = [
        [(run.params, run.status, run.curve) for run in item.history.iterate_runs()]
        for item in (remote, local)
    ]
    assert outcomes[0] == outcomes[1] and remote.confirmation == local.confirmation
    assert "pruned" in {run.status for run in trials(remote)}


def test_segfault_and_hang_isolation(cluster, monkeypatch):
    monkeypatch.setattr(watchdog, "MIN_IDLE_SECONDS", 2.0)
    monkeypatch.setattr(watchdog, "IDLE_TIMEOUT_FACTOR", 1)

    def train(params, seed):
        Path(str(params["x"])).write_text(str(os.getpid()))
        yield 1, float(os.environ["OMP_NUM_THREADS"])
        if params["x"] == -1:
            os.kill(os.getpid(), signal.SIGSEGV)
        time.sleep(600 * (params["x"] == -2))

    queue = [{"x": -1}, {"x": -2}]
    result = search(train, defaults={"x": 1}, enqueue=queue, trials=4, cluster=cluster.address, workers=1)
    first, segfault, hang, last = trials(result)
    assert first.score == last.score == 1 and "signal 11" in segfault.reason and "hung" in hang.reason
    assert cluster.workers[0].poll() is None
    wait_until(lambda: not psutil.Process(cluster.workers[0].pid).children())


def test_killed_worker_retry(cluster, start_process):
    Path("gate").touch()
    process = start_process(build_command("train_with_gate", "--trials", 4, "--cluster", cluster.address))
    trial = wait_for_blocked_run()
    cluster.kill_worker()
    wait_until(lambda: has_exited(trial))
    cluster.add_worker()
    output = process.communicate(timeout=120)[0]
    assert process.returncode == 0, output
    assert [(run.status, run.lost_workers) for run in trials(tune.load("s"))] == [
        ("complete", lost) for lost in (0, 1, 0, 0)
    ]
    assert len(read_lines("calls")) == 5 and read_lines("calls")[1] == read_lines("calls")[2]


def test_worker_joins_running_study(cluster, start_process):
    Path("gate").touch()
    process = start_process(build_command("train_with_gate", "--trials", 4, "--cluster", cluster.address))
    wait_for_blocked_run()
    cluster.add_worker()
    wait_until(lambda: len(read_lines("calls")) == 4)  # While the first worker is still blocked.
    Path("gate").unlink()
    assert process.wait(120) == 0 and [run.lost_workers for run in trials(tune.load("s"))] == [0] * 4


def test_killed_coordinator_cleanup(cluster, start_process):
    Path("gate").touch()
    process = start_process(
        build_command("train_with_gate", "--trials", 3, "--cluster", cluster.address, "--workers", 1)
    )
    trial = wait_for_blocked_run()
    process.kill()
    wait_until(lambda: has_exited(trial))
    assert "on the cluster" in invoke_cli(*build_arguments("train_with_gate")).output, "the address is kept"
    assert len(read_lines("calls")) == 4
    assert "on the cluster" not in invoke_cli(*build_arguments("train_with_gate", "--workers", 0)).output


def test_source_heartbeat_and_policy_transfer(cluster, directory, monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    project = directory / "project"
    (project / "maze_parts").mkdir(parents=True)
    (project / "maze_parts" / "__init__.py").write_text("POLICY = b'weights'")
    (project / "maze_size.py").write_text("SIZE = 7.0")
    (project / "maze.py").write_text(
        "import maze_size\n"
        "def job():\n"
        "    import maze_parts, tune.heartbeat\n"
        "    tune.heartbeat._listener.get().next_call_time = 0\n"
        "    tune.pulse()\n"
        "    yield 1, maze_size.SIZE, {}\n"
        "    return [maze_parts.POLICY]\n"
    )
    reference = f"{project}/maze.py:job"
    load_reference(reference)
    with closing(open_pool(None, cluster=cluster.address)) as pool:
        shutil.rmtree(project)  # As on a machine that never had it.
        wait_until(lambda: not pool.wait(0.05) and pool.size)
        pool.start("k", partial(lambda name: load_reference(name)(), reference))
        assert wait_for_event(pool) == Heartbeat("k") and wait_for_event(pool).evaluation == (1, 7.0, {})
        pool.send_decision("k", should_continue=True)
        assert wait_for_event(pool).policies == (b"weights",)


def test_tls_and_scheduler_loss(directory, monkeypatch):
    subprocess.run(
        "openssl req -x509 -newkey rsa:2048 -nodes -subj /CN=tune -keyout key.pem -out cert.pem".split(),  # noqa: SIM905
        check=True,
        capture_output=True,
    )
    files = {"CA_FILE": "cert.pem"}
    for role in ("SCHEDULER", "WORKER", "CLIENT"):
        files |= {f"{role}__CERT": "cert.pem", f"{role}__KEY": "key.pem"}
    variables = {
        f"DASK_DISTRIBUTED__COMM__TLS__{name}": str(directory / file) for name, file in files.items()
    }
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    close = Client.close

    def close_as_after_a_broken_handshake(client):
        with suppress(ValueError):
            close(client)
        raise ValueError("IOStream is not idle; cannot convert to SSL")

    # Whether Dask raises this by itself depends on when the scheduler's port closes.
    monkeypatch.setattr(Client, "close", close_as_after_a_broken_handshake)
    monkeypatch.delattr(Client, "__del__")
    with Cluster(directory, "tls") as cluster:
        cluster.add_worker()
        with pytest.raises(tune.InputError, match="Cannot reach"):
            search(cluster=cluster.address, workers=1)
        scheduler = cluster.scheduler.pid

        def train(params, seed):
            if params["x"] < 0:
                os.kill(scheduler, signal.SIGKILL)
            yield 1, 1.0

        options = {"defaults": {"x": 1}, "enqueue": {"x": -1}, "storage": "tune.db", "study": "s"}
        settings = dask.config.collect_env(variables)["distributed"]["comm"]["tls"]
        with (
            dask.config.set(
                {
                    "distributed.comm.tls": {"ciphers": None, "min-version": 1.2, "max-version": None}
                    | settings
                }
            ),
            pytest.raises(tune.WorkFailed, match="is unreachable"),
        ):
            search(train, cluster=cluster.address, workers=1, **options)
    assert [run.status for run in trials(tune.load("s", storage="tune.db"))] == ["complete", "waiting"]


def test_invalid_cluster_stores_nothing(monkeypatch):
    monkeypatch.setattr("tune.workers.cluster.pool.CONNECT_TIMEOUT_SECONDS", 0.3)
    with socket.socket() as closed_port:
        closed_port.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{closed_port.getsockname()[1]}"
        for options, message in {
            ("--cluster", "somewhere"): "scheduler's address",
            ("--cluster", address): "Cannot reach",
            ("--cluster", address, "--workers", 0): "cannot be used with",
        }.items():
            result = invoke_cli(*build_arguments("train_with_gate", *options))
            assert result.exit_code == 2 and message in result.stderr
    assert not Path("studies").exists()
