"""Collect ten coins among drifting rocks: 0.1 for each, 1 for the last, and -1 for a crash. There is no Max Step."""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.brain import observation_spec
from envs.games.arena import NO_MAX_STEP, Arena
from envs.games.plane import (
    around,
    confine,
    points,
    scatter,
    stick,
    unit,
    vector,
    vector_spec,
)

_CORNER, _SIGHT = 10 + 10j, 12
_ROCKS, _COINS, _TO_WIN = 6, 3, 10
_IS_ROCK = np.arange(_ROCKS + _COINS) < _ROCKS
_TOUCHING = np.where(_IS_ROCK, 1.3, 1.0)


class Asteroids(Arena):
    """A Buffer Sensor lists what is within 12 m, in no order: offset, velocity and kind. A vector holds its own."""

    KEY = "Asteroids?team=0"
    SPEC = BehaviorSpec([observation_spec([10, 6], "BufferSensor"), vector_spec(4)], ActionSpec(2, ()))
    AGENTS = 10
    STEP_LIMIT = NO_MAX_STEP

    def allocate(self) -> None:
        self.place, self.velocity = np.zeros((2, self.count), complex)
        self.things, self.drift = np.zeros((2, self.count, len(_IS_ROCK)), complex)
        self.coins = np.zeros(self.count)

    def restart(self, agents: np.ndarray) -> None:
        shape = len(agents), len(_IS_ROCK)
        self.things[agents] = around(self.rng, 4, 9, shape)
        self.drift[agents] = around(self.rng, 0.05, 0.15, shape) * _IS_ROCK
        self.place[agents] = self.velocity[agents] = self.coins[agents] = 0

    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        self.velocity = 0.7 * self.velocity + 0.12 * stick(actions.continuous)
        self.place = confine(self.place + self.velocity, _CORNER)
        self.things += self.drift
        self.drift.real[np.abs(self.things.real) > _CORNER.real] *= -1
        self.drift.imag[np.abs(self.things.imag) > _CORNER.imag] *= -1
        touched = np.abs(self.things - self.place[:, None]) < _TOUCHING
        collected, crashed = touched & ~_IS_ROCK, touched[:, :_ROCKS].any(axis=1)
        if collected.any():
            self.things[collected] = scatter(self.rng, 0.9 * _CORNER, collected.sum())
        self.coins += collected.sum(axis=1)
        won = (self.coins >= _TO_WIN) & ~crashed
        return 0.1 * collected.sum(axis=1) + won - crashed, won | crashed

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        offset, drift = self.things[agents] - self.place[agents, None], 10 * self.drift[agents]
        is_rock, in_sight = np.broadcast_to(_IS_ROCK, offset.shape), np.abs(offset) < _SIGHT
        rows = np.stack([offset.real, offset.imag, drift.real, drift.imag, is_rock, ~is_rock], axis=2)
        order = (self.rng.random(offset.shape) - in_sight).argsort(axis=1)
        buffer = np.zeros((len(agents), 10, 6), np.float32)
        buffer[:, : len(_IS_ROCK)] = (rows * in_sight[:, :, None])[np.arange(len(agents))[:, None], order]
        return [buffer, vector(self.place[agents], 10 * self.velocity[agents])]

    @staticmethod
    def script(obs: list[np.ndarray], memory: np.ndarray) -> ActionTuple:
        """Is drawn to the nearest coin, and pushed away from where the rocks are about to be."""
        (offset, drift, kind), (place, velocity) = points(obs[0]), points(obs[1])
        nearest = np.where(kind.imag > 0, np.abs(offset), np.inf).argmin(axis=1)
        wanted = np.where(kind.imag.any(axis=1), offset[np.arange(len(place)), nearest], -place)
        soon = offset + 0.2 * (drift - velocity[:, None])
        away = (kind.real * unit(-soon) * (2.8 - np.abs(soon)).clip(min=0)).sum(axis=1)
        return ActionTuple(vector(unit(unit(wanted) + 1.5 * away)))
