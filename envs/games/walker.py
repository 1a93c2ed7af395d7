"""Move 39 coupled joints through a gait. Has the shapes of Unity's Walker, not its physics.

A step pays 1 for the exact pose, less in proportion to the squared error. Every pose of the gait can be
reached from the one before with actions inside [-1, 1], so the best return is the number of steps.
"""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.brain import observation_spec
from envs.games.arena import Arena

JOINTS = 39
_MOTOR, _COUPLING = 0.3, 0.05
_WORST_ERROR = 0.15

# The body is the same whatever the game's seed.
_body = np.random.default_rng(243)
_REST, _SWING = _body.uniform(-0.25, 0.25, JOINTS), _body.uniform(0.25, 0.45, JOINTS)
_LAG, _LEAN = _body.uniform(0, 2 * np.pi, JOINTS), _body.uniform(-0.1, 0.1, JOINTS)


class Walker(Arena):
    """Sees six numbers for each joint, and nine for its gait: phase, pace and the turn to lean into."""

    KEY = "Walker?team=0"
    SPEC = BehaviorSpec([observation_spec([243], "VectorSensor_size243")], ActionSpec(JOINTS, ()))
    AGENTS = 10
    STEP_LIMIT = 100
    BEST_RETURN = 100.0

    def allocate(self) -> None:
        self.angle, self.speed, self.effort = np.zeros((3, self.count, JOINTS))
        self.phase, self.pace, self.turn = np.zeros((3, self.count, 1))

    def pose(self, phase: np.ndarray) -> np.ndarray:
        return _REST + _SWING * np.sin(phase + _LAG) + _LEAN * self.turn

    def strain(self) -> np.ndarray:
        """The pull of each joint's neighbour."""
        return np.roll(self.angle, 1, axis=1) - self.angle

    def restart(self, agents: np.ndarray) -> None:
        draws = self.rng.uniform([0, 0.1, -1], [2 * np.pi, 0.25, 1], (len(agents), 3))
        self.phase[agents], self.pace[agents], self.turn[agents] = np.hsplit(draws, 3)
        self.angle[agents] = self.pose(self.phase)[agents]
        self.speed[agents] = self.effort[agents] = 0

    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        self.effort = actions.continuous.clip(-1, 1) - self.angle
        self.speed = _MOTOR * self.effort + _COUPLING * self.strain()
        self.angle += self.speed
        self.phase += self.pace
        error = np.square(self.angle - self.pose(self.phase)).mean(axis=1)
        return 1 - error / _WORST_ERROR, np.zeros(self.count, bool)

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        target = self.pose(self.phase + self.pace)
        joints = [self.angle, self.speed, self.effort, self.strain(), target, target - self.angle]
        beats = self.phase * [1, 2, 3]
        gait = [np.sin(beats), np.cos(beats), self.pace, self.turn, self.pace * self.turn]
        return [np.concatenate(joints + gait, axis=1, dtype=np.float32)[agents]]
