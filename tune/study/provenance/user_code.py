"""Fingerprints the user code that a study runs, and detects changes to it."""

from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import Any

from tune.errors import CodeChanged
from tune.scripts.spec import FILE_ENTRY_PREFIX
from tune.spec.fingerprints.live_objects import fingerprint_object
from tune.spec.fingerprints.source_files import Fingerprint, find_module_files, fingerprint_files
from tune.spec.parsing.references import locate_file
from tune.study.model.task import TrainingTask

MUTABLE = "mutable"
"""Replaces the digest of a value that training itself changes, such as a list that collects results."""


def find_source_files(reference: str) -> list[Path]:
    """Returns the project files of `file.py:name`, `module:name` or `module.name`, ignoring arguments."""
    stem, is_file, _ = reference.partition(".py:")
    if is_file:
        return [locate_file(f"{stem}.py")]
    reference = reference.partition("(")[0]
    module_name = reference.rpartition(":" if ":" in reference else ".")[0]
    return list(find_module_files(module_name)) if module_name else []


def _get_registered_code(task: TrainingTask) -> Iterator[tuple[str, Any]]:
    """Yields (environment ID, spec) for each Gymnasium registration and each of its wrappers."""
    for env in task.envs:
        from tune.envs.registry import find_registration, get_portable_entries

        if entry := get_portable_entries(env.id).get(env.id) or find_registration(env.id):
            yield from ((env.id, item) for item in (entry, *entry.additional_wrappers))


def fingerprint_named_files(task: TrainingTask) -> Fingerprint:
    """Fingerprints the files that a worker imports by name."""
    if task.script:
        return task.script.localize().fingerprint_code()
    entry_points = [entry.entry_point for _, entry in _get_registered_code(task)]
    references = [*task.get_references(), *(item for item in entry_points if isinstance(item, str))]
    return fingerprint_files(file for reference in references for file in find_source_files(reference))


def fingerprint_code(task: TrainingTask, algorithm_object: Any) -> Fingerprint:
    """Fingerprints all user code in `task`. `algorithm_object` is the algorithm, if passed from Python."""
    fingerprint = fingerprint_named_files(task)
    if algorithm_object is not None:
        fingerprint |= fingerprint_object(algorithm_object, f"the algorithm {task.algorithm}")
    for env_id, entry in _get_registered_code(task):
        is_user_code = not isinstance(entry.entry_point, str) or find_source_files(entry.entry_point)
        if is_user_code and ":" not in env_id:  # A registration in a named file is covered by that file.
            registered = entry.entry_point, entry.kwargs, getattr(entry, "max_episode_steps", None)
            fingerprint |= fingerprint_object(registered, f"the registration of {entry.name}")
    return fingerprint


def find_changes(stored: Fingerprint, current: Fingerprint) -> list[str]:
    """Returns the names whose digests differ or, if there are none, the names that only one side has."""
    changed = [name for name in stored if name in current and stored[name] not in (current[name], MUTABLE)]
    has_mutable_values = MUTABLE in stored.values()  # Objects that a mutable value references vary with it.
    return changed or ([] if has_mutable_values else sorted(stored.keys() ^ current.keys()))


def is_file_entry(name: str) -> bool:
    """Returns whether the fingerprint entry `name` is a source file rather than an in-memory value."""
    return name.partition(" (")[0].endswith(".py") or name.startswith(FILE_ENTRY_PREFIX)


def mark_mutable_values(before: Fingerprint, after: Fingerprint) -> Fingerprint:
    """Returns `before` with `MUTABLE` for each in-memory value that changed during training."""
    return {
        name: digest if is_file_entry(name) or after.get(name) == digest else MUTABLE
        for name, digest in before.items()
    }


def verify_files_unchanged(task: TrainingTask) -> None:
    """Raises `CodeChanged` after an edit, as a new worker would run different code than earlier runs."""
    if task.code:
        # Each run of a command reads its files again.
        times = tuple(task.script.localize().iterate_modification_times(task.code)) if task.script else ()
        _verify_once(task.model_dump_json(), times)


@cache
def _verify_once(task_json: str, modification_times: tuple[int, ...]) -> None:
    task = TrainingTask.model_validate_json(task_json)
    stored = task.code or {}
    for name, digest in fingerprint_named_files(task).items():
        if stored.get(name, digest) != digest:
            raise CodeChanged(
                f"{name} was edited while the study was running. Finished runs are kept. Undo the edit and "
                "run the command again, or add --allow-code-change."
            )
