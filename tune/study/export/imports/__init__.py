"""Translation of the options that are in another tool's terms, before a study or a run is planned."""

import logging

from tune.spec.options import Options
from tune.spec.registry import ALGORITHMS
from tune.study.export.imports.baseline import apply_baseline_file
from tune.study.export.imports.renaming import translate_names
from tune.study.model.algorithm_choice import split_algorithm_names

__all__ = ["apply_imports"]

_log = logging.getLogger(__name__)


def apply_imports(options: Options, is_object: bool = False) -> Options:
    """Returns `options` in tune's own terms, and logs what was translated. Idempotent.

    Args:
        options: Options that may have `defaults_from`, a sweep file or another library's names.
        is_object: Whether the algorithm is a Python object, whose names are never translated.
    """
    text = "" if is_object else (options.algorithm or "").lower()
    names = split_algorithm_names(text) or [text]
    algorithms = [ALGORITHMS[name] for name in names] if ALGORITHMS.keys() >= set(names) else []
    notes: list[str] = []
    options = _apply_sweep_settings(options, bool(algorithms), notes)
    if options.defaults_from:
        options = apply_baseline_file(options, algorithms, notes)
    if algorithms:
        options = translate_names(options, algorithms, notes)
    for note in dict.fromkeys(notes):
        _log.warning("%s", note)
    return options


def _apply_sweep_settings(options: Options, is_built_in: bool, notes: list[str]) -> Options:
    """A sweep's direction describes the user's own metric, so it does not apply to a built-in algorithm."""
    if not (options.space and (sweep := options.space.sweep)):
        return options
    note = f"Read {options.space.source or 'space'} as a {sweep.format_name}."
    if sweep.direction and not is_built_in and "direction" not in options.model_fields_set:
        options = options.model_copy(update={"direction": sweep.direction})
        note += f" The direction is {sweep.direction}."
    notes.append(note + (f" Not used: {', '.join(sweep.unused_keys)}." if sweep.unused_keys else ""))
    return options
