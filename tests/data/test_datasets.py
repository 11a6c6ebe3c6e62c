"""Reading, validating and writing Minari datasets."""

import itertools
import json
import subprocess
import sys
from types import SimpleNamespace

import numpy as np
import pytest
from gymnasium import spaces

from tests.utils.contract import resolve_probe_env
from tests.utils.probe_envs import ACTION_SPACES, OBSERVATION_SPACES
from tune.data.datasets import _load_dataset, read_steps
from tune.envs.datasets import reader
from tune.envs.datasets.reader import inspect_dataset
from tune.envs.datasets.writer import RecordedEpisode, write_dataset
from tune.envs.factory import make_env
from tune.envs.spaces import SpaceAdapter
from tune.errors import InputError
from tune.training.inference.collection import run_episode

h5py = pytest.importorskip("h5py")
minari = pytest.importorskip("minari")

OBSERVATIONS, ACTIONS = spaces.Box(-9, 9, (1,)), spaces.Box(2, 6, (1,))
EPISODES = [
    RecordedEpisode(0, [[0], [1], [2]], [[2], [5]], [1, 2], False),
    RecordedEpisode(1, [[7], [8]], [[9]], [4], True),
]


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    _load_dataset.cache_clear()
    return tmp_path


def write_test_dataset(name="walk-v0", episodes=EPISODES, actions=ACTIONS, **options):
    env = SimpleNamespace(observation_space=OBSERVATIONS, action_space=actions, spec=None)
    return write_dataset(name, env, episodes, **options)


def replace_array(root, key, value):
    with h5py.File(root / "walk-v0/data/main_data.hdf5", "a") as file:
        del file[key]
        if value is not None:
            file[key] = value


def update_metadata(root, **changes):
    path = root / "walk-v0/data/metadata.json"
    metadata = json.loads(path.read_text()) | changes
    path.write_text(json.dumps({key: value for key, value in metadata.items() if value is not None}))


def test_read_steps():
    dataset = write_test_dataset()
    assert (dataset.steps, dataset.episodes, dataset.mean_return) == (3, 2, 3.5)
    steps = read_steps(dataset, SpaceAdapter(OBSERVATIONS, ACTIONS))
    assert steps.observation["observation"].tolist() == [[0], [1], [7]]
    assert steps.next_observation["observation"].tolist() == [[1], [2], [8]]
    assert steps.action.tolist() == [[-1], [0.5], [1]]
    assert steps.reward.tolist() == [1, 2, 4]
    assert (steps.terminated.tolist(), steps.done.tolist()) == ([False, False, True], [False, True, True])


def test_unflagged_end_is_truncation(root):
    write_test_dataset()
    replace_array(root, "episode_0/truncations", [False, False])
    steps = read_steps(inspect_dataset("walk-v0"), SpaceAdapter(OBSERVATIONS, ACTIONS))
    assert steps.done[1] and not steps.terminated[1]


@pytest.mark.parametrize(
    ("actions", "observations"), list(zip(ACTION_SPACES, itertools.cycle(OBSERVATION_SPACES)))
)
def test_space_round_trip(actions, observations):
    env = make_env(resolve_probe_env("AnySpaces", actions=actions, observations=observations))
    space_adapter = SpaceAdapter(env.observation_space, env.action_space)
    episode = run_episode(env, lambda _: env.action_space.sample(), seed=1)
    steps = read_steps(write_dataset("any/kind-v0", env, [episode]), space_adapter)
    for action, expected in zip(space_adapter.to_env_actions(steps.action), episode.actions, strict=True):
        np.testing.assert_allclose(
            *(spaces.flatten(env.action_space, a) for a in (action, expected)), atol=1e-5
        )
    for name, read in space_adapter.readers.items():
        np.testing.assert_allclose(
            steps.next_observation[name], list(map(read, episode.observations[1:])), rtol=1e-6
        )
    loaded = minari.load_dataset("any/kind-v0")
    assert loaded.observation_space == env.observation_space and loaded[0].rewards.tolist() == episode.rewards
    assert list(minari.list_local_datasets()) == ["any/kind-v0"]


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_minari_collector_dataset():
    env = minari.DataCollector(make_env(resolve_probe_env("ConstantRewardEnv", length=3)))
    env.reset(seed=0)
    for _ in range(3):
        env.step(np.float32([0.5]))
    env.create_dataset("stock-v0")
    steps = read_steps(inspect_dataset("stock-v0"), SpaceAdapter(env.observation_space, env.action_space))
    assert steps.action.tolist() == [[0.5]] * 3 and steps.done.tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("key", "value", "message"),
    [
        ("episode_1/rewards", [np.nan], "episode 1: It has a NaN or infinite reward"),
        ("episode_1/observations", [[0], [1e300]], "NaN or infinite observation"),
        ("episode_1/actions", [[np.inf]], "NaN or infinite action"),
        ("episode_1/actions", [[1.0, 2.0]], r"actions, of shape \(2,\)"),
        ("episode_1/actions", [[b"left"]], "do not fit"),
        ("episode_0/observations", [[0.0], [1.0]], "one observation more"),
        ("episode_0/terminations", [False], "two flags"),
        ("episode_1", None, "damaged"),
    ],
)
def test_invalid_episode(root, key, value, message):
    write_test_dataset()
    replace_array(root, key, value)
    with pytest.raises(InputError, match=f"The dataset walk-v0: .*{message}"):
        inspect_dataset("walk-v0")


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"total_steps": 0, "total_episodes": 0}, "empty"),
        ({"total_steps": 2}, "does not hold the 2 steps"),
        ({"total_steps": 4}, "does not hold the 4 steps"),
        ({"total_steps": 10**9}, "the limit is 4 GiB"),
        ({"data_format": "pickle"}, "damaged"),
        ({"action_space": "{"}, "damaged"),
    ],
)
def test_invalid_metadata(root, changes, message):
    write_test_dataset()
    update_metadata(root, **changes)
    with pytest.raises(InputError, match=message):
        inspect_dataset("walk-v0")


