"""MLflow: one experiment for each study, and one run for each training run."""

import re
import time
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from mlflow import MlflowClient
from mlflow.entities import Metric, Param, RunTag

from tune.tracking.backends.base import Backend, to_text
from tune.tracking.events import Event, Source

_ID_TAG, _STEP_TAG = "tune.id", "tune.last_step"
_MAX_KEY_LENGTH, _MAX_VALUE_LENGTH = 250, 6000
_DATABASE_SCHEMES = ("sqlite", "postgresql", "mysql", "mssql")
_STATUSES = {"diverged": "FAILED", "crashed": "FAILED", "interrupted": "KILLED", "paused": "SCHEDULED"}


@dataclass
class _Run:
    id: str
    last_step: int


class MlflowBackend(Backend[_Run]):
    def __init__(self, destination: str, source: Source) -> None:
        super().__init__(source)
        self._client = MlflowClient(destination)
        # A database would store the working directory as the location of artifacts, of which there are none.
        self._artifact_location = "mlflow-artifacts:/" if destination.startswith(_DATABASE_SCHEMES) else None

    @cached_property
    def _experiment_id(self) -> str:
        if experiment := self._client.get_experiment_by_name(self.source.name):
            return experiment.experiment_id
        return self._client.create_experiment(self.source.name, self._artifact_location)

    def open_run(self, event: Event) -> _Run:
        client, run_id = self._client, self.get_run_id(event)
        for stored in client.search_runs([self._experiment_id], f"tags.`{_ID_TAG}` = '{run_id}'"):
            if event.kind == "summary":  # Parameters are immutable, and the recommendation may have changed.
                client.delete_run(stored.info.run_id)
            else:
                client.update_run(stored.info.run_id, status="RUNNING")
                return _Run(stored.info.run_id, int(stored.data.tags.get(_STEP_TAG, -1)))
        tags = {_ID_TAG: run_id, "purpose": event.purpose}
        run = _Run(client.create_run(self._experiment_id, tags=tags, run_name=event.run).info.run_id, -1)
        config = {_to_key(name): _to_value(value) for name, value in self.get_config(event).items()}
        client.log_batch(run.id, params=[Param(*item) for item in config.items()])
        return run

    def log_evaluation(self, run: _Run, event: Event) -> None:
        if event.step > run.last_step:  # A restarted run reports its evaluations again.
            self._log_values(run, event.metrics | {_STEP_TAG: str(event.step)}, event.step)
            run.last_step = event.step

    def log_outcome(self, run: _Run, event: Event, outcome: dict[str, Any]) -> None:
        self._log_values(run, outcome, event.step)

    def close_run(self, run: _Run, status: str) -> None:
        self._client.set_terminated(run.id, _STATUSES.get(status, "FINISHED"))

    def _log_values(self, run: _Run, values: dict[str, Any], step: int) -> None:
        """Logs numbers as metrics and text as tags."""
        milliseconds = time.time_ns() // 1_000_000
        metrics = [
            Metric(_to_key(k), v, milliseconds, step) for k, v in values.items() if not isinstance(v, str)
        ]
        tags = [RunTag(_to_key(k), _to_value(v)) for k, v in values.items() if isinstance(v, str)]
        self._client.log_batch(run.id, metrics=metrics, tags=tags)


def _to_key(name: str) -> str:
    """MLflow rejects most punctuation, and a name that is not a normalized relative path."""
    parts = re.sub(r"[^/\w.\- :]", "_", name[:_MAX_KEY_LENGTH]).split("/")
    return "/".join(re.sub(r"^(\.+|$)", "_", part) for part in parts)[:_MAX_KEY_LENGTH]


def _to_value(value: Any) -> str:
    return to_text(value)[:_MAX_VALUE_LENGTH]


open_backend = MlflowBackend
