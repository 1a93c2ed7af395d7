import numpy as np
import pytest
from mlagents_envs.base_env import ActionSpec, BehaviorSpec

from envs.brain import observation_spec
from envs.mapping import GONE, match_behaviors


def spec(sensors, continuous=1, branches=()):
    pairs = sensors.items() if isinstance(sensors, dict) else [("", shape) for shape in sensors]
    specs = [observation_spec(np.atleast_1d(shape).tolist(), name) for name, shape in pairs]
    return BehaviorSpec(specs, ActionSpec(continuous, branches))


def placed(old, new, *obs):
    return [(each.sensor, each.elements.tolist()) for each in match_behaviors(spec(old), spec(new), *obs).sensors]


def rays(count, tags, hits):
    """One step. `hits` has (tag, distance) by the index of the ray."""
    values = np.zeros((count, tags + 2), np.float32)
    values[:, -2:] = 1
    for ray, (tag, distance) in hits.items():
        values[ray, [tag, -2, -1]] = 1, 0, distance
    return values.reshape(1, -1)


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ({"B": 2}, {"A": 2, "B": 2}, [(1, [0, 1])]),
        ({"A": 2, "B": 2}, {"B": 2}, [(GONE, [GONE, GONE]), (0, [0, 1])]),
        ({"Eyes": 2, "Feet": 1}, {"Feet": 1, "Sight": 2}, [(1, [0, 1]), (0, [0])]),
        ({"Eyes": 2}, {"Compass": 3}, [(GONE, [GONE, GONE])]),
        ({"VectorSensor_size2": 2}, {"A": 2, "VectorSensor_size3": 3}, [(1, [0, 1])]),
        ({"VectorSensor_size3": 3}, {"VectorSensor_size2": 2}, [(0, [0, 1, GONE])]),
        ({"VectorSensor_size2": 2}, {"StackingSensor_size3_VectorSensor_size2": 6}, [(0, [4, 5])]),
        ({"StackingSensor_size2_V_size2": 4}, {"StackingSensor_size3_V_size3": 9}, [(0, [3, 4, 6, 7])]),
        ({"StackingSensor_size2_V": 4}, {"V": 2}, [(0, [GONE, GONE, 0, 1])]),
        ({"Camera": (9, 9, 1)}, {"StackingSensor_size2_Camera": (9, 9, 2)}, [(0, [1])]),
        ({"Camera": (9, 9, 1)}, {"Camera": (8, 8, 1)}, [(GONE, [GONE])]),
        ({"Buffer": (4, 2)}, {"Buffer": (9, 3)}, [(0, [0, 1])]),
        ([2, 3], {"A": 5, "B": 3, "C": 2}, [(2, [0, 1]), (1, [0, 1, 2])]),
        ([4], {"StackingSensor_size3_V_size2": 6}, [(0, [2, 3, 4, 5])]),
        ([2], [3], [(0, [0, 1])]),
    ],
)
def test_sensors_are_matched_by_name_and_else_by_shape(old, new, expected):
    assert placed(old, new) == expected


def test_stacking_with_no_names_shows_in_the_first_observation():
    assert placed([2], [4], None, [np.array([[0, 0, 0.3, 0.5]])]) == [(0, [2, 3])]
    assert placed([2], [4], None, [np.array([[0.3, 0.5, 0, 0]])]) == [(0, [0, 1])]


@pytest.mark.parametrize("name", ["RayPerceptionSensor", "Eyes"])
@pytest.mark.parametrize(
    ("before", "after"),
    [
        (rays(3, 2, {1: (1, 0.5)}), rays(3, 3, {1: (1, 0.5)})),
        (rays(3, 2, {2: (0, 0.5)}), rays(5, 2, {4: (0, 0.5)})),  # The outermost stays the outermost.
        (rays(5, 1, {3: (0, 0.5)}), rays(3, 1, {1: (0, 0.5)})),
        (rays(3, 3, {1: (1, 0.5)}), rays(5, 1 + 3, {3: (1, 0.5)})),
        (rays(5, 1, {3: (0, 0.5)}), rays(3, 3, {1: (0, 0.5)})),  # Of one size.
    ],
)
def test_a_ray_keeps_its_angle_and_a_tag_its_meaning(name, before, after):
    mapping = match_behaviors(spec({name: before.size}), spec({name: after.size}), [before], [after])
    kept = mapping.source(0)[1] != GONE
    assert np.array_equal(mapping.observations([before])[0][:, kept], after[:, kept])
    assert 0.5 in after[:, kept] and not mapping.is_identity


def test_every_place_of_an_insertion_is_an_alternative():
    (options,) = match_behaviors(spec({"V": 2}), spec({"V": 3})).alternatives
    assert [each.elements.tolist() for each in options] == [[0, 1], [0, 2], [1, 2]]


def test_old_steps_get_their_new_form():
    mapping = match_behaviors(spec({"B": (2, 1), "V": 1}, 1, (3, 2)), spec({"A": 1, "B": (3, 2), "V": 2}, 2, (2, 3, 2)))
    new, entities, vector = mapping.observations([np.ones((1, 2, 1)), np.full((1, 1), 7.0)])
    assert (new.tolist(), entities.tolist(), vector.tolist()) == ([[0]], [[[1, 0], [1, 0], [0, 0]]], [[7, 0]])
    assert mapping.actions(np.array([[0.5, 2, 1]]))[0].tolist() == [[0.5, 0, 0, 2, 1]]
    assert mapping.masks(np.array([[0, 0, 1, 1, 0]], bool)).tolist() == [[0, 1, 0, 0, 1, 1, 0]]
    assert mapping.changes() == [
        "'B' has 2 numbers for each entity, not 1",
        "'V' has 2 numbers, not 1",
        "'A' is new",
        "it has 2 continuous actions, not 1",
        "branch 0 is new",
    ]
    assert "of 'V', the 1 new is at its end" in mapping.guesses()


def test_a_step_whose_choice_is_gone_is_marked():
    actions, exists = match_behaviors(spec([1], 0, (3,)), spec([1], 0, (2,))).actions(np.array([[1], [2]]))
    assert (actions.tolist(), exists.tolist()) == ([[1], [0]], [True, False])


def test_an_unchanged_behavior_has_no_changes_and_no_guesses():
    for sensors in ({"Rays": 21, "A": 3, "Camera": (9, 9, 3)}, [3, 3, 0]):
        mapping = match_behaviors(spec(sensors, 2, (2, 2)), spec(sensors, 2, (2, 2)))
        assert mapping.is_identity and not mapping.changes() and not mapping.guesses()
