"""The coordinator's part in running a command: logs, the expected length, and a metric that finds nothing."""

import logging
import tempfile
from dataclasses import replace

from tune.errors import WorkFailed
from tune.scripts.run import ScriptContext
from tune.spec.options import Options
from tune.study.model.run_record import RunRecord
from tune.study.planning.training_job import Trainer
from tune.study.storage.database import Storage
from tune.study.storage.deletion import delete_study
from tune.study.storage.log_paths import get_log_directory
from tune.study.storage.repository import StudyRepository
from tune.workers.protocol import JobResult

_log = logging.getLogger(__name__)


def bind_script_context(trainer: Trainer, repository: StudyRepository, run: RunRecord) -> Trainer:
    """Returns the trainer for `run`, and creates the log directory if it runs a command."""
    history = repository.history
    if not history.spec.task.script:
        return trainer
    if directory := get_log_directory(repository.storage, history.spec.name):
        directory.mkdir(parents=True, exist_ok=True)
    lengths = (trial.last_step for trial in history.trials.values() if trial.status == "complete")
    context = ScriptContext(run.trial, directory, next(lengths, None), history.spec.options.evaluations)
    return replace(trainer, script_context=context)


def finish_script_run(repository: StudyRepository, run: RunRecord, result: JobResult) -> None:
    """Writes the logs that a remote worker sent. Raises `WorkFailed` if `metric` has never found a score."""
    history = repository.history
    if directory := get_log_directory(repository.storage, history.spec.name):
        for name, content in result.logs.items():
            (directory / name).touch(mode=0o600)
            (directory / name).write_bytes(content)
    if history.spec.task.script and result.is_input_error and not _has_scores(repository):
        raise WorkFailed(
            f"{result.error}. Correct --metric, and run the command again.\n\n"
            f"The last lines from {run.label}:\n{result.traceback}"
        )


def _has_scores(repository: StudyRepository) -> bool:
    return any(run.curve for run in repository.history.iterate_runs())


def delete_if_never_scored(storage: Storage, name: str, options: Options) -> None:
    """Deletes a command's study that has only crashes, so that the corrected command can take its name."""
    stored = storage.find_study_spec(name) if options.command and options.metric and options.space else None
    if not (stored and stored.task.script) or storage.is_running(name):
        return
    repository = StudyRepository.open(storage, name)
    if _has_scores(repository) or not repository.history.group_failures():
        return
    _log.warning("Replacing the study '%s', in which no run gave a score.", name)
    # A run whose score was not found may still have saved a model, and the new command may yet be refused.
    if (directory := get_log_directory(storage, name)) and any(directory.glob("*")):
        backup = tempfile.mkdtemp(prefix=f"{directory.parent.name}-replaced-", dir=directory.parent.parent)
        _log.warning("Its logs and output directories are now in %s.", directory.replace(backup))
    delete_study(storage, name)
