"""Pick up the key, carry it to the door and press the button there. The only reward is 1, when the door opens.

The environment parameter `room_size` is the room's side in metres: 9 unless it is set.
"""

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

_RAYS = Rays(5, 90, 40, tags=3)  # Wall, key, door.
_KEY_RADIUS, _DOOR_RADIUS, _REACH = 0.5, 0.8, 0.5


class Vault(Arena):
    """Sees rays, its velocity and whether it has the key. Its branches walk, turn and press the button."""

    KEY = "Vault?team=0"
    SPEC = BehaviorSpec([_RAYS.spec, vector_spec(3)], ActionSpec(0, (3, 3, 2)))
    AGENTS = 10
    STEP_LIMIT = 250
    BEST_RETURN = 1.0

    def allocate(self) -> None:
        self.place, self.velocity, self.key, self.door, self.corner = np.zeros((5, self.count), complex)
        self.heading = np.zeros(self.count)

    def restart(self, agents: np.ndarray) -> None:
        count = len(agents)
        half = self.parameters.draw("room_size", 9, count).clip(min=3) / 2
        # The door is in one wall, the key lies in the far half of the room, and the agent starts nearer the door.
        side = half * 1j ** self.rng.integers(4, size=count)
        self.door[agents] = side * (1 + scatter(self.rng, 0.7j, count))
        self.key[agents] = side * (-0.55 + scatter(self.rng, 0.25 + 0.8j, count))
        self.place[agents] = side * (0.35 + scatter(self.rng, 0.25 + 0.8j, count))
        self.corner[agents], self.velocity[agents] = half * (1 + 1j), 0
        self.heading[agents] = self.rng.uniform(0, 2 * np.pi, count)

    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        forward, turn, press = KEYS[actions.discrete.T]
        self.heading += TURN * turn
        self.velocity = walk(self.velocity, self.heading, forward)
        self.place = confine(self.place + self.velocity, self.corner - (0.5 + 0.5j))
        self.key[np.abs(self.key - self.place) < _KEY_RADIUS + _REACH] = np.nan
        opened = np.isnan(self.key) & (press == 1) & (np.abs(self.door - self.place) < _DOOR_RADIUS + _REACH)
        return opened.astype(float), opened

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        place, heading = self.place[agents], self.heading[agents]
        rays = _RAYS.directions(heading)
        seen = _RAYS.encode(
            to_walls(place, rays, self.corner[agents]),
            to_circles(place, rays, self.key[agents, None], _KEY_RADIUS),
            to_circles(place, rays, self.door[agents, None], _DOOR_RADIUS),
        )
        return [seen, vector(10 * self.velocity[agents] * np.exp(-1j * heading), np.isnan(self.key[agents]))]

    @staticmethod
    def script(obs: list[np.ndarray], memory: np.ndarray) -> ActionTuple:
        """Turns until it sees what it needs next, and walks there."""
        distances, has_key = _RAYS.decode(obs[0]), obs[1][:, 2:] > 0
        key, door = distances[1], distances[2]
        seen = _RAYS.bearing(np.where(has_key, door, key))
        bearing, patience = memory.T[:2]
        bearing[:], patience[:] = np.where(np.isnan(seen), [bearing, patience - 1], [seen, np.full(len(seen), 12)])
        turn = np.where(patience > 0, key_for(bearing, TURN / 2), 1)
        bearing -= TURN * KEYS[turn]
        forward = (patience > 0) & (np.abs(bearing) < 2 * TURN)
        return ActionTuple(discrete=np.stack([forward, turn, np.ones_like(turn)], axis=1))
