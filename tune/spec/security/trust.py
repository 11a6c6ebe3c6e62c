"""The allowlist of code that the user has named. A policy or a stored study may import only that code."""

import os
import re
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from tune.errors import InputError
from tune.spec.extractors import EXTRACTOR, LoadedExtractor, rebase_extractors
from tune.spec.parsing.references import make_absolute_reference
from tune.spec.security.privacy import redact_text, split_call
from tune.spec.security.user_records import get_record_path, write_record

_BUILT_IN = re.compile(r"[^.:]*|(gymnax|brax):[\w-]+|gymnasium\.wrappers(\.[a-z]\w*)?[.:][A-Z]\w*")


def record_trusted(references: Iterable[str]) -> None:
    """Records that the user named `references`, such as `/abs/file.py:Name` or `module.Wrapper(4)`."""
    for path in filter(None, map(_locate_trust_record, references)):
        write_record(path)


def check_trusted(references: Iterable[str]) -> None:
    """Raises `InputError` if one of `references` would import code that the user has not named."""
    paths = {reference: _locate_trust_record(reference) for reference in references}
    if untrusted := [redact_text(name) for name, path in paths.items() if path and not path.exists()]:
        raise InputError(
            f"This would import {', '.join(untrusted)}, which you have not named on this machine. "
            "If you trust that code, name it in the command: an environment with --env, "
            "a wrapper with --wrapper, a feature extractor with --set feature_extractor=FILE:NAME, "
            "and an algorithm as ALGO or with --algorithm."
        )


def load_trusted_extractor(reference: str) -> LoadedExtractor:
    """Imports `reference`, which may come from another user's file, if the user has named it."""
    if isinstance(reference, LoadedExtractor):
        return reference
    check_trusted([reference])
    return LoadedExtractor(reference)


def resolve_policy_extractor(config: dict[str, Any], policy_path: Path, named: str | None) -> dict[str, Any]:
    """Returns a policy's `config` with the feature extractor `named`, or else its own if that is trusted."""
    if not config.get(EXTRACTOR):
        if named:
            raise InputError(
                f"{EXTRACTOR}={named} would have no effect: {policy_path} was trained without one."
            )
        return config
    reference = named or str(rebase_extractors(config, policy_path.resolve().parent)[EXTRACTOR])
    reference = make_absolute_reference(reference)
    (record_trusted if named else check_trusted)([reference])
    return config | {EXTRACTOR: reference}


def _locate_trust_record(reference: str) -> Path | None:
    """Returns None for a built-in name, which needs no record."""
    target = split_call(reference)[0]
    if _BUILT_IN.fullmatch(target):
        return None
    source = target.rpartition(":" if ":" in target else ".")[0]
    package = source.partition(".")[0]
    # A module in the working directory is different code in each directory.
    if source.endswith(".py") or Path(package).is_dir() or Path(f"{package}.py").is_file():
        source = os.path.realpath(os.path.expanduser(source))  # noqa: PTH111
    else:
        source = target.replace(":", ".")  # An installed module has other callables than the named one.
    return get_record_path("trusted", os.fsencode(source))
