"""Page URLs. A study's name is in the query string, where `/` and `..` have no special meaning."""

from collections.abc import Iterable
from urllib.parse import urlencode


def get_study_url(name: str) -> str:
    """The URL of the page of study `name`."""
    return f"/study?{urlencode({'name': name})}"


def get_trial_url(name: str, number: int | str) -> str:
    """The URL of the page of trial `number`."""
    return f"/trial?{urlencode({'study': name, 'number': number})}"


def get_export_url(name: str, format_name: str, number: int) -> str:
    """The URL that downloads trial `number` as `format_name`."""
    return f"/export?{urlencode({'study': name, 'format': format_name, 'number': number})}"


def get_wider_study_url(name: str) -> str:
    """The URL that downloads a study file which continues study `name` with wider ranges."""
    return f"/wider?{urlencode({'study': name})}"


def get_video_url(name: str, version: int) -> str:
    """The URL of the video of the recommended policy. A new `version` makes an open page reload it."""
    return f"/video?{urlencode({'study': name, 'version': version})}"


def get_comparison_export_url(names: Iterable[str], format_name: str) -> str:
    """The URL that downloads the comparison of the studies `names` as `format_name`."""
    return f"/compare/export?{urlencode([('format', format_name), *(('study', name) for name in names)])}"


def get_comparison_url(names: Iterable[str]) -> str:
    """The URL of the page that compares the studies `names`."""
    return f"/compare?{urlencode([('study', name) for name in names])}"
