"""Saved policies and checkpoints."""

import json
import pickle
from itertools import islice
from pathlib import Path
from typing import Annotated, NamedTuple

import gymnasium
import jax
import numpy as np
import optax
import pytest
import safetensors.numpy

import tune
from tests.utils.contract import resolve_probe_env, tiny
from tests.utils.formats import FORMAT_1_DIRECTORY
from tests.utils.probe_envs import ACTION_SPACES, OBSERVATION_SPACES
from tune.data.rollout import Rollout
from tune.envs.compiled.lookup import find_jax_env
from tune.envs.factory import make_env
from tune.envs.names import resolve_env
from tune.envs.probe import inspect_env
from tune.envs.space_codec import decode_space, encode_space
from tune.envs.spaces import SpaceAdapter
from tune.spec.added_fields import AddedWith, complete_stored_config
from tune.spec.config import BaseConfig
from tune.spec.datasets import DatasetSpec
from tune.spec.registry import ALGORITHMS
from tune.spec.save_options import SaveOptions
from tune.spec.stored_keys import declare_stored_keys, has_stored_keys
from tune.training.checkpoints.file_format import CheckpointFile, flatten_tree
from tune.training.checkpoints.header import read_header
from tune.training.checkpoints.manager import inherit_image_scaling
from tune.training.core.env_state import reset_envs
from tune.training.core.run_spec import RunSpec
from tune.training.inference import evaluation
from tune.training.inference.inputs import to_agent_batch
from tune.training.inference.policy import restore_run_spec
from tune.training.learners.base import Stream, make_learner
from tune.training.run import train

pytestmark = pytest.mark.xdist_group("saving")
HOST_ENV = resolve_probe_env("AnySpaces", actions="Box")


def start_training(name, env, steps=400, seed=0, values=None, **save_options):
    config = ALGORITHMS[name].build_config(inspect_env(env), tiny(name) | (values or {}))
    return train(ALGORITHMS[name], config, env, steps, seed, save_options=SaveOptions(**save_options))


def save_policy(path, *arguments, **options):
    def write_policy():
        path.write_bytes((yield from start_training(*arguments, policy=True, **options)))

    return list(write_policy())


@pytest.mark.parametrize(
    ("name", "env", "values"),
    [
        ("ddpg", HOST_ENV, {}),
        (
            "ppo",
            resolve_probe_env("AnySpaces", actions="MultiDiscrete", observations="Dict"),
            {"gru_size": 4},
        ),
    ],
)
def test_loaded_policy_reproduces_evaluation(tmp_path, name, env, values):
    *_, (_, score, _) = save_policy(tmp_path / "policy", name, env, values=values)
    file = CheckpointFile.read(tmp_path / "policy")
    episodes = evaluation.evaluate_policy(file, restore_run_spec(file, None))
    assert episodes.mean_return == score

    policy, env = tune.load_policy(tmp_path / "policy"), make_env(env)
    seeds = np.random.SeedSequence([0, Stream.EVALUATE, file.header.step]).generate_state(2) >> 1
    for seed, expected in zip(seeds.tolist(), episodes.returns, strict=True):
        (observation, _), total, done = env.reset(seed=seed), 0.0, False
        policy.reset()
        while not done:
            observation, reward, *done_flags, _ = env.step(policy(observation))
            total, done = total + reward, any(done_flags)
        assert total == pytest.approx(expected, abs=1e-4)


def test_load_policy_runs_no_code(tmp_path):
    save_policy(tmp_path / "policy", "ddpg", HOST_ENV)
    file, script = CheckpointFile.read(tmp_path / "policy"), tmp_path / "untrusted.py"
    script.write_text("raise SystemExit('this ran')")

    def rewrite_header(**changes):
        header = file.header.model_dump() | changes
        safetensors.numpy.save_file(file.arrays, tmp_path / "other", {"tune": json.dumps(header)})
        return tmp_path / "other"

    policy = tune.load_policy(rewrite_header(env={"id": f"{script}:Env"}, eval_env={"id": f"{script}:Env"}))
    assert ACTION_SPACES["Box"]().contains(policy(np.zeros((2, 3))))
    with pytest.raises(tune.InputError, match="must have the shape"):
        policy(np.zeros((5, 3, 3)))
    with pytest.raises(tune.InputError, match="not built in"):
        tune.load_policy(rewrite_header(algorithm=f"{script}:ALGORITHM"))
    with pytest.raises(tune.InputError, match="newer version"):
        tune.load_policy(rewrite_header(format=99))


