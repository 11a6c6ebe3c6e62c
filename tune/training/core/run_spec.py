"""A run's specification, and its split into static configuration and traced parameters."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import jax
import jax.numpy as jnp
import numpy as np
from jax import Array

from tune.algorithms.agent import Agent, TrainingProgress
from tune.envs.spaces import Spaces
from tune.spec.config import BaseConfig
from tune.spec.datasets import DatasetSpec
from tune.spec.environments import EnvSpec
from tune.spec.parsing.references import load_reference
from tune.spec.schedule import EvaluationSpec

type Recipe = Callable[[Any, Spaces], Agent]


class TracedParams(NamedTuple):
    """Traced hyperparameters, packed into two arrays because each argument adds to the cost of a call."""

    float_values: Array
    int_values: Array
    """The run's steps and seed, then the configuration's `int` fields."""

    def get_progress(self, step: Array) -> TrainingProgress:
        """Returns `step` with the completed fraction of the run."""
        return TrainingProgress(step, jnp.minimum(step / self.int_values[0], 1.0))

    def derive_key(self, stream: int, step: Array | int) -> Array:
        """Returns a random key that depends only on the seed, `stream` and `step`."""
        words = jnp.stack([self.int_values[1], jnp.int32(step)]).astype(jnp.uint32)
        # On a CPU, JAX's default generator is a loop, and costs more than a small network's forward pass.
        return jax.random.fold_in(jax.random.wrap_key_data(words, impl="philox4x32"), stream)


@dataclass(frozen=True)
class StaticConfig:
    """The key of the jit caches: runs with equal values share compiled code. It holds no traced value."""

    recipe: Recipe
    spaces: Spaces
    config_type: type[BaseConfig]
    static_values: tuple[tuple[str, Any], ...]

    @staticmethod
    def from_config(recipe: Recipe, spaces: Spaces, config: BaseConfig) -> StaticConfig:
        """Keeps the fields of `config` that are not traced."""
        static_values = tuple(config.get_static_values().items())
        return StaticConfig(recipe, spaces, type(config), static_values)

    def _get_traced_names(self, type_: type) -> list[str]:
        fields = self.config_type.model_fields
        return [name for name in self.config_type.get_traced_names() if fields[name].annotation is type_]

    def make_traced_params(self, config: BaseConfig, steps: int, seed: int) -> TracedParams:
        """Packs `steps`, `seed` and the traced fields of `config` into device arrays."""
        floats, ints = ([getattr(config, name) for name in self._get_traced_names(t)] for t in (float, int))
        return jax.device_put(TracedParams(np.float32(floats), np.int32([steps, seed, *ints])))  # type: ignore[arg-type]

    def build_config(self, traced_params: TracedParams) -> Any:
        """Rebuilds the configuration, with arrays as the values of its traced fields."""
        values = dict[str, Any](zip(self._get_traced_names(float), traced_params.float_values, strict=True))
        values.update(zip(self._get_traced_names(int), traced_params.int_values[2:], strict=True))
        return self.config_type.model_construct(**values | dict(self.static_values))


@dataclass(frozen=True)
class RunSpec[AnyConfig: BaseConfig]:
    """Everything that a training run depends on."""

    recipe: Recipe | str
    config: AnyConfig
    env: EnvSpec
    eval_env: EnvSpec
    steps: int
    seed: int
    eval_episodes: int | None = None
    env_workers: int = 0
    dataset: DatasetSpec | None = None
    """`None` for online algorithms, and when a saved policy is only evaluated."""
    evaluation: EvaluationSpec = field(default_factory=EvaluationSpec)

    def split_config(self, spaces: Spaces) -> tuple[StaticConfig, TracedParams]:
        """Splits the configuration into its static and traced parts."""
        config = self.config.limit_to_steps(self.steps)
        recipe = load_reference(self.recipe) if isinstance(self.recipe, str) else self.recipe
        static_config = StaticConfig.from_config(recipe, spaces, config)
        return static_config, static_config.make_traced_params(config, self.steps, self.seed)

    def update_envs(self, **changes: Any) -> RunSpec:
        """Returns a copy with `changes` applied to both `env` and `eval_env`."""
        env, eval_env = (spec.model_copy(update=changes) for spec in (self.env, self.eval_env))
        return replace(self, env=env, eval_env=eval_env)

    @property
    def episode_run(self) -> RunSpec:
        """A copy whose `seed` is that of the evaluation episodes."""
        return self if self.evaluation.seed is None else replace(self, seed=self.evaluation.seed)

    def get_episode_counter(self, step: int) -> int:
        """Returns the value that, with the seed of `episode_run`, selects the episodes at `step`."""
        return self.evaluation.get_index(step, self.steps) if self.evaluation.is_indexed else step

    def derive_seeds(self, stream: int, step: int, count: int) -> list[int]:
        """Returns `count` seeds for host environments; the counterpart of `TracedParams.derive_key`."""
        return (np.random.SeedSequence([self.seed, stream, step]).generate_state(count) >> 1).tolist()
