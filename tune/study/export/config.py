"""Exports a trial as a file that `tune train` reproduces, exactly unless it was trained on a GPU."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, Field

from tune.errors import InputError, make_unknown_name_error
from tune.scripts.command_line import find_command_secrets, format_command_line
from tune.spec.added_fields import complete_stored_config
from tune.spec.extractors import map_extractors, rebase_extractors
from tune.spec.option_types import SourcedMapping
from tune.spec.options import RUN_STATE_OPTIONS, WRAPPER_OPTIONS, Options
from tune.spec.parsing.files import parse_quoted_numbers, prefix_errors, read_mapping
from tune.spec.parsing.references import expand_user_path
from tune.spec.parsing.tagged_values import WITHHELD
from tune.spec.parsing.validation import validate_model
from tune.spec.registry import ALGORITHMS
from tune.spec.search_space.fields import split_env_arguments
from tune.spec.security.privacy import (
    check_supplied,
    is_withheld,
    make_portable_path,
    make_portable_reference,
    withhold_arguments,
)
from tune.spec.study_file import is_config_file, parse_file_options
from tune.study.analysis.confirmation import get_longest_confirmation, get_recommended_trial
from tune.study.export.imports import apply_imports
from tune.study.model.history import History
from tune.study.model.normalization import ReturnScale
from tune.study.model.run_record import RunRecord
from tune.study.model.study_spec import StudySpec

FORMAT = 2
TRAIN_OPTIONS = (
    *("algorithm", "env", "env_kwargs", *WRAPPER_OPTIONS, "eval_env_kwargs", "eval_episodes"),
    *("dataset", "dataset_digest", "steps", "seed", "seeds_per_trial"),
    *("evaluations", "eval_policy", *RUN_STATE_OPTIONS),
)


def choose_trial(history: History, trial: int | None) -> RunRecord:
    """Returns the trial numbered `trial`, or the recommended trial if `trial` is None."""
    name = history.spec.name
    if trial is None:
        if run := get_recommended_trial(history):
            return run
        raise InputError(f"'{name}' has no complete trial yet. --trial N exports any started trial.")
    if trial not in history.trials:
        last = max(history.trials, default=None)
        hint = "The study has no trials." if last is None else f"The last trial is {last}."
        raise InputError(f"'{name}' has no trial {trial}. {hint}")
    return history.trials[trial]


def build_export(history: History, run: RunRecord, directory: Path = Path()) -> dict[str, Any]:
    """Returns the export of `run`, with credentials withheld and paths relative to `directory`."""
    spec, params = history.spec.resolve_params(run.params)
    task, options = spec.task, spec.options
    config, arguments = spec.build_config(params), dict[str, Any]()
    if not task.is_user_function:
        config, arguments = split_env_arguments(config)
        config = map_extractors(
            config, lambda x: make_portable_reference(task.extractors.get(x, x), directory)
        )
    secrets = find_command_secrets(task.script, config) if task.script else set()
    private = {name: dict(WITHHELD) for name, value in config.items() if str(value) in secrets}
    ids = [make_portable_reference(env.id, directory) for env in task.envs]
    document = {
        "format": FORMAT,
        "algorithm": make_portable_reference(task.algorithm, directory),
        "command": task.script and format_command_line(task.script, config, run.seed, task.steps, directory),
        "env": ids[0] if len(ids) == 1 else ids,
        "env_kwargs": withhold_arguments(options.env_kwargs | arguments),
        **{
            name: [make_portable_reference(wrapper, directory) for wrapper in getattr(options, name)]
            for name in WRAPPER_OPTIONS
        },
        "dataset": task.dataset and make_portable_path(task.dataset.name, directory),
        "dataset_digest": task.dataset and task.dataset.digest,
        "eval_env_kwargs": withhold_arguments(task.eval_env_kwargs),
        "eval_episodes": task.eval_episodes,
        **options.model_dump(include={"evaluations", "eval_policy"}, exclude_defaults=True),
        "env_format": 1 if _needs_format_1(spec) else None,
        "eval_seed": run.eval_seed,
        "eval_budget": run.eval_budget,
        "steps": run.steps or task.steps,
        "seed": run.seed,
        "seeds_per_trial": options.seeds_per_trial if options.seeds_per_trial > 1 else None,
        "restart_steps": None if all(info.compiled for info in history.spec.env_infos) else run.restart_steps,
        "scales": [list(scale) for scale in history.compute_scales()],
        "config": withhold_arguments(config) | private,
        "source": {
            "study": spec.name,
            "trial": run.trial,
            "status": run.status,
            **({"device": run.device} if run.device == "gpu" else {}),
            "search_score": run.score,
            "fresh_seeds": _summarize_held_out_seeds(history, run),
            "versions": spec.versions,
        },
    }
    return {key: value for key, value in document.items() if value not in (None, [], {})}


def _needs_format_1(spec: StudySpec) -> bool:
    """Whether the study ignores an action mask or image bounds that a new run could find."""
    return any(
        (env.has_action_mask is None and info.actions != "Box")
        or (not env.scale_images and info.kind == "pixels")
        for env, info in zip(spec.task.envs, spec.env_infos, strict=True)
        if not info.compiled
    )


def _summarize_held_out_seeds(history: History, run: RunRecord) -> dict[str, Any] | None:
    if (longest := get_longest_confirmation(history)) is None:
        return None
    result = asdict(longest)
    if run.trial == result["trial"]:
        return {k: result[k] for k in ("steps", "mean", "low", "high", "scores", "default_mean", "verdict")}
    if run is history.get_baseline():
        return {"steps": result["steps"], "mean": result["default_mean"], "scores": result["default_scores"]}
    return None


class _Export(BaseModel):
    """The parts of an exported file that are not options."""

    format: Annotated[int, Field(ge=1)] = FORMAT
    config: dict[str, Any] = {}
    scales: list[tuple[float, Annotated[float, Field(gt=0)]]] = []
    source: Any = None


def _drop_withheld_values(values: dict[str, Any], options: Options) -> dict[str, Any]:
    """Removes an export's withheld values. Raises `InputError` for one that `options` do not supply."""
    remaining = dict(values)
    for key, flag, supplied in (
        ("env_kwargs", "--env-kwarg", options.env_kwargs),
        ("eval_env_kwargs", "--eval-env-kwarg", options.eval_env_kwargs),
        ("config", "--set", options.set),
    ):
        if isinstance(arguments := values.get(key), dict):
            check_supplied(arguments | supplied, flag)
            remaining[key] = {name: value for name, value in arguments.items() if not is_withheld(value)}
    for name in (name for name in WRAPPER_OPTIONS if is_withheld(values.get(name))):
        if not getattr(options, name):
            raise InputError(
                f"Arguments were withheld from {name}={values[name]}. "
                f"Supply every wrapper, in order, with --{name[:-1].replace('_', '-')}."
            )
        del remaining[name]
    return remaining


