"""The values that Stable-Baselines3 and SB3-Contrib 2.9 use for the settings that an entry omits."""

from tune.study.export.rl_zoo.translation import Settings

_COMMON = {"n_envs": 1, "gamma": 0.99}
_REPLAY = _COMMON | {"buffer_size": 1_000_000, "learning_starts": 100, "gradient_steps": 1, "n_steps": 1}
_DDPG = _REPLAY | {"learning_rate": 1e-3, "batch_size": 256, "tau": 0.005, "train_freq": 1}
_SAC = _DDPG | {"learning_rate": 3e-4, "ent_coef": "auto", "target_entropy": "auto"}
_SAC |= {"target_update_interval": 1}
_ON_POLICY = _COMMON | {"n_steps": 2048, "gae_lambda": 0.95, "normalize_advantage": True}
_JOINT_LOSS = _ON_POLICY | {"ent_coef": 0.0, "vf_coef": 0.5, "max_grad_norm": 0.5}

SB3_DEFAULTS: dict[str, Settings] = {
    "ddpg": _DDPG,
    "td3": {**_DDPG, "policy_delay": 2, "target_policy_noise": 0.2, "target_noise_clip": 0.5},
    "sac": _SAC,
    "tqc": {**_SAC, "top_quantiles_to_drop_per_net": 2},
    "dqn": {
        **_REPLAY,
        "learning_rate": 1e-4,
        "batch_size": 32,
        "tau": 1.0,
        "train_freq": 4,
        "target_update_interval": 10_000,
        "exploration_fraction": 0.1,
        "exploration_final_eps": 0.05,
        "max_grad_norm": 10,
    },
    "a2c": {
        **_JOINT_LOSS,
        "learning_rate": 7e-4,
        "n_steps": 5,
        "gae_lambda": 1.0,
        "normalize_advantage": False,
        "use_rms_prop": True,
    },
    "ppo": {**_JOINT_LOSS, "learning_rate": 3e-4, "batch_size": 64, "n_epochs": 10, "clip_range": 0.2},
    "trpo": {
        **_ON_POLICY,
        "learning_rate": 1e-3,
        "batch_size": 128,
        "cg_max_steps": 15,
        "cg_damping": 0.1,
        "line_search_shrinking_factor": 0.8,
        "line_search_max_iter": 10,
        "n_critic_updates": 10,
        "target_kl": 0.01,
        "sub_sampling_factor": 1,
    },
}
MLP_SIZES = {"ddpg": [400, 300], "td3": [400, 300], "sac": [256, 256], "tqc": [256, 256]}
"""The default `net_arch` of the actor-critics. The other algorithms have [64, 64]."""
CNN_FEATURE_COUNT = 512
