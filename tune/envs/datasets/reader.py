"""Reads and validates local Minari datasets."""

import glob
import hashlib
import os
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from gymnasium import Space, spaces

from tune.envs import extras
from tune.envs.factory import make_env
from tune.envs.registry import is_library_reference
from tune.envs.space_codec import encode_space
from tune.envs.spaces import SpaceAdapter, Spaces
from tune.envs.vector.child_process import ChildProcess
from tune.errors import InputError
from tune.heartbeat import pulse
from tune.spec.datasets import DatasetSpec
from tune.spec.environments import EnvSpec
from tune.spec.parsing.files import prefix_errors

MAX_BYTES = 4 * 2**30
"""The maximum size of a dataset's steps in a worker's memory."""
DATA_DIRECTORY = "data"
"""The subdirectory in which Minari keeps a dataset's files."""
METADATA_FILENAME = "metadata.json"


class Episode(NamedTuple):
    """One episode in the agent's representation (see `tune.envs.spaces`)."""

    observations: dict[str, np.ndarray]
    """One row more than the number of steps."""
    action: np.ndarray
    reward: np.ndarray
    terminated: np.ndarray
    done: np.ndarray


def get_dataset_directory(name: str) -> Path:
    """Returns the directory of the dataset with the id or absolute path `name`."""
    # Minari's equivalent creates directories as a side effect.
    return Path(os.environ.get("MINARI_DATASETS_PATH", Path.home() / ".minari" / "datasets"), name)


def check_size(steps: int, shapes: Spaces) -> None:
    """Raises `InputError` if `steps` transitions would exceed `MAX_BYTES`."""
    size = steps * (2 * shapes.observation_bytes + 4 * shapes.action_size + 6)
    if size > MAX_BYTES:
        usage = f"{steps:,} steps would take {size / 2**30:,.1f} GiB in each worker"
        raise InputError(f"{usage}; the limit is {MAX_BYTES >> 30} GiB.")


class DatasetReader:
    """A single pass over a dataset. Create it with `open_dataset`."""

    def __init__(self, directory: Path) -> None:
        self._storage = _open_storage(directory)
        self.space_adapter = SpaceAdapter(self._storage.observation_space, self._storage.action_space)
        self.steps, self._count = self._storage.total_steps, self._storage.total_episodes
        if self.steps <= 0 or self._count <= 0:
            raise InputError(f"{directory} is empty: it has {self.steps} steps in {self._count} episodes.")
        check_size(self.steps, self.space_adapter.spaces)
        self._hash = hashlib.sha256(repr(encode_space(self.space_adapter.action_space, bounds=True)).encode())

    @property
    def digest(self) -> str:
        """The hash of the episodes read so far."""
        return f"sha256-{self._hash.hexdigest()[:16]}"

    def iterate_episodes(self) -> Iterator[Episode]:
        """Yields each nonempty episode, validating it and updating `digest`."""
        remaining = self.steps
        for index, stored in enumerate(self._storage.get_episodes(range(self._count))):
            pulse()
            remaining -= len(stored["rewards"])
            if remaining < 0:
                break
            if len(stored["rewards"]):
                with prefix_errors(f"episode {index}"):
                    episode = _convert_episode(stored, self.space_adapter)
                for column in (*map(episode.observations.get, sorted(episode.observations)), *episode[1:]):
                    self._hash.update(np.ascontiguousarray(column).data)
                yield episode
        if remaining:
            raise InputError(f"The data is damaged: it does not hold the {self.steps:,} steps declared.")

    def check_spaces(self, env: SpaceAdapter, env_name: str) -> None:
        """Raises `InputError` unless the dataset's spaces match those of `env`."""
        for role, bounds in (("observation", False), ("action", True)):
            actual, expected = getattr(self.space_adapter, f"{role}_space"), getattr(env, f"{role}_space")
            if not _are_spaces_compatible(actual, expected, bounds):
                raise InputError(f"Its {role} space is {actual}, but that of {env_name} is {expected}.")
        if set(self.space_adapter.spaces.fields) != set(env.spaces.fields):
            raise InputError(f"The data and {env_name} differ in which observations are uint8 images.")


