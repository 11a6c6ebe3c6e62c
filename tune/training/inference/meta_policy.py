"""A saved meta-learner, which adapts to one task before it acts."""

import os
from copy import copy
from functools import partial
from typing import Any, Self

import gymnasium
import jax
import numpy as np
from numpy.typing import ArrayLike

from tune.algorithms.agent import Params
from tune.algorithms.meta.regression import Examples
from tune.envs.compiled.adapter import TaskEnv
from tune.errors import InputError
from tune.spec.configs.meta import MAMLConfig
from tune.training.checkpoints.file_format import CheckpointFile
from tune.training.core import runtime
from tune.training.inference.policy import LoadedPolicy, read_policy_file
from tune.training.learners.base import make_learner
from tune.training.learners.meta_sampling import adapt_to_task


class AdaptablePolicy(LoadedPolicy):
    """A meta-learned initialization that can adapt to a task. `load_adaptable` creates it.

    Calling it acts with the unadapted parameters. Adaptation returns a new policy and does not modify this
    one.

    Example:
        >>> import numpy as np, tune
        >>> initial = tune.load_adaptable("sine.safetensors")
        >>> adapted = initial.adapted_to_points([-1.0, 0.0, 1.0], [-2.5, 0.0, 2.5])
        >>> before, after = initial(np.array([0.5])), adapted(np.array([0.5]))
    """

    @runtime.use_settings()
    def __init__(self, file: CheckpointFile) -> None:
        super().__init__(file)
        if not isinstance(self._run.config, MAMLConfig):
            raise InputError(f"{file.path} was trained by {file.header.algorithm}, which does not adapt.")
        learner = make_learner(*self._run.split_config(self._space_adapter.spaces))
        self._adapt_to_task = jax.jit(partial(adapt_to_task, learner), static_argnums=0)
        adapt, key = learner.agent.adapt_to_task, jax.random.key(0)
        self._adapt_to_points = jax.jit(lambda params, points: adapt(params, lambda _: points, key).adapted)

    @runtime.use_settings()
    def adapted_to_points(self, inputs: ArrayLike, targets: ArrayLike) -> Self:
        """Takes the inner gradient steps on points of a regression task.

        Args:
            inputs: One input per point, for any positive number of points.
            targets: One target per point.

        Returns:
            A new policy with the adapted parameters.

        Raises:
            InputError: The policy was not trained on regression, the shapes do not match, or a value is
                not finite.

        Example:
            >>> import numpy as np, tune
            >>> x = np.linspace(-4.5, 4.5, 10)
            >>> adapted = tune.load_adaptable("sine.safetensors").adapted_to_points(x, 3 * np.sin(x - 1))
        """
        if not self._run.config.is_supervised:
            raise InputError("This policy learns from rewards, not from points. Use `adapted_to_env`.")
        spaces = self._space_adapter.spaces
        (field,) = spaces.fields
        x, y = np.asarray(inputs, np.float32), np.asarray(targets, np.float32)
        count = len(x) if x.ndim else 0
        if not count or (x.size, y.size) != (count * np.prod(field.shape), count * spaces.action_size):
            raise InputError(
                f"Give one input and one target for each point, got shapes {x.shape} and {y.shape}."
            )
        if not (np.isfinite(x).all() and np.isfinite(y).all()):
            raise InputError("`inputs` and `targets` must be finite, got a NaN or an infinity.")
        points = Examples({field.name: x.reshape(count, *field.shape)}, y.reshape(count, -1))  # type: ignore[arg-type, dict-item]
        return self._with_params(self._adapt_to_points(self._policy.params, points))

    @runtime.use_settings()
    def adapted_to_env(self, env: gymnasium.Env, seed: int = 0) -> Self:
        """Takes the inner gradient steps on the task that the last `env.reset` sampled.

        Args:
            env: An environment of the task family that the policy was trained on. Its state is unchanged.
            seed: The seed of the adaptation episodes or points.

        Returns:
            A new policy with the adapted parameters.

        Raises:
            InputError: `env` is not a matching task family, or has not been reset.

        Example:
            >>> import gymnasium, tune
            >>> initial = tune.load_adaptable("navigation.safetensors")
            >>> env = gymnasium.make("tune/Navigation2D-v0", goal=[0.3, -0.2])
            >>> observation, _ = env.reset(seed=0)
            >>> action = initial.adapted_to_env(env)(observation)
        """
        base: Any = env.unwrapped
        spaces = self._space_adapter.spaces
        if not (isinstance(base, TaskEnv) and base.task.restart and base.task.spaces == spaces):
            raise InputError(f"{env} is not a family of tasks like {self.header.env.id}.")
        if not hasattr(base, "state"):
            raise InputError("`env` has no task yet. Call `env.reset` first, which samples one.")
        family = base.task._replace(horizon=self.header.env.time_limit or base.task.horizon)
        result = self._adapt_to_task(family, self._policy.params, base.state, jax.random.key(seed))
        return self._with_params(result.adapted)

    def _with_params(self, params: Params) -> Self:
        adapted = copy(self)
        adapted._policy = self._policy._replace(params=params)
        return adapted


def load_adaptable(path: str | os.PathLike[str], feature_extractor: str | None = None) -> AdaptablePolicy:
    """Loads a policy that maml trained, like `load_policy`, with methods to adapt it to a task.

    Args:
        path: A policy or checkpoint file of maml.
        feature_extractor: As for `load_policy`.

    Returns:
        The meta-learned initialization.

    Raises:
        InputError: `path` is missing or corrupt, or another algorithm trained the policy.

    Example:
        >>> import numpy as np, tune
        >>> initial = tune.load_adaptable("sine.safetensors")
        >>> x = np.linspace(-4.5, 4.5, 10)
        >>> prediction = initial.adapted_to_points(x, 3 * np.sin(x - 1))(np.array([0.5]))
    """
    return AdaptablePolicy(read_policy_file(path, feature_extractor))
