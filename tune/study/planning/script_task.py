"""Resolves and validates the task of a study that runs a command."""

import sys

from tune.errors import InputError
from tune.scripts.placeholders import SEED, check_placeholders
from tune.scripts.spec import Script
from tune.spec.constraints import Constraint
from tune.spec.metric_names import get_detail_name, get_info_key
from tune.spec.options import Options
from tune.spec.parsing.references import expand_user_path
from tune.spec.script_options import check_metric_reports
from tune.study.model.study_spec import StudySpec


def resolve_script(options: Options, has_algorithm_object: bool) -> Script | None:
    """Returns the command in `options`, if there is one. Raises `InputError` if it cannot run."""
    if not options.command:
        if options.metric or options.command_directory:
            option = "metric" if options.metric else "command_directory"
            raise InputError(f"`{option}` would have no effect without a command: `tune run ... -- COMMAND`.")
        return None
    if options.algorithm or has_algorithm_object:
        raise InputError(f"Give an algorithm or a command, not both. The command is '{options.command[0]}'.")
    if not options.metric:
        raise InputError(
            "`metric` is missing. Give a pattern for the command's output, as in --metric "
            r"'step=(?P<step>\d+), return=(?P<score>\S+)', or a scalar, as in --metric tensorboard:TAG."
        )
    if name := get_detail_name(options.score):
        check_metric_reports(options.metric, get_info_key(name) or name, f"score={name}")
    for text in options.require:
        check_metric_reports(options.metric, Constraint.parse(text).name, f"require={text}")
    directory = expand_user_path(options.command_directory or ".").resolve()
    script = Script(command=options.command, metric=options.metric, directory=str(directory))
    script.check_runnable()
    if options.seeds_per_trial > 1 and not script.has_placeholder(SEED):
        raise InputError(f"seeds_per_trial={options.seeds_per_trial} needs {{seed}} in the command.")
    if options.cluster:  # The Python files on the import path are transferred to the workers.
        directories = {str(directory) for _, directory in script.list_entry_files()}
        sys.path += sorted(directories.difference(sys.path))
    return script


def check_script_study(spec: StudySpec) -> None:
    """Raises `InputError` unless the command's placeholders match the study's hyperparameters."""
    if script := spec.task.script:
        configs = spec.space.searched, spec.space.fixed, spec.defaults or {}, *spec.queue
        names = dict.fromkeys(name for config in configs for name in config)
        conditions = {name for dimension in spec.space.searched.values() for name in dimension.when}
        check_placeholders(script.command, names, conditions, spec.task.steps)
