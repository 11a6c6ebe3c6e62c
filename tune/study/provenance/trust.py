"""Resuming a study imports only code that the user has named on this machine."""

import shlex
from pathlib import Path

from tune.errors import InputError
from tune.spec.options import WRAPPER_OPTIONS, Options
from tune.spec.parsing.files import prefix_errors
from tune.spec.security.privacy import find_secrets, redact_text
from tune.spec.security.trust import check_trusted, get_record_path, write_record
from tune.study.model.study_spec import StudySpec
from tune.study.provenance.user_code import find_source_files


def record_study_trusted(spec: StudySpec) -> None:
    """Records that `spec` was trained here, so that it stays trusted after its project has moved."""
    write_record(_get_study_record_path(spec))


def check_study_trusted(spec: StudySpec, stored_spec: StudySpec, options: Options) -> None:
    """Raises `InputError` if `spec` (relocated) names untrusted code that `options` do not replace."""
    if _get_study_record_path(stored_spec).exists():
        return
    stored = spec.options
    if stored.command and not options.command:
        command = redact_text(" ".join(stored.command), find_secrets(stored.command))
        raise InputError(
            f"The study '{spec.name}' would run {command!r}, which you have not named on this machine. "
            f"If you trust it, name it once: tune run --study {shlex.quote(spec.name)} -- COMMAND"
        )
    references = [
        *(() if options.algorithm or options.command or spec.task.from_python else [spec.task.algorithm]),
        *(() if options.env else stored.env),
        *(each for name in WRAPPER_OPTIONS if not getattr(options, name) for each in getattr(stored, name)),
    ]
    extractors = {*(stored.locate_extractors() | spec.task.extractors).values()}
    references += sorted(extractors.difference(options.locate_extractors().values()))
    if spec.task.code is None:  # Format 1 kept no record of what was trained on this machine.
        references = [reference for reference in references if not _is_in_working_directory(reference)]
    with prefix_errors(f"The study '{spec.name}'"):
        check_trusted(references)


def _get_study_record_path(spec: StudySpec) -> Path:
    identity = spec.name, spec.working_directory, spec.task.get_references()
    if spec.task.script or spec.options.command:
        return get_record_path("studies", repr((identity, spec.task.script, spec.options.command)).encode())
    return get_record_path("studies", repr(identity).encode())


def _is_in_working_directory(reference: str) -> bool:
    files = find_source_files(reference)
    return bool(files) and all(file.is_relative_to(Path.cwd()) for file in files)
