import gymnasium
import numpy as np
import pytest
from gymnasium import spaces

from tests.utils.masked_envs import ACTION_SPACES, GuardEnv, resolve_guard_env
from tune.envs.masks import ActionMaskWrapper, MaskLayout, sample_action
from tune.envs.probe import inspect_env
from tune.envs.spaces import MASK_FIELD, SpaceAdapter
from tune.errors import InputError


def run_episode(env):
    """Returns the last observation of an episode of random valid actions."""
    (observation, _), done = env.reset(seed=0), False
    while not done:
        observation, _, *flags, _ = env.step(sample_action(env.action_space, observation[1]))
        done = any(flags)
    return observation


@pytest.mark.parametrize("source", ["method", "info", "observation"])
@pytest.mark.parametrize("actions", ACTION_SPACES)
def test_probe_detects_mask_and_sends_valid_actions(actions, source):
    assert inspect_env(resolve_guard_env(actions=actions, source=source), needs_success=True).has_action_mask


@pytest.mark.parametrize("source", ["method", "info", "observation"])
def test_mask_becomes_reserved_field(source):
    env = ActionMaskWrapper(GuardEnv("multi", source))
    adapter = SpaceAdapter(env.observation_space, env.action_space)
    batch = adapter.spaces.make_zero_observation(1)
    adapter.write_observation(env.reset(seed=0)[0], batch, 0)
    assert batch[MASK_FIELD][0].tolist() == np.concatenate(env.unwrapped.masks).tolist()
    assert adapter.spaces.fields == SpaceAdapter(env.env.observation_space, env.action_space).spaces.fields


@pytest.mark.parametrize("terminates", [True, False])
def test_last_observation_may_have_empty_mask(terminates):
    assert run_episode(ActionMaskWrapper(GuardEnv(terminates=terminates)))[1].all()


def test_truncation_keeps_mask():
    env = ActionMaskWrapper(gymnasium.wrappers.TimeLimit(GuardEnv(), 2))
    assert run_episode(env)[1].tolist() == env.unwrapped.masks[0].tolist()


def test_empty_mask_error_names_step():
    with pytest.raises(
        InputError, match="at step 4 of an episode has no valid action for the discrete entry 2"
    ):
        run_episode(ActionMaskWrapper(GuardEnv("multi", empty_step=4)))
    with pytest.raises(InputError, match="at step 0 of an episode has no valid action"):
        inspect_env(resolve_guard_env(empty_step=0))


@pytest.mark.parametrize(
    ("space", "mask"),
    [
        (spaces.MultiDiscrete([2, 3]), [0, 1, 1, 0, 1]),
        (spaces.MultiDiscrete([2, 3]), (np.int8([0, 1]), np.int8([1, 0, 1]))),
        (spaces.Tuple([spaces.Discrete(2), spaces.Box(0, 1), spaces.Discrete(3)]), ([0, 1], None, [1, 0, 1])),
        (spaces.Dict(a=spaces.Discrete(2), b=spaces.Discrete(3)), {"b": [1.0, 0.0, 1.0], "a": [False, True]}),
    ],
)
def test_mask_layouts(space, mask):
    assert MaskLayout(space).flatten(mask).tolist() == [False, True, True, False, True]


@pytest.mark.parametrize("mask", [[1, 1], [0, -np.inf, 0], [0, 1, 2], None, "101", {"a": 1}, []])
def test_malformed_mask_rejected(mask):
    with pytest.raises(InputError, match="must have 3 entries"):
        MaskLayout(spaces.Discrete(3)).flatten(mask)


def test_sampling_covers_valid_actions():
    space = spaces.Discrete(4, start=10, seed=0)
    assert {sample_action(space, np.array([False, True, False, True])) for _ in range(30)} == {11, 13}
