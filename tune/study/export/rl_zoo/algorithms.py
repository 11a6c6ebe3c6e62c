"""Hyperparameters whose unit or meaning differs in Stable-Baselines3."""

import math
from collections.abc import Callable

from tune.errors import InputError
from tune.spec.configs.networks import resize_layers
from tune.spec.configs.off_policy import SACConfig, TD3Config
from tune.spec.registry import ALGORITHMS
from tune.study.export.rl_zoo.names import (
    ACTIVATIONS,
    OU_SIGMA_RATIO,
    TARGET_KL_RATIO,
    VALUE_COEF_RATIO,
    get_learning_rate_names,
)
from tune.study.export.rl_zoo.translation import Translation


def _translate_learning_rate(state: Translation) -> None:
    name, *other_names = get_learning_rate_names(state.remaining)
    rate, final_scale = state.pop_value(name), state.pop_value("final_lr_scale")
    for other_name in other_names:
        if (other_rate := state.pop_value(other_name)) != rate:
            state.notes.append(f"{other_name}={other_rate}: SB3 uses {name}")
    schedule = state.remaining.pop("lr_schedule", "linear")
    is_decaying = schedule != "constant" and final_scale < 0.5
    behavior = "decays linearly to zero" if is_decaying else "is constant"
    if schedule != "constant" and final_scale not in (0, 1):
        state.notes.append(f"final_lr_scale={final_scale}: SB3's learning rate {behavior}")
    if schedule == "cosine" and final_scale != 1:
        state.notes.append(f"lr_schedule=cosine: SB3's learning rate {behavior}")
    state.settings["learning_rate"] = f"lin_{rate}" if is_decaying else rate


def _translate_networks(state: Translation) -> None:
    def pop_layer_sizes(prefix: str, default: list[int]) -> list[int]:
        layers, width, depth = (state.remaining.pop(prefix + key, 0) for key in ("hidden", "width", "depth"))
        return list(resize_layers(tuple(layers or default), width, depth))

    actor_sizes = pop_layer_sizes("", [])
    critic_sizes = pop_layer_sizes("critic_", actor_sizes)
    separate = {"pi": actor_sizes, "vf" if state.is_on_policy else "qf": critic_sizes}
    state.policy_kwargs["net_arch"] = actor_sizes if critic_sizes == actor_sizes else separate
    activation = state.pop_value("activation")
    if state.is_on_policy or activation != "relu":
        state.policy_kwargs["activation_fn"] = ACTIVATIONS[activation]
    if (critic_activation := state.remaining.pop("critic_activation", activation)) != activation:
        state.notes.append(f"critic_activation={critic_activation}: SB3's critic uses {activation}")


def _translate_replay(state: Translation) -> None:
    settings, updates_per_step = state.settings, state.pop_value("updates_per_step")
    update_count = updates_per_step * settings["train_freq"] * settings["n_envs"]
    settings["gradient_steps"] = max(1, round(update_count))
    if not math.isclose(update_count, settings["gradient_steps"]):
        state.notes.append(f"updates_per_step={updates_per_step}: rounded to whole gradient steps")
    _translate_networks(state)
    _translate_learning_rate(state)


def _translate_td3(state: Translation) -> None:
    _translate_replay(state)
    std = state.pop_value("noise_std")
    if state.pop_value("noise") == "ou":
        state.settings |= {"noise_type": "ornstein-uhlenbeck", "noise_std": std * OU_SIGMA_RATIO}
    else:
        state.settings |= {"noise_type": "normal", "noise_std": std}
        state.discard_values("ou_theta")


def _translate_sac(state: Translation) -> None:
    _translate_replay(state)
    state.settings |= {
        # SB3's policy is updated at every gradient step, but the target networks can keep the delay.
        "target_update_interval": state.values["policy_delay"],
        "ent_coef": f"auto_{state.pop_value('initial_temperature')}",
        "target_entropy": state.pop_value("target_entropy") * state.info.action_size,
    }


def _translate_tqc(state: Translation) -> None:
    _translate_sac(state)
    state.policy_kwargs |= {name: state.pop_value(name) for name in ("n_critics", "n_quantiles")}


