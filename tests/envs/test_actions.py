import numpy as np
import pytest
from gymnasium import spaces

from tune.envs.actions import get_action_shape, make_action_adapter
from tune.errors import InputError

GEAR, THROTTLE = spaces.Discrete(3, start=1), spaces.Box(2, 6, (2,))


@pytest.mark.parametrize(
    ("space", "shape"),
    [
        (spaces.Dict(a=THROTTLE, b=spaces.Box(0, 1, (2, 2))), ("Box", 6, ())),
        (spaces.Tuple([GEAR]), ("Discrete", 1, (3,))),
        (spaces.Tuple([GEAR, spaces.MultiBinary(2)]), ("MultiDiscrete", 3, (3, 2, 2))),
        (
            spaces.Dict(a=GEAR, b=spaces.Tuple([THROTTLE, spaces.MultiDiscrete([2, 4])])),
            ("Mixed", 5, (3, 2, 4)),
        ),
    ],
)
def test_composite_actions_round_trip(space, shape):
    adapter = make_action_adapter(space)
    assert adapter.shape == shape
    continuous = [-0.5] * (shape[1] - len(shape[2]))
    actions = np.array([[*continuous, *(count - 1 for count in shape[2])]] * 2)
    assert all(action in space for action in adapter.to_env_actions(actions))
    np.testing.assert_allclose(adapter.to_agent_actions(adapter.to_env_batch(actions)), actions)


def test_continuous_entries_come_first():
    (action,) = make_action_adapter(spaces.Dict(a=GEAR, b=THROTTLE)).to_env_actions(
        np.float32([[-0.5, 9, 2]])
    )
    assert action["a"] == 3 and action["b"].tolist() == [3, 6]


@pytest.mark.parametrize("space", [spaces.Dict(), spaces.Tuple([GEAR, spaces.Text(3)])])
def test_unsupported_composite_rejected(space):
    with pytest.raises(InputError, match="action space"):
        get_action_shape(space)
