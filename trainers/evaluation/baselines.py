"""Players that have learned nothing: to measure a model against, and as rivals in self-play."""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple

from envs.brain import BatchedStepResult


class IdlePlayer:
    """Gives continuous actions of zero, and in each branch the first choice that is allowed."""

    def begin(self, seed: int) -> None:
        pass

    def act(self, step: BatchedStepResult, spec: ActionSpec) -> ActionTuple:
        actions = spec.empty_action(int((~step.done).sum()))
        for branch, forbidden in enumerate(step.action_mask or ()):
            actions.discrete[:, branch] = forbidden[~step.done].argmin(axis=1)
        return actions


class RandomPlayer:
    """Draws continuous actions evenly from -1 to 1, and choices evenly from those that are allowed."""

    def __init__(self) -> None:
        self.begin(0)

    def begin(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def act(self, step: BatchedStepResult, spec: ActionSpec) -> ActionTuple:
        count = int((~step.done).sum())
        actions = spec.empty_action(count)
        actions.continuous[:] = self._rng.uniform(-1, 1, actions.continuous.shape)
        for branch, size in enumerate(spec.discrete_branches):
            forbidden = step.action_mask[branch][~step.done] if step.action_mask else 0
            actions.discrete[:, branch] = (self._rng.random((count, size)) - forbidden).argmax(axis=1)
        return actions


BASELINES: dict[str, type[IdlePlayer | RandomPlayer]] = {"random": RandomPlayer, "idle": IdlePlayer}
