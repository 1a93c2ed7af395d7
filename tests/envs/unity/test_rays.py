"""A ray sensor's layout is found from its size and its values."""

import itertools

import numpy as np
import pytest

from envs.games.car import Car
from envs.unity.rays import RayLayout, ray_layout, ray_layouts, ray_places


def cast(layout, steps=50, misses=0.4, seed=0):
    random, shape = np.random.default_rng(seed), (steps, layout.stacks * layout.rays)
    missed = random.random(shape) < misses
    hit = np.where(missed, layout.tags + 1, random.integers(layout.tags + 1, size=shape))  # 0 is an untagged object.
    distances = np.where(missed, 1, random.random(shape))
    return np.dstack([np.eye(layout.tags + 2)[hit][..., 1:], distances]).reshape(steps, -1).astype(np.float32)


@pytest.mark.parametrize("misses", [0, 0.4, 1])
def test_every_layout_is_found(misses):
    for rays, tags, stacks in itertools.product((1, 3, 7, 9, 15), (1, 2, 3, 4, 7), (1, 2, 3)):
        layout = RayLayout(rays, tags, stacks)
        name = f"StackingSensor_size{stacks}_RayPerceptionSensor" if stacks > 1 else "RayPerceptionSensor"
        values = cast(layout, misses=misses)
        values[0, : (stacks - 1) * rays * (tags + 2)] = 0  # An episode starts.
        assert ray_layout(name, values) == layout


def test_a_renamed_sensor_is_known_by_its_values_and_other_vectors_are_no_rays():
    assert ray_layout("Eyes", cast(RayLayout(5, 2))) == RayLayout(5, 2)
    random = np.random.default_rng(0)
    one_hot = np.eye(9)[random.integers(9, size=50)]
    for values in (random.random((50, 21)), one_hot, np.c_[one_hot, random.random(50)], np.zeros((50, 21))):
        assert ray_layout("VectorSensor", values) is None
    assert ray_layout("RayPerceptionSensor", random.random((50, 21))) is None


def test_a_size_alone_leaves_several_layouts():
    assert ray_layouts(35)[:2] == [RayLayout(7, 3), RayLayout(5, 5)]
    assert RayLayout(5, 1).places == [0, 1, -1, 2, -2]


def test_the_order_of_the_rays_is_told_by_what_neighbours_see():
    layout, values = RayLayout(7, 1), Car(agents=100).reset()[Car.KEY].obs[0]
    assert ray_places(layout, values) == layout.places == ray_places(layout, cast(layout))
    from_the_left = layout.split(values)[:, :, np.argsort(layout.places)].reshape(values.shape)
    assert ray_places(layout, from_the_left) == [-3, -2, -1, 0, 1, 2, 3]
