"""Mock objectives that only sleep, and log when they do."""

import random
import time
from pathlib import Path


def append_line(file, *values):
    with Path(file).open("a") as log:
        log.write(" ".join(map(str, values)) + "\n")


def train_short(params, seed):
    append_line("starts", seed, params["x"])
    for step in range(1, 11):
        time.sleep(0.02)
        yield step, params["x"] * step


def train_with_delay(params, seed):
    """Yields 3 to 10 evaluations, like real trials under pruning."""
    for step in range(1, random.Random(seed).randint(3, 10) + 1):
        append_line(params["log"], time.time())
        time.sleep(params["pause"])
        yield step, params["x"] * step
