from itertools import product

import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import array_shapes, arrays

from tune.envs.spaces import DEFAULT_FIELD, ObservationField, SpaceAdapter

DUMMY_SPACE = spaces.Discrete(2)
QUICK = settings(max_examples=60, derandomize=True, deadline=None, database=None)


def convert_observation(space, observation):
    space_adapter = SpaceAdapter(space, DUMMY_SPACE)
    batch = space_adapter.spaces.make_zero_observation(2)
    space_adapter.write_observation(observation, batch, 1)
    assert not any(array[0].any() for array in batch.values())
    return {name: array[1] for name, array in batch.items()}


@st.composite
def boxes(draw):
    shape = draw(array_shapes(min_dims=0, max_dims=3, max_side=3))
    dtype = draw(st.sampled_from([np.float32, np.float64, np.int16]))
    bounds = draw(arrays(np.float32, (2, *shape), elements=st.floats(-1000, 1000, width=32))).astype(dtype)
    return spaces.Box(np.asarray(bounds.min(0)), np.asarray(bounds.max(0)), shape, dtype)


@QUICK
@given(boxes(), st.floats(-5, 5))
def test_box_action_scaling(space, value):
    space_adapter = SpaceAdapter(DUMMY_SPACE, space)
    actions = np.float32([-1, 1, 0, value]).repeat(space_adapter.spaces.action_size).reshape(4, -1)
    lowest, highest, middle, other = space_adapter.to_env_actions(actions)
    np.testing.assert_allclose([lowest, highest], [space.low, space.high], atol=1e-9)
    np.testing.assert_allclose(
        middle, space.low / 2 + space.high / 2, atol=0.5 if space.dtype == np.int16 else 1e-4
    )
    assert all(np.asarray(action) in space for action in (lowest, highest, middle, other))


def test_unbounded_action_not_scaled():
    space_adapter = SpaceAdapter(
        DUMMY_SPACE, spaces.Box(np.float32([0, -np.inf, 2]), np.float32([np.inf, np.inf, 4]))
    )
    actions = space_adapter.to_env_actions(np.float32([[-3, -3, -3], [3, 3, 0.5]]))
    assert actions.tolist() == [[0, -3, 2], [3, 3, 3.5]]


@pytest.mark.parametrize(
    ("space", "action_count"),
    [
        (spaces.Discrete(3, start=-1), 3),
        (spaces.MultiDiscrete([2, 3]), 6),
        (spaces.MultiDiscrete([[2, 3], [1, 2]], start=[[5, -1], [0, 2]]), 12),
        (spaces.MultiBinary(3), 8),
        (spaces.MultiBinary([2, 2]), 16),
    ],
)
def test_discrete_actions_are_bijective(space, action_count):
    space_adapter = SpaceAdapter(DUMMY_SPACE, space)
    actions = space_adapter.to_env_actions(np.int32(list(product(*map(range, space_adapter.spaces.choices)))))
    assert all(action in space for action in actions)
    assert len(np.unique(actions, axis=0)) == len(actions) == action_count


@pytest.mark.parametrize(
    ("space", "observation", "expected"),
    [
        (spaces.Box(-9, 9, (2,), np.float64), [1.5, -2], [1.5, -2]),
        (spaces.Box(-9, 9, ()), np.float32(3), [3]),
        (spaces.Box(-9, 9, (2, 2)), np.float32([[1, 2], [3, 4]]), [1, 2, 3, 4]),
        (spaces.Box(0, 255, (2, 1, 1), np.uint8), np.uint8([[[200]], [[7]]]), [200, 7]),
        (spaces.Discrete(3, start=4), 5, [0, 1, 0]),
        (spaces.MultiDiscrete([2, 3], start=[1, -1]), np.array([2, -1]), [0, 1, 1, 0, 0]),
        (spaces.MultiBinary([2, 2]), np.int8([[0, 1], [1, 1]]), [0, 1, 1, 1]),
    ],
)
def test_vector_observations(space, observation, expected):
    vector = convert_observation(space, observation)[DEFAULT_FIELD]
    assert (vector.dtype, vector.tolist()) == (np.float32, expected)


@pytest.mark.parametrize(
    ("channels", "to_layout"),
    [
        (1, lambda image: image[..., 0]),
        (3, lambda image: image),
        (3, lambda image: image.transpose(2, 0, 1)),
        (6, lambda image: np.stack(np.split(image, 2, axis=2))),
        (6, lambda image: np.stack(np.split(image.transpose(2, 0, 1), 2))),
    ],
    ids=["grey", "channels last", "channels first", "stack of channels last", "stack of channels first"],
)
def test_image_layouts(channels, to_layout):
    image = np.random.default_rng(0).integers(256, size=(9, 12, channels), dtype=np.uint8)
    observation = to_layout(image)
    actual = convert_observation(spaces.Box(0, 255, observation.shape, np.uint8), observation)[DEFAULT_FIELD]
    np.testing.assert_array_equal(actual, image, strict=True)


def test_nested_observations():
    arm = spaces.Tuple([spaces.Discrete(3), spaces.Box(0, 1, (2,))])
    space = spaces.Dict({"arm": arm, "camera": spaces.Box(0, 255, (8, 8), np.uint8)}, seed=0)
    fields = (
        ObservationField("arm/0", (3,)),
        ObservationField("arm/1", (2,)),
        ObservationField("camera", (8, 8, 1)),
    )
    assert SpaceAdapter(space, DUMMY_SPACE).spaces.fields == fields
    observation = space.sample()
    actual = convert_observation(space, observation)
    assert actual["arm/0"].argmax() == observation["arm"][0]
    np.testing.assert_array_equal(actual["arm/1"], observation["arm"][1])
    np.testing.assert_array_equal(actual["camera"][..., 0], observation["camera"])
