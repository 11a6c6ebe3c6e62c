import os
import time
from pathlib import Path


def append_line(name, *values):
    with Path(name).open("a") as file:
        file.write(" ".join(map(str, values)) + "\n")


def train_with_gate(params, seed):
    """While the file `gate` exists, the second run blocks between its two evaluations."""
    append_line("calls", params["x"], seed)
    yield 1, 0.0
    if Path("gate").exists() and len(Path("calls").read_text().splitlines()) == 2:
        append_line("blocked", os.getpid())
        for _ in range(6000):
            if Path("gate").exists():
                time.sleep(0.02)
        yield 2, -1.0
    else:
        yield 2, params["x"]
