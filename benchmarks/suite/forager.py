"""Eat fruit and leave the poison for 1,500 decisions: 1 and -1 for each. What is eaten grows again elsewhere."""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.games.arena import Arena
from envs.games.plane import (
    KEYS,
    TURN,
    confine,
    key_for,
    scatter,
    vector,
    vector_spec,
    walk,
)
from envs.games.rays import Rays, to_circles, to_walls

_RAYS = Rays(5, 75, 15, tags=3)  # Wall, fruit, poison.
_CORNER, _RADIUS, _EACH = 12 + 12j, 0.4, 10
_WORTH = np.repeat([1.0, -1.0], _EACH)


class Forager(Arena):
    """Sees rays and its velocity. Its branches walk, step sideways and turn."""

    KEY = "Forager?team=0"
    SPEC = BehaviorSpec([_RAYS.spec, vector_spec(2)], ActionSpec(0, (3, 3, 3)))
    AGENTS = 10
    STEP_LIMIT = 1500

    def allocate(self) -> None:
        self.place, self.velocity = np.zeros((2, self.count), complex)
        self.heading, self.food = np.zeros(self.count), np.zeros((self.count, 2 * _EACH), complex)

    def restart(self, agents: np.ndarray) -> None:
        self.food[agents] = scatter(self.rng, 0.9 * _CORNER, (len(agents), 2 * _EACH))
        self.place[agents], self.velocity[agents] = scatter(self.rng, 0.9 * _CORNER, len(agents)), 0
        self.heading[agents] = self.rng.uniform(0, 2 * np.pi, len(agents))

    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        forward, sideways, turn = KEYS[actions.discrete.T]
        self.heading += TURN * turn
        self.velocity = walk(self.velocity, self.heading, forward + 0.5j * sideways)
        self.place = confine(self.place + self.velocity, _CORNER - (0.5 + 0.5j))
        eaten = np.abs(self.food - self.place[:, None]) < _RADIUS + 0.5
        if eaten.any():
            self.food[eaten] = scatter(self.rng, 0.9 * _CORNER, eaten.sum())
        return eaten @ _WORTH, np.zeros(self.count, bool)

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        place, heading = self.place[agents], self.heading[agents]
        rays = _RAYS.directions(heading)
        food = (to_circles(place, rays, kind, _RADIUS) for kind in np.hsplit(self.food[agents], 2))
        seen = _RAYS.encode(to_walls(place, rays, _CORNER), *food)
        return [seen, vector(10 * self.velocity[agents] * np.exp(-1j * heading))]

    @staticmethod
    def script(obs: list[np.ndarray], memory: np.ndarray) -> ActionTuple:
        """Heads for the nearest fruit, and steps round poison."""
        walls, fruit, poison = _RAYS.decode(obs[0])
        bearing = np.nan_to_num(_RAYS.bearing(fruit + 2 * np.abs(_RAYS.angles)), nan=1)
        in_the_way = np.where((poison < 1.5) & (np.abs(_RAYS.angles) < 0.6), poison, np.inf)
        danger = _RAYS.bearing(in_the_way)
        sideways = np.where(np.isnan(danger), key_for(bearing, TURN / 2), np.where(danger > 0, 2, 1))
        forward = (in_the_way.min(axis=1) > 0.7) & (walls[:, 0] > 1) & (np.abs(bearing) < 1.1)
        return ActionTuple(discrete=np.stack([forward, sideways, key_for(bearing, TURN / 2)], axis=1))
