"""One worker's memory, threads and open files over many short trials of varied shapes.

python -m benchmarks.resilience.levels --trials 200 --shapes 12 --env Pendulum
"""

import argparse

import psutil

from tune.display.progress import NullObserver
from tune.spec.options import Options
from tune.study.execution.runner import prepare_search


class ResourceMonitor(NullObserver):
    def __init__(self, every):
        self.every, self.count, self.worker, self.peak = every, 0, None, 0
        self.shapes = set()

    def on_run_finished(self, run):
        if run.status != "complete":
            raise RuntimeError(run.reason)
        children = psutil.Process().children()
        self.worker = self.worker or next(
            child for child in children if "tune.workers.main" in child.cmdline()
        )
        self.count, self.peak = self.count + 1, max(self.peak, self.worker.memory_info().rss >> 20)
        self.shapes.add(str(run.params["hidden"]))
        if self.count % self.every == 0:
            row = self.count, len(self.shapes), self.peak, self.worker.num_threads(), self.worker.num_fds()
            print("{} trials, {} shapes: at most {} MiB, {} threads, {} files".format(*row), flush=True)
            self.peak = 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--trials", type=int, default=200)
    parser.add_argument("--shapes", type=int, default=12)
    parser.add_argument("--env", default="Pendulum")
    args = parser.parse_args()
    options = {
        "algorithm": "ddpg",
        "env": args.env,
        "env_kwargs": {"max_episode_steps": 10},
        "steps": 100,
        "space": {"hidden": {"choices": [[8 + width] for width in range(args.shapes)]}},
        "defaults": {"hidden": [8]},
        "set": {"batch_size": 8, "learning_starts": 50, "n_step": 1},
        "trials": args.trials,
        "sampler": "random",
        "pruner": "none",
        "confirm_seeds": 0,
        "workers": 1,
        "storage": ":memory:",
    }
    prepare_search(Options.parse(options)).run(ResourceMonitor(every=max(1, args.trials // 10)))
