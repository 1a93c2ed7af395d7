"""Land a rocket upright and gently on its pad: 1 for that, and -1 for any other end. There is no Max Step.

Coming nearer and slowing down earn 0.05 for each metre, and for each metre a second. The fuel lasts 20 seconds.
"""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.games.arena import NO_MAX_STEP, Arena
from envs.games.plane import (
    scatter,
    vector,
    vector_spec,
)

_GRAVITY, _THRUST, _FUEL, _SECONDS = 3.0, 7.0, 20.0, 0.1
_PAD_HALF_WIDTH, _GENTLE, _UPRIGHT, _FARTHEST = 2, 2, 0.3, 20


class Lander(Arena):
    """Sees its place from the pad, velocity, tilt in degrees, spin and fuel. It tilts smoothly; a key is the engine."""

    KEY = "Lander?team=0"
    SPEC = BehaviorSpec([vector_spec(7)], ActionSpec(1, (2,)))
    AGENTS = 10
    STEP_LIMIT = NO_MAX_STEP

    def allocate(self) -> None:
        self.place, self.velocity = np.zeros((2, self.count), complex)
        self.tilt, self.spin, self.fuel = np.zeros((3, self.count))

    def restart(self, agents: np.ndarray) -> None:
        self.place[agents] = 11j + scatter(self.rng, 6 + 1j, len(agents))
        self.velocity[agents] = scatter(self.rng, 1 + 1j, len(agents))
        self.tilt[agents], self.spin[agents], self.fuel[agents] = self.rng.uniform(-0.2, 0.2, len(agents)), 0, _FUEL

    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        burns, before = (actions.discrete[:, 0] == 1) & (self.fuel > 0), np.abs(self.place) + np.abs(self.velocity)
        self.fuel -= _SECONDS * burns
        self.spin = 0.8 * self.spin + 0.3 * actions.continuous[:, 0].clip(-1, 1)
        self.tilt = (self.tilt + _SECONDS * self.spin + np.pi) % (2 * np.pi) - np.pi
        self.velocity = self.velocity + _SECONDS * 1j * (_THRUST * burns * np.exp(1j * self.tilt) - _GRAVITY)
        self.place = self.place + _SECONDS * self.velocity
        is_down, speed = self.place.imag <= 0, np.abs(self.velocity)
        over = is_down | (np.abs(self.place) > _FARTHEST)
        landed = (
            is_down & (np.abs(self.place.real) < _PAD_HALF_WIDTH) & (speed < _GENTLE) & (np.abs(self.tilt) < _UPRIGHT)
        )
        return 0.05 * (before - np.abs(self.place) - speed) + 2 * landed - over, over

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        return [vector(self.place, self.velocity, np.degrees(self.tilt), self.spin, self.fuel)[agents]]

    @staticmethod
    def script(obs: list[np.ndarray], memory: np.ndarray) -> ActionTuple:
        """Leans towards the pad, and burns when it sinks faster than its height allows."""
        x, height, sideways, rise, degrees, spin, _ = obs[0].T
        lean = (0.15 * x + 0.35 * sideways).clip(-0.5, 0.5) * (height / 1.5).clip(0.3, 1)
        torque = (5 * (lean - np.radians(degrees)) - spin).clip(-1, 1)
        return ActionTuple(torque[:, None], (rise < -0.7 - 0.2 * height + 0.3 * np.abs(x))[:, None].astype(int))
