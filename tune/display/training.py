"""Prints one training run, with a line for each evaluation."""

import shlex
from collections.abc import Mapping
from typing import Any

from rich.console import Console

from tune.display.labels import MetricLabels
from tune.display.text import format_score, format_values, pluralize_count, print_line
from tune.spec.parsing.units import format_duration
from tune.study.model.run_record import RunRecord
from tune.study.model.task import TrainingTask


def warn_of_no_learning(console: Console, task: TrainingTask, config: Mapping[str, Any]) -> None:
    warm_up = 0 if task.is_user_function else config.get("learning_starts", 0)
    if task.steps and task.steps <= warm_up:
        cause = f"learning_starts is {warm_up:,}, and a run has {pluralize_count(task.steps, 'step')}"
        print_line(console, f"Nothing will be learned: {cause}.", "yellow")


def print_start(console: Console, task: TrainingTask, run: RunRecord, labels: MetricLabels) -> None:
    length = f" for {labels.format_steps(run.steps)}" if run.steps else ""
    device_text = ", on the GPU" if run.device == "gpu" else ""
    print_line(console, f"Training {task.title}{length}, seed {run.seed}{device_text}", "bold")
    if labels.explanation:
        print_line(console, labels.explanation)
    print_line(console, format_values(run.params), "dim")
    warn_of_no_learning(console, task, run.params)


def print_evaluation(console: Console, run: RunRecord, labels: MetricLabels) -> None:
    step, value = run.curve[-1]
    line = f"step {step:>11,}  {labels.measure} {format_score(value):>9}  {format_duration(run.seconds):>7}"
    print_line(console, f"{line}  {format_values(run.details[-1])}".rstrip())


def print_result(console: Console, run: RunRecord, labels: MetricLabels) -> None:
    if run.failed:
        return
    score, length = format_score(run.curve[-1][1]), labels.format_steps(run.last_step)
    before = run.details[-1].get("before_adaptation")
    unadapted = "" if before is None else f" ({format_score(before)} before adaptation)"
    print_line(console, f"{labels.measure.capitalize()} {score}{unadapted} after {length}", "bold")
    if capped := run.details[-1].get("capped"):
        print_line(
            console, f"{capped:.0%} of the last evaluation's episodes never ended and were capped.", "yellow"
        )
    for path in run.policies:
        print_line(console, f"Saved the policy. Try: {shlex.join(['tune', 'play', path])}")
