"""tune's peak memory while a script prints a lot.

    python benchmarks/scripts/memory.py [--mebibytes 1024]

Each case is one run in a new process, with no --steps, so that the whole run is summarized before its first
evaluation. The output is lines of 100 bytes with a score in every tenth, or one line with a score at its end.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

SCRIPT = """import os, sys
step = 0
for _ in range(int(sys.argv[1]) * 16):
    if sys.argv[2] == "lines":
        scores = (f"step={step + index} return=1".ljust(99) + "\\n" for index in range(66))
        sys.stdout.write("".join(score + ("." * 99 + "\\n") * 9 for score in scores))
    else:
        sys.stdout.write("." * 2**16)
    step += 66
print(f"step={step} return=2")
"""
OPTIONS = "--space space.yaml --trials 1 --confirm-seeds 0 --workers 1 --metric"
METRIC = r"step=(?P<step>\d+) return=(?P<score>\S+)"


def measure_case(mebibytes: int, shape: str) -> None:
    with tempfile.TemporaryDirectory() as directory:
        Path(directory, "train.py").write_text(SCRIPT)
        Path(directory, "space.yaml").write_text("unused: {low: 0.0, high: 1.0}")
        command = [sys.executable, "train.py", str(mebibytes), shape, "{unused}", "{seed}"]
        arguments = [Path(sys.executable).with_name("tune"), "run", *OPTIONS.split(), METRIC, "--", *command]
        with subprocess.Popen(arguments, cwd=directory, stdout=subprocess.DEVNULL) as process:
            _, status, usage = os.wait4(process.pid, 0)
        assert status == 0
        (log,) = Path(directory).rglob("*.log")
        peak_bytes = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024)
        print(
            f"{mebibytes:5} MiB as {shape:8}: peak {peak_bytes / 2**20:.1f} MiB, log "
            f"{log.stat().st_size / 2**20:.2f} MiB, {usage.ru_utime + usage.ru_stime:.1f} s of CPU"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--mebibytes", type=int, default=1024)
    mebibytes = parser.parse_args().mebibytes
    for case in ((1, "lines"), (mebibytes, "lines"), (mebibytes, "one-line")):
        measure_case(*case)


if __name__ == "__main__":
    main()