def _apply_imports_to_run(options: Options) -> Options:
    """A single run trains the baseline, changed by `options.set`."""
    options = apply_imports(options)
    return options.model_copy(update={"set": (options.defaults or {}) | options.set})


def apply_export_file(options: Options) -> tuple[Options, list[ReturnScale]]:
    """If `options.algorithm` is an exported file, returns `options` merged over it, and its return scales."""
    if not is_config_file(options.algorithm):
        return _apply_imports_to_run(options), []
    if options.defaults or options.defaults_from:
        raise InputError(f"{options.algorithm} replaces the defaults. Change its values with --set.")
    path = expand_user_path(str(options.algorithm))
    values = read_mapping(path)
    with prefix_errors(path):
        export = validate_model(_Export, {key: values[key] for key in values if key in _Export.model_fields})
        if export.format > FORMAT:
            raise InputError(f"format={export.format} needs a newer version of tune. Upgrade to read it.")
        if "command" in values:
            raise InputError("This export is of a script. Run its `command` in a shell.")
        known_keys = [*TRAIN_OPTIONS, *_Export.model_fields]
        for key in values.keys() - known_keys:
            raise make_unknown_name_error("key", key, known_keys, "Pass a study file to `tune run`.")
        values = _drop_withheld_values(values, options)
        if export.source and export.format == 1:
            values["env_format"] = 1
        file = parse_file_options({key: values[key] for key in TRAIN_OPTIONS if key in values}, path)
        if "seed" in options.model_fields_set and options.seed != file.seed:
            file = file.model_copy(update={"eval_seed": None})  # The search has overfitted those episodes.
        config = rebase_extractors(values.get("config", {}), path.parent)
        if export.source and file.algorithm in ALGORITHMS:
            config = complete_stored_config(ALGORITHMS[file.algorithm].config, config)
        if export.scales and len(export.scales) != len(file.env):
            raise InputError("`scales` needs one pair for each environment.")
        # An export quotes only strings, whereas a handwritten file may also quote numbers.
        config = config if export.source else parse_quoted_numbers(config)
        space = SourcedMapping(source=str(path), values=config)
        scales = [] if options.env else [ReturnScale(*pair) for pair in export.scales]
        return apply_imports(options.merge_over_file(file).model_copy(update={"space": space})), scales
