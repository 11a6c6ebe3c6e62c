"""The registry entry that describes an algorithm without importing its implementation."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from tune.errors import InputError
from tune.spec.config import BaseConfig
from tune.spec.environments import ActionKind, EnvInfo, EnvKind

# A wheel has the search spaces inside the package, and a checkout has them next to it.
_INSTALLED_SPACES, _CHECKOUT_SPACES = (parent / "search_spaces" for parent in Path(__file__).parents[1:3])
SEARCH_SPACE_DIRECTORY = _INSTALLED_SPACES if _INSTALLED_SPACES.is_dir() else _CHECKOUT_SPACES
type StepUnit = Literal["environment", "gradient"]


@dataclass(frozen=True)
class Algorithm:
    """The registry entry of an algorithm. `tune run file.py:NAME` tunes one that is defined in a file.

    Args:
        name: Name in commands and stored studies.
        summary: One-line description, shown by `tune algos`.
        config: Class that declares the hyperparameters.
        recipe: `recipe(config, spaces)` returns an `Agent`. A `module:name` string is imported lazily.
        space: YAML file of the default search space.
        actions: Supported action space types.
        steps: Default steps per trial, by environment kind.
        kind_defaults: Overrides of the defaults of `config`, by environment kind.
        needs_bounded_actions: Whether every action dimension must have finite bounds.
        trials: Default number of trials per study.
        needs: Interface that the environment must implement: goals, or a task distribution.
        dataset: Whether the algorithm uses `--dataset`.
        supports_action_masks: Whether a recipe of your own applies the action mask in its observations.

    Example:
        AVERAGED = Algorithm(
            name="averaged",
            summary="DDPG with three critics",
            config=AveragedConfig,
            recipe=averaged,
            space=Path("averaged.yaml"),
            actions=("Box",),
            steps={"control": 20_000, "locomotion": 130_000, "pixels": 50_000},
        )
    """

    name: str
    summary: str
    config: type[BaseConfig]
    recipe: str | Callable[..., Any]
    space: Path
    actions: tuple[ActionKind, ...]
    steps: Mapping[EnvKind, int]
    kind_defaults: Mapping[EnvKind, Mapping[str, Any]] = field(default_factory=dict)
    needs_bounded_actions: bool = False
    trials: int = 24
    needs: Literal["goals", "tasks"] | None = None
    dataset: Literal["unused", "optional", "required"] = "unused"
    supports_action_masks: bool = False

    def build_config(self, env: EnvInfo, values: Mapping[str, Any]) -> BaseConfig:
        """Returns the default configuration for `env.kind`, overridden by `values`."""
        return self.config.parse({**self.kind_defaults.get(env.kind, {}), **values})

    def get_default_steps(self, env: EnvInfo) -> int:
        """Returns the steps per trial that apply when `--steps` is not given."""
        return self.steps[env.kind]

    def get_step_unit(self, env: EnvInfo) -> StepUnit:
        """Returns the unit of `--steps`."""
        return "gradient" if self.dataset == "required" or env.measure == "error" else "environment"

    def check_dataset(self, given: bool) -> None:
        """Raises `InputError` if a dataset is given but unused, or required but not given."""
        if given and self.dataset == "unused":
            raise InputError(f"{self.name} does not learn from a dataset, so `dataset` would have no effect.")
        if not given and self.dataset == "required":
            remedy = "name a Minari dataset with --dataset. `tune collect` records one."
            raise InputError(f"{self.name} learns from a dataset: {remedy}")
