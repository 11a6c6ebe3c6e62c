"""The state of one entry's import."""

from typing import Any

from tune.errors import InputError
from tune.spec.environments import EnvInfo, EnvSpec
from tune.spec.registry import ALGORITHMS
from tune.spec.search_space.sweeps.entries import check_number
from tune.study.export.rl_zoo.importing.literals import parse_keyword_arguments
from tune.study.export.rl_zoo.translation import Settings


class EntryImport:
    """Tracks which of an entry's settings have been translated, so that all others can be refused."""

    def __init__(self, algorithm: str, core: str, settings: Settings, env: EnvSpec, info: EnvInfo) -> None:
        self.algorithm, self.core, self.env, self.info = algorithm, core, env, info
        self.fields = ALGORITHMS[core].config.model_fields
        self.settings = dict(settings)
        self.policy_kwargs = self.pop_mapping("policy_kwargs")
        self.values: Settings = {}
        self.differences: list[str] = []
        """Settings whose counterpart in tune is close, but not identical."""
        self.refusals: dict[str, str] = {}
        """The reason for each setting that cannot be translated."""

    @property
    def is_on_policy(self) -> bool:
        return "gae_lambda" in self.fields

    def pop_mapping(self, name: str) -> Settings:
        return parse_keyword_arguments(name, self.settings.pop(name, {}))

    def pop_number(self, name: str, default: float | None = None) -> float:
        return check_number(self.settings.pop(name, default), name)

    def refuse_setting(self, name: str, value: Any, reason: str) -> None:
        self.refusals[name] = f"{name}={value!r}: {reason}"


def check_count(value: Any, name: str) -> int:
    """Returns `value` as an integer, or raises `InputError` unless it is a positive one."""
    if check_number(value, name) < 1 or value % 1:
        raise InputError(f"{name} must be a positive integer, got {value!r}.")
    return int(value)
