"""Weights & Biases: one run for each training run, grouped by study."""

import os
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import wandb

from tune.tracking.backends.base import Backend
from tune.tracking.events import Event, Source

MAX_FINISHING_RUNS = 16
"""Finishing a run waits for its upload, so several finish in the background."""
_MAX_NAME_LENGTH = 128
_SETTINGS: dict[str, Any] = {
    "silent": True,
    "console": "off",
    "reinit": "create_new",
    # By default a run also uploads the host, the command line, paths, git state and the installed packages.
    "host": "tune",
    "disable_code": True,
    "disable_git": True,
    "x_disable_machine_info": True,
    "x_disable_meta": True,
    "x_disable_stats": True,
    "x_save_requirements": False,
}


class WandbBackend(Backend[wandb.Run]):
    def __init__(self, destination: str, source: Source) -> None:
        super().__init__(source)
        self._entity, _, self._project = destination.rpartition("/")
        self._executor = ThreadPoolExecutor(MAX_FINISHING_RUNS)
        self._finishing: dict[str, Future[None]] = {}
        # W&B would let these give every run one ID, or attach it to the calling process's run or sweep.
        for name in ("WANDB_RUN_ID", "WANDB_SERVICE", "WANDB_SWEEP_ID", "WANDB_SWEEP_PARAM_PATH"):
            os.environ.pop(name, None)

    def open_run(self, event: Event) -> wandb.Run:
        run_id = self.get_run_id(event)
        if finishing := self._finishing.pop(run_id, None):
            finishing.result()
        return wandb.init(
            entity=self._entity or None,
            project=self._project,
            id=run_id,
            resume="allow",
            name=event.run[:_MAX_NAME_LENGTH],
            group=event.study and event.study[:_MAX_NAME_LENGTH],
            job_type=event.purpose,
            config=self.get_config(event),
            allow_val_change=True,  # The summary's configuration changes with the recommendation.
            settings=wandb.Settings(**_SETTINGS),
        )

    def log_evaluation(self, run: wandb.Run, event: Event) -> None:
        run.log(event.metrics, step=event.step, commit=True)  # W&B ignores a step that it already has.

    def log_outcome(self, run: wandb.Run, event: Event, outcome: dict[str, Any]) -> None:
        run.summary.update(outcome)

    def close_run(self, run: wandb.Run, status: str) -> None:
        exit_code = int(status in ("diverged", "crashed", "interrupted"))
        self._finishing[run.id] = self._executor.submit(run.finish, exit_code)
        if len(self._finishing) > MAX_FINISHING_RUNS:
            self._finishing.pop(next(iter(self._finishing))).result()

    def close(self) -> None:
        with self._executor:
            super().close()
        wandb.teardown()
        for finishing in self._finishing.values():
            finishing.result()


open_backend = WandbBackend