def test_missing_truncated_or_out_of_range(root):
    with pytest.raises(InputError, match="There is no Minari dataset"):
        inspect_dataset("walk-v0")
    with pytest.raises(InputError, match=r"action that is not in Discrete\(3\)"):
        write_test_dataset(
            episodes=[RecordedEpisode(0, [[0], [1]], [3], [0], True)], actions=spaces.Discrete(3)
        )
    assert list(root.iterdir()) == []
    write_test_dataset()
    file = root / "walk-v0/data/main_data.hdf5"
    file.write_bytes(file.read_bytes()[:3000])
    with pytest.raises(InputError, match="damaged"):
        inspect_dataset("walk-v0")


def test_env_spec_not_imported(root, monkeypatch):
    (root / "named_by_data.py").write_text("raise RuntimeError('imported')")
    monkeypatch.syspath_prepend(root)
    dataset = write_test_dataset()
    env_spec = {"id": "Named-v0", "entry_point": "named_by_data:Env", "additional_wrappers": []}
    update_metadata(root, env_spec=json.dumps(env_spec))
    assert inspect_dataset("walk-v0") == dataset
    update_metadata(root, observation_space=None)
    with pytest.raises(InputError, match="does not state its spaces"):
        inspect_dataset("walk-v0")
    with pytest.raises(RuntimeError, match="imported"):
        minari.load_dataset("walk-v0")


def test_space_mismatch():
    dataset = write_test_dataset()
    read_steps(dataset, SpaceAdapter(spaces.Box(-1, 1, (1,), np.float64), spaces.Box(2, 6, (1,), np.float64)))
    for observations, actions, role in [
        (spaces.Box(-9, 9, (2,)), ACTIONS, "observation"),
        (spaces.Dict(x=OBSERVATIONS), ACTIONS, "observation"),
        (OBSERVATIONS, spaces.Box(-1, 1, (1,)), "action"),
        (OBSERVATIONS, spaces.Discrete(2), "action"),
    ]:
        with pytest.raises(InputError, match=f"Its {role} space is"):
            read_steps(dataset, SpaceAdapter(observations, actions))


def test_cache_and_digest(root, monkeypatch):
    dataset, space_adapter = write_test_dataset(), SpaceAdapter(OBSERVATIONS, ACTIONS)
    replace_array(root, "episode_1/rewards", [5.0])
    with pytest.raises(InputError, match="has changed"):
        read_steps(dataset, space_adapter)
    dataset = inspect_dataset("walk-v0")
    first = read_steps(dataset, space_adapter)
    monkeypatch.delattr(reader, "DatasetReader")
    assert read_steps(dataset, space_adapter) is first


def test_atomic_overwrite(root):
    def generate_interrupted():
        yield EPISODES[0]
        raise KeyboardInterrupt

    first = write_test_dataset()
    with pytest.raises(InputError, match="--overwrite"):
        write_test_dataset(episodes=EPISODES[:1])
    with pytest.raises(KeyboardInterrupt):
        write_test_dataset(episodes=generate_interrupted(), overwrite=True)
    assert inspect_dataset("walk-v0") == first and [path.name for path in root.iterdir()] == ["walk-v0"]
    assert write_test_dataset(episodes=EPISODES[:1], overwrite=True) == inspect_dataset("walk-v0") != first
    (root / "project/data").mkdir(parents=True)
    with pytest.raises(InputError, match="is not a dataset"):
        write_test_dataset(str(root / "project"), overwrite=True)


def test_planning_imports_no_jax():
    write_test_dataset(
        episodes=[RecordedEpisode(0, [[0], [1]], [[0]], [1], True)], actions=spaces.Box(-1, 1, (1,))
    )
    code = "import sys, tune; tune.objective('cql', env=sys.argv[1], dataset='walk-v0')"
    code += "; sys.exit('jax' in sys.modules)"
    subprocess.run([sys.executable, "-c", code, resolve_probe_env("ConstantRewardEnv").id], check=True)
