"""Settings whose unit or meaning differs in tune: the inverse of `rl_zoo.algorithms`."""

import math
from collections.abc import Callable, Container
from typing import Any

from tune.errors import InputError
from tune.spec.parsing.files import parse_quoted_numbers
from tune.spec.search_space.sweeps.entries import check_number
from tune.study.export.rl_zoo.importing.state import EntryImport, check_count
from tune.study.export.rl_zoo.names import (
    OU_SIGMA_RATIO,
    TARGET_KL_RATIO,
    VALUE_COEF_RATIO,
    get_learning_rate_names,
)
from tune.study.export.rl_zoo.translation import Settings


def parse_schedule(value: Any, name: str) -> tuple[float, bool]:
    """Returns the initial value of `0.1` or `lin_0.1`, and whether it decays linearly to zero."""
    is_linear = isinstance(value, str) and value.startswith("lin_")
    return check_number(parse_quoted_numbers(value[4:] if is_linear else value), name), is_linear


def convert_annealing(is_linear: bool, field_names: Container[str]) -> Settings:
    """Returns the values for a learning rate that is constant, or decays linearly to zero."""
    schedule = {"lr_schedule": "linear"} if is_linear and "lr_schedule" in field_names else {}
    return {"final_lr_scale": 0.0 if is_linear else 1.0} | schedule


def convert_clip_range(value: Any) -> Settings:
    """Returns the values for PPO's `clip_range`, which may be a schedule."""
    clip_eps, is_linear = parse_schedule(value, "clip_range")
    return {"clip_eps": clip_eps} | ({"final_clip_scale": 0.0} if is_linear else {})


def import_learning_rate(state: EntryImport) -> None:
    rate, is_linear = parse_schedule(state.settings.pop("learning_rate"), "learning_rate")
    state.values |= dict.fromkeys(get_learning_rate_names(state.fields), rate)
    state.values |= {"lr_schedule": "linear"} if "lr_schedule" in state.fields else {}
    state.values |= convert_annealing(is_linear, state.fields)


def _get_rollout_size(state: EntryImport) -> int:
    steps_name = "n_steps" if state.is_on_policy else "train_freq"
    return check_count(state.values["n_envs"], "n_envs") * check_count(
        state.values["rollout_steps"], steps_name
    )


def _import_replay(state: EntryImport) -> None:
    values, gradient_steps = state.values, state.pop_number("gradient_steps")
    match frequency := values["rollout_steps"]:
        case [count, "step"]:
            values["rollout_steps"] = count
        case [count, "episode"]:
            episode_limit = state.env.time_limit or state.info.max_episode_steps
            values["rollout_steps"] = steps = check_count(count, "train_freq") * (episode_limit or 1)
            if episode_limit and gradient_steps < 0:
                state.differences.append(f"train_freq={frequency}: tune trains every {steps} steps")
            else:
                state.refuse_setting("train_freq", frequency, "tune's rollouts have a fixed number of steps")
    # A negative count means one gradient step for each transition collected.
    values["updates_per_step"] = 1.0 if gradient_steps < 0 else gradient_steps / _get_rollout_size(state)


def _import_td3(state: EntryImport) -> None:
    _import_replay(state)
    noise_type = state.settings.pop("noise_type", None)
    std = state.pop_number("noise_std", None if noise_type else 0.0)
    if noise_type is None or "normal" in str(noise_type):
        state.values |= {"noise": "gaussian", "noise_std": std if noise_type else 0.0}
    elif "ornstein-uhlenbeck" in str(noise_type):
        state.values |= {"noise": "ou", "noise_std": std / OU_SIGMA_RATIO}
    else:
        raise InputError(f"noise_type must be normal or ornstein-uhlenbeck, got {noise_type!r}.")


def _import_sac(state: EntryImport) -> None:
    _import_replay(state)
    values, coefficient = state.values, state.settings.pop("ent_coef")
    if isinstance(coefficient, str) and coefficient.startswith("auto"):
        initial = parse_quoted_numbers(coefficient.partition("_")[2] or 1.0)
        values["initial_temperature"] = check_number(initial, "The initial value in ent_coef")
    else:
        state.refuse_setting(
            "ent_coef", coefficient, f"tune learns the temperature, as auto_{coefficient} does"
        )
    target = state.settings.pop("target_entropy")
    is_automatic = target == "auto"
    values["target_entropy"] = (
        -1.0 if is_automatic else check_number(target, "target_entropy") / state.info.action_size
    )
    values["policy_delay"] = delay = state.pop_number("target_update_interval")
    if delay != 1:
        state.differences.append(f"target_update_interval={delay}: tune's policy_delay also delays the actor")
    # These apply to gSDE only.
    for name in ("log_std_init", "use_expln", "clip_mean"):
        state.policy_kwargs.pop(name, None)


