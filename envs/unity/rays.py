"""The layout of a ray sensor. The wire gives only its size, so the rest is found from its values."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

_USUAL_RAYS = 7  # Unity's default.
_MOST_STACKS = 50  # Unity's limit.


class RayLayout(NamedTuple):
    """A ray is a one-hot of the tag that it hit, then 1 for a miss, then the distance as a share of its length."""

    rays: int
    tags: int
    stacks: int = 1

    def split(self, values: np.ndarray) -> np.ndarray:
        """[..., size] to [..., stacks, rays, tags + 2], with the oldest stack first."""
        return values.reshape(*values.shape[:-1], self.stacks, self.rays, self.tags + 2)

    @property
    def places(self) -> list[int]:
        """How far each ray is from the centre, in Unity's default order: 0, then 1 to the right, -1 to the left..."""
        return [(index + 1) // 2 * (1 if index % 2 else -1) for index in range(self.rays)]


def ray_layouts(size: int, values: np.ndarray | None = None) -> list[RayLayout]:
    """All the layouts that fit a vector of this size and its `values` [steps, size], the likeliest first.

    Steps need not follow each other, so three stacks of 7 rays also fit as 21 rays. The fewest stacks come first.
    """
    found: dict[RayLayout, float] = {}  # With the share of rays that would be all zeros, which real ones seldom are.
    for width in range(2, size + 1):
        if size % width == 0 and (values is None or _are_rays(values.reshape(-1, width))):
            count = size // width
            stacks = [each for each in range(1, _MOST_STACKS + 1) if count % each == 0 and count // each % 2]
            empty = 0 if values is None else 1 - values.reshape(-1, width).any(axis=1).mean()
            found |= {RayLayout(count // each, width - 2, each): empty for each in stacks}
    return sorted(found, key=lambda layout: (found[layout], layout.stacks, abs(layout.rays - _USUAL_RAYS)))


def ray_layout(name: str, values: np.ndarray) -> RayLayout | None:
    """The layout of the sensor that gave `values` [steps, size]. None if it is no ray sensor, or has shown nothing."""
    if values.ndim != 2 or not values.any():
        return None
    if not (layouts := ray_layouts(values.shape[1], values)):
        return None
    layout = next((each for each in layouts if each.stacks == _stated_stacks(name)), layouts[0])
    if "ray" in name.lower():
        return layout
    # A user can rename the sensor. Then a few flags and a number must not pass for rays.
    distances = layout.split(values)[..., -1]
    return layout if layout.rays >= 3 and ((distances > 0) & (distances < 1)).any() and distances.max() == 1 else None


def ray_places(layout: RayLayout, values: np.ndarray) -> list[int]:
    """Newer packages can also order rays from left to right. Neighbouring rays see alike, which tells the order."""
    distances = layout.split(values)[:, -1, :, -1]
    distances = distances - distances.mean(axis=0)
    in_a_row = list(range(-(layout.rays // 2), layout.rays // 2 + 1))
    alternating, straight = (
        np.square(np.diff(distances[:, np.argsort(own)])).sum() for own in (layout.places, in_a_row)
    )
    return in_a_row if straight < 0.8 * alternating else layout.places


def _stated_stacks(name: str) -> int | None:
    """Unity names a stacked sensor StackingSensor_size3_RayPerceptionSensor."""
    count = name.removeprefix("StackingSensor_size").partition("_")[0]
    return int(count) if name.startswith("StackingSensor_size") and count.isdecimal() else None


def _are_rays(rays: np.ndarray) -> bool:
    """A ray of zeros fits too: a stack is filled with those at an episode's start."""
    flags, missed, distances = rays[:, :-1], rays[:, -2] == 1, rays[:, -1]
    are_one_hot = ((flags == 0) | (flags == 1)).all() and (flags.sum(axis=1) <= 1).all()
    return bool(are_one_hot and ((distances >= 0) & (distances <= 1)).all() and (distances[missed] == 1).all())
