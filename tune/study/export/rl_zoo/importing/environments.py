"""An entry's wrappers, arguments and normalization. A baseline never changes the study's environment."""

from typing import Any

from tune.study.export.rl_zoo.atari import has_atari_preprocessing
from tune.study.export.rl_zoo.environments import format_literal
from tune.study.export.rl_zoo.importing.state import EntryImport
from tune.study.export.rl_zoo.translation import Settings

_BUILT_IN_WRAPPERS = ("FlattenObservation", "DtypeObservation")
"""tune converts observations in the same way."""
_UNIT_RESCALING = ("RescaleAction", {"min_action": -1.0, "max_action": 1.0})


def _parse_wrappers(setting: Any) -> list[tuple[str, Any]]:
    """Returns each wrapper's dotted name and keyword arguments."""
    items = setting if isinstance(setting, list) else [setting]
    mappings = [item if isinstance(item, dict) else {str(item): None} for item in items]
    return [(str(name), arguments or {}) for each in mappings for name, arguments in each.items()]


def _get_class_name(reference: str) -> str:
    return reference.partition("(")[0].replace(":", ".").rpartition(".")[2]


def import_environment(state: EntryImport, exported: Settings) -> bool:
    """Refuses each wrapper or argument that `state.env` lacks. Returns whether actions are in [-1, 1].

    `exported` is the entry that the export writes for the same environment.
    """
    setting = state.settings.pop("env_wrapper", [])
    present = [
        (_get_class_name(name), kwargs) for name, kwargs in _parse_wrappers(exported.get("env_wrapper", []))
    ]
    is_atari = has_atari_preprocessing(state.env, state.info)
    is_rescaled, missing = False, []
    for name, arguments in _parse_wrappers(setting):
        wrapper = _get_class_name(name), arguments
        is_rescaled |= wrapper == _UNIT_RESCALING
        if wrapper == ("AtariWrapper", {}) and is_atari:
            state.differences.append(
                "AtariWrapper: tune does not clip rewards, end episodes at a lost life or press FIRE on reset"
            )
        elif wrapper not in (*present, _UNIT_RESCALING) and wrapper[0] not in _BUILT_IN_WRAPPERS:
            pairs = arguments.items() if isinstance(arguments, dict) else ()
            call = ", ".join(f"{key}={format_literal(value)}" for key, value in pairs)
            missing.append(f"{name}({call})" if call else name)
    if missing:
        state.refuse_setting("env_wrapper", missing, "pass each with --wrapper")
    frame_count = state.settings.pop("frame_stack", 1)
    if frame_count != 1 and ("FrameStackObservation", {"stack_size": frame_count}) not in present:
        remedy = f"pass --wrapper 'FrameStackObservation(stack_size={frame_count})'"
        state.refuse_setting("frame_stack", frame_count, remedy)
    known = state.env.kwargs | exported.get("env_kwargs", {})
    if arguments := {k: v for k, v in state.pop_mapping("env_kwargs").items() if known.get(k) != v}:
        state.refuse_setting("env_kwargs", arguments, "pass each with --env-kwarg")
    _import_normalization(state)
    return is_rescaled


def _import_normalization(state: EntryImport) -> None:
    setting = state.settings.get("normalize", False)
    arguments = {} if isinstance(setting, bool) else state.pop_mapping("normalize")
    state.settings.pop("normalize", None)
    for name, key in (("normalize_observations", "norm_obs"), ("normalize_rewards", "norm_reward")):
        state.values[name] = arguments.pop(key, setting is not False)
    if state.values["normalize_rewards"] and "normalize_rewards" not in state.fields:
        reason = f"tune's {state.algorithm} does not normalize rewards, which {{norm_reward: false}} disables"
        state.refuse_setting("normalize", setting, reason)
    arguments.pop("norm_obs_keys", None)
    if arguments:
        state.differences.append(f"normalize={arguments}: tune's normalization has fixed settings")
