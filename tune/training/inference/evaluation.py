"""Evaluation of a saved policy."""

from contextlib import ExitStack

from tune.envs.factory import make_env
from tune.envs.probe import inspect_env
from tune.envs.registry import is_built_in
from tune.envs.spaces import SpaceAdapter
from tune.errors import InputError
from tune.global_random import GlobalRandomState
from tune.spec.environments import EnvInfo, EnvSpec
from tune.training.checkpoints.file_format import CheckpointFile
from tune.training.checkpoints.header import Header
from tune.training.checkpoints.manager import read_policy
from tune.training.core import runtime
from tune.training.core.run_spec import RunSpec
from tune.training.evaluators.results import EpisodeResults
from tune.training.loops.base import start_loop


def inherit_masking(header: Header, env: EnvSpec, info: EnvInfo) -> EnvSpec:
    """Returns `env`, which `info` describes, set to use its action masks unless the policy predates them."""
    has_mask = None if header.env.has_action_mask is None else info.has_action_mask
    if header.eval_env.has_action_mask and not has_mask:
        raise InputError(f"The policy was trained with action masks, but {env.id} provides none.")
    return env.model_copy(update={"has_action_mask": has_mask})


@runtime.use_settings()
def evaluate_policy(file: CheckpointFile, run: RunSpec) -> EpisodeResults:
    """Evaluates the policy in `file`. The original seed and episode count reproduce its last evaluation."""
    # Format 1 does not record `isolated`, and the environment may differ from the training environment.
    isolated = run.env.isolated or (not is_built_in(run.env) and inspect_env(run.env).shares_state)
    run = run.update_envs(scale_images=file.header.env.scale_images, isolated=isolated)
    with make_env(run.env) as env:
        spaces = SpaceAdapter(env.observation_space, env.action_space).spaces
    file.header.check_env_compatibility(run.env, spaces)
    with GlobalRandomState(run.seed).activate(), ExitStack() as cleanup:
        loop = start_loop(run, cleanup)
        return loop.evaluate(read_policy(file, loop.train_state), file.header.evaluation_step)
