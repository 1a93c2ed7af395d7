"""Cross a walkway between pools of lava: 1 at its far end, and -1 in a pool or over the edge. Standing still is safe.

The environment parameter `path_length` is the way to go in metres: 12 unless it is set, and at most 60.
"""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.games.arena import Arena
from envs.games.plane import (
    points,
    scatter,
    stick,
    vector,
    vector_spec,
)
from envs.games.rays import Rays, to_boxes, to_circles, to_walls

_RAYS = Rays(6, 90, 8, tags=2)  # Lava, goal.
_HALF_WIDTH, _BEHIND, _POOL_RADIUS, _LONGEST = 3, 2, 1.0, 60
_POOLS = np.arange(3, _LONGEST, 3)


class Lava(Arena):
    """Sees rays, its place and its velocity. It is pushed forward and sideways."""

    KEY = "Lava?team=0"
    SPEC = BehaviorSpec([_RAYS.spec, vector_spec(4)], ActionSpec(2, ()))
    AGENTS = 10
    STEP_LIMIT = 300
    BEST_RETURN = 1.0

    def allocate(self) -> None:
        self.place, self.velocity = np.zeros((2, self.count), complex)
        self.pools, self.length = np.zeros((self.count, len(_POOLS)), complex), np.zeros(self.count)

    def restart(self, agents: np.ndarray) -> None:
        self.length[agents] = self.parameters.draw("path_length", 12, len(agents)).clip(1, _LONGEST)
        pools = _POOLS + scatter(self.rng, 0.3 + 2.5j, (len(agents), len(_POOLS)))
        self.pools[agents] = np.where(self.length[agents, None] - 1 > _POOLS, pools, np.nan)
        self.place[agents], self.velocity[agents] = scatter(self.rng, 1.5j, len(agents)), 0

    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        self.velocity = 0.7 * self.velocity + 0.12 * stick(actions.continuous)
        self.place = self.place + self.velocity
        fell = (np.abs(self.place.imag) > _HALF_WIDTH) | (self.place.real < -_BEHIND)
        died = fell | (np.abs(self.pools - self.place[:, None]) < _POOL_RADIUS).any(axis=1)
        arrived = ~died & (self.place.real > self.length)
        return 1.0 * arrived - died, arrived | died

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        place, rays = self.place[agents], _RAYS.directions(np.zeros(len(agents)))
        goal = self.length[agents, None] - 1j * _HALF_WIDTH
        seen = _RAYS.encode(
            to_circles(place, rays, self.pools[agents], _POOL_RADIUS), to_boxes(place, rays, goal, goal.conj() + 1)
        )
        return [seen, vector(place, 10 * self.velocity[agents])]

    @staticmethod
    def script(obs: list[np.ndarray], memory: np.ndarray) -> ActionTuple:
        """Takes the most forward direction that is clear of lava and of the edge."""
        place, velocity = points(obs[1])
        ways = np.exp(1j * _RAYS.angles)
        to_edge = to_walls(1j * place.imag, ways[None], 99 + 1j * (_HALF_WIDTH - 0.3))
        clear = np.minimum(_RAYS.decode(obs[0])[0], to_edge).clip(max=2)
        way = ways[(clear + 0.8 * ways.real + 0.1 * (velocity[:, None] * ways.conj()).real).argmax(axis=1)]
        return ActionTuple(vector(1.5 * way - 0.2 * velocity))
