from contextlib import ExitStack

import jax
import numpy as np
from work import measure

from tune.envs.names import resolve_env
from tune.envs.probe import inspect_env
from tune.spec.registry import find_algorithm
from tune.training.core.run_spec import RunSpec
from tune.training.loops.base import start_loop

# What makes our work the same as the peers', wherever an algorithm has such a setting.
TEXTBOOK = {"critic_activation": "relu", "recency": 1, "n_step": 1}


def open_loop(work):
    algorithm, env, rollout = (
        find_algorithm(work.algorithm),
        resolve_env(work.env),
        work.n_envs * work.rollout_steps,
    )
    shared = "n_envs", "rollout_steps", "batch_size", "hidden", "buffer_size", "learning_starts"
    values = TEXTBOOK | {name: getattr(work, name) for name in shared}
    values |= {
        "epochs": work.updates,
        "value_steps": work.updates * rollout // work.batch_size,
        "double": "rejax" in work.peers,  # It always works out the double target; the others never do.
        "cg_iterations": 15,
        "updates_per_step": work.updates / rollout,
        "policy_delay": 2 if work.algorithm == "td3" else 1,
        "normalize_observations": work.on_policy,
    }
    values = {name: value for name, value in values.items() if name in algorithm.config.model_fields}
    run = RunSpec(
        algorithm.recipe, algorithm.build_config(inspect_env(env), values), env, env, steps=10**8, seed=0
    )
    return start_loop(run, ExitStack())


def fill_replay(replay):
    def randomize_column(column):
        return (
            np.float32(np.random.default_rng(0).uniform(-1, 1, column.shape)) if column.ndim > 1 else column
        )

    slots = np.arange(len(replay.steps.reward), dtype=np.int32)
    steps, sums = jax.tree.map(randomize_column, replay.steps), replay.sums._replace(last=slots)
    return jax.device_put(replay._replace(steps=steps, sums=sums, size=np.int32(len(slots))))


def start(work, _):
    loop = open_loop(work)
    if work.full_buffer:
        experience = loop.train_state.experience
        loop.train_state = loop.train_state._replace(
            experience=experience._replace(replay=fill_replay(experience.replay))
        )

    def train(steps):
        loop.advance(loop.step + steps)
        jax.block_until_ready(loop.train_state)

    return train


if __name__ == "__main__":
    measure(start)
