"""What no library can avoid: the simulator's steps, and as many multiplications as the networks need."""

import jax
import numpy as np
from work import PONG, measure

from tune.envs.names import resolve_env
from tune.envs.probe import inspect_env
from tune.envs.vector.sync import SyncVectorEnv
from tune.training.core import runtime

# Passes through the policy and through a critic, for each sample of an update. A gradient counts as three.
PASSES = {
    "ddpg": (4, 6),
    "her": (4, 6),
    "td3": (2.5, 9),
    "sac": (4, 12),
    "dqn": (4, 0),
    "ppo": (3, 3),
}
CNN_PRODUCTS = 20 * 20 * 32 * 256 + 9 * 9 * 64 * 512 + 7 * 7 * 64 * 576 + 3136 * 512
"""One pass through the usual Atari network, which the policy and the critic share."""


def count_products_per_step(work, spaces):
    """Output layers are left out, so the count errs low."""
    policy, critic = PASSES[work.algorithm]
    samples = work.updates * (1 if work.on_policy else work.batch_size / (work.n_envs * work.rollout_steps))
    if work.env == PONG:
        return (1 + samples * policy) * CNN_PRODUCTS
    widths = (sum(int(np.prod(field.shape)) for field in spaces.fields), *work.hidden)
    return (1 + samples * (policy + critic)) * np.dot(widths[:-1], widths[1:])


def start(work, _):
    runtime.configure_jax()
    spec, rng = resolve_env(work.env), np.random.default_rng(0)
    envs, compiled = SyncVectorEnv(spec, work.n_envs), inspect_env(spec).compiled
    spaces, width = envs.spaces, work.hidden[0]
    envs.reset(list(range(work.n_envs)))
    rows, weights = np.ones((work.batch_size, width), np.float32), np.eye(width, dtype=np.float32)
    multiply = runtime.jit_function(lambda x, w, count: jax.lax.fori_loop(0, count, lambda _, x: x @ w, x))
    products = count_products_per_step(work, spaces) / (rows.size * width)

    def train(steps):
        samples = rng.random((0 if compiled else steps // work.n_envs, work.n_envs, spaces.action_size))
        for sample in samples:
            envs.step(
                (sample * spaces.choices if spaces.choices else 2 * sample - 1).astype(spaces.action_dtype)
            )
        multiply(rows, weights, round(steps * products)).block_until_ready()

    return train


measure(start)
