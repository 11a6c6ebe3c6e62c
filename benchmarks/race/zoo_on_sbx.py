"""Makes RL Zoo train with SBX. This runs in the peer's Python."""

from typing import Any

import jax
import sbx
import torch
from rl_zoo3 import ALGOS

PACKAGES = ("rl-zoo3", "sbx-rl", "stable-baselines3")
ACTIVATIONS = {torch.nn.Tanh: jax.nn.tanh, torch.nn.ReLU: jax.nn.relu}


def ppo(**options: Any) -> sbx.PPO:
    """The Zoo's space names PyTorch's activations, which SBX cannot call."""
    if network := options.get("policy_kwargs"):
        options["policy_kwargs"] = network | {"activation_fn": ACTIVATIONS[network["activation_fn"]]}
    return sbx.PPO(**options)


def register() -> None:
    # As tune does for itself: on one thread, handing each call to another only costs time.
    jax.config.update("jax_cpu_enable_async_dispatch", False)
    ALGOS.update(ddpg=sbx.DDPG, ppo=ppo)
