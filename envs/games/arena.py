"""What the games share whose agents all decide at every step."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import ClassVar

import numpy as np
from mlagents_envs.base_env import ActionTuple, BehaviorSpec

from envs.brain import BatchedStepResult
from envs.game import Game, Steps
from envs.games.parameters import Parameters

NO_MAX_STEP = 2**62


class Arena(Game):
    """A Game of independent agents, each restarted in the step in which its episode ends."""

    KEY: ClassVar[str]
    SPEC: ClassVar[BehaviorSpec]
    AGENTS: ClassVar[int]
    STEP_LIMIT: ClassVar[int]
    BEST_RETURN: ClassVar[float]

    def __init__(self, seed: int = 0, agents: int | None = None) -> None:
        self.behavior_specs = {self.KEY: self.SPEC}
        self.parameters = Parameters()
        self.rng = np.random.default_rng(seed)
        self.count = agents or self.AGENTS
        self.age = np.zeros(self.count, int)
        self._ids = np.arange(self.count)
        self.allocate()

    @abstractmethod
    def allocate(self) -> None:
        """Make the state arrays for `self.count` agents."""

    @abstractmethod
    def restart(self, agents: np.ndarray) -> None: ...

    @abstractmethod
    def advance(self, actions: ActionTuple) -> tuple[np.ndarray, np.ndarray]:
        """Move every agent, and give (reward, terminated)."""

    @abstractmethod
    def observe(self, agents: np.ndarray) -> list[np.ndarray]: ...

    def forbidden(self, agents: np.ndarray) -> list[np.ndarray] | None:
        return None

    def reset(self) -> Steps:
        self.age[:] = 0
        self.restart(self._ids)
        return {self.KEY: self._decisions(np.zeros(self.count))}

    def step(self, actions: Mapping[str, ActionTuple]) -> Steps:
        reward, terminated = self.advance(actions[self.KEY])
        self.age += 1
        over = terminated | (self.age >= self.STEP_LIMIT)
        if not over.any():
            return {self.KEY: self._decisions(reward)}
        ended = self._ids[over]
        terminals = BatchedStepResult(self.observe(ended), reward[ended], over[ended], ~terminated[ended], ended, None)
        self.age[ended] = 0
        self.restart(ended)
        return {self.KEY: BatchedStepResult.concat([terminals, self._decisions(np.where(over, 0, reward))])}

    def _decisions(self, reward: np.ndarray) -> BatchedStepResult:
        ids, no = self._ids, np.zeros(self.count, bool)
        return BatchedStepResult(self.observe(ids), reward, no, no, ids, self.forbidden(ids))
