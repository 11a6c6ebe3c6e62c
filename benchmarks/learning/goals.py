"""Hindsight replay: its success on 100 episodes, and how near its planner's sub-goals lie to unseen paths."""

import time
from contextlib import ExitStack
from tempfile import TemporaryDirectory
from typing import NamedTuple

import numpy as np
from utils import SEEDS, format_values, format_verdict, is_selected, start_training

EPISODES, DEMONSTRATIONS, PATHS = 100, 100, 300
PLANNER = (("subgoals", 3),)
COLUMNS = ("Run", "Steps", "Goal", "Success, %", "CPU seconds a run", "Passes")
PLANNER_COLUMNS = (
    "Unseen paths of `Detour`",
    "Sub-goals",
    "The straight line's points",
    "Another path's sub-goals",
)


class Row(NamedTuple):
    env: str
    steps: int
    min_success: int | None = None
    max_success: int | None = None
    values: tuple = ()
    has_demonstrations: bool = False

    @property
    def name(self):
        settings = (f"{name}={value}" for name, value in self.values)
        return " ".join(["her", self.env, *settings, *["with demonstrations"] * self.has_demonstrations])


ROWS = (
    Row("PandaReach", 30_000, min_success=95),
    Row("Puck", 50_000, min_success=90),
    Row("Puck", 50_000, max_success=20, values=(("relabels", 0),)),
    Row("PandaPickAndPlace", 20_000, max_success=20),
    Row("PandaPickAndPlace", 20_000, min_success=50, has_demonstrations=True),
    Row("Detour", 30_000),
    Row("Detour", 30_000, values=PLANNER),
)


def measure_success(row, seed):
    from demonstrators import pick_and_place, record_demonstrations

    with ExitStack() as cleanup:
        directory = cleanup.enter_context(TemporaryDirectory())
        dataset = (
            record_demonstrations(row.env, pick_and_place, DEMONSTRATIONS, directory)
            if row.has_demonstrations
            else None
        )
        start_time = time.process_time()
        loop, _ = start_training("her", row.env, row.steps, seed, EPISODES, cleanup, row.values, dataset)
        loop.advance(row.steps)
        success = loop.evaluate(loop.train_state.policy, loop.step).get_details()["success"]
        return round(100 * success), time.process_time() - start_time


def build_rows(pool, filters):
    jobs = {
        row: pool.map(measure_success, [row] * len(SEEDS), SEEDS)
        for row in ROWS
        if is_selected(row.name, filters)
    }
    for row, results in jobs.items():
        rates, seconds = zip(*results, strict=True)
        goal, verdict = "none", "-"
        if row.min_success:
            goal, verdict = f"{row.min_success}", format_verdict(rate >= row.min_success for rate in rates)
        elif row.max_success:
            goal, verdict = (
                f"under {row.max_success}",
                format_verdict(rate < row.max_success for rate in rates),
            )
        yield row.name, f"{row.steps:,}", goal, format_values(rates, "d"), f"{min(seconds):.0f}", verdict


def collect_held_out_paths(seed):
    """The successful episodes of another agent, which has no planner."""
    with ExitStack() as cleanup:
        loop, steps = start_training("her", "Detour", 30_000, seed + len(SEEDS), 1, cleanup)
        loop.advance(steps)
        envs, paths = loop.evaluate.envs, []
        for episode in range(PATHS):
            observation = envs.reset([episode])
            path, done = [observation["achieved_goal"][0]], False
            while not done:
                action, _ = loop.jitted_functions.exploit(
                    loop.traced_params, loop.train_state.policy, np.zeros((1, 2), "f"), observation
                )
                outcome = envs.step(np.asarray(action))
                observation, done = outcome.next_observation, outcome.done[0]
                path.append(observation["achieved_goal"][0])
            if outcome.success[0]:
                paths.append(np.array(path))
        return paths


def compute_path_distance(path, points):
    dense = np.linspace(path[:-1], path[1:], 10).reshape(-1, 1, 2)
    return np.linalg.norm(dense - points, axis=-1).min(0).mean()


def measure_planner_distances(seed):
    """For each path, whether it rounds the wall, and the mean distance to it of each column's points."""
    from tune.envs.points import Detour
    from tune.networks.waypoints import make_waypoint_network

    count, paths = dict(PLANNER)["subgoals"], collect_held_out_paths(seed)
    with ExitStack() as cleanup:
        loop, steps = start_training("her", "Detour", 30_000, seed, 1, cleanup, PLANNER)
        loop.advance(steps)
    params, scale = loop.train_state.policy.params.planner, loop.train_state.normalizer["achieved_goal"]
    endpoints = np.array([path[[0, -1]] for path in paths]).swapaxes(0, 1)
    normalized, _ = make_waypoint_network(count).apply(params, *((endpoints - scale.mean) / scale.std))
    subgoals = np.array(normalized * scale.std + scale.mean)
    line = np.linspace(*endpoints, count + 2, axis=1)[:, 1:-1]
    (x0, y0), (x1, y1) = endpoints.swapaxes(1, 2)
    fraction = (Detour.WALL_X - x0) / (x1 - x0 + 1e-9)
    blocked = (fraction > 0) & (fraction < 1) & (y0 + fraction * (y1 - y0) < Detour.WALL_TOP)
    columns = subgoals, line, np.roll(subgoals, 1, 0)
    return blocked, np.array(
        [list(map(compute_path_distance, paths, points, strict=True)) for points in columns]
    )


def build_planner_rows(pool, filters):
    if is_selected("her Detour planner", filters):
        results = list(pool.map(measure_planner_distances, SEEDS))
        for name, expected in (("around the wall", True), ("in the open", False)):
            means = [distances[:, blocked == expected].mean(1) for blocked, distances in results]
            yield name, *(format_values(column, ".3f") for column in zip(*means, strict=True))
