"""What the games on a plane share. Places and directions are complex numbers, in metres; a decision takes 0.1 s."""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ObservationSpec

from envs.brain import observation_spec

KEYS = np.array([0, 1, -1])  # A branch of three choices: no key, one key, or the opposite key.
TURN = np.radians(15)  # Of a character who walks, in one decision.


def vector_spec(size: int) -> ObservationSpec:
    return observation_spec([size], f"VectorSensor_size{size}")


def vector(*columns: np.ndarray) -> np.ndarray:
    """A vector observation, in which a complex column takes two places."""
    parts = [
        part for column in columns for part in ((column.real, column.imag) if column.dtype.kind == "c" else [column])
    ]
    return np.stack(parts, axis=1, dtype=np.float32)


def points(obs: np.ndarray) -> np.ndarray:
    """The pairs of an observation's last axis as complex numbers, with that axis first."""
    return np.moveaxis(obs[..., 0::2] + 1j * obs[..., 1::2], -1, 0)


def scatter(rng: np.random.Generator, corner: complex | np.ndarray, shape: int | tuple[int, ...]) -> np.ndarray:
    """Random places between `-corner` and `corner`."""
    return rng.uniform(-1, 1, shape) * np.real(corner) + 1j * rng.uniform(-1, 1, shape) * np.imag(corner)


def around(rng: np.random.Generator, nearest: float, farthest: float, shape: int | tuple[int, ...]) -> np.ndarray:
    """Random offsets in any direction."""
    return rng.uniform(nearest, farthest, shape) * np.exp(2j * np.pi * rng.random(shape))


def confine(place: np.ndarray, corner: complex | np.ndarray) -> np.ndarray:
    x, y = np.real(corner), np.imag(corner)
    return np.minimum(np.maximum(place.real, -x), x) + 1j * np.minimum(np.maximum(place.imag, -y), y)


def unit(offset: np.ndarray) -> np.ndarray:
    return offset / (np.abs(offset) + 1e-9)


def stick(continuous: np.ndarray) -> np.ndarray:
    """Two continuous actions as a direction."""
    return points(continuous.clip(-1, 1))[0]


def walk(velocity: np.ndarray, heading: np.ndarray, push: np.ndarray) -> np.ndarray:
    """The next velocity of a character with a top speed of 4 m/s. `push` is forward, plus 1j times leftward."""
    return 0.5 * velocity + 0.2 * push * np.exp(1j * heading)


def key_for(amount: np.ndarray, dead_zone: float) -> np.ndarray:
    """The choice among `KEYS` that has the sign of `amount`."""
    return (amount > dead_zone) + 2 * (amount < -dead_zone)
