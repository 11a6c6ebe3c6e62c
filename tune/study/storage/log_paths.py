"""The paths of the logs of a command's runs, which are deleted with the study's policy directory."""

from contextlib import closing
from pathlib import Path

from tune.scripts.run import get_run_name
from tune.spec.options import DEFAULT_STORAGE
from tune.study.model.run_record import RunRecord
from tune.study.storage.database import Storage
from tune.study.storage.policy_paths import get_policy_directory


def get_log_directory(storage: Storage, study: str) -> Path | None:
    """Returns None for a study in memory."""
    directory = get_policy_directory(storage, study)
    return directory and directory / "logs"


def list_logs(location: str | None, study: str, trial: RunRecord) -> list[str]:
    """Returns the log of `trial`, then those of the other seeds of its configuration."""
    with closing(Storage(location or DEFAULT_STORAGE)) as storage:
        directory = get_log_directory(storage, study)
    paths = sorted(directory.glob(f"{get_run_name(trial.trial, '*')}.log")) if directory else []
    paths.sort(key=lambda path: path.stem != get_run_name(trial.trial, trial.seed))
    return list(map(str, paths))
