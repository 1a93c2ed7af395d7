import numpy as np
import pytest
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from envs.brain import BatchedStepResult, BrainParameters, CameraResolution, behavior_name, observation_spec


@pytest.mark.parametrize(
    ("given", "word", "sizes", "actions"),
    [
        (0, "discrete", [3, 2], ActionSpec(0, (3, 2))),
        ("discrete", "discrete", [4], ActionSpec(0, (4,))),
        (1, "continuous", [5], ActionSpec(5, ())),
        ("continuous", "continuous", [1], ActionSpec(1, ())),
    ],
)
def test_brain_parameters_convert_to_a_spec_and_back(given, word, sizes, actions):
    brain = BrainParameters("B", 6, [CameraResolution(40, 30, 3)], sizes, [], given)
    spec = brain.to_behavior_spec()
    assert (brain.vector_action_space_type, brain.number_visual_observations) == (word, 1)
    assert [sensor.shape for sensor in spec.observation_specs] == [(40, 30, 3), (6,)]
    assert spec.action_spec == actions
    back = BrainParameters.from_behavior_spec(spec, "B")
    back.vector_action_descriptions = []
    assert back == brain


def test_what_brain_parameters_cannot_describe_is_refused():
    with pytest.raises(ValueError, match="hybrid"):
        BrainParameters.from_behavior_spec(BehaviorSpec([observation_spec([2])], ActionSpec(1, (2,))))
    with pytest.raises(ValueError, match="discrete"):
        BrainParameters("B", 1, [], [2], [], 2)


def test_a_step_with_one_id_twice_converts_to_mlagents_steps_and_back():
    masks = [np.array([[False, False], [False, False], [True, False]])]
    step = BatchedStepResult(
        [np.float32([[1], [2], [3]])], [1, 0, 0.5], [True, False, False], [True, False, False], [7, 7, 8], masks
    )
    decisions, terminals = step.to_steps()
    assert (list(decisions), list(terminals)) == ([7, 8], [7])
    assert terminals[7].interrupted and terminals[7].obs[0] == [1] and decisions[7].obs[0] == [2]
    assert decisions[8].action_mask[0].tolist() == [True, False]
    np.testing.assert_equal(vars(BatchedStepResult.from_steps(decisions, terminals)), vars(step))


@pytest.mark.parametrize(("key", "name"), [("A?team=1", "A"), ("A", "A"), ("Why?", "Why?"), ("a?b?team=0", "a?b")])
def test_behavior_name(key, name):
    assert behavior_name(key) == name
