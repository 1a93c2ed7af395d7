"""Stop a car straight in the free bay: 1 for that, -1 for a crash, and 0.03 a metre nearer. There is no Max Step."""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.games.arena import NO_MAX_STEP, Arena
from envs.games.plane import (
    confine,
    points,
    scatter,
    vector,
    vector_spec,
)
from envs.games.rays import Rays, to_boxes, to_walls

_RAYS = Rays(4, 144, 12, tags=2)  # Wall, car.
_CORNER, _BAYS = 16 + 10j, 3.4 * np.arange(-3, 4) + 6.5j
_HALF_CAR, _RADIUS = 0.9 + 2j, 0.9
_TOP_SPEED, _THROTTLE, _TURNING_RADIUS = 0.5, 0.04, 3


class Parking(Arena):
    """Sees rays, the bay from its own view, the way that it faces, and its speed. It steers, and drives or reverses."""

    KEY = "Parking?team=0"
    SPEC = BehaviorSpec([_RAYS.spec, vector_spec(5)], ActionSpec(2, ()))
    AGENTS = 10
    STEP_LIMIT = NO_MAX_STEP

    def allocate(self) -> None:
        self.place, self.bay = np.zeros((2, self.count), complex)
        self.cars = np.zeros((self.count, len(_BAYS)), complex)
        self.heading, self.speed = np.zeros((2, self.count))

    def restart(self, agents: np.ndarray) -> None:
        count = len(agents)
        self.bay[agents] = self.rng.choice(_BAYS[1:-1], count)
        self.cars[agents] = np.where(self.bay[agents, None] == _BAYS, np.nan, _BAYS)
        self.place[agents], self.speed[agents] = -6j + scatter(self.rng, 5 + 1j, count), 0
        self.heading[agents] = np.pi / 2 + self.rng.uniform(-0.8, 0.8, count)

    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        (steer, throttle), before = actions.continuous.clip(-1, 1).T, np.abs(self.bay - self.place)
        self.speed = (0.95 * self.speed + _THROTTLE * throttle).clip(-_TOP_SPEED / 2, _TOP_SPEED)
        self.heading += steer * self.speed / _TURNING_RADIUS
        self.place = self.place + self.speed * np.exp(1j * self.heading)
        offset, after = self.place[:, None] - self.cars, np.abs(self.bay - self.place)
        crashed = (np.abs(offset - confine(offset, _HALF_CAR)) < _RADIUS).any(axis=1)
        crashed |= self.place != confine(self.place, _CORNER - _RADIUS * (1 + 1j))
        parked = ~crashed & (after < 1) & (np.abs(self.speed) < 0.15) & (np.abs(np.cos(self.heading)) < 0.35)
        return 0.03 * (before - after) + parked - crashed - 0.001, parked | crashed

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        place, cars, rays = self.place[agents], self.cars[agents], _RAYS.directions(self.heading[agents])
        seen = _RAYS.encode(to_walls(place, rays, _CORNER), to_boxes(place, rays, cars - _HALF_CAR, cars + _HALF_CAR))
        return [seen, vector((self.bay[agents] - place) / rays[:, 0], rays[:, 0], 10 * self.speed[agents])]

    @staticmethod
    def script(obs: list[np.ndarray], memory: np.ndarray) -> ActionTuple:
        """Drives onto the bay's centre line, and slows down along it."""
        local, facing = points(obs[1][:, :4])
        steer = 4 * np.angle(((local * facing).real + 1.8j) / facing)
        return ActionTuple(vector(steer, (0.8 * np.abs(local)).clip(max=4) - obs[1][:, 4]).clip(-1, 1))
