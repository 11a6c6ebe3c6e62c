"""How often the 95% interval of the winner's mean contains the true mean, on recorded curves.

    python benchmarks/search/intervals.py DIRECTORY [--draws 500]

Seeds are drawn, with replacement, from a configuration's recorded ones, whose mean final return is the truth.
"""

import argparse
from functools import partial
from pathlib import Path

import numpy as np
from curves import load_tasks

from tune.spec.schedule import TAIL_LENGTH
from tune.study.analysis.intervals import Interval, Sample, compute_mean_interval

RNG = np.random.default_rng(0)


def compute_bootstrap_interval(curves: np.ndarray) -> Interval:
    low, high = np.percentile(RNG.choice(curves[:, -1], (500, len(curves))).mean(axis=1), [2.5, 97.5])
    return low, high


def compute_tail_interval(tail_length: int, curves: np.ndarray) -> Interval:
    return compute_mean_interval(Sample(curves[:, -tail_length:].tolist()))


METHODS = {
    "bootstrap": compute_bootstrap_interval,
    "Student's t": partial(compute_tail_interval, 1),
    "tune": partial(compute_tail_interval, TAIL_LENGTH),
}


def measure_intervals(returns: np.ndarray, seeds: int, draws: int, top: bool) -> np.ndarray:
    """By method: coverage, and mean width relative to Student's t."""
    by_signed_score = np.argsort(-returns[..., -1].mean(axis=1))
    rows = []
    for chosen in RNG.choice(by_signed_score[: len(by_signed_score) // 4] if top else by_signed_score, draws):
        truth = returns[chosen, :, -1].mean()
        curves = RNG.choice(returns[chosen], seeds)
        row = []
        for method in METHODS.values():
            low, high = method(curves)
            row.append((low - 1e-9 <= truth <= high + 1e-9, high - low))
        rows.append(row)
    result = np.mean(rows, axis=0)
    result[:, 1] /= result[list(METHODS).index("Student's t"), 1]
    return result


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--draws", type=int, default=500, help="checks a task")
    arguments = parser.parse_args()
    tasks = load_tasks(arguments.directory).values()
    print("configurations  seeds  method       coverage  worst task  width")
    for seeds, top in ((5, False), (5, True), (10, True)):
        results = np.array([measure_intervals(returns, seeds, arguments.draws, top) for returns in tasks])
        for method, (coverage, width), worst in zip(
            METHODS, results.mean(0), results[..., 0].min(0), strict=True
        ):
            figures = f"{coverage:>9.1%}{worst:>12.1%}{width:>7.2f}"
            which = "best quarter" if top else "all"
            print(f"{which:<16}{seeds:>5}  {method:<12}{figures}")


if __name__ == "__main__":
    main()
