"""A saved policy as a function from an observation to an action."""

import os
from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array
from numpy.typing import ArrayLike

from tune.envs.masks import MASK_KEY, MaskLayout
from tune.envs.spaces import MASK_FIELD
from tune.errors import InputError
from tune.spec.algorithm import Algorithm
from tune.spec.parsing.references import expand_user_path
from tune.spec.registry import ALGORITHMS, find_algorithm
from tune.spec.security.trust import resolve_policy_extractor
from tune.training.checkpoints.file_format import CheckpointFile
from tune.training.checkpoints.manager import read_policy
from tune.training.core import runtime
from tune.training.core.run_spec import RunSpec, TracedParams
from tune.training.inference.inputs import to_agent_batch, to_mask_batch, trace_agent_batch, trace_mask_batch
from tune.training.learners.base import make_learner
from tune.training.learners.jitted import JittedFunctions


def restore_run_spec(file: CheckpointFile, algorithm: Algorithm | str | None) -> RunSpec:
    """Returns the run that trained the policy in `file`, with a minimal replay buffer."""
    header = file.header
    if algorithm is None and not (header.built_in and header.algorithm in ALGORITHMS):
        raise InputError(
            f"{file.path} was trained by '{header.algorithm}', which is not built in. "
            "Pass it as `algorithm` or --algorithm: loading a policy never imports code by itself."
        )
    if not isinstance(algorithm, Algorithm):
        algorithm = find_algorithm(algorithm or header.algorithm)
    config = header.parse_config(algorithm.config).limit_to_steps(1)
    settings = header.env, header.eval_env, header.steps, header.seed, header.eval_episodes
    return RunSpec(algorithm.recipe, config, *settings, evaluation=header.evaluation)


