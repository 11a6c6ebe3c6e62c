"""Deletes a study and its policy files."""

import shutil

from tune.errors import InputError
from tune.study.storage.database import Storage
from tune.study.storage.policy_paths import get_policy_directory


def check_deletable(storage: Storage, name: str) -> None:
    """Raises `InputError` if study `name` does not exist or is running."""
    storage.get_study_spec(name)
    if storage.is_running(name):
        raise InputError(f"The study '{name}' is running. Stop it first.")


def delete_study(storage: Storage, name: str) -> None:
    """Deletes study `name` and its policy directory under the write lock."""
    with storage.translate_write_errors(), storage.locks.acquire_write_lock():
        check_deletable(storage, name)
        # Policies are removed first, so that an interrupted deletion can be repeated.
        if (directory := get_policy_directory(storage, name)) and directory.exists():
            try:
                shutil.rmtree(directory)
            except OSError as error:
                raise InputError(f"Cannot remove {directory}: {error.strerror or error}.") from None
        storage.backend.delete_study(storage.backend.get_study_id_from_name(name))
