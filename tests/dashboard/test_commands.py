import http.client
import re
import signal
import socket
import subprocess
import sys
from contextlib import closing, suppress

import pytest
from click.testing import CliRunner

from tests.utils.dashboard import run_command
from tests.utils.dashboard_studies import LONG_NAME
from tune.cli import cli

pytestmark = pytest.mark.xdist_group("dashboard")

WITHOUT_JAX = "import sys; sys.modules['jax'] = None; from tune.cli import main; main()"


@pytest.fixture(autouse=True)
def working_directory(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def get_input_error(*arguments):
    return run_command(*arguments, exit_code=2)


def test_dashboard_host_allowlist_without_jax(storage):
    def get_status(host):
        with closing(http.client.HTTPConnection("127.0.0.1", port)) as connection:
            connection.request("GET", "/study?name=minimized", headers={"Host": host})
            return connection.getresponse().status

    command = [sys.executable, "-c", WITHOUT_JAX, "dashboard", "--port", "0", "--storage", storage]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            port = int(re.search(r"http://127\.0\.0\.1:(\d+)/", server.stdout.readline())[1])
            assert {
                get_status(host) for host in (f"127.0.0.1:{port}", "LOCALHOST:9000", "[::1]", "[::1]:80")
            } == {200}
            assert {get_status(host) for host in ("example.org", f"localhost.example.org:{port}", "")} == {
                403
            }
        finally:
            server.send_signal(signal.SIGINT)
            with suppress(subprocess.TimeoutExpired):
                server.wait(60)
            server.kill()
        assert (server.wait(), server.stderr.read()) == (130, "")


def test_dashboard_port_in_use():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        port = listener.getsockname()[1]
        assert get_input_error("dashboard", "--port", port).startswith(f"Error: Port {port} is in use.")


def test_invalid_input_writes_no_files(storage, tmp_path):
    assert "in memory" in get_input_error("dashboard", "--storage", ":memory:")
    assert "not a regular file" in get_input_error("dashboard", "--storage", tmp_path)
    assert "Unknown study" in get_input_error("report", "learner")
    report = ("report", "empty", "--storage", storage)
    assert "is a database" in get_input_error(*report, "-o", storage)
    assert "Cannot write" in get_input_error(*report, "-o", storage / "report.html")
    assert "needs --figures" in get_input_error(*report, "--figure-format", "svg")
    assert list(tmp_path.iterdir()) == []


def test_report_default_name_and_no_storage_path(storage, tmp_path):
    assert CliRunner().invoke(cli, ["report", "minimized", "--storage", str(storage)]).exit_code == 0
    assert storage.parent.name not in (tmp_path / "minimized.html").read_text("utf-8")


def test_report_figure_files(storage, tmp_path, chromium, monkeypatch):
    launcher = tmp_path / "chromium"  # Kaleido takes no flags for its browser.
    launcher.write_text(f'#!/bin/sh\nexec "{chromium}" --disable-background-networking "$@"\n')
    launcher.chmod(0o755)
    monkeypatch.setenv("BROWSER_PATH", str(launcher))
    arguments = [
        "report",
        "minimized",
        "--storage",
        str(storage),
        "--figures",
        "paper",
        "--figure-format",
        "svg",
    ]
    cli_result = CliRunner().invoke(cli, arguments)
    assert cli_result.exit_code == 0, cli_result.output
    written = {path.stem: path.read_text("utf-8") for path in (tmp_path / "paper").glob("*.svg")}
    assert {"best-so-far", "learning-curves", "history", "slice-1-lr", "timeline"} <= written.keys()
    assert "best so far" in written["history"] and "[256,256]" in written["slice-3-hidden"]


def test_report_figures_missing_dependencies(storage, tmp_path, monkeypatch):
    report = ("report", "minimized", "--storage", storage, "--figures", "paper")
    monkeypatch.setenv("BROWSER_PATH", str(tmp_path / "no-browser"))
    assert "needs Chrome or Chromium" in get_input_error(*report)
    monkeypatch.setitem(sys.modules, "kaleido", None)
    assert 'pip install ".[figures]"' in get_input_error(*report)


def test_compare_output_files(synthetic_storage, tmp_path):
    names = [f"{LONG_NAME}-{algorithm}-CartPole" for algorithm in ("ppo", "dqn")]
    compare = ("compare", *names, "--storage", synthetic_storage, "-o")
    for name, expected in {
        "a.tex": r"\begin{tabular}",
        "a.csv": "statistic,",
        "a.html": "P(improvement)",
    }.items():
        run_command(*compare, name)
        assert expected in (tmp_path / name).read_text("utf-8")
    assert "must end in .html, .csv or .tex" in get_input_error(*compare, "a.pdf")
    (tmp_path / "a.csv").write_text("mine")
    assert "--overwrite" in get_input_error(*compare, "a.csv")
