"""Drive as far round a track as 1,500 decisions allow: 0.1 a checkpoint, and -1 for a crash. Fast cars turn wide."""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.games.arena import Arena
from envs.games.plane import (
    scatter,
    unit,
    vector,
    vector_spec,
)
from envs.games.rays import Rays

_RAYS = Rays(4, 80, 30, tags=1)
_HALF_WIDTH, _TOP_SPEED, _THROTTLE, _TURNING_RADIUS, _GRIP = 4, 2.0, 0.08, 5, 0.12
_POINTS, _POINTS_A_CHECKPOINT, _POINTS_A_WALL = 480, 12, 8

_angles = np.linspace(0, 2 * np.pi, _POINTS, endpoint=False)
_MIDDLE = (42 + 9 * np.sin(2 * _angles) + 7 * np.sin(3 * _angles + 1) + 3 * np.sin(5 * _angles)) * np.exp(1j * _angles)
_FORWARD = unit(np.roll(_MIDDLE, -1) - np.roll(_MIDDLE, 1))
_POSTS = np.stack([_MIDDLE + side * _HALF_WIDTH * _FORWARD for side in (1j, -1j)], axis=1)[::_POINTS_A_WALL]
_NEAR_POINTS, _NEAR_POSTS = np.arange(-6, 7), np.arange(-10, 12)


class Race(Arena):
    """Sees rays, its speed, and its angle to the next checkpoint. It steers, and speeds up or brakes."""

    KEY = "Race?team=0"
    SPEC = BehaviorSpec([_RAYS.spec, vector_spec(2)], ActionSpec(2, ()))
    AGENTS = 10
    STEP_LIMIT = 1500

    def allocate(self) -> None:
        self.place, (self.heading, self.speed) = np.zeros(self.count, complex), np.zeros((2, self.count))
        self.point, self.passed = np.zeros((2, self.count), int)

    def restart(self, agents: np.ndarray) -> None:
        self.passed[agents] = self.rng.integers(_POINTS // _POINTS_A_CHECKPOINT, size=len(agents))
        self.point[agents] = point = self.passed[agents] * _POINTS_A_CHECKPOINT
        self.place[agents] = _MIDDLE[point] + _FORWARD[point] * scatter(self.rng, 1.5j, len(agents))
        self.heading[agents], self.speed[agents] = np.angle(_FORWARD[point]), 0

    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        steer, throttle = actions.continuous.clip(-1, 1).T
        self.speed = (0.99 * self.speed + _THROTTLE * throttle).clip(0, _TOP_SPEED)
        self.heading += steer * np.minimum(self.speed / _TURNING_RADIUS, _GRIP / (self.speed + 1e-9))
        self.place = self.place + self.speed * np.exp(1j * self.heading)
        distances = np.abs(_MIDDLE[(self.point[:, None] + _NEAR_POINTS) % _POINTS] - self.place[:, None])
        self.point += _NEAR_POINTS[distances.argmin(axis=1)]
        is_new = self.point // _POINTS_A_CHECKPOINT > self.passed
        self.passed += is_new
        crashed = distances.min(axis=1) > _HALF_WIDTH - 0.7
        return 0.1 * is_new - crashed, crashed

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        place, heading = self.place[agents], self.heading[agents]
        posts = _POSTS[(self.point[agents, None] // _POINTS_A_WALL + _NEAR_POSTS) % len(_POSTS)]
        local = (posts - place[:, None, None])[:, None] * _RAYS.directions(heading).conj()[:, :, None, None]
        start, end = local[:, :, :-1], local[:, :, 1:]
        along = (start.real * end.imag - end.real * start.imag) / (end.imag - start.imag + 1e-12)
        walls = np.where((start.imag * end.imag <= 0) & (along > 0), along, np.inf).min(axis=(2, 3))
        checkpoint = _FORWARD[(self.passed[agents] + 1) * _POINTS_A_CHECKPOINT % _POINTS]
        return [_RAYS.encode(walls), vector(10 * self.speed[agents], np.angle(checkpoint * np.exp(-1j * heading)))]

    @staticmethod
    def script(obs: list[np.ndarray], memory: np.ndarray) -> ActionTuple:
        """Steers to the open side, and drives as fast as the road ahead is long."""
        walls = _RAYS.decode(obs[0])[0].clip(max=_RAYS.length)
        steer = 5 * (walls * _RAYS.angles).sum(axis=1) / walls.sum(axis=1)
        return ActionTuple(vector(steer, 3.2 * np.sqrt(walls[:, 0]) - obs[1][:, 0]).clip(-1, 1))
