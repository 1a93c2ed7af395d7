"""Remember which of two lamps was lit at the start, and say so when asked: +1 if right, -1 if wrong.

Without memory the best mean return is 0.
"""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.brain import observation_spec
from envs.games.arena import Arena


class Memory(Arena):
    """Sees the two lamps, lit for one step only, and whether this is the step that counts."""

    KEY = "Memory?team=0"
    SPEC = BehaviorSpec([observation_spec([3], "VectorSensor_size3")], ActionSpec(0, (2,)))
    AGENTS = 16
    STEP_LIMIT = 16
    BEST_RETURN = 1.0

    def allocate(self) -> None:
        self.lamp, self.asked_at = np.zeros((2, self.count), int)

    def restart(self, agents: np.ndarray) -> None:
        self.lamp[agents] = self.rng.integers(2, size=len(agents))
        self.asked_at[agents] = self.rng.integers(4, 12, size=len(agents))

    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        asked = self.age == self.asked_at
        return asked * np.where(actions.discrete[:, 0] == self.lamp, 1.0, -1.0), asked

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        starting = self.age == 0
        seen = [starting & (self.lamp == 0), starting & (self.lamp == 1), self.age == self.asked_at]
        return [np.stack(seen, axis=1, dtype=np.float32)[agents]]
