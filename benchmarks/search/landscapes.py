"""The quality of the search's winner on recorded learning curves, without training.

    python benchmarks/search/landscapes.py DIRECTORY [--budgets 24 60] [--first-seed 1000] [--seeds 10]

DIRECTORY holds `.npz` landscapes and their reader, `landscape.py`. Quality is the winner's true mean final
return: 0 for the median configuration and 1 for the best. Each landscape is searched from three defaults.
"""

import argparse
import runpy
from collections.abc import Iterator
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np

import tune


def search_landscape(landscape: Any, defaults: str, options: dict[str, Any]) -> tuple[float, float]:
    """Returns the winner's quality, and the compute spent in full runs."""
    evaluation_count = 0

    def train(params: dict[str, float], seed: int) -> Iterator[tuple[int, float]]:
        nonlocal evaluation_count
        for evaluation in landscape.train(params, seed):
            evaluation_count += 1
            yield evaluation

    fixed = {"confirm_seeds": 0, "workers": 0, "storage": ":memory:", "progress": False}
    result = tune.run(
        train, space=landscape.space, defaults=landscape.get_defaults(defaults), **fixed, **options
    )
    return landscape.compute_quality(result.best_params), evaluation_count / 10


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("directory", type=Path)
    parser.add_argument("--budgets", type=int, nargs="+", default=[24, 60])
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=10, help="searches for each landscape and defaults")
    parser.add_argument("--sampler")
    parser.add_argument("--pruner")
    arguments = parser.parse_args()
    landscape_type = runpy.run_path(str(arguments.directory / "landscape.py"))["Landscape"]
    landscapes = [landscape_type(path) for path in sorted(arguments.directory.glob("*.npz"))]
    cases = list(product(landscapes, ("p50", "p75", "p90")))
    print("| Budget | Runs spent | Quality | Standard error |\n|---|---|---|---|")
    for budget in arguments.budgets:
        options = {"budget": budget, "sampler": arguments.sampler, "pruner": arguments.pruner}
        seeds = arguments.first_seed + np.arange(len(cases) * arguments.seeds).reshape(len(cases), -1)
        results = [
            [search_landscape(*case, options | {"seed": int(seed)}) for seed in case_seeds]
            for case, case_seeds in zip(cases, seeds, strict=True)
        ]
        qualities, costs = np.moveaxis(results, -1, 0)
        error = np.sqrt(qualities.var(axis=1, ddof=1).mean() / qualities.size)
        print(f"| {budget} | {costs.mean():.1f} | {qualities.mean():.3f} | {error:.3f} |", flush=True)


if __name__ == "__main__":
    main()
