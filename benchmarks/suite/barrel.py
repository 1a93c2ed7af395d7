"""Push a barrel onto a mark: 1 when it is there, 0.1 for each metre that it comes nearer, and -1 over 1,500 steps."""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.games.arena import Arena
from envs.games.plane import (
    TURN,
    around,
    confine,
    points,
    scatter,
    unit,
    vector,
    vector_spec,
    walk,
)
from envs.games.rays import Rays, to_circles, to_walls

_RAYS = Rays(3, 90, 15, tags=3)  # Wall, barrel, mark.
_CORNER, _KERB = 6 + 6j, 4 + 4j  # The kerb stops the barrel, so that the agent can always get behind it.
_RADIUS, _TOUCHING, _MARK_RADIUS = 0.7, 1.2, 1.2
_PUSHES, _TURNS = np.array([0, 1, -1, 0, 0, 0.75j, -0.75j]), np.array([0, 0, 0, 1, -1, 0, 0])


class Barrel(Arena):
    """Sees rays, and where the barrel and the mark are from its own view. One branch walks, turns or steps aside."""

    KEY = "Barrel?team=0"
    SPEC = BehaviorSpec([_RAYS.spec, vector_spec(4)], ActionSpec(0, (len(_PUSHES),)))
    AGENTS = 10
    STEP_LIMIT = 1500

    def allocate(self) -> None:
        self.place, self.velocity, self.barrel, self.mark = np.zeros((4, self.count), complex)
        self.heading = np.zeros(self.count)

    def restart(self, agents: np.ndarray) -> None:
        count = len(agents)
        self.mark[agents] = around(self.rng, 3.5, 4, count)
        self.barrel[agents] = scatter(self.rng, 1.2 + 1.2j, count)
        self.place[agents], self.velocity[agents] = self.barrel[agents] + around(self.rng, 2, 4, count), 0
        self.heading[agents] = self.rng.uniform(0, 2 * np.pi, count)

    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        choice, before = actions.discrete[:, 0], np.abs(self.barrel - self.mark)
        self.heading += TURN * _TURNS[choice]
        self.velocity = walk(self.velocity, self.heading, _PUSHES[choice])
        self.place = confine(self.place + self.velocity, _CORNER - (0.5 + 0.5j))
        offset = self.barrel - self.place
        self.barrel = confine(self.barrel + unit(offset) * (_TOUCHING - np.abs(offset)).clip(min=0), _KERB)
        offset = self.barrel - self.place
        self.place -= unit(offset) * (_TOUCHING - np.abs(offset)).clip(min=0)
        after = np.abs(self.barrel - self.mark)
        return (after < _MARK_RADIUS) + 0.1 * (before - after) - 1 / self.STEP_LIMIT, after < _MARK_RADIUS

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        place, heading, barrel, mark = (each[agents] for each in (self.place, self.heading, self.barrel, self.mark))
        rays, view = _RAYS.directions(heading), np.exp(-1j * heading)
        things = (to_circles(place, rays, thing[:, None], _RADIUS) for thing in (barrel, mark))
        seen = _RAYS.encode(to_walls(place, rays, _CORNER), *things)
        return [seen, vector((barrel - place) * view, (mark - place) * view)]

    @staticmethod
    def script(obs: list[np.ndarray], memory: np.ndarray) -> ActionTuple:
        """Faces the barrel, steps round it until the mark is behind it, and pushes."""
        barrel, mark = points(obs[1])
        bearing, aside = np.angle(barrel), np.angle((mark - barrel) / barrel)
        cases = [bearing > 0.15, bearing < -0.15, np.abs(barrel) > 2, aside > 0.3, aside < -0.3]
        return ActionTuple(discrete=np.select(cases, [3, 4, 1, 6, 5], 1)[:, None])
