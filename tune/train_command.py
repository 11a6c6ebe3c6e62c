"""One training run with its terminal output and its events, for both `tune train` and `tune.train`."""

from collections.abc import Sequence
from functools import partial

from rich.console import Console

from tune.display.labels import MetricLabels
from tune.display.text import print_line
from tune.display.training import print_evaluation, print_result, print_start
from tune.results.training import TrainResult
from tune.spec.options import Options
from tune.study.execution.single_run import RunFiles, SingleRun
from tune.study.model.run_record import RunRecord
from tune.study.planning.problem import AlgorithmObject
from tune.tracking.events import Callback
from tune.tracking.run_observer import track_single_run
from tune.tracking.stream import EventStream


def execute_training(
    options: Options,
    algorithm_object: AlgorithmObject,
    files: RunFiles,
    console: Console,
    callbacks: Sequence[Callback] = (),
) -> TrainResult:
    """Trains and saves one configuration. A run that diverges or crashes is returned, not raised."""
    stream, single_run = EventStream(options, callbacks), SingleRun(options, algorithm_object, files)
    task, checkpoint = single_run.problem.task, files.checkpoint
    labels = MetricLabels.from_task(task, single_run.problem.infos)
    is_resuming = checkpoint and checkpoint.exists()

    def report_evaluation(run: RunRecord) -> None:
        if is_resuming and len(run.curve) == 1:  # The checkpoint is now known to match this run.
            source = f"{checkpoint}, not {files.from_policy}" if files.from_policy else checkpoint
            print_line(console, f"Continuing from {source}. Its stored evaluations come first.")
        print_evaluation(console, run, labels)
        publish(run)

    print_start(console, task, single_run.record, labels)
    with track_single_run(single_run, stream, partial(print_line, console)) as publish:
        try:
            single_run.execute(report_evaluation)
        except KeyboardInterrupt:
            is_saved = checkpoint and checkpoint.exists()
            hint = "The same command resumes." if is_saved else "Nothing was saved; see --checkpoint."
            print_line(console, f"\nStopped. {hint}", "yellow")
            raise
        print_result(console, single_run.record, labels)
    algorithm = None if task.is_user_function else single_run.problem.algorithm
    return TrainResult(task, single_run.record, labels, algorithm)
