import dataclasses

import jax
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.vector.utils import batch_space, concatenate, create_empty_array

import tune
from tests.utils.contract import tiny
from tests.utils.masked_envs import GuardEnv, resolve_guard_env
from tune.envs.probe import inspect_env
from tune.envs.spaces import SpaceAdapter
from tune.spec.registry import ALGORITHMS, check_compatibility
from tune.spec.save_options import SaveOptions
from tune.training.inference.inputs import to_agent_batch, trace_agent_batch
from tune.training.run import train

pytestmark = pytest.mark.xdist_group("masked policies")
PPO_KWARGS = {"actions": "mixed", "source": "info"}


def train_policy(directory, name, **kwargs):
    """The environment raises if warm-up, exploration or evaluation sends an invalid action."""
    env, algorithm = resolve_guard_env(**kwargs), ALGORITHMS[name]
    config = algorithm.build_config(inspect_env(env), tiny(name))
    env = env.model_copy(update={"has_action_mask": True})

    def write_policy():
        evaluations = train(
            algorithm, config, env, 200, 0, eval_episodes=4, save_options=SaveOptions(policy=True)
        )
        (directory / name).write_bytes((yield from evaluations))

    assert np.isfinite([score for _, score, _ in write_policy()]).all()
    return tune.load_policy(directory / name)


@pytest.fixture(scope="module")
def ppo_policy(tmp_path_factory):
    return train_policy(tmp_path_factory.mktemp("policies"), "ppo", **PPO_KWARGS)


def stack_rows(space, rows):
    return concatenate(space, rows, create_empty_array(space, len(rows)))


def test_dqn_reads_mask_from_observation(tmp_path):
    policy = train_policy(tmp_path, "dqn", source="observation", terminates=False)
    envs = [GuardEnv(source="observation") for _ in range(4)]
    observations = [env.reset(seed=seed)[0] for seed, env in enumerate(envs)]
    for _ in range(6):
        actions = policy(stack_rows(envs[0].observation_space, observations))
        assert actions.tolist() == policy(observations).tolist()
        observations = [env.step(action)[0] for env, action in zip(envs, actions, strict=True)]


def test_sampled_actions_are_valid_and_seeded(ppo_policy):
    def play_episode(seed):
        env, actions = GuardEnv(**PPO_KWARGS), []
        observation, info = env.reset(seed=0)
        ppo_policy.seed(seed)
        for _ in range(6):
            actions.append(ppo_policy(observation, info["action_mask"], deterministic=False))
            observation, *_, info = env.step(actions[-1])
        return str(actions)

    assert play_episode(0) == play_episode(0) != play_episode(1)


def test_batch_matches_pure_function(ppo_policy):
    env = GuardEnv(**PPO_KWARGS)
    observations, masks = (
        np.float32([[0], [1], [2], [3]]),
        [env.reset(seed=n)[1]["action_mask"] for n in range(4)],
    )
    actions = ppo_policy(observations, masks)
    assert actions in batch_space(env.action_space, 4)
    traced, _ = jax.jit(ppo_policy.compute_actions)(observations, np.array(masks), np.zeros((4, 0)))
    jax.tree.map(lambda left, right: np.testing.assert_allclose(left, right, rtol=1e-5), actions, traced)


@pytest.mark.parametrize(
    ("observation", "mask", "message"),
    [
        ([0], None, "`action_mask` is required"),
        ([0], [1, 1], "must have 9 entries"),
        ([[0], [1]], np.ones(9), "must have 2 rows"),
        ([[0], [1]], [np.ones(9), np.zeros(9)], "in row 1 has no valid action"),
        ([0, 1], np.ones(9), r"must have the shape \(1,\)"),
    ],
)
def test_invalid_input_rejected(ppo_policy, observation, mask, message):
    with pytest.raises(tune.InputError, match=message):
        ppo_policy(observation, mask)


def test_traced_observations_match_training():
    members = {
        "frames": spaces.Box(0, 255, (2, 8, 9, 3), np.uint8),
        "grid": spaces.Box(0, 3, (2, 8, 9), np.uint8),
        "pair": spaces.Tuple([spaces.Discrete(3, start=2), spaces.MultiDiscrete([2, 3], start=[1, -1])]),
        "matrix": spaces.Box(-1, 1, (2, 2)),
    }
    space = spaces.Dict(members, seed=0)
    adapter, rows = SpaceAdapter(space, spaces.Discrete(2)), [space.sample() for _ in range(2)]
    expected, batch = adapter.spaces.make_zero_observation(2), stack_rows(space, rows)
    for index, row in enumerate(rows):
        adapter.write_observation(row, expected, index)
    np.testing.assert_equal(to_agent_batch(adapter, batch), (expected, True))
    np.testing.assert_equal(jax.device_get(jax.jit(lambda x: trace_agent_batch(adapter, x))(batch)), expected)


def test_custom_algorithm_must_declare_mask_support():
    info, algorithm = inspect_env(resolve_guard_env()), dataclasses.replace(ALGORITHMS["dqn"], name="mine")
    check_compatibility(dataclasses.replace(algorithm, supports_action_masks=True), info, "GuardEnv")
    with pytest.raises(tune.InputError, match="mine needs `supports_action_masks=True`"):
        check_compatibility(algorithm, info, "GuardEnv")
