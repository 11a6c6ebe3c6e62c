"""The execution and output that `run` and `confirm` share."""

from collections.abc import Callable
from contextlib import closing
from typing import Any

from tune.cli.options import parse_options
from tune.cli.output import print_json, reserve_stdout
from tune.display.progress import ProgressDisplay
from tune.display.result import print_insights, print_next_commands, print_study_result
from tune.display.text import make_console, print_line
from tune.spec.options import Options
from tune.spec.study_file import apply_study_file
from tune.study.analysis.insights import find_insights
from tune.study.analysis.summary import build_document
from tune.study.execution.runner import StudyRunner, find_failure
from tune.tracking.stream import EventStream
from tune.tracking.study_observer import track_study


def execute_study(prepare: Callable[[Options], StudyRunner], values: dict[str, Any], as_json: bool) -> None:
    """Runs the study that `prepare` builds from the parameter `values`, and prints its result."""
    console = make_console(stderr=as_json)
    error: BaseException | None
    with reserve_stdout(as_json):
        options = apply_study_file(parse_options(values))
        stream = EventStream(options)
        runner = prepare(options)
        history = runner.repository.history
        if cluster := runner.placement.options.cluster:
            print_line(console, f"Trials run on the cluster at {cluster}, as its workers join")
        try:
            progress = ProgressDisplay(console, runner.execution_spec)
            with track_study(runner.repository, stream, progress) as observer, closing(progress):
                outcome = runner.run(observer)
        except KeyboardInterrupt as interrupt:
            print_line(console, "\nStopped. Finished runs are saved; the same command resumes.", "yellow")
            error = interrupt
        else:
            if outcome == "timeout":
                print_line(console, "\nThe timeout expired. The same command resumes.", "yellow")
            error = find_failure(history, outcome)
    if as_json:
        print_json(build_document(history))
    elif not error:
        print_study_result(console, history)
        print_insights(console, find_insights(history))
        print_next_commands(console, history, runner.repository.storage)
    if error:
        raise error
