"""Writes a Minari dataset atomically."""

import re
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import gymnasium
import numpy as np
from gymnasium.vector.utils import concatenate, create_empty_array

from tune.envs import extras
from tune.envs.datasets import reader
from tune.envs.datasets.reader import DATA_DIRECTORY, METADATA_FILENAME
from tune.errors import InputError
from tune.spec.datasets import MINARI_ID, DatasetSpec
from tune.spec.security.privacy import withhold_from_dataset_metadata


class RecordedEpisode(NamedTuple):
    """One episode, in the environment's own spaces."""

    seed: int
    observations: list[Any]
    """One more than the number of steps."""
    actions: list[Any]
    rewards: list[float]
    terminated: bool
    """False if the episode was truncated."""


def write_dataset(
    name: str,
    env: gymnasium.Env,
    episodes: Iterable[RecordedEpisode],
    notes: Mapping[str, str] = {},
    overwrite: bool = False,
) -> DatasetSpec:
    """Writes `episodes` as the dataset `name`, one in memory at a time. `notes` is added to the metadata."""
    extras.require_extra("minari", "Recording a dataset")
    import minari
    from minari.dataset.minari_storage import MinariStorage

    directory = reader.get_dataset_directory(name)
    _check_destination(directory, overwrite)
    directory.parent.mkdir(parents=True, exist_ok=True)
    # Minari's listings skip a name that starts with a dot.
    with tempfile.TemporaryDirectory(prefix=".draft-", dir=directory.parent) as staging:
        data = Path(staging, DATA_DIRECTORY)
        storage = MinariStorage.new(data, env.observation_space, env.action_space, jpeg_encoding=False)
        identity = {"dataset_id": _make_minari_id(name), "minari_version": minari.__version__}
        metadata = {**identity, **_serialize_env_spec(env), **notes}
        storage.update_metadata(withhold_from_dataset_metadata(metadata))
        storage.update_episodes(_to_episode_buffer(env, episode) for episode in episodes)
        spec = reader.inspect_dataset(name, data)
        _check_destination(directory, overwrite)
        directory.mkdir(exist_ok=True)
        if overwrite and (directory / DATA_DIRECTORY).exists():
            (directory / DATA_DIRECTORY).rename(Path(staging, "replaced"))
        data.rename(directory / DATA_DIRECTORY)
    return spec


def _check_destination(directory: Path, overwrite: bool) -> None:
    if (directory / DATA_DIRECTORY / METADATA_FILENAME).is_file():
        if not overwrite:
            raise InputError(f"There is a dataset at {directory} already. Name another, or add --overwrite.")
    elif directory.exists() and (not directory.is_dir() or any(directory.iterdir())):
        raise InputError(f"{directory} exists and is not a dataset. Choose another path.")


def _make_minari_id(name: str) -> str:
    if MINARI_ID.fullmatch(name):
        return name
    sanitized = re.sub(r"[^-\w]", "-", Path(name).name)
    return sanitized if MINARI_ID.fullmatch(sanitized) else f"{sanitized}-v0"


def _serialize_env_spec(env: gymnasium.Env) -> dict[str, str]:
    """Returns the metadata for Minari's `recover_environment`, if `env.spec` is serializable."""
    with suppress(TypeError, ValueError):
        return {"env_spec": env.spec.to_json()} if env.spec else {}
    return {}


def _to_episode_buffer(env: gymnasium.Env, episode: RecordedEpisode) -> Any:
    from minari.data_collector import EpisodeBuffer

    is_last = np.arange(len(episode.rewards), 0, -1) == 1
    return EpisodeBuffer(
        seed=episode.seed,
        observations=_stack_samples(env.observation_space, episode.observations),
        actions=_stack_samples(env.action_space, episode.actions),
        rewards=episode.rewards,
        terminations=(is_last & episode.terminated).tolist(),
        truncations=(is_last & (not episode.terminated)).tolist(),
        infos={},
    )


def _stack_samples(space: gymnasium.Space, samples: Sequence[Any]) -> Any:
    output: Any = create_empty_array(space, len(samples))
    return concatenate(space, samples, output)
