"""The JSON header of a policy or checkpoint file. Reading it does not import JAX."""

import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from pydantic import BaseModel, ConfigDict, ValidationError
from safetensors import SafetensorError, safe_open

from tune.envs.space_codec import decode_space
from tune.envs.spaces import SpaceAdapter, Spaces
from tune.errors import InputError
from tune.spec.added_fields import complete_stored_config
from tune.spec.config import BaseConfig
from tune.spec.datasets import DatasetSpec
from tune.spec.environments import EnvSpec
from tune.spec.schedule import EvaluationSpec

FORMAT = 2
_METADATA_KEY = "tune"

type Evaluation = tuple[int, float, dict[str, float]]


class _Versioned(BaseModel):
    model_config = ConfigDict(ser_json_inf_nan="constants")

    format: int = FORMAT


class Header(_Versioned):
    """Its JSON keys, including those of `EnvSpec` and `DatasetSpec`, change only with `FORMAT`."""

    algorithm: str
    built_in: bool
    config: dict[str, Any]
    env: EnvSpec
    eval_env: EnvSpec
    eval_episodes: int | None
    evaluation: EvaluationSpec = EvaluationSpec()
    steps: int
    seed: int
    observation_space: dict[str, Any]
    action_space: dict[str, Any]
    dataset: DatasetSpec | None = None
    step: int = 0
    """Training steps completed when the file was written."""
    curve: list[Evaluation] = []
    """The evaluations so far. The last one is of the saved policy."""

    @property
    def evaluation_step(self) -> int:
        """The step with which an evaluator repeats the last evaluation."""
        return self.curve[-1][0] if self.evaluation.is_indexed and self.curve else self.step

    def to_record(self) -> dict[str, Any]:
        """Returns the header as JSON-compatible values."""
        return json.loads(self.model_dump_json())

    def parse_config(self, config_type: type[BaseConfig]) -> BaseConfig:
        """Returns the stored configuration, with legacy values for the fields that were added later."""
        return config_type.parse(complete_stored_config(config_type, self.config))

    def make_space_adapter(self) -> SpaceAdapter:
        """Returns an adapter for the stored observation and action spaces."""
        return SpaceAdapter(decode_space(self.observation_space), decode_space(self.action_space))

    def check_env_compatibility(self, env: EnvSpec, spaces: Spaces) -> None:
        """Raises `InputError` if `spaces`, those of `env`, differ from the policy's."""
        stored = self.make_space_adapter().spaces
        if replace(spaces, is_masked=stored.is_masked) != stored:  # No network depends on the action mask.
            raise InputError(f"{env.id} has other observations or actions than the policy's {self.env.id}.")


def encode_metadata(header_record: dict[str, Any]) -> dict[str, str]:
    """Returns the safetensors metadata that stores `header_record`."""
    return {_METADATA_KEY: json.dumps(header_record, separators=(",", ":"))}


@contextmanager
def open_saved_file(path: Path) -> Iterator[tuple[Header, Any]]:
    """Yields the header, migrated to the current format, and the open safetensors file."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    try:
        with safe_open(path, "numpy") as file:
            text = (file.metadata() or {}).get(_METADATA_KEY, "")
            if _Versioned.model_validate_json(text).format > FORMAT:
                raise InputError(f"{path} was written by a newer version of tune. Upgrade to read it.")
            header = Header.model_validate_json(text)
            yield _migrate_format_1(header) if header.format == 1 else header, file
    except SafetensorError, ValidationError, OSError:
        raise InputError(f"{path} is corrupt, or is not a policy or checkpoint that tune saved.") from None


def read_header(path: Path) -> Header:
    """Reads the header of `path` without loading its arrays."""
    with open_saved_file(path) as (header, _):
        return header


def _migrate_format_1(header: Header) -> Header:
    env, eval_env = (env.model_copy(update={"scale_images": False}) for env in (header.env, header.eval_env))
    return header.model_copy(update={"format": FORMAT, "env": env, "eval_env": eval_env})
