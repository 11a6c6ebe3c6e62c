"""MAML's final initialization on unseen tasks, scored in the same way before and after one inner step.

"Blind" is a baseline that does not adapt.
"""

import time
from contextlib import ExitStack
from typing import NamedTuple

import numpy as np
from utils import SEEDS, format_values, format_verdict, is_selected, start_training

TASKS = {"Sine": 10_000, "Navigation2D": 1000, "Navigation2DDiscrete": 1000}
SINE_GOAL = 0.7
COLUMNS = ("Run", "Steps", "Goal", "Blind", "Before", "After", "CPU seconds a run", "Passes")


class Result(NamedTuple):
    steps: int
    score_before: float
    score_after: float
    seconds: float


def train_and_score(name, seed):
    start_time = time.process_time()
    with ExitStack() as cleanup:
        loop, steps = start_training("maml", name, None, seed, TASKS[name], cleanup)
        loop.advance(steps)
        tasks = loop.evaluate(loop.train_state.policy, loop.step)
    return Result(
        steps, tasks.get_details()["before_adaptation"], tasks.mean_return, time.process_time() - start_time
    )


def compute_blind_error():
    """Returns the error of the mean wave, the lower bound for a fit that ignores the task."""
    amplitude, phase, x = np.meshgrid(
        *(np.linspace(*bounds, 101) for bounds in ((0.1, 5), (0, np.pi), (-5, 5)))
    )
    return float((amplitude * np.sin(x - phase)).var((0, 1)).mean())


def compute_blind_return(discrete):
    """The better of staying at the origin, and a spiral that ends episodes by passing over their goals."""
    side = np.linspace(-0.5, 0.5, 11) if discrete else np.linspace(-0.495, 0.495, 100)
    goals = (side[:, None] + 1j * side).reshape(-1, 1)
    moves = [1j**leg for leg in range(20) for _ in range(leg // 2 + 1)][:100]

    def compute_mean_return(path):
        offsets = path - goals
        at_goal = np.maximum(abs(offsets.real), abs(offsets.imag)) < 0.01
        return float(-(abs(offsets) * (at_goal.cumsum(1) - at_goal == 0)).sum(1).mean())

    spiral = np.cumsum(moves) * (0.1 if discrete else 0.02)
    return max(compute_mean_return(spiral), compute_mean_return(np.zeros(100)))


def build_row(name, results):
    if name == "Sine":
        goal, blind = f"error under {SINE_GOAL}", compute_blind_error()
        goals_met = [result.score_after < SINE_GOAL for result in results]
    else:
        goal, blind = "half of Before and of Blind", compute_blind_return("Discrete" in name)
        # Blind counts too, so that a poor initialization cannot account for the gain.
        goals_met = [result.score_after >= max(result.score_before, blind) / 2 for result in results]
    return (
        f"maml {name}",
        f"{results[0].steps:,}",
        goal,
        f"{blind:.3g}",
        format_values((result.score_before for result in results), ".3g"),
        format_values((result.score_after for result in results), ".3g"),
        f"{min(result.seconds for result in results):.0f}",
        format_verdict(goals_met),
    )


def build_rows(pool, filters):
    names = [name for name in TASKS if is_selected(f"maml {name}", filters)]
    jobs = {name: pool.map(train_and_score, [name] * len(SEEDS), SEEDS) for name in names}
    return [build_row(name, list(results)) for name, results in jobs.items()]
