"""The baseline that `defaults_from` names: a tune export, an RL Zoo file or a plain mapping."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

from tune.errors import InputError
from tune.spec.added_fields import complete_stored_config
from tune.spec.algorithm import Algorithm
from tune.spec.extractors import rebase_extractors
from tune.spec.options import Options
from tune.spec.parsing.files import parse_mapping, parse_quoted_numbers, prefix_errors, read_text
from tune.spec.parsing.references import expand_user_path
from tune.spec.registry import check_compatibility
from tune.spec.security.privacy import check_supplied
from tune.study.export.imports.renaming import translate_names
from tune.study.export.rl_zoo.importing.document import ZooFile, is_zoo_document
from tune.study.model.algorithm_choice import add_prefix

type Values = dict[str, Any]


def apply_baseline_file(options: Options, algorithms: Sequence[Algorithm], notes: list[str]) -> Options:
    """Merges the file's values under `options.defaults`. `algorithms` is empty for the user's own code."""
    path, given = expand_user_path(str(options.defaults_from)), options.defaults or {}
    with prefix_errors(path):
        text = read_text(path)
        document = parse_mapping(text)
        if "algorithm" in document and isinstance(document.get("config"), dict):
            values = _read_export(document, algorithms, path)
        elif is_zoo_document(document):
            values, given = _read_zoo_file(ZooFile(path, document, text), options, algorithms, notes)
        else:
            values = parse_quoted_numbers(rebase_extractors(document, path.parent))
        if algorithms:
            values = translate_names(Options(defaults=values), algorithms, notes).defaults or {}
        check_supplied(values | given | options.set, "--default")
    if algorithms:
        translated = translate_names(options.model_copy(update={"defaults": given}), algorithms, notes)
        given = translated.defaults or {}
    if len(algorithms) > 1:  # The file's `ppo.lr` would take precedence over a given `lr`.
        replaced = {name for algorithm in algorithms for name in add_prefix(given, algorithm.name)}
        values = {name: value for name, value in values.items() if name not in replaced}
    return options.model_copy(update={"defaults": values | given, "defaults_from": None})


def _read_export(document: Values, algorithms: Sequence[Algorithm], path: Path) -> Values:
    config = rebase_extractors(document["config"], path.parent)
    # An export quotes only strings, whereas a handwritten file may also quote numbers.
    config = config if "source" in document else parse_quoted_numbers(config)
    if not algorithms:
        return config
    if (name := str(document["algorithm"])) != algorithms[0].name:
        hint = " The baseline is of the first algorithm in the list." if len(algorithms) > 1 else ""
        raise InputError(f"This is a configuration of {name}, not of {algorithms[0].name}.{hint}")
    if "source" in document:
        config = complete_stored_config(algorithms[0].config, config)
    return _assign_to_first(config, algorithms)


def _assign_to_first(values: Values, algorithms: Sequence[Algorithm]) -> Values:
    return add_prefix(values, algorithms[0].name) if len(algorithms) > 1 else values


def _read_zoo_file(
    file: ZooFile, options: Options, algorithms: Sequence[Algorithm], notes: list[str]
) -> tuple[Values, Values]:
    """Returns the entry's values, and those of `options.defaults` that do not replace its settings."""
    if not algorithms or len(options.env) != 1:
        raise InputError("An RL Zoo file needs a built-in algorithm and one --env, which select its entry.")
    from tune.envs.names import resolve_env
    from tune.envs.probe import inspect_env

    algorithm, given = algorithms[0], options.defaults or {}
    env = resolve_env(options.env[0], options.env_kwargs, options.wrappers + options.train_wrappers)
    info = inspect_env(env)
    check_compatibility(algorithm, info, env.id)
    name = file.find_entry_name(env, info)
    overrides = file.select_overrides(name, algorithm.name, given)
    with prefix_errors(name):
        values, differences = file.import_entry(name, algorithm.name, env, info, overrides)
    summary = ", ".join(f"{key}={value}" for key, value in values.items() if value not in ("", []))
    notes.append(f"The baseline is the entry {name} of {file.path}, read as: {summary}.")
    notes += [f"Differs from SB3 in {difference}." for difference in differences]
    if not options.steps and (steps := file.entries[name].get("n_timesteps")):
        notes.append(f"Its n_timesteps={str(steps).removesuffix('.0')} is not used: --steps sets the length.")
    remaining = {key: value for key, value in given.items() if key not in overrides}
    return _assign_to_first(values, algorithms), remaining
