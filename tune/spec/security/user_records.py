"""Private records in the user's data directory, each named by the hash of its key."""

import hashlib
import os
from contextlib import suppress
from pathlib import Path


def get_record_path(kind: str, key: bytes) -> Path:
    """Returns the path of the record for `key` in the user's data directory."""
    data_directory = Path(os.environ.get("XDG_DATA_HOME") or Path.home() / ".local" / "share")
    return data_directory / "tune" / kind / hashlib.sha256(key).hexdigest()


def write_record(path: Path, content: str = "") -> None:
    """Writes a file that only the user can read. A lost record only causes an `InputError` later."""
    with suppress(OSError):
        path.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        path.touch(mode=0o600)
        path.write_text(content, encoding="utf-8")