def _translate_dqn(state: Translation) -> None:
    _translate_replay(state)
    settings = state.settings
    tau, period = state.pop_value("tau"), state.pop_value("target_period")
    settings["tau"] = 1.0
    if state.pop_value("target_update") == "polyak":
        period = settings["gradient_steps"]
        settings["tau"] = 1 - (1 - tau) ** period
    elif period < settings["gradient_steps"]:
        state.notes.append(f"target_period={period}: SB3 updates the target only between training phases")
    # SB3's interval counts environment steps, not gradient steps.
    settings["target_update_interval"] = max(1, round(period / state.values["updates_per_step"]))


def _translate_her(state: Translation) -> None:
    core = state.pop_value("core")
    if state.info.actions != "Box":
        raise InputError(
            f"RL Zoo's {core} needs Box actions, but this `her` study has {state.info.actions} "
            "actions. Export it as YAML or JSON."
        )
    core_fields = ALGORITHMS[core].config.model_fields.keys()
    state.discard_values(*{*TD3Config.model_fields, *SACConfig.model_fields} - core_fields)
    TRANSLATORS[core](state)
    # The Zoo evaluates this string. `goals` is a validated Literal and `relabels` an integer.
    strategy, goal_count = state.pop_value("goals"), state.pop_value("relabels")
    kwargs = f"dict(goal_selection_strategy={strategy!r}, n_sampled_goal={goal_count}, copy_info_dict=True)"
    state.settings |= {"replay_buffer_class": "HerReplayBuffer", "replay_buffer_kwargs": kwargs}
    _delay_learning_until_episode_end(state)


def _delay_learning_until_episode_end(state: Translation) -> None:
    """`HerReplayBuffer` raises an error if it is sampled before it holds a complete episode."""
    settings, learning_starts = state.settings, state.settings["learning_starts"]
    episode_limit = state.env.time_limit or state.info.max_episode_steps
    if episode_limit is None:
        state.notes.append(f"learning_starts={learning_starts}: SB3 needs at least n_envs * episode length")
    elif learning_starts < (minimum := episode_limit * settings["n_envs"]):
        settings["learning_starts"] = minimum
        state.notes.append(f"learning_starts={learning_starts}: raised to {minimum} to store a full episode")


def _translate_on_policy(state: Translation) -> None:
    _translate_networks(state)
    _translate_learning_rate(state)
    state.policy_kwargs |= {
        "log_std_init": state.pop_value("initial_log_std"),
        # SB3's on-policy algorithms default to 1e-5.
        "optimizer_kwargs": "dict(eps=1e-8)",
    }


def _translate_joint_loss(state: Translation) -> None:
    _translate_on_policy(state)
    state.settings["vf_coef"] = state.pop_value("value_coef") / VALUE_COEF_RATIO


def _translate_a2c(state: Translation) -> None:
    _translate_joint_loss(state)
    state.settings["use_rms_prop"] = state.values["optimizer"] == "rmsprop"
    if state.settings["use_rms_prop"]:
        state.discard_values("optimizer")
        del state.policy_kwargs["optimizer_kwargs"]


def _translate_ppo(state: Translation) -> None:
    _translate_joint_loss(state)
    if (final_scale := state.pop_value("final_clip_scale")) < 0.5:
        state.settings["clip_range"] = f"lin_{state.settings['clip_range']}"
    if final_scale not in (0, 1):
        state.notes.append(f"final_clip_scale={final_scale}: SB3's clip range is constant or decays to zero")
    state.settings["target_kl"] = state.pop_value("target_kl") / TARGET_KL_RATIO or None


def _translate_trpo(state: Translation) -> None:
    _translate_on_policy(state)
    settings = state.settings
    sample_count = state.pop_value("value_steps") * settings["batch_size"]
    settings["n_critic_updates"] = max(1, round(sample_count / (settings["n_steps"] * settings["n_envs"])))
    if state.values["final_lr_scale"] != 1 and state.values.get("lr_schedule") != "constant":
        state.notes.append("final_lr_scale: SB3 applies it to the critic only, not to the policy")


TRANSLATORS: dict[str, Callable[[Translation], None]] = {
    "ddpg": _translate_td3,
    "td3": _translate_td3,
    "sac": _translate_sac,
    "tqc": _translate_tqc,
    "dqn": _translate_dqn,
    "her": _translate_her,
    "a2c": _translate_a2c,
    "ppo": _translate_ppo,
    "trpo": _translate_trpo,
}
