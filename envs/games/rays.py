"""Unity's Ray Perception Sensor on a plane. Places and directions are complex numbers, in metres.

The `to_...` functions take origins [agents] and directions [agents, rays], and give the distance to the nearest hit,
[agents, rays], which is infinite for a miss.
"""

from __future__ import annotations

import numpy as np

from envs.brain import observation_spec

CAST_RADIUS = 0.4  # Unity casts spheres, so a ray also finds a small object that it passes closely.


class Rays:
    """The centre ray comes first, then right and left in turn. Each is a one-hot tag, a miss flag and a distance."""

    def __init__(self, per_direction: int, max_degrees: float, length: float, tags: int) -> None:
        outwards = np.arange(1, per_direction + 1) * np.radians(max_degrees) / per_direction
        self.angles = np.append(0, np.stack([-outwards, outwards], axis=1))
        self.length, self.tags = length, tags
        self.spec = observation_spec([len(self.angles) * (tags + 2)], "RayPerceptionSensor")

    def directions(self, heading: np.ndarray) -> np.ndarray:
        return np.exp(1j * (heading[:, None] + self.angles))

    def encode(self, *distances: np.ndarray) -> np.ndarray:
        """The observation, from the distances to each tag."""
        by_tag = np.stack([*distances, np.full(distances[0].shape, self.length)], axis=2)
        nearest = by_tag.argmin(axis=2)[:, :, None] == np.arange(self.tags + 1)
        seen = np.concatenate([nearest, by_tag.min(axis=2, keepdims=True) / self.length], axis=2, dtype=np.float32)
        return seen.reshape(len(seen), -1)

    def decode(self, obs: np.ndarray) -> np.ndarray:
        """What an observation tells of the distances: [tags, agents, rays]."""
        rays = obs.reshape(len(obs), -1, self.tags + 2).transpose(2, 0, 1)
        return np.where(rays[: self.tags] > 0, rays[-1] * self.length, np.inf)

    def bearing(self, distances: np.ndarray) -> np.ndarray:
        """The angle of the ray with the nearest hit, or NaN if none has one."""
        return np.where(np.isfinite(distances).any(axis=1), self.angles[distances.argmin(axis=1)], np.nan)


def to_circles(origin: np.ndarray, directions: np.ndarray, centres: np.ndarray, radius: float) -> np.ndarray:
    """`centres` is [agents, circles]. One that is NaN is not there."""
    local = (centres - origin[:, None])[:, None] * directions.conj()[:, :, None]
    depth = (radius + CAST_RADIUS) ** 2 - local.imag**2
    distance = np.maximum(local.real - np.sqrt(np.abs(depth)), 0)
    return np.where((depth > 0) & (local.real > 0), distance, np.inf).min(axis=2)


def to_boxes(origin: np.ndarray, directions: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """`low` and `high` are opposite corners, [agents, boxes]. A box with a NaN is not there."""
    corners = (np.stack([low, high]) - origin[:, None])[:, :, None]
    x, y = corners.real / _nonzero(directions.real)[:, :, None], corners.imag / _nonzero(directions.imag)[:, :, None]
    enter = np.maximum(np.minimum(*x), np.minimum(*y)).clip(min=0)
    return np.where(enter < np.minimum(np.maximum(*x), np.maximum(*y)), enter, np.inf).min(axis=2)


def to_walls(origin: np.ndarray, directions: np.ndarray, corner: complex | np.ndarray) -> np.ndarray:
    """From inside a room that reaches from `-corner` to `corner`."""
    x, y, far = _nonzero(directions.real), _nonzero(directions.imag), np.reshape(corner, (-1, 1))
    here = origin[:, None]
    return np.minimum((np.sign(x) * far.real - here.real) / x, (np.sign(y) * far.imag - here.imag) / y)


def _nonzero(values: np.ndarray) -> np.ndarray:
    return np.where(values == 0, 1e-12, values)
