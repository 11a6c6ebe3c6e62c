"""The lifecycle of a tracker's runs, of which several are open at once."""

import hashlib
import json
from abc import ABC, abstractmethod
from contextlib import ExitStack
from typing import Any

from tune.tracking.events import Event, Source

MAX_PAUSED_RUNS = 32
"""Paused runs that stay open. Beyond this, the oldest is closed, and reopened if it resumes."""


class Backend[Run](ABC):
    """Keeps one of the tracker's runs for each training run, and one for the study's summary."""

    def __init__(self, source: Source) -> None:
        self.source = source
        self._open_runs: dict[str, Run] = {}
        self._paused_names: list[str] = []

    @abstractmethod
    def open_run(self, event: Event) -> Run:
        """Creates the run of `event` with its hyperparameters, or resumes it."""

    @abstractmethod
    def log_evaluation(self, run: Run, event: Event) -> None:
        """Adds `event.metrics` at `event.step`."""

    @abstractmethod
    def log_outcome(self, run: Run, event: Event, outcome: dict[str, Any]) -> None:
        """Records the numbers and the text in `outcome`."""

    @abstractmethod
    def close_run(self, run: Run, status: str) -> None:
        """`status` is that of a finished run, `paused` or `interrupted`."""

    def get_run_id(self, event: Event) -> str:
        """The same for a run in every command that continues it."""
        identity = repr((self.source.identity, self.source.name, event.run))
        return hashlib.sha256(identity.encode()).hexdigest()[:20]

    def get_config(self, event: Event) -> dict[str, Any]:
        """The hyperparameters, with the algorithm, environment, seed and trial."""
        context = {"algorithm": event.algorithm, "env": ",".join(self.source.envs) or None}
        values = context | {"seed": event.seed, "trial": event.trial}
        return {name: value for name, value in values.items() if value is not None} | event.params

    def handle_event(self, event: Event) -> None:
        if event.run not in self._open_runs:
            self._open_runs[event.run] = self.open_run(event)
        run = self._open_runs[event.run]
        if event.run in self._paused_names:
            self._paused_names.remove(event.run)
        if event.kind == "evaluation":
            self.log_evaluation(run, event)
        elif event.kind == "paused":
            self._paused_names.append(event.run)
            if len(self._paused_names) > MAX_PAUSED_RUNS:
                self.close_run(self._open_runs.pop(self._paused_names.pop(0)), "paused")
        else:
            outcome = event.metrics | {"score": event.score, "status": event.status, "reason": event.reason}
            try:
                self.log_outcome(run, event, {k: value for k, value in outcome.items() if value is not None})
            finally:
                self.close_run(self._open_runs.pop(event.run), event.status)

    def close(self) -> None:
        """Closes every open run, even if one of them raises."""
        with ExitStack() as cleanup:
            for name, run in self._open_runs.items():
                cleanup.callback(
                    self.close_run, run, "paused" if name in self._paused_names else "interrupted"
                )


def to_text(value: Any) -> str:
    """Returns a string as it is, and any other value as JSON."""
    return value if isinstance(value, str) else json.dumps(value)
