"""User functions that the command line loads by path."""

import atexit
import ctypes
import os
import random
import signal
import subprocess
import time
from pathlib import Path


def train(params, seed):
    noise = random.Random(seed).gauss(0, 0.01)
    for step in range(1, 11):
        yield step * 100, params["x"] * step + noise, {"loss": 1 / step}


def misleading(params, seed, steps):
    """A larger x leads in the search, loses on held-out seeds, and wins in a longer run."""
    is_held_out = seed >= 3 * 2**29
    yield steps, (-1 if is_held_out and steps < 200 else 1) * params["x"] + random.Random(seed).gauss(0, 0.01)


def noisy(params, seed):
    atexit.register(print, "at exit")
    print("from Python")
    ctypes.CDLL(None).puts(b"from C")
    yield from train(params, seed)


def broken(params, seed):
    raise RuntimeError("[bold]no simulator")


def stalling(params, seed):
    """While the file `stall` exists, every run after the second hangs, with a child process."""
    with Path("calls").open("a") as calls:
        print(params["x"], seed, file=calls)
    yield 1, 0.0
    if Path("stall").exists() and len(Path("calls").read_text().splitlines()) > 2:
        child = subprocess.Popen(["sleep", "600"])
        Path("stalled.tmp").write_text(f"{os.getpid()} {child.pid}")
        Path("stalled.tmp").rename("stalled")
        ctypes.PyDLL(None).sleep(600)  # Holds the GIL, as a stuck simulator would.
    yield 2, params["x"]


def slow(params, seed):
    time.sleep(0.1)
    yield from stalling(params, seed)


def terminated(params, seed):
    yield 1, 0.0
    os.kill(os.getpid(), signal.SIGTERM)
    yield 2, 0.0
