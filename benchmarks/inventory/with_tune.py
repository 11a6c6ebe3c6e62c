"""tune's masked PPO. Prints its steps per CPU second for `speed ENV ROLLOUTS`."""

import sys
from contextlib import ExitStack

import common
import jax

from tune.envs.names import resolve_env
from tune.envs.probe import inspect_env
from tune.spec.registry import find_algorithm
from tune.training.core import runtime
from tune.training.core.run_spec import RunSpec
from tune.training.loops.base import start_loop

VALUES = {
    "n_envs": common.N_ENVS,
    "rollout_steps": common.ROLLOUT_STEPS,
    "batch_size": common.BATCH_SIZE,
    "epochs": common.EPOCHS,
    "hidden": common.HIDDEN,
    "target_kl": 0,
}


def measure_speed(reference, rollout_count):
    algorithm, env = find_algorithm("ppo"), resolve_env(reference)
    info = inspect_env(env)
    env = env.model_copy(update={"has_action_mask": info.has_action_mask})
    with runtime.use_settings(), ExitStack() as cleanup:
        run = RunSpec(algorithm.recipe, algorithm.build_config(info, VALUES), env, env, steps=10**8, seed=0)
        loop = start_loop(run, cleanup)

        def train(steps):
            loop.advance(loop.step + steps)
            jax.block_until_ready(loop.train_state)

        return common.measure_speed(train, rollout_count)


if __name__ == "__main__":
    print(measure_speed(sys.argv[2], int(sys.argv[3])))
