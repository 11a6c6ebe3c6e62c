"""Policies, checkpoints and datasets of format 1 give the values that they gave when they were written."""

import gymnasium
import numpy as np
import pytest
import safetensors.numpy

import tune
from tests.utils.formats import (
    COMPUTED_TOLERANCE,
    assert_contains,
    invoke_cli,
    read_expected,
    requires_minari,
)

pytestmark = [pytest.mark.usefixtures("project_directory"), pytest.mark.xdist_group("formats")]

ONLINE_RUNS = ["ddpg", "dqn", "reinforce", "ppo_gru", "acktr", "her", "maml"]
OFFLINE_RUNS = ["bc", "cql", "msg"]
HOST_RUNS = ["ppo_gru", "her"]
STORED_EVALUATION_COUNT = 7


def convert_observation(value):
    return (
        {key: np.array(part) for key, part in value.items()} if isinstance(value, dict) else np.array(value)
    )


def assert_same_actions(name):
    expected, policy = read_expected(f"run_{name}"), tune.load_policy(f"policies/{name}.safetensors")
    actions = [policy(convert_observation(observation)) for observation in expected["observations"]]
    np.testing.assert_allclose(actions, expected["actions"], atol=1e-5)


def resume_checkpoint(name, options="", exit_code=0):
    arguments = read_expected(f"run_{name}")["arguments"]
    return invoke_cli(
        f"train {arguments} --checkpoint checkpoints/{name}.safetensors -o resumed --workers 0 {options}",
        exit_code,
    )


@pytest.mark.parametrize("name", [*ONLINE_RUNS, *OFFLINE_RUNS, "a2c_images"])
def test_policy_actions(name):
    assert_same_actions(name)


@pytest.mark.parametrize("name", ["ddpg", "ppo_gru", "her", "maml", "a2c_images"])
def test_play_returns(name):
    played = invoke_cli(f"play policies/{name}.safetensors --json")
    assert_contains(played, read_expected(f"run_{name}")["play"], COMPUTED_TOLERANCE)


def test_meta_policy_adaptation():
    meta_policy = tune.load_adaptable("policies/maml.safetensors")
    adapted = meta_policy.adapted_to_points([-1.0, 0.0, 2.0], [0.5, 1.0, -1.0])
    assert adapted(np.array([0.5])) == pytest.approx(read_expected("run_maml")["adapted_action"], abs=1e-5)


@pytest.mark.parametrize(
    "name", [*ONLINE_RUNS, *(pytest.param(name, marks=requires_minari) for name in OFFLINE_RUNS)]
)
def test_checkpoint_resumes(name):
    expected = read_expected(f"run_{name}")["train"]
    stored_names = safetensors.numpy.load_file(f"checkpoints/{name}.safetensors").keys()
    resumed = resume_checkpoint(name, "--json")

    assert_contains(resumed["config"], expected["config"])
    assert resumed["curve"][:STORED_EVALUATION_COUNT] == expected["curve"][:STORED_EVALUATION_COUNT]
    assert [step for step, _ in resumed["curve"]] == [step for step, _ in expected["curve"]]
    assert safetensors.numpy.load_file(f"checkpoints/{name}.safetensors").keys() == stored_names
    # A host loop starts new episodes when it resumes, so it diverges from the uninterrupted run.
    if name not in HOST_RUNS:
        assert_contains(resumed["curve"], expected["curve"], COMPUTED_TOLERANCE)


def test_training_starts_from_policy(release):
    arguments = read_expected("run_ddpg")["arguments"].replace("learning_starts=16", "learning_starts=1000")
    invoke_cli(f"train {arguments} --from-policy policies/ddpg.safetensors -o continued --workers 0")
    stored, continued = map(safetensors.numpy.load_file, ("policies/ddpg.safetensors", "continued"))
    assert continued.keys() == stored.keys()
    for name, array in stored.items():
        assert name.startswith("normalizer/") or np.array_equal(continued[name], array), name


@pytest.mark.usefixtures("upgrade_ddpg")
def test_policy_loads_after_upgrade():
    assert_same_actions("ddpg")


@pytest.mark.usefixtures("upgrade_ddpg")
def test_checkpoint_config_after_upgrade():
    expected = read_expected("run_ddpg")["train"]
    assert "added_marked=0.0, not 0.5" in resume_checkpoint("ddpg", "--set added_marked=0.5", exit_code=2)
    assert "added_unmarked=0.25, not 1.0" in resume_checkpoint("ddpg", "--set added_unmarked=1", exit_code=2)

    resumed = resume_checkpoint("ddpg", "--json")
    assert_contains(resumed["config"], expected["config"] | {"added_marked": 0.0, "added_unmarked": 0.25})
    assert_contains(resumed["curve"], expected["curve"], COMPUTED_TOLERANCE)


@requires_minari
@pytest.mark.parametrize("name", ["recall", "detour"])
def test_dataset_recovers_environment(name, project_directory):
    import minari

    expected = read_expected(f"dataset_{name}")
    dataset = minari.MinariDataset(project_directory / "datasets" / name / "data")
    assert (dataset.total_episodes, dataset.total_steps) == (expected["episodes"], expected["steps"])
    assert np.mean([episode.rewards.sum() for episode in dataset]) == pytest.approx(expected["mean_return"])
    with dataset.recover_environment() as env, gymnasium.make(expected["env"]) as current_env:
        assert type(env.unwrapped) is type(current_env.unwrapped)
        assert dataset.observation_space.contains(env.reset(seed=0)[0])