def _import_tqc(state: EntryImport) -> None:
    _import_sac(state)
    state.values["n_quantiles"] = state.policy_kwargs.pop("n_quantiles", 25)


def _import_dqn(state: EntryImport) -> None:
    _import_replay(state)
    values, tau = state.values, state.pop_number("tau")
    interval = check_count(state.settings.pop("target_update_interval"), "target_update_interval")
    if not 0 < tau <= 1:
        raise InputError(f"tau must be above 0 and at most 1, got {tau}.")
    if tau == 1:
        # SB3 counts environment steps, so its target is constant during a training phase.
        period = max(interval, _get_rollout_size(state)) * values["updates_per_step"]
        values |= {"target_update": "periodic", "target_period": max(1, round(period))}
    elif period := interval * values["updates_per_step"]:
        values |= {"target_update": "polyak", "tau": 1 - (1 - tau) ** (1 / period)}
        if period > 1:
            state.differences.append(f"tau={tau}: tune spreads each target update over its gradient steps")
    if (initial := state.pop_number("exploration_initial_eps", 1.0)) != 1:
        state.refuse_setting("exploration_initial_eps", initial, "tune's epsilon starts at 1")


def import_hindsight(state: EntryImport) -> None:
    """Reads `HerReplayBuffer`'s arguments, which the Zoo's old her.yml has as settings of the entry."""
    settings, arguments = state.settings, state.pop_mapping("replay_buffer_kwargs")
    settings.pop("replay_buffer_class", None)
    for name, key, default in (
        ("goals", "goal_selection_strategy", "future"),
        ("relabels", "n_sampled_goal", 4),
    ):
        state.values[name] = arguments.pop(key, settings.pop(key, default))
    if not settings.pop("online_sampling", True):
        state.refuse_setting("online_sampling", False, "tune relabels transitions when it samples them")
    if arguments.keys() - {"copy_info_dict"}:
        state.refuse_setting("replay_buffer_kwargs", arguments, "tune has no counterpart")


def _limit_batch_size(state: EntryImport) -> int:
    """SB3 truncates a minibatch to the rollout. Returns the number of minibatches in an epoch."""
    rollout_size = _get_rollout_size(state)
    state.values["batch_size"] = min(check_count(state.values["batch_size"], "batch_size"), rollout_size)
    return math.ceil(rollout_size / state.values["batch_size"])


def _import_a2c(state: EntryImport) -> None:
    state.values["value_coef"] = state.pop_number("vf_coef") * VALUE_COEF_RATIO
    state.values["optimizer"] = "rmsprop" if state.settings.pop("use_rms_prop") else "adam"
    if (epsilon := state.pop_number("rms_prop_eps", 1e-5)) != 1e-5:
        state.differences.append(f"rms_prop_eps={epsilon}: tune's RMSprop uses 1e-05")


def _import_ppo(state: EntryImport) -> None:
    values = state.values
    _limit_batch_size(state)
    values["value_coef"] = state.pop_number("vf_coef") * VALUE_COEF_RATIO
    values["target_kl"] = state.pop_number("target_kl", 0.0) * TARGET_KL_RATIO
    values |= {"final_clip_scale": 1.0} | convert_clip_range(values["clip_eps"])
    value_clip = state.settings.pop("clip_range_vf", -1)
    if parse_schedule(value_clip, "clip_range_vf")[0] >= 0:
        state.refuse_setting("clip_range_vf", value_clip, "tune does not clip the value loss")


def _import_trpo(state: EntryImport) -> None:
    state.values["value_steps"] = state.pop_number("n_critic_updates") * _limit_batch_size(state)
    if state.values["final_lr_scale"] != 1:
        state.differences.append("learning_rate: tune's schedule also applies to the policy's step size")


IMPORTERS: dict[str, Callable[[EntryImport], None]] = {
    "ddpg": _import_td3,
    "td3": _import_td3,
    "sac": _import_sac,
    "tqc": _import_tqc,
    "dqn": _import_dqn,
    "a2c": _import_a2c,
    "ppo": _import_ppo,
    "trpo": _import_trpo,
}