@contextmanager
def open_dataset(name: str, directory: Path | None = None) -> Iterator[DatasetReader]:
    """Yields a reader, and converts any error inside the block to an `InputError` that names the dataset."""
    extras.require_extra("minari", "--dataset")
    with prefix_errors(f"The dataset {name}"):
        try:
            yield DatasetReader(directory or get_dataset_directory(name))
        except InputError:
            raise
        except ImportError as error:
            raise InputError(f"The data format requires another package: {error}") from error
        except Exception as error:  # Minari and h5py raise errors of every kind, assertions included.
            raise InputError(f"The data is damaged: {type(error).__name__}: {error}") from error


def inspect_dataset(name: str, directory: Path | None = None) -> DatasetSpec:
    """Validates every episode and returns a summary. `directory` overrides the location of `name`."""
    with open_dataset(name, directory) as reader:
        returns = [episode.reward.sum(dtype=np.float64) for episode in reader.iterate_episodes()]
        return DatasetSpec(name, reader.digest, reader.steps, len(returns), float(np.mean(returns)))


def check_dataset_matches_env(name: str, env: EnvSpec) -> None:
    """Raises `InputError` unless the spaces of the dataset `name` match those of `env`."""
    if is_library_reference(env.id):  # Building it initializes JAX.
        with closing(ChildProcess(_probe_spaces, env)) as child:
            env_spaces = child.receive()
    else:
        env_spaces = next(_probe_spaces(env))
    with open_dataset(name) as reader:
        reader.check_spaces(SpaceAdapter(*env_spaces), env.id)


def _probe_spaces(spec: EnvSpec) -> Generator[tuple[Space, Space]]:
    with make_env(spec) as env:
        env_spaces = env.observation_space, env.action_space
    yield env_spaces


def _open_storage(directory: Path) -> Any:
    from minari.dataset.minari_storage import MinariStorage

    candidates = directory / DATA_DIRECTORY, directory
    data = next((path for path in candidates if (path / METADATA_FILENAME).is_file()), None)
    if data is None:
        pattern = f"{glob.escape(directory.name)}-v*"
        versions = sorted(path.name for path in get_dataset_directory("").glob(pattern))
        hint = f" Did you mean the id {versions[-1]}?" if versions else ""
        raise InputError(
            f"There is no Minari dataset at {directory}.{hint} `tune collect` records one, and "
            "`minari download` fetches a published one. "
            "On a cluster, each machine needs it under the same id or path."
        )
    if not {"observation_space", "action_space"} <= MinariStorage.read_raw_metadata(data).keys():
        raise InputError(
            f"{METADATA_FILENAME} does not state its spaces. To infer them, Minari would run code that the "
            "dataset names, which tune does not allow."
        )
    return MinariStorage.read(data)


def _convert_episode(stored: dict[str, Any], space_adapter: SpaceAdapter) -> Episode:
    with np.errstate(over="ignore"):  # Values that overflow are rejected below.
        observations = space_adapter.to_agent_observations(stored["observations"])
        reward = np.asarray(stored["rewards"], np.float32).ravel()
    for role, columns in {"observation": observations.values(), "reward": [reward]}.items():
        if not all(np.isfinite(column).all() for column in columns):
            raise InputError(f"It has a NaN or infinite {role}.")
    action = space_adapter.to_agent_actions(stored["actions"])
    terminated, truncated = (np.asarray(stored[key], bool).ravel() for key in ("terminations", "truncations"))
    lengths = {*map(len, (stored["rewards"], reward, action, terminated, truncated))}
    if len(lengths | {len(array) - 1 for array in observations.values()}) > 1:
        raise InputError("Expected an action, a reward and two flags per step, plus one observation more.")
    done = terminated | truncated
    done[-1] = True  # An episode that ends without either flag counts as truncated.
    return Episode(observations, action, reward, terminated, done)


def _are_spaces_compatible(left: Any, right: Any, bounds: bool) -> bool:
    """Ignores precision, and also bounds unless `bounds` is set: those of observations are often inexact."""
    are_compatible = partial(_are_spaces_compatible, bounds=bounds)
    match left, right:
        case spaces.Dict(), spaces.Dict():
            return set(left) == set(right) and all(are_compatible(left[key], right[key]) for key in left)
        case spaces.Tuple(), spaces.Tuple():
            return len(left) == len(right) and all(map(are_compatible, left, right, strict=True))
        case spaces.Box(), spaces.Box() if bounds:
            return left.shape == right.shape and np.allclose([left.low, left.high], [right.low, right.high])
        case (spaces.Box(), spaces.Box()) | (spaces.MultiBinary(), spaces.MultiBinary()):
            return left.shape == right.shape
    return left == right