@pytest.mark.parametrize("content", [b"", pickle.dumps({"a": 1}), safetensors.numpy.save({"a": np.zeros(1)})])
def test_invalid_file_rejected(tmp_path, content):
    (path := tmp_path / "file").write_bytes(content)
    for read_file in (tune.load_policy, lambda path: list(start_training("ddpg", HOST_ENV, checkpoint=path))):
        with pytest.raises(tune.InputError, match="not a policy or checkpoint"):
            read_file(path)
    assert path.read_bytes() == content


@pytest.mark.parametrize("observations", OBSERVATION_SPACES)
@pytest.mark.parametrize("actions", [*ACTION_SPACES.values(), lambda: gymnasium.spaces.Box(-np.inf, 2, (2,))])
def test_space_json_round_trip(actions, observations):
    actions, observations = actions(), OBSERVATION_SPACES[observations]()
    text = json.dumps([encode_space(observations, bounds=False), encode_space(actions, bounds=True)])
    encoded_observations, encoded_actions = json.loads(text)
    assert decode_space(encoded_actions) == actions
    decoded = decode_space(encoded_observations)
    assert SpaceAdapter(decoded, actions).spaces == SpaceAdapter(observations, actions).spaces


def test_frames_distinguished_from_batch():
    frames = gymnasium.spaces.Box(0, 255, (4, 8, 8), np.uint8)
    space_adapter = SpaceAdapter(frames, gymnasium.spaces.Discrete(2))
    assert to_agent_batch(space_adapter, frames.sample())[0]["observation"].shape == (1, 8, 8, 4)
    with pytest.raises(tune.InputError, match="must have the shape"):
        to_agent_batch(space_adapter, frames.sample().T)


def test_compiled_loop_resume(tmp_path):
    env, path = resolve_env("CartPole"), tmp_path / "checkpoint"
    expected = list(start_training("dqn", env, values={"replay": "prioritized"}))
    assert (
        list(islice(start_training("dqn", env, values={"replay": "prioritized"}, checkpoint=path), 4))
        == expected[:4]
    )
    assert len(CheckpointFile.read(path).header.curve) == 4
    assert list(start_training("dqn", env, values={"replay": "prioritized"}, checkpoint=path)) == expected


def test_host_loop_resume(tmp_path):
    path, env = tmp_path / "checkpoint", resolve_probe_env("ConstantRewardEnv", length=50)
    expected = list(start_training("ddpg", env))
    assert list(islice(start_training("ddpg", env, checkpoint=path), 3)) == expected[:3]
    resumed = list(start_training("ddpg", env, checkpoint=path))
    assert resumed[:3] == expected[:3] and len(resumed) == 10
    # Saved after 32 steps in each environment, with the next rollout of 16. The next episode lasts 50 steps.
    done = CheckpointFile.read(path).arrays["loop/0/experience/replay/steps/ended"].reshape(-1, 4)
    assert np.flatnonzero(done.all(1)).tolist() == np.flatnonzero(done.any(1)).tolist() == [47, 97]
    with pytest.raises(tune.InputError, match=r"another run: it has tau=0\.03, not 0\.5"):
        list(start_training("ddpg", env, values={"tau": 0.5}, checkpoint=path))


def test_start_from_policy(tmp_path):
    save_policy(tmp_path / "first", "ddpg", HOST_ENV)
    no_updates = {"learning_starts": 10_000}
    save_policy(
        tmp_path / "second", "ddpg", HOST_ENV, seed=1, values=no_updates, start_from=tmp_path / "first"
    )
    first, second = (CheckpointFile.read(tmp_path / name).arrays for name in ("first", "second"))
    networks = [name for name in first if not name.startswith("normalizer")]
    assert {name.split("/")[0] for name in networks} == {
        "policy",
        "critics",
        "target_policy",
        "target_critics",
    }
    assert all(np.array_equal(first[name], second[name]) for name in networks)
    assert second["normalizer/observation/seen"] == 2 * first["normalizer/observation/seen"]
    with pytest.raises(tune.InputError, match="does not fit this run's networks"):
        list(
            start_training(
                "ddpg", resolve_probe_env("ConstantRewardEnv", length=50), start_from=tmp_path / "first"
            )
        )


def find_undeclared_classes(tree):
    """Returns the names of tune's container classes in `tree` that declare no stored keys."""
    undeclared = set()

    def visit_node(node):
        if type(node).__module__.startswith("tune.") and not has_stored_keys(node):
            undeclared.add(f"{type(node).__module__}.{type(node).__name__}")
        return False

    jax.tree.leaves(tree, is_leaf=visit_node)
    return undeclared


