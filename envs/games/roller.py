"""Roll a ball to a cube without falling off the floor: 1 on arrival. The game of Unity's tutorial, with one agent.

Environment parameters plant the faults that `learn playtest` should find. `reach: 0` makes a level that cannot be won.
`farm` is the radius of a spot that pays in every step, and `trap` that of a pit with no way out. `update_push` is a
further push in every frame, as from Update(), so it counts for little while the game runs fast.
"""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.brain import observation_spec
from envs.games.arena import Arena
from envs.games.parameters import Engine

_SECONDS_PER_STEP = 0.2
_PUSH = 10 * 5 / 7  # A rolling ball turns two sevenths of a force into spin.
_FLOOR, _REACH, _HEIGHT = 5.0, 1.42, 0.5
_FARM, _TRAP = np.array([2.5, 2.5]), np.array([-2.5, -2.5])


class Roller(Arena):
    """Sees where the cube is, where it is, and its velocity. Both heights are constant, as in the tutorial."""

    KEY = "RollerBall?team=0"
    SPEC = BehaviorSpec([observation_spec([8], "VectorSensor_size8")], ActionSpec(2, ()))
    AGENTS = 1
    STEP_LIMIT = 100
    BEST_RETURN = 1.0

    def allocate(self) -> None:
        self.target, self.position, self.velocity = np.zeros((3, self.count, 2))
        self.reach, self.farm, self.trap, self.update_push = np.zeros((4, self.count))
        self.engine = Engine()

    def restart(self, agents: np.ndarray) -> None:
        """Only a ball that has fallen or is trapped is put back; the others roll on towards the next cube."""
        fallen = agents[(self._has_fallen() | self._is_within(self.trap, _TRAP))[agents]]
        self.position[fallen] = self.velocity[fallen] = 0
        self.target[agents] = self.rng.uniform(-4, 4, (len(agents), 2))
        for name, default in {"reach": _REACH, "farm": 0, "trap": 0, "update_push": 0}.items():
            getattr(self, name)[agents] = self.parameters.draw(name, default, len(agents))

    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        push = _PUSH * (1 + self.update_push[:, None] / self.engine.time_scale)
        self.velocity += _SECONDS_PER_STEP * push * actions.continuous.clip(-1, 1)
        self.velocity[self._is_within(self.trap, _TRAP)] = 0
        self.position += _SECONDS_PER_STEP * self.velocity
        arrived = self._is_within(self.reach, self.target)
        return 1.0 * arrived + self._is_within(self.farm, _FARM), arrived | self._has_fallen()

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        places = [np.insert(place, 1, _HEIGHT, axis=1) for place in (self.target, self.position)]
        return [np.concatenate([*places, self.velocity], axis=1, dtype=np.float32)[agents]]

    def _is_within(self, radius: np.ndarray, place: np.ndarray) -> np.ndarray:
        return np.linalg.norm(self.position - place, axis=1) < radius

    def _has_fallen(self) -> np.ndarray:
        return np.abs(self.position).max(axis=1) > _FLOOR
