"""Races tune's search against other tuners, with the same training code, space, defaults and budget.

    python benchmarks/search/peers.py METHOD --python PYTHON --landscapes DIRECTORY
    python benchmarks/search/peers.py METHOD --python PYTHON

METHOD is tune, optuna (TPE with Hyperband), smac (the multi-fidelity facade) or priorband, and PYTHON an
interpreter that has it. Without `--landscapes`, the methods train on `TEST_TASKS`. A peer continues a paused
configuration at no cost, and gets the scores that tune ranks by. Its pick is the best at the longest length.
"""

import argparse
import json
import math
import runpy
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice, product
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

import tune
from tune.study.model.seeds import get_nth_seed
from tune.study.model.study_spec import StudySpec

CHECKPOINT_COUNT = 10
TEST_TASKS = (
    ("ppo", "Pendulum", 50_000),
    ("a2c", "Acrobot", 50_000),
    ("dqn", "CartPole", 10_000),
)
"""Algorithm, environment and steps. No search rule was developed on these."""
SCORING_SEEDS = range(9000, 9010)
FIXED_OPTIONS = {"confirm_seeds": 0, "workers": 0, "storage": ":memory:", "progress": False}

type Params = dict[str, Any]


@dataclass(frozen=True)
class Case:
    name: str
    spec: StudySpec
    train: Callable[[Params, int], Iterator[tuple[Any, ...]]]
    search: Callable[..., tune.Result]
    compute_quality: Callable[[Params], float]


def list_landscape_cases(directory: Path) -> Iterator[Case]:
    landscape_type = runpy.run_path(str(directory / "landscape.py"))["Landscape"]
    for path, name in product(sorted(directory.glob("*.npz")), ("p50", "p75", "p90")):
        landscape = landscape_type(path)
        options = {"space": landscape.space, "defaults": landscape.get_defaults(name)}
        spec, search = (
            tune.objective(landscape.train, **options).spec,
            partial(tune.run, landscape.train, **options),
        )
        yield Case("landscapes", spec, landscape.train, search, landscape.compute_quality)


def make_training_case(algorithm: str, env: str, steps: int) -> Case:
    objective, qualities = tune.objective(algorithm, env=env, steps=steps), dict[str, float]()

    def train(params: Params, seed: int) -> Iterator[tuple[Any, ...]]:
        return objective.trainer(objective.spec.build_config(params), [seed], steps)

    def compute_quality(params: Params) -> float:
        if (key := json.dumps(params)) not in qualities:
            qualities[key] = fmean(list(train(params, seed))[-1][1] for seed in SCORING_SEEDS)
        return qualities[key]

    search = partial(tune.run, algorithm, env=env, steps=steps)
    return Case(f"{algorithm}/{env}", objective.spec, train, search, compute_quality)


def search_with_tune(case: Case, budgets: list[int], seed: int) -> list[Params]:
    return [case.search(budget=budget, seed=seed, **FIXED_OPTIONS).best_params or {} for budget in budgets]


def search_with_peer(peer: subprocess.Popen[str], case: Case, budgets: list[int], seed: int) -> list[Params]:
    """The peer's pick at each budget, from one search with the largest."""
    assert peer.stdin and peer.stdout
    send, space = partial(print, file=peer.stdin, flush=True), case.spec.space
    defaults = [min(max(d.to_unit((case.spec.defaults or {})[n]), 0), 1) for n, d in space.searched.items()]
    send(json.dumps({"defaults": defaults, "budget": max(budgets), "seed": seed}))
    runs: dict[str, tuple[Iterator[tuple[Any, ...]], list[float]]] = {}
    picks: list[Params] = []
    best: tuple[tuple[int, float], Params] = (0, 0), {}
    cost, worst_score = 0, math.inf
    while True:
        point, checkpoint = json.loads(peer.stdout.readline())
        params = space.from_unit_cube(point)
        if (key := json.dumps(point)) not in runs:
            runs[key] = case.train(params, get_nth_seed(seed * 1000, "trial", len(runs))), []
        evaluations, curve = runs[key]
        cost += (added := max(0, checkpoint - len(curve)))
        picks += [best[1] for budget in budgets[len(picks) :] if cost > budget * CHECKPOINT_COUNT]
        if len(picks) == len(budgets):
            send("null")
            return picks
        curve += [evaluation[1] for evaluation in islice(evaluations, added)]
        worst_score = min([worst_score, *filter(math.isfinite, curve)])
        score = fmean(curve[:checkpoint][-3 if checkpoint == CHECKPOINT_COUNT else -2 :])
        score = score if math.isfinite(score) else worst_score
        best = max(best, ((checkpoint, score), params), key=lambda pair: pair[0])
        send(json.dumps(score))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("method", choices=("tune", "optuna", "smac", "priorband"))
    parser.add_argument("--python", default=sys.executable)
    parser.add_argument("--landscapes", type=Path)
    parser.add_argument("--budgets", type=int, nargs="+", default=[24, 30, 60])
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--seeds", type=int, default=3, help="searches for each case")
    arguments = parser.parse_args()
    budgets, search = sorted(arguments.budgets), search_with_tune
    if arguments.method != "tune":
        command = [arguments.python, Path(__file__).with_name("peer_searches.py"), arguments.method]
        peer = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True)
        search = partial(search_with_peer, peer)
    cases = (
        list(list_landscape_cases(arguments.landscapes))
        if arguments.landscapes
        else [make_training_case(*task) for task in TEST_TASKS]
    )
    results: dict[str, list[list[float]]] = {}
    for seed, (_, case) in enumerate(product(range(arguments.seeds), cases), arguments.first_seed):
        qualities = list(map(case.compute_quality, search(case, budgets, seed)))
        results.setdefault(case.name, []).append(qualities)
        print(json.dumps([case.name, seed, qualities]), file=sys.stderr, flush=True)
    print("| Task | Method | Budget | Searches | Mean | Standard error |\n|---|---|---|---|---|---|")
    for name, rows in results.items():
        for budget, column in zip(budgets, zip(*rows, strict=True), strict=True):
            error = stdev(column) / math.sqrt(len(column)) if len(column) > 1 else math.nan
            cells = name, arguments.method, budget, len(column), f"{fmean(column):.3f}", f"{error:.3f}"
            print(f"| {' | '.join(map(str, cells))} |")


if __name__ == "__main__":
    main()
