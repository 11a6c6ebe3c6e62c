"""Notes on a study that runs a command."""

from rich.console import Console

from tune.display.text import print_line
from tune.scripts.placeholders import SEED
from tune.study.model.study_spec import StudySpec


def warn_of_missing_seed(console: Console, spec: StudySpec) -> None:
    if spec.task.script and not spec.task.script.has_placeholder(SEED):
        warning = (
            "The command has no {seed}, so tune cannot hold seeds out. The verdict is valid only if the "
            "script draws a new seed in each run. With a fixed seed, the final check repeats the search's "
            "runs, and the verdict holds for that seed alone. Add an option such as `--seed {seed}`."
        )
        print_line(console, warning, "yellow")
