"""Stable-Baselines3's and CleanRL's names in `--set`, `--default` and search spaces."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from functools import partial
from typing import Any

from tune.errors import InputError
from tune.spec.algorithm import Algorithm
from tune.spec.search_space.sweeps.entries import check_number
from tune.study.export.rl_zoo.importing.algorithms import (
    convert_annealing,
    convert_clip_range,
    parse_schedule,
)
from tune.study.export.rl_zoo.names import CLEANRL_NAMES, VALUE_COEF_RATIO, ZOO_NAMES, get_learning_rate_names
from tune.study.export.rl_zoo.translation import Settings

_HINTS: dict[str, tuple[str, str]] = {
    "gradient_steps": ("updates_per_step", "which is gradient_steps / (train_freq * n_envs)"),
    "train_frequency": ("updates_per_step", "which is 1 / (train_frequency * num_envs)"),
    "num_minibatches": ("batch_size", "which is num_envs * num_steps / num_minibatches"),
    "n_critic_updates": ("value_steps", "which is n_critic_updates * n_envs * n_steps / batch_size"),
    "log_std_init": ("initial_log_std", "which is for actions scaled to [-1, 1]"),
    "policy_kwargs": ("hidden", "or --defaults-from for a whole RL Zoo entry"),
    "activation_fn": ("activation", "as in activation=relu"),
    "normalize": ("normalize_observations", "which does not normalize rewards"),
    "use_rms_prop": ("optimizer", "which may be rmsprop"),
    "noise_type": ("noise", "which is gaussian or ou"),
    "policy_frequency": ("policy_delay", "which makes one actor update where CleanRL's SAC makes several"),
    **dict.fromkeys(("ent_coef", "alpha"), ("initial_temperature", "from which the temperature is learned")),
    **dict.fromkeys(
        ("target_update_interval", "target_network_frequency"),
        ("target_period", "which counts gradient steps, with target_update=periodic"),
    ),
}
"""For a name whose unit or meaning differs: tune's closest hyperparameter, and how it differs."""
_OPTION_HINTS = {
    **dict.fromkeys(("n_timesteps", "total_timesteps"), "--steps"),
    **{"env_id": "--env", "seed": "--seed", "env_wrapper": "--wrapper", "frame_stack": "--wrapper"},
}
_UNSUPPORTED_NAMES = (
    *("use_sde", "sde_sample_freq", "clip_range_vf", "clip_vloss", "ortho_init", "policy"),
    *("exploration_initial_eps", "start_e", "autotune", "target_update_interval", "target_network_frequency"),
)


@dataclass(frozen=True)
class Alias:
    """Another library's name for the hyperparameters `targets`."""

    targets: tuple[str, ...]
    scale: float = 1
    """tune's value divided by the other library's."""
    convert: Callable[[Any], Settings] | None = None
    """Replaces `scale` for a value that is not a number."""

    def convert_value(self, value: Any) -> Settings:
        if self.convert and isinstance(value, str | bool):
            return self.convert(value)
        return dict.fromkeys(self.targets, self._scale_value(value))

    def convert_dimension(self, name: str, entry: Settings) -> Settings:
        """Returns the range or the choices `entry` under tune's name and in its unit."""
        if len(self.targets) > 1:
            raise InputError(
                f"{name} stands for {' and '.join(self.targets)}, which tune searches separately. "
                "Give each its own range."
            )
        (target,) = self.targets
        entry = entry | {key: self._scale_value(entry[key]) for key in entry.keys() & {"low", "high", "step"}}
        if isinstance(entry.get("choices"), list):
            choices = list(map(self.convert_value, entry["choices"]))
            if any(choice.keys() - {target, "lr_schedule"} for choice in choices):
                raise InputError(
                    f"A choice of {name} cannot hold a schedule. Search its final scale instead."
                )
            entry["choices"] = [choice[target] for choice in choices]
        return {target: entry}

    def _scale_value(self, value: Any) -> Any:
        return value if self.scale == 1 else check_number(value, self.targets[0]) * self.scale


def _find_relatives(algorithm: Algorithm) -> list[str]:
    """Returns the algorithms whose names apply to `algorithm`, the closest last."""
    fields = algorithm.config.model_fields
    if algorithm.needs == "tasks":
        return []
    if "tau" in fields:
        return ["dqn", "sac", *([] if algorithm.name in ("sac", "tqc") else ["td3"]), algorithm.name]
    return ["ppo", *(["trpo"] if "delta" in fields else []), algorithm.name]


def _convert_learning_rate(fields: Collection[str], value: Any) -> Settings:
    rate, is_linear = parse_schedule(value, "learning_rate")
    rates = dict.fromkeys(get_learning_rate_names(fields), rate)
    return rates | (convert_annealing(True, fields) if is_linear else {})


def _convert_anneal_lr(fields: Collection[str], value: Any) -> Settings:
    if not isinstance(value, bool):
        raise InputError(f"anneal_lr must be true or false, got {value!r}.")
    return convert_annealing(value, fields)


def build_aliases(algorithm: Algorithm, given_names: Collection[str]) -> dict[str, Alias]:
    """Returns the other libraries' names for `algorithm`. `given_names` tell which library is meant."""
    fields, relatives = algorithm.config.model_fields, _find_relatives(algorithm)
    sb3, cleanrl = (
        {
            alias: Alias((name,))
            for relative in relatives
            for name, alias in table.get(relative, {}).items()
            if name in fields and alias not in fields
        }
        for table in (ZOO_NAMES, CLEANRL_NAMES)
    )
    sb3["net_arch"] = Alias(("hidden",))
    if "final_clip_scale" in fields:
        sb3["clip_range"] = Alias(("clip_eps",), convert=convert_clip_range)
    if "final_lr_scale" in fields:
        cleanrl["anneal_lr"] = Alias(("final_lr_scale",), convert=partial(_convert_anneal_lr, fields))
    aliases = sb3 | cleanrl
    if rate_names := get_learning_rate_names(fields):
        aliases["learning_rate"] = Alias(tuple(rate_names), convert=partial(_convert_learning_rate, fields))
    is_sb3, is_cleanrl = (
        bool((own.keys() - other.keys()) & set(given_names))
        for own, other in ((sb3, cleanrl), (cleanrl, sb3))
    )
    if "value_coef" in fields and is_sb3 != is_cleanrl:
        aliases["vf_coef"] = Alias(("value_coef",), VALUE_COEF_RATIO if is_sb3 else 1)
    return aliases


def find_hint(name: str, algorithm: Algorithm) -> str | None:
    """Returns why another library's `name` has no alias for `algorithm`, or None if `name` is unknown."""
    fields = algorithm.config.model_fields
    target, difference = _HINTS.get(name, ("", ""))
    if target in fields:
        return f"{name} has no exact counterpart in tune. Use {target}, {difference}."
    if name == "vf_coef" and "value_coef" in fields:
        return (
            f"vf_coef is ambiguous. Use value_coef, which is {VALUE_COEF_RATIO} times Stable-Baselines3's "
            "vf_coef, and equals CleanRL's."
        )
    if name in _OPTION_HINTS:
        return f"{name} is not a hyperparameter in tune. Use {_OPTION_HINTS[name]}."
    tables = (*ZOO_NAMES.values(), *CLEANRL_NAMES.values())
    if name in (*_UNSUPPORTED_NAMES, *_HINTS, *(v for table in tables for k, v in table.items() if k != v)):
        return f"tune's {algorithm.name} has no counterpart of {name}. `tune space` lists its names."
    return None
