"""The paths of saved policies, and writing them with private values withheld."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tune.spec.options import DEFAULT_STORAGE
from tune.spec.parsing.files import write_atomically
from tune.spec.save_options import POLICY_SUFFIX
from tune.spec.security.privacy import make_shared_header, recover_policy_header
from tune.spec.security.user_records import get_record_path, write_record
from tune.study.model.run_record import RunRecord
from tune.study.model.seeds import hash_values
from tune.study.model.task import TrainingTask
from tune.study.storage.database import Storage

_DEFAULT_PARENT_DIRECTORY = Path(DEFAULT_STORAGE).parent
_LENGTH_BYTES = 8
"""A safetensors file starts with the length of its JSON index, in this many bytes."""


def get_policy_directory(storage: Storage, study: str) -> Path | None:
    """Returns a directory next to a database file, under `studies/` for a server, or None in memory."""
    if storage.url is None:
        return None
    base = storage.file or (_DEFAULT_PARENT_DIRECTORY / f"server-{hash_values(str(storage)):x}").resolve()
    slug = re.sub(r"[^A-Za-z0-9_+-]", "-", study)[:100]
    name = slug if slug == study else f"{slug}.{hash_values(study):x}"
    return base.with_name(f"{base.name}.policies") / name


def get_confirmation_policy_path(directory: Path, run: RunRecord) -> Path:
    """Returns the path of the policy of the confirmation run `run`."""
    return directory / f"trial-{run.trial}-seed-{run.seed}{POLICY_SUFFIX}"


def get_single_run_policy_path(task: TrainingTask, run: RunRecord, start_from: Path | None) -> Path:
    """Returns a path that hashes all the run's inputs, so that only an identical run overwrites it."""
    initial_policy = start_from and start_from.read_bytes()
    digest = hash_values(task.model_dump_json(), sorted(run.params.items()), initial_policy)
    name = f"{task.get_default_study_name()}-seed-{run.seed}-{digest:x}{POLICY_SUFFIX}"
    return _DEFAULT_PARENT_DIRECTORY / "policies" / name


def locate_policy(storage: Storage, study_name: str, stored_path: str) -> str:
    """Returns the policy next to the open database, which is not `stored_path` in a relocated project."""
    directory = get_policy_directory(storage, study_name)
    path = directory and directory / Path(stored_path).name
    return str(path) if path and path.is_file() else stored_path


def list_policy_paths(path: Path, policy_count: int) -> list[Path]:
    """Returns `[path]` for one policy, and numbered paths for several environments or seeds."""
    if policy_count == 1:
        return [path]
    return [path.with_stem(f"{path.stem}-{index + 1}") for index in range(policy_count)]


def write_policies(path: Path, files: Sequence[bytes]) -> list[str]:
    """Writes each policy for sharing, and keeps its complete header in the user's data directory."""
    paths = list_policy_paths(path, len(files))
    for policy_path, content in zip(paths, files, strict=True):
        shared_content, header = _withhold_from_policy(content, policy_path.resolve().parent)
        with write_atomically(policy_path) as temporary:
            temporary.write_bytes(shared_content)
        write_record(get_record_path("policies", shared_content), json.dumps(header))
    return list(map(str, paths))


def read_private_header(path: Path) -> dict[str, Any] | None:
    """Returns the complete header of a policy that this user trained, or None for any other file."""
    try:
        return json.loads(get_record_path("policies", path.read_bytes()).read_bytes())
    except OSError, ValueError:
        return None


def _withhold_from_policy(content: bytes, directory: Path) -> tuple[bytes, dict[str, Any]]:
    """Returns the safetensors file with its private values withheld, and its original header."""
    data_offset = _LENGTH_BYTES + int.from_bytes(content[:_LENGTH_BYTES], "little")
    index = json.loads(content[_LENGTH_BYTES:data_offset])
    header = recover_policy_header(json.loads(index["__metadata__"]["tune"]))
    index["__metadata__"]["tune"] = json.dumps(make_shared_header(header, directory), separators=(",", ":"))
    encoded = json.dumps(index, separators=(",", ":")).encode()
    encoded += b" " * (-len(encoded) % _LENGTH_BYTES)  # Keeps the tensors aligned.
    return len(encoded).to_bytes(_LENGTH_BYTES, "little") + encoded + content[data_offset:], header
