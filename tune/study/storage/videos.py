"""Videos of a study's saved policies. Each is stored beside its policy, under the same stem."""

import shutil
from pathlib import Path

from tune.spec.parsing.files import write_atomically
from tune.study.storage.database import Storage
from tune.study.storage.policy_paths import get_policy_directory

MIME_TYPES = {".mp4": "video/mp4", ".webm": "video/webm", ".gif": "image/gif"}


def save_video_copy(policy: Path, video: Path) -> None:
    """Copies `video` beside `policy`, if that is in a study's policy directory."""
    policy = policy.resolve()
    copy = policy.with_suffix(video.suffix.lower())
    if policy.parent.parent.suffix == ".policies" and video.is_file() and video.resolve() != copy:
        with write_atomically(copy) as temporary:
            shutil.copyfile(video, temporary)


def find_video(storage: Storage, study: str, trial: int) -> Path | None:
    """The latest video of a policy of `trial`, or `None` if none has been recorded."""
    directory = get_policy_directory(storage, study)
    paths = directory.glob(f"trial-{trial}-seed-*") if directory else ()
    videos = [
        path for path in paths if path.suffix in MIME_TYPES and path.is_file() and not path.is_symlink()
    ]
    return max(videos, key=lambda path: path.stat().st_mtime_ns, default=None)
