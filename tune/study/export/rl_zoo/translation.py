"""The state of one configuration's translation."""

from typing import Any

from tune.spec.environments import EnvInfo, EnvSpec

type Settings = dict[str, Any]


class Translation:
    """Tracks which hyperparameters have been translated, so that the header can list all others."""

    def __init__(self, algorithm: str, values: Settings, env: EnvSpec, info: EnvInfo) -> None:
        self.algorithm, self.values, self.env, self.info = algorithm, values, env, info
        self.remaining = dict(values)
        self.notes: list[str] = []
        self.settings: Settings = {}
        self.policy_kwargs: Settings = {}
        """The Zoo evaluates these as Python: numbers and this package's constants only."""
        self.wrappers: list[str | Settings] = []

    @property
    def is_on_policy(self) -> bool:
        return "gae_lambda" in self.values

    def pop_value(self, name: str) -> Any:
        """Returns hyperparameter `name` and marks it as translated."""
        return self.remaining.pop(name)

    def discard_values(self, *names: str) -> None:
        """Marks hyperparameters that had no effect on this trial as translated."""
        for name in names:
            self.remaining.pop(name, None)
