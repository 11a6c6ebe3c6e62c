"""Converts the coordinator's notifications into events."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from tune.spec.options import Device
from tune.study.analysis.run_scores import get_run_score
from tune.study.analysis.summary import summarize_study
from tune.study.analysis.time_estimate import TimeEstimate
from tune.study.execution.coordinator import Observer
from tune.study.export.sharing import find_study_secrets
from tune.study.model.history import History
from tune.study.model.run_record import RunRecord
from tune.study.storage.repository import StudyRepository
from tune.tracking.events import Event, Source
from tune.tracking.run_observer import iterate_events
from tune.tracking.stream import EventStream

_CONFIRMATION_KEYS = (
    *("verdict", "mean", "low", "high", "default_mean", "difference_low", "difference_high", "seeds_needed"),
)


@contextmanager
def track_study(repository: StudyRepository, stream: EventStream, display: Observer) -> Iterator[Observer]:
    """Opens `stream`, and yields an observer that notifies both it and `display`."""
    if not stream.has_listeners:
        yield display
        return
    spec = repository.history.spec
    source = Source(repository.resolve_uuid(), spec.name, tuple(env.id for env in spec.task.envs))
    observer = _TrackingObserver(repository.history, stream, display)
    with stream.open(source, find_study_secrets(repository.history), display.on_message):
        try:
            yield observer
        finally:
            observer.publish_changes([])
            if summary := _build_summary(repository.history):
                stream.publish(summary)


class _TrackingObserver:
    """Publishes each evaluation once, although a paused or restarted run reports it again."""

    def __init__(self, history: History, stream: EventStream, display: Observer) -> None:
        self._history, self._stream, self._display = history, stream, display
        self.on_message = display.on_message
        self._running: dict[str, RunRecord] = {}
        self._paused_trials = {run.trial for run in history.get_paused_trials()}
        self._published_steps = {run.key: run.last_step for run in history.get_paused_trials()}

    def on_start(self, history: History, workers: int, device: Device | None) -> None:
        self._history = history
        self._display.on_start(history, workers, device)

    def update(self, running: list[RunRecord], estimate: Callable[[], TimeEstimate | None]) -> None:
        self._display.update(running, estimate)
        self.publish_changes(running)

    def on_run_finished(self, run: RunRecord) -> None:
        self._display.on_run_finished(run)
        self._running.pop(run.key, None)
        self._publish_run(run)

    def publish_changes(self, running: list[RunRecord]) -> None:
        """Publishes new evaluations, and the paused trials that were pruned without being resumed."""
        previous, self._running = self._running, {run.key: run for run in running}
        for run in (previous | self._running).values():
            if run.is_active and run.curve and run.last_step > self._published_steps.get(run.key, -1):
                self._publish_run(run)
        for number in sorted(self._paused_trials):
            run = self._history.trials[number]
            if run.status == "pruned" and run.last_step == self._published_steps.get(run.key):
                self._publish_run(run)

    def _publish_run(self, run: RunRecord) -> None:
        history = self._history
        spec, params = history.spec.resolve_params(run.params)
        after_step = self._published_steps.get(run.key, -1)
        if run.finished:
            self._published_steps.pop(run.key, None)
        else:
            self._published_steps[run.key] = max(after_step, run.last_step)
        if run.status == "paused":
            self._paused_trials.add(run.trial)
        elif run.purpose == "trial":
            self._paused_trials.discard(run.trial)
        for event in iterate_events(
            run,
            after_step,
            history.spec.measure,
            get_run_score(history, run),
            study=history.spec.name,
            run=_get_run_name(history, run),
            purpose=run.purpose,
            trial=run.trial,
            algorithm=spec.task.algorithm,
            params=params,
        ):
            self._stream.publish(event)


def _get_run_name(history: History, run: RunRecord) -> str:
    if run.purpose == "trial":
        return f"trial-{run.trial}"
    if run.purpose == "scale":
        return f"scale-{run.index + 1}"
    if run.purpose == "finalist":
        return f"trial-{run.trial}-extra-{run.index + 1}"
    length = f"-steps-{run.steps}" if run.steps != history.spec.task.steps else ""
    version = f"-code-{run.code_version}" if run.code_version else ""
    return f"trial-{run.trial}-held-out-{run.index + 1}{length}{version}"


def _build_summary(history: History) -> Event | None:
    """The verdict with the recommended configuration, or None if no trial is complete."""
    summary = summarize_study(history)
    if not (best := summary["best"]):
        return None
    check: dict[str, Any] = summary["confirmation"] or {}
    metrics = {key: check.get(key) for key in _CONFIRMATION_KEYS} | {
        "recommended_trial": best["trial"],
        "trials_finished": summary["trials_finished"],
    }
    return Event(
        kind="summary",
        study=history.spec.name,
        run="summary",
        purpose="summary",
        trial=best["trial"],
        algorithm=best["algorithm"],
        seed=None,
        params=best["params"],
        step=0,
        evaluation_count=0,
        score=None,
        metrics={name: value for name, value in metrics.items() if value is not None},
        status="complete",
    )
