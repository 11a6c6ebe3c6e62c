"""Starts many `tune run` processes together on one new SQLite file, while the dashboard is polled.

python -m benchmarks.resilience.cold_starts --processes 16 --trials 200
"""

import argparse
import http.client
import json
import re
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import closing
from pathlib import Path

from benchmarks.resilience.utils import TUNE, audit_study, count_starts, start_study
from tune.dashboard.views import links


def fetch_page(port, page):
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=120)) as connection:
        connection.request("GET", page)
        response = connection.getresponse()
        return response.status, response.read().decode()


def run_cold_starts(directory, processes, trials):
    command, runs, pages = [*TUNE, "dashboard", "--port", "0"], [], Counter()
    with subprocess.Popen(command, cwd=directory, stdout=subprocess.PIPE, text=True) as dashboard:
        try:
            port = int(re.search(r"http://[\w.]+:(\d+)", dashboard.stdout.readline())[1])
            runs = [start_study(directory, trials, workers=0) for _ in range(processes)]
            deadline = time.monotonic() + 600
            while any(run.poll() is None for run in runs) and time.monotonic() < deadline:
                status, listing = fetch_page(port, "/")
                pages[status] += 1
                if links.get_study_url("s") in listing:
                    pages[fetch_page(port, links.get_study_url("s"))[0]] += 1
                    pages["of the study"] += 1
                time.sleep(0.2)
        finally:
            for process in (dashboard, *runs):
                process.kill()
    start_counts = count_starts(directory)
    return audit_study(directory) | {
        "exit statuses": dict(Counter(run.wait() for run in runs)),
        "pages": dict(pages),
        "attempts repeated": start_counts.total() - len(start_counts),
    }


def has_passed(result, processes, trials):
    return (
        result["exit statuses"] == {0: processes}
        and result["pages"].keys() == {200, "of the study"}
        and result["states"].keys() <= {"COMPLETE", "PRUNED"}
        and sum(result["states"].values()) == trials
        and (result["integrity"], result["attempts repeated"], result["tracebacks"]) == ("ok", 0, 0)
    )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--processes", type=int, default=16)
    parser.add_argument("--trials", type=int, default=200)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        result = run_cold_starts(Path(scratch), args.processes, args.trials)
    print(json.dumps(result, indent=2))
    raise SystemExit(not has_passed(result, args.processes, args.trials))
