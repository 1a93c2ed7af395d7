"""Keep a ball on a plate by tilting it: 0.1 for each step it stays on, -1 when it falls."""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.brain import observation_spec
from envs.games.arena import Arena

_SECONDS_PER_STEP = 0.1
_ROLLING = 5 / 7  # The share of gravity's pull that moves a rolling ball.
_MAX_TILT, _TILT_PER_STEP = 0.5, 0.17


class Ball(Arena):
    """Sees the plate's two tilts, and the ball's position and velocity in three dimensions."""

    KEY = "3DBall?team=0"
    SPEC = BehaviorSpec([observation_spec([8], "VectorSensor_size8")], ActionSpec(2, ()))
    AGENTS = 12
    STEP_LIMIT = 1000
    BEST_RETURN = 100.0

    def allocate(self) -> None:
        self.tilt, self.position, self.velocity = np.zeros((3, self.count, 2))
        self.gravity, self.plate_radius = np.zeros((2, self.count))

    def restart(self, agents: np.ndarray) -> None:
        self.tilt[agents] = self.rng.uniform(-0.17, 0.17, (len(agents), 2))
        self.position[agents] = self.rng.uniform(-1.5, 1.5, (len(agents), 2))
        self.velocity[agents] = 0
        self.gravity[agents] = self.parameters.draw("gravity", 9.81, len(agents))
        self.plate_radius[agents] = self.parameters.draw("plate_radius", 3.0, len(agents))

    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        self.tilt = (self.tilt + _TILT_PER_STEP * actions.continuous.clip(-1, 1)).clip(-_MAX_TILT, _MAX_TILT)
        self.velocity += _SECONDS_PER_STEP * _ROLLING * self.gravity[:, None] * np.sin(self.tilt)
        self.position += _SECONDS_PER_STEP * self.velocity
        fallen = np.abs(self.position).max(axis=1) > self.plate_radius
        return np.where(fallen, -1.0, 0.1), fallen

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        slope = np.sin(self.tilt)
        height = -(slope * self.position).sum(axis=1, keepdims=True)
        climb = -(slope * self.velocity).sum(axis=1, keepdims=True)
        state = np.concatenate([self.tilt, self.position, height, self.velocity, climb], 1, dtype=np.float32)
        return [state[agents]]
