"""The names of the scores, and of the evaluation details that a study reads."""

INFO_PREFIX = "info:"
"""`info:KEY` is the mean over episodes of `info[KEY]` at an episode's last step."""
RETURN_SEM = "return_sem"
"""The standard error of an evaluation's mean return, over its episodes."""


def get_info_key(score_name: str) -> str | None:
    """Returns `KEY` for the score `info:KEY`, and None for any other."""
    return score_name.removeprefix(INFO_PREFIX) if score_name.startswith(INFO_PREFIX) else None


def get_detail_name(score_name: str) -> str | None:
    """Returns the detail that the score `score_name` reads, or None if it reads the return."""
    return None if score_name in ("final", "auc") else score_name


def check_score_name(name: str) -> str:
    """Returns `name`, or raises `ValueError` if it names no score."""
    if name not in ("final", "auc", "success") and not (get_info_key(name) and name.isprintable()):
        raise ValueError("Input should be 'final', 'auc', 'success' or 'info:KEY'")
    return name