STATE_VARIANTS = [
    *((name, {}) for name in ALGORITHMS),
    ("dqn", {"replay": "prioritized"}),
    ("her", {"core": "sac", "subgoals": 1}),
    ("cql", {"coefficient": "lagrange"}),
    ("msg", {"best_of": 2}),
    ("maml", {"outer": "trpo"}),
]


@pytest.mark.parametrize(("name", "values"), STATE_VARIANTS)
def test_training_state_declares_stored_keys(name, values):
    algorithm = ALGORITHMS[name]
    env = resolve_env({"her": "Detour", "dqn": "CartPole", "pqn": "CartPole"}.get(name, "Navigation2D"))
    config = algorithm.build_config(inspect_env(env), tiny(name) | values)
    with make_env(env) as instance:
        spaces = SpaceAdapter(instance.observation_space, instance.action_space).spaces
    static_config, traced_params = RunSpec(algorithm.recipe, config, env, env, 100, 0).split_config(spaces)
    state = jax.eval_shape(
        lambda traced_params: make_learner(static_config, traced_params).init(), traced_params
    )
    assert find_undeclared_classes(state) == set()


@pytest.mark.parametrize(
    "name", ["Pendulum", "CartPole", "Acrobot", "MountainCar", "Recall", "Catch", "Navigation2D"]
)
def test_environment_state_declares_stored_keys(name):
    task = find_jax_env(resolve_env(name))
    state = jax.eval_shape(lambda: reset_envs(task, jax.random.key(0), np.zeros((2, 0))))
    assert find_undeclared_classes((state, Rollout(*Rollout._fields))) == set()


def test_undeclared_class_detected():
    undeclared_type = type(
        "Undeclared", (NamedTuple("Undeclared", [("value", int)]),), {"__module__": "tune.new"}
    )
    assert find_undeclared_classes({"state": [undeclared_type(1)]}) == {"tune.new.Undeclared"}


def test_stored_tensor_names():
    @declare_stored_keys("seen", "moments")
    class Renamed(NamedTuple):
        sample_count: int
        optimizer_state: tuple

    class UserState(NamedTuple):
        policy: Renamed

    tree = {"root": UserState(Renamed(1, (optax.ScaleByAdamState(2, {"w": 3}, None),)))}
    arrays = flatten_tree(tree)
    assert arrays == {
        "root/policy/seen": 1,
        "root/policy/moments/0/count": 2,
        "root/policy/moments/0/mu/w": 3,
    }
    template = jax.tree.map(np.zeros_like, tree)
    assert CheckpointFile(Path("file"), None, dict(reversed(arrays.items()))).restore_tree(template) == tree
    for keys in (["seen"], ["seen", "seen"]):
        with pytest.raises(TypeError, match="one distinct key for each"):
            declare_stored_keys(*keys)(Renamed)


def test_header_keys():
    header = read_header(FORMAT_1_DIRECTORY / "project/policies/ddpg.safetensors")
    record = header.model_copy(update={"dataset": DatasetSpec("mine/data-v0")}).to_record()
    assert record["format"] == 2
    assert record.keys() == {
        *("format", "algorithm", "built_in", "config", "env", "eval_env", "eval_episodes", "steps", "seed"),
        *("observation_space", "action_space", "dataset", "step", "curve", "evaluation"),
    }
    assert record["env"].keys() == {"id", "kwargs", "wrappers", "isolated", "scale_images", "has_action_mask"}
    assert record["dataset"].keys() == {"name", "digest", "steps", "episodes", "mean_return"}


@pytest.mark.parametrize("option", ["checkpoint", "start_from"])
def test_format_1_image_scaling(option):
    path, env = FORMAT_1_DIRECTORY / "project/policies/a2c_images.safetensors", resolve_env("Catch")
    assert not read_header(path).eval_env.scale_images
    run = RunSpec("recipe", BaseConfig(), env, env, 100, 0)
    assert inherit_image_scaling(run, SaveOptions(checkpoint=Path("absent"))).env.scale_images
    inherited = inherit_image_scaling(run, SaveOptions(**{option: path}))
    assert not inherited.env.scale_images and not inherited.eval_env.scale_images


def test_stored_config_legacy_values():
    class Parent(BaseConfig):
        decay: Annotated[float, AddedWith(legacy_value=0.0)] = 0.1
        unmarked: int = 3

    class Child(Parent):
        decay: float = 0.2

    for config_type in (Parent, Child):
        assert config_type.parse(complete_stored_config(config_type, {})).model_dump() == {
            "decay": 0.0,
            "unmarked": 3,
        }
        assert complete_stored_config(config_type, {"decay": 0.7}) == {"decay": 0.7}
