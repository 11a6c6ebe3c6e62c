"""Converts a run's record into events."""

import uuid
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from copy import deepcopy
from typing import Any

from tune.spec.metric_names import RETURN_SEM
from tune.spec.security.privacy import find_secrets
from tune.study.execution.single_run import SingleRun
from tune.study.model.run_record import RunRecord
from tune.study.model.scoring import get_measure
from tune.tracking.events import Event, Source
from tune.tracking.stream import EventStream


def iterate_events(
    run: RunRecord, after_step: int, measure: str, score: float | None, /, **identity: Any
) -> Iterator[Event]:
    """Yields `run`'s evaluations after `after_step`, then its end or pause. `identity` has common fields."""
    start = len(run.curve)
    while start and run.curve[start - 1][0] > after_step:
        start -= 1
    for index in range(start, len(run.curve)):
        step, value = run.curve[index]
        details = {f"{measure}_sem" if k == RETURN_SEM else k: v for k, v in run.details[index].items()}
        yield Event(
            kind="evaluation",
            seed=run.seed,
            step=step,
            evaluation_count=index + 1,
            score=value,
            metrics=details | {measure: value},
            status="running",
            **deepcopy(identity),
        )
    if not run.is_active:
        yield Event(
            kind="finished" if run.finished else "paused",
            seed=run.seed,
            step=run.last_step,
            evaluation_count=len(run.curve),
            score=score,
            metrics={"seconds": run.seconds, "cpu_seconds": run.cpu_seconds},
            status=run.status,
            reason=run.reason,
            **deepcopy(identity),
        )


@contextmanager
def track_single_run(
    single_run: SingleRun, stream: EventStream, notify: Callable[[str], None]
) -> Iterator[Callable[[RunRecord], None]]:
    """Opens `stream`, and yields the function to call after each evaluation."""
    task, record, checkpoint = single_run.problem.task, single_run.record, single_run.files.checkpoint
    name, published_step = task.get_default_study_name(), -1

    def publish(run: RunRecord) -> None:
        nonlocal published_step
        for event in iterate_events(
            run,
            published_step,
            get_measure(single_run.problem.infos),
            run.curve[-1][1] if run.status == "complete" else None,
            study=None,
            run=f"{name}-seed-{run.seed}",
            purpose="train",
            trial=None,
            algorithm=task.algorithm,
            params=run.params,
        ):
            published_step = event.step
            stream.publish(event)

    # Only a run with a checkpoint can continue the tracker's run of an earlier command.
    identity = (
        repr((checkpoint.resolve(), sorted(record.params.items()))) if checkpoint else str(uuid.uuid4())
    )
    secrets = find_secrets([task.model_dump(exclude={"code"}), record.params])
    with stream.open(Source(identity, name, tuple(env.id for env in task.envs)), secrets, notify):
        yield publish
        publish(record)
