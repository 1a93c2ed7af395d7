import json

import numpy as np
import pytest
from gymnasium import spaces
from mlagents_envs.exception import UnityEnvironmentException

from envs.spaces import action_of, action_spec_of, join_actions, space_from_config, space_to_config

SPACES = [
    spaces.Box(np.float32([-1, 0, -np.inf]), np.float32([1, 6, np.inf])),
    spaces.Box(-2, 2, (2, 3)),
    spaces.Box(-2, 2, (2,), np.int32),
    spaces.Discrete(3, start=-1),
    spaces.MultiDiscrete([[2, 3], [4, 5]]),
    spaces.MultiBinary(3),
    spaces.Dict([("z", spaces.Discrete(2)), ("a", spaces.Tuple([spaces.Box(0, 1, ()), spaces.MultiDiscrete([2, 3])]))]),
]


@pytest.mark.parametrize("space", SPACES)
def test_a_space_survives_json(space):
    rebuilt = space_from_config(json.loads(json.dumps(space_to_config(space))))
    assert rebuilt == space and repr(rebuilt) == repr(space)


@pytest.mark.parametrize("space", SPACES)
def test_an_action_survives_being_flattened(space):
    space.seed(0)
    for action in (space.sample() for _ in range(10)):
        flat = join_actions(space, action, 1)
        assert ((flat.discrete >= 0) & (flat.discrete < action_spec_of(space).discrete_branches)).all()
        np.testing.assert_equal(action_of(space, flat, 0), action)
        assert space.contains(action_of(space, flat, 0))


def test_a_space_without_a_fixed_shape_is_named():
    with pytest.raises(UnityEnvironmentException, match="Text"):
        action_spec_of(spaces.Text(4))
