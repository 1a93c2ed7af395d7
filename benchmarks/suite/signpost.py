"""Pass a red or blue sign, and at the corridor's end take the door of its colour: 1 if right, and -0.1 if wrong.

The sign is behind the agent by then. Time costs 1 over a whole episode.
"""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.games.arena import Arena
from envs.games.plane import (
    TURN,
    confine,
    points,
    scatter,
    vector,
    vector_spec,
    walk,
)
from envs.games.rays import Rays, to_circles, to_walls

_RAYS = Rays(3, 60, 12, tags=5)  # Wall, red sign, blue sign, red door, blue door.
_CORNER, _SIGN, _DOOR, _RADIUS = 7 + 3j, -3.0, 7 + 1.7j, 0.8


class Signpost(Arena):
    """Sees rays, its place and the way that it faces. One branch walks or turns."""

    KEY = "Signpost?team=0"
    SPEC = BehaviorSpec([_RAYS.spec, vector_spec(4)], ActionSpec(0, (5,)))
    AGENTS = 10
    STEP_LIMIT = 500

    def allocate(self) -> None:
        self.place, self.velocity = np.zeros((2, self.count), complex)
        self.signs, self.doors = np.zeros((2, self.count, 2), complex)  # Red, then blue.
        self.heading = np.zeros(self.count)

    def restart(self, agents: np.ndarray) -> None:
        is_red, is_red_left = self.rng.random((2, len(agents), 1)) < 0.5
        self.signs[agents] = np.where(is_red == [True, False], _SIGN, np.nan)
        self.doors[agents] = np.where(is_red_left == [True, False], _DOOR, _DOOR.conjugate())
        self.place[agents], self.velocity[agents] = -6 + scatter(self.rng, 0.3 + 1.5j, len(agents)), 0
        self.heading[agents] = self.rng.uniform(-0.4, 0.4, len(agents))

    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        choice = actions.discrete[:, 0]
        self.heading += TURN * np.array([0, 0, 0, 1, -1])[choice]
        self.velocity = walk(self.velocity, self.heading, np.array([0, 1, -1, 0, 0])[choice])
        self.place = confine(self.place + self.velocity, _CORNER - (0.5 + 0.5j))
        entered = np.abs(self.doors - self.place[:, None]) < _RADIUS + 0.5
        return (entered * np.where(np.isnan(self.signs), -0.1, 1)).sum(axis=1) - 1 / self.STEP_LIMIT, entered.any(
            axis=1
        )

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        place, rays = self.place[agents], _RAYS.directions(self.heading[agents])
        things = np.hsplit(np.hstack([self.signs[agents], self.doors[agents]]), 4)
        seen = _RAYS.encode(
            to_walls(place, rays, _CORNER), *(to_circles(place, rays, each, _RADIUS) for each in things)
        )
        return [seen, vector(place, rays[:, 0])]

    @staticmethod
    def script(obs: list[np.ndarray], memory: np.ndarray) -> ActionTuple:
        """Remembers the sign's colour, and the side on which it has seen the red door."""
        (place, facing), (_, red_sign, blue_sign, red_door, blue_door) = points(obs[1]), _RAYS.decode(obs[0])
        colour, red_side = memory.T[:2]
        colour += np.isfinite(red_sign).sum(axis=1) - np.isfinite(blue_sign).sum(axis=1)
        for door, sign in ((red_door, 1), (blue_door, -1)):
            hits = place[:, None] + np.nan_to_num(door, posinf=0) * facing[:, None] * np.exp(1j * _RAYS.angles)
            red_side += sign * (hits.imag * np.isfinite(door)).sum(axis=1)
        bearing = np.angle((_DOOR.real + 1j * _DOOR.imag * np.sign(colour * red_side) - place) / facing)
        return ActionTuple(discrete=np.select([bearing > 0.15, bearing < -0.15], [3, 4], 1)[:, None])
