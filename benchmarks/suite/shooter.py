"""Shoot 20 zombies before one reaches you: 0.1 for each, 1 for the last, and -1 if bitten. There is no Max Step.

A shot that hits a villager costs 0.3, and one that hits nothing 0.01.
"""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.games.arena import NO_MAX_STEP, Arena
from envs.games.plane import (
    around,
    confine,
    unit,
    vector,
    vector_spec,
)
from envs.games.rays import Rays, to_circles, to_walls

_RAYS = Rays(8, 160, 15, tags=3)  # Wall, zombie, villager.
_CORNER, _RADIUS = 10 + 10j, 0.5
_ZOMBIES, _VILLAGERS, _KILLS = 4, 2, 20
_ZOMBIE_SPEED, _TURN, _RELOAD = 0.12, np.radians(20), 4


class Shooter(Arena):
    """Sees rays and its reload time. It walks and turns with two continuous actions; firing is masked as it reloads."""

    KEY = "Shooter?team=0"
    SPEC = BehaviorSpec([_RAYS.spec, vector_spec(1)], ActionSpec(2, (2,)))
    AGENTS = 10
    STEP_LIMIT = NO_MAX_STEP

    def allocate(self) -> None:
        self.place, self.people = np.zeros(self.count, complex), np.zeros((self.count, _ZOMBIES + _VILLAGERS), complex)
        self.zombies, self.villagers = self.people[:, :_ZOMBIES], self.people[:, _ZOMBIES:]
        self.heading, self.reload, self.kills = np.zeros((3, self.count))

    def restart(self, agents: np.ndarray) -> None:
        self.zombies[agents] = around(self.rng, 7, 10, (len(agents), _ZOMBIES))
        self.villagers[agents] = around(self.rng, 5, 9, (len(agents), _VILLAGERS))
        self.place[agents] = self.reload[agents] = self.kills[agents] = 0
        self.heading[agents] = self.rng.uniform(0, 2 * np.pi, len(agents))

    def forbidden(self, agents: np.ndarray) -> list[np.ndarray]:
        return [(self.reload[agents, None] > 0) & [False, True]]

    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        fires = (actions.discrete[:, 0] == 1) & (self.reload == 0)
        self.reload = np.where(fires, _RELOAD, np.maximum(self.reload - 1, 0))
        local = (self.people - self.place[:, None]) * np.exp(-1j * self.heading)[:, None]
        in_line = fires[:, None] & (local.real > 0) & (np.abs(local.imag) < _RADIUS + 0.4)
        target, hits = np.where(in_line, local.real, np.inf).argmin(axis=1), in_line.any(axis=1)
        kills = hits & (target < _ZOMBIES)
        if kills.any():  # The next one comes from the edge of the yard, never from right beside the agent.
            entry = around(self.rng, 10, 10, kills.sum())
            self.zombies[kills, target[kills]] = np.where(np.abs(entry - self.place[kills]) < 6, -entry, entry)
        self.kills += kills
        forward, turn = actions.continuous.clip(-1, 1).T
        self.heading += _TURN * turn
        self.place = confine(self.place + 0.2 * forward * np.exp(1j * self.heading), _CORNER - (0.5 + 0.5j))
        self.zombies += _ZOMBIE_SPEED * unit(self.place[:, None] - self.zombies)
        won = self.kills == _KILLS
        bitten = ~won & (np.abs(self.zombies - self.place[:, None]) < 2 * _RADIUS).any(axis=1)
        return 0.1 * kills - 0.3 * (hits & ~kills) - 0.01 * (fires & ~hits) + won - bitten, won | bitten

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        place, rays = self.place[agents], _RAYS.directions(self.heading[agents])
        people = (to_circles(place, rays, kind[agents], _RADIUS) for kind in (self.zombies, self.villagers))
        return [_RAYS.encode(to_walls(place, rays, _CORNER), *people), vector(self.reload[agents] / 10)]

    @staticmethod
    def script(obs: list[np.ndarray], memory: np.ndarray) -> ActionTuple:
        """Turns to the nearest zombie in sight, backs away from it, and fires when the centre ray is on one."""
        zombies = _RAYS.decode(obs[0])[1]
        turn = np.nan_to_num(_RAYS.bearing(zombies + 1.5 * np.abs(_RAYS.angles)) / _TURN, nan=0.6).clip(-1, 1)
        fire = np.isfinite(zombies[:, :1]) & (obs[1] == 0)
        return ActionTuple(vector(-1.0 * (zombies[:, 0] < 3), turn), fire.astype(int))