class LoadedPolicy:
    """A trained policy, as a function from observations to actions. `load_policy` creates it.

    Attributes:
        header: How the policy was trained: the algorithm, configuration, environment, seed and curve.
        observation_space: The environment's observation space, without the bounds of its vectors.
        action_space: The environment's action space.
        needs_action_mask: Whether the policy's environment provides action masks.
        mask_size: The number of flags in a flat action mask.
        state_size: The number of floats in the recurrent state.

    Example:
        >>> import gymnasium, tune
        >>> policy = tune.load_policy("cartpole.safetensors")
        >>> observation, _ = gymnasium.make(policy.header.env.id).reset(seed=0)
        >>> policy.reset()
        >>> action = policy(observation)
    """

    @runtime.use_settings()
    def __init__(self, file: CheckpointFile, algorithm: Algorithm | str | None = None) -> None:
        self.header, self._space_adapter = file.header, file.header.make_space_adapter()
        self._run, adapter = restore_run_spec(file, algorithm), self._space_adapter
        self.observation_space, self.action_space = adapter.observation_space, adapter.action_space
        self._mask_layout = MaskLayout(adapter.action_space)
        self.needs_action_mask, self.mask_size = (
            bool(self.header.eval_env.has_action_mask),
            self._mask_layout.size,
        )
        self._static_config, self._traced_params = self._run.split_config(adapter.spaces)
        self._jitted_functions = JittedFunctions(self._static_config)

        def init_states(traced_params: TracedParams) -> Any:
            learner = make_learner(self._static_config, traced_params)
            self._can_sample = hasattr(learner.agent, "explore")
            return learner.init(), learner.init_recurrent_state(1)

        train_state, recurrent_state = jax.eval_shape(init_states, self._traced_params)
        self._policy = jax.device_put(read_policy(file, train_state))
        self.state_size: int = recurrent_state.shape[1]
        self.reset()
        self.seed()

    def reset(self, done: ArrayLike | None = None) -> None:
        """Clears the recurrent state of a GRU or a planner. Call it at the start of each episode.

        Args:
            done: One flag for each row of the last batch, to clear only the rows where it is true.

        Raises:
            InputError: `done` does not have one flag for each row.
        """
        if done is None or not self.state_size:
            self._recurrent_state = np.zeros((1, self.state_size), np.float32)
        elif np.shape(done) == self._recurrent_state.shape[:1]:
            self._recurrent_state = np.where(np.asarray(done)[:, None], np.float32(0), self._recurrent_state)
        elif self._recurrent_state.any():
            raise InputError(f"`done` must have {len(self._recurrent_state)} flags, got {done!r:.200}.")

    def seed(self, seed: int | None = None) -> None:
        """Seeds the actions of `deterministic=False`. Without a seed, they differ in each process."""
        self._rng = np.random.default_rng(seed)

    def __call__(self, observation: Any, action_mask: Any = None, deterministic: bool = True) -> Any:
        """Selects an action, and advances the recurrent state.

        Args:
            observation: One observation, as the environment's `reset` or `step` returns it. Or a batch, as a
                Gymnasium vector environment returns it: each array has a leading axis.
            action_mask: The valid actions, with a row for each observation of a batch. A policy that was
                trained with masks requires it, unless `observation` has the key `action_mask`.
            deterministic: If false, samples from the policy's distribution. An algorithm that has none,
                such as DQN or TD3, explores as at the end of its training.

        Returns:
            An action to pass to the environment's `step`, or a batch of them for a vector environment.

        Raises:
            InputError: `observation` does not fit the observation space, or the action mask is missing,
                malformed or has no valid action.
        """
        actions, is_batch = self._select_actions(observation, action_mask, deterministic)
        adapter = self._space_adapter.actions
        return adapter.to_env_batch(actions) if is_batch else adapter.to_env_actions(actions)[0]

    def compute_agent_action(self, observation: Any, action_mask: Any = None) -> np.ndarray:
        """Like calling the policy, but returns a batch that is not scaled to the action space."""
        return self._select_actions(observation, action_mask, True)[0]

    def compute_actions(self, observation: Any, action_mask: Any, state: Any) -> tuple[Any, Array]:
        """The deterministic policy as a pure function of batches, which JAX can trace. It validates nothing.

        Args:
            observation: A batch of raw observations, nested like `observation_space`.
            action_mask: None, or [row, `mask_size`] flags that are nonzero for valid actions.
            state: The recurrent state, [row, `state_size`], which is zero at the start of an episode.

        Returns:
            The actions in the environment's units, nested like `action_space`, and the next state.
        """
        batch = trace_agent_batch(self._space_adapter, observation)
        if (mask := self._find_mask(observation, action_mask)) is not None:
            batch[MASK_FIELD] = trace_mask_batch(self._mask_layout, mask)
        learner = make_learner(self._static_config, self._traced_params)
        actions, next_state = learner.exploit(self._policy, state, batch)
        return self._space_adapter.actions.to_env_batch(actions, jnp), next_state

    def _find_mask(self, observation: Any, action_mask: Any) -> Any:
        if action_mask is not None or not self.needs_action_mask:
            return action_mask
        rows = observation if isinstance(observation, list) else [observation]
        if not all(isinstance(row, Mapping) and MASK_KEY in row for row in rows):
            raise InputError(
                "The policy was trained with action masks, so `action_mask` is required. "
                "Pass `env.action_masks()` or `info['action_mask']`."
            )
        return [row[MASK_KEY] for row in rows] if rows is observation else observation[MASK_KEY]

    @runtime.use_settings()
    def _select_actions(
        self, observation: Any, action_mask: Any, deterministic: bool
    ) -> tuple[np.ndarray, bool]:
        """Returns the agent's actions, and whether `observation` is a batch."""
        batch, is_batch = to_agent_batch(self._space_adapter, observation)
        row_count = len(next(iter(batch.values())))
        if (mask := self._find_mask(observation, action_mask)) is not None:
            batch[MASK_FIELD] = to_mask_batch(self._mask_layout, mask, row_count if is_batch else None)
        arguments = self._traced_params, self._policy, self._resize_state(row_count), batch
        if deterministic:
            actions, state = self._jitted_functions.exploit(*arguments)
        elif self._can_sample:
            actions, state = self._jitted_functions.sample(
                *arguments, *self._rng.integers(2**31, size=2).tolist()
            )
        else:
            raise InputError(f"A policy of {self.header.algorithm} does not support deterministic=False.")
        self._recurrent_state = np.asarray(state)
        return np.asarray(actions), is_batch

    def _resize_state(self, row_count: int) -> np.ndarray:
        state = self._recurrent_state
        if len(state) == row_count:
            return state
        if state.any():
            raise InputError(
                f"The recurrent state has {len(state)} rows, but `observation` has {row_count}. "
                "Call `reset()` before changing the batch size."
            )
        return np.zeros((row_count, self.state_size), np.float32)


def read_policy_file(path: str | os.PathLike[str], feature_extractor: str | None) -> CheckpointFile:
    """Returns the file at `path`, with the trusted absolute reference of its feature extractor, if any."""
    file = CheckpointFile.read(expand_user_path(path))
    config = resolve_policy_extractor(file.header.config, file.path, feature_extractor)
    return replace(file, header=file.header.model_copy(update={"config": config}))


def load_policy(
    path: str | os.PathLike[str],
    algorithm: Algorithm | str | None = None,
    feature_extractor: str | None = None,
) -> LoadedPolicy:
    """Loads a saved policy. It runs no code from the file and creates no environment.

    Args:
        path: A policy or checkpoint file that tune wrote.
        algorithm: The algorithm that trained the policy, or a reference such as "mine.py:ALGORITHM".
            Required only if it is not built in.
        feature_extractor: The policy's own Haiku module, such as "features.py:Encoder". Required only if it
            has one whose file you have not named on this machine.

    Returns:
        The policy, which maps an observation, or a batch of them, to an action.

    Raises:
        InputError: `path` is missing, corrupt or in a newer format, or `algorithm` is required but None.

    Example:
        >>> import gymnasium, tune
        >>> policy = tune.load_policy("cartpole.safetensors")
        >>> env = gymnasium.make("CartPole-v1")
        >>> observation, _ = env.reset(seed=0)
        >>> observation, reward, terminated, truncated, _ = env.step(policy(observation))
    """
    return LoadedPolicy(read_policy_file(path, feature_extractor), algorithm)
