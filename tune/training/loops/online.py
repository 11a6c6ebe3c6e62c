"""Loop selection for online algorithms."""

from contextlib import ExitStack

from tune.envs.compiled.lookup import find_jax_env
from tune.training.core.run_spec import RunSpec
from tune.training.loops.base import Loop
from tune.training.loops.compiled import CompiledLoop
from tune.training.loops.host import HostLoop


def open_loop(run: RunSpec, cleanup: ExitStack) -> Loop:
    """Returns a `CompiledLoop` if both environments are JAX environments, and otherwise a `HostLoop`."""
    env, eval_env = find_jax_env(run.env), find_jax_env(run.eval_env)
    return CompiledLoop(run, env, eval_env) if env and eval_env else HostLoop(run, cleanup)
