"""How tune's hyperparameters correspond to other libraries'. The export, the import and `--set` share it."""

import math
from collections.abc import Container
from typing import Any

_COMMON = {"n_envs": "n_envs", "gamma": "gamma"}
_REPLAY = _COMMON | {
    "batch_size": "batch_size",
    "buffer_size": "buffer_size",
    "learning_starts": "learning_starts",
    "rollout_steps": "train_freq",
    "n_step": "n_steps",
}
_ACTOR_CRITIC = _REPLAY | {"tau": "tau"}
_ON_POLICY = _COMMON | {
    "rollout_steps": "n_steps",
    "gae_lambda": "gae_lambda",
    "normalize_advantages": "normalize_advantage",
}
_JOINT_LOSS = _ON_POLICY | {"entropy_coef": "ent_coef", "max_grad_norm": "max_grad_norm"}

ZOO_NAMES: dict[str, dict[str, str]] = {
    "ddpg": _ACTOR_CRITIC,
    "td3": {
        **_ACTOR_CRITIC,
        "policy_delay": "policy_delay",
        "target_noise": "target_policy_noise",
        "target_noise_clip": "target_noise_clip",
    },
    "sac": _ACTOR_CRITIC,
    "tqc": {**_ACTOR_CRITIC, "dropped_quantiles": "top_quantiles_to_drop_per_net"},
    "dqn": {
        **_REPLAY,
        "max_grad_norm": "max_grad_norm",
        "exploration_fraction": "exploration_fraction",
        "final_epsilon": "exploration_final_eps",
    },
    "a2c": _JOINT_LOSS,
    "ppo": {**_JOINT_LOSS, "batch_size": "batch_size", "epochs": "n_epochs", "clip_eps": "clip_range"},
    "trpo": {
        **_ON_POLICY,
        "batch_size": "batch_size",
        "delta": "target_kl",
        "cg_iterations": "cg_max_steps",
        "damping": "cg_damping",
        "fisher_subsample": "sub_sampling_factor",
        "line_search_steps": "line_search_max_iter",
        "line_search_shrink": "line_search_shrinking_factor",
    },
}
"""By the Zoo's algorithm: tune's name -> the Zoo's name, where the meaning and the unit are the same.

`her` uses the entry of its `core`.
"""

_CLEANRL_ROLLOUT = {"n_envs": "num_envs", "rollout_steps": "num_steps", "epochs": "update_epochs"}
_CLEANRL_DDPG = {"n_envs": "num_envs", "noise_std": "exploration_noise", "policy_delay": "policy_frequency"}
CLEANRL_NAMES: dict[str, dict[str, str]] = {
    "ppo": {
        **_CLEANRL_ROLLOUT,
        "batch_size": "minibatch_size",
        "normalize_advantages": "norm_adv",
        "clip_eps": "clip_coef",
        "entropy_coef": "ent_coef",
    },
    "pqn": {**_CLEANRL_ROLLOUT, "final_epsilon": "end_e"},
    "dqn": {"n_envs": "num_envs", "final_epsilon": "end_e"},
    "ddpg": _CLEANRL_DDPG,
    "td3": {**_CLEANRL_DDPG, "target_noise": "policy_noise", "target_noise_clip": "noise_clip"},
    "sac": {"n_envs": "num_envs", "actor_lr": "policy_lr", "critic_lr": "q_lr"},
}
"""Like `ZOO_NAMES`, for CleanRL's scripts."""

ACTIVATIONS = {"tanh": "nn.Tanh", "relu": "nn.ReLU", "elu": "nn.ELU", "silu": "nn.SiLU", "gelu": "nn.GELU"}
VALUE_COEF_RATIO = 2
"""`value_coef / vf_coef`: SB3's value loss is the squared error, and tune's is half of it."""
TARGET_KL_RATIO = 1.5
"""SB3's PPO stops at this multiple of its `target_kl`."""
OU_THETA, OU_DT = 0.15, 0.01
"""Parameters of SB3's Ornstein-Uhlenbeck process, which the Zoo cannot change."""
OU_SIGMA_RATIO = math.sqrt(2 * OU_THETA)
"""SB3's sigma scales the process's input, whereas `noise_std` is its stationary standard deviation."""

_FIXED_VALUES: dict[str, Any] = {
    **dict.fromkeys(("width", "depth", "critic_width", "critic_depth", "gru_size"), 0),
    **dict.fromkeys(("weight_decay", "max_grad_norm", "critic_max_grad_norm", "entropy_coef"), 0),
    **dict.fromkeys(("noise_decay", "saturation_penalty"), 0),
    **dict.fromkeys(("rarity", "action_penalty", "random_actions", "subgoals"), 0),
    **dict.fromkeys(("recency", "value_scale", "policy_delay", "huber_delta"), 1),
    **dict.fromkeys(("real_reward_weight", "hindsight_reward_weight"), 1),
    **dict.fromkeys(("layer_norm", "shared_torso", "double", "clip_targets"), False),
    "feature_extractor": "",
    "optimizer": "adam",
    "ou_theta": OU_THETA * OU_DT,
    "replay": "uniform",
    "exploration": "epsilon",
}
INACTIVE_NAMES = (
    *("bptt_steps", "priority_alpha", "priority_beta", "final_temperature"),
    *("subgoal_steps", "planner_lr", "demonstration_share", "cloning_weight", "q_filter"),
)
"""Hyperparameters of features that SB3 lacks, which have no effect while those are disabled."""


def get_fixed_values(zoo_algorithm: str) -> dict[str, Any]:
    """Returns the value that SB3 hard-codes for each hyperparameter that `zoo_algorithm` cannot set."""
    return {name: value for name, value in _FIXED_VALUES.items() if name not in ZOO_NAMES[zoo_algorithm]}


def get_learning_rate_names(field_names: Container[str]) -> list[str]:
    """Returns the hyperparameters among `field_names` that SB3's single `learning_rate` stands for."""
    return [name for name in ("lr", "actor_lr", "critic_lr", "temperature_lr") if name in field_names]
