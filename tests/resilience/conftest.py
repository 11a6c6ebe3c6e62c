"""Real servers on loopback, and a working directory."""

import os
import shutil
import socket
import subprocess
import tempfile
import uuid
from pathlib import Path

import pytest

from tests.utils.resilience.processes import PASSWORD, Cluster, Postgres


@pytest.fixture(autouse=True)
def directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "space.yaml").write_text("x: {low: 0.0, high: 1.0}")
    return tmp_path


@pytest.fixture(scope="session")
def postgres():
    debian = os.pathsep.join(map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True)))
    initdb = shutil.which("initdb") or shutil.which("initdb", path=debian)
    if not initdb:
        fail_or_skip = pytest.fail if os.environ.get("CI") == "true" else pytest.skip
        fail_or_skip("PostgreSQL's server is needed: apt-get install postgresql, or brew install postgresql")
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    # Not under pytest's directory, which the server's user cannot access.
    with tempfile.TemporaryDirectory() as home:
        server = Postgres(Path(initdb).resolve().parent, Path(home), port)
        try:
            server.control("start")
            yield server
        finally:
            server.control("stop", "-m", "immediate")


@pytest.fixture
def database(postgres):
    """The URL of a new, empty database."""
    name = f"db{uuid.uuid4().hex}"
    postgres.execute(f"CREATE DATABASE {name}")
    return f"postgresql://tune:{PASSWORD}@127.0.0.1:{postgres.port}/{name}"


@pytest.fixture(scope="session")
def shared_cluster(tmp_path_factory):
    with Cluster(tmp_path_factory.mktemp("cluster")) as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    """A scheduler, and one worker."""
    while len(shared_cluster.workers) > 1:
        shared_cluster.kill_worker()
    if not shared_cluster.workers:
        shared_cluster.add_worker()
    return shared_cluster


@pytest.fixture
def start_process():
    """Starts background processes, and kills them at teardown."""
    started = []

    def start(argv):
        started.append(subprocess.Popen(argv, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True))
        return started[-1]

    yield start
    for process in started:
        process.kill()
        process.communicate()
