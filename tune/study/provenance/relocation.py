"""Resolving a stored study's file references after its project has been moved or copied."""

from collections.abc import Iterator
from pathlib import Path

from tune.study.model.study_spec import StudySpec


def relocate_study_spec(spec: StudySpec, database_file: Path | None) -> StudySpec:
    """Replaces each absolute path in `spec` by its counterpart in this project copy, if that exists."""

    def relocate_path(text: str) -> str:
        if (path := Path(text)).is_absolute():
            for old, new in _find_root_pairs(spec, database_file, path):
                if path.is_relative_to(old) and (moved := new / path.relative_to(old)).exists():
                    return str(moved)
        return text

    def relocate_reference(reference: str) -> str:
        stem, separator, name = reference.partition(".py:")
        return f"{relocate_path(f'{stem}.py')}:{name}" if separator else reference

    task = spec.task.with_references(relocate_reference, relocate_path)
    options = spec.options.model_copy(update=task.to_options())
    return spec.model_copy(update={"task": task, "options": options})


def _find_root_pairs(spec: StudySpec, database_file: Path | None, path: Path) -> Iterator[tuple[Path, Path]]:
    """Yields candidates for the project root, as (stored directory, current directory)."""
    if spec.working_directory is None:
        yield from _infer_root_pairs(database_file, path) if database_file else ()
        return
    old_directory, old_file = Path(spec.working_directory), spec.database_file and Path(spec.database_file)
    if old_file and database_file and old_file != database_file:
        yield old_file.parent, database_file.parent
        for old_root, new_root in zip(old_file.parents, database_file.parents, strict=False):
            if old_root.name != new_root.name:
                yield old_root, new_root
                break
    # A storage outside the project stays where it is when the project moves.
    if not (old_file and old_file.is_relative_to(old_directory)) or not path.exists():
        yield old_directory, Path.cwd()


def _infer_root_pairs(database_file: Path, path: Path) -> Iterator[tuple[Path, Path]]:
    """Format 1 did not store its location. The original of a copy has a database at the same subpath."""
    for new_root in database_file.parents[:2]:
        for old_root in reversed(path.parents):
            if not path.exists() or (old_root / database_file.relative_to(new_root)).exists():
                yield old_root, new_root
