"""Players that have learned nothing: to measure a model against, and as rivals in self-play."""

from __future__ import annotations

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple

from envs.brain import BatchedStepResult
from envs.game import idle_action
from envs.spaces import BehaviorSpaces, is_continuous, leaf_spaces


def _bounds(spaces: BehaviorSpaces | None) -> tuple[np.ndarray, np.ndarray]:
    """Of the continuous actions. Unity's are -1 and 1; a Gymnasium task has its own, which may be infinite."""
    boxes = [leaf for leaf in leaf_spaces(spaces.action) if is_continuous(leaf)] if spaces else []
    if not boxes:
        return -np.ones(1), np.ones(1)
    low, high = np.hstack([[box.low.ravel(), box.high.ravel()] for box in boxes])
    low = np.where(np.isfinite(low), low, np.minimum(-1, high - 2))
    return low, np.where(np.isfinite(high), high, np.maximum(1, low + 2))


class IdlePlayer:
    """Gives continuous actions of zero, and in each branch the first choice that is allowed."""

    def __init__(self, spaces: BehaviorSpaces | None = None) -> None:
        self._still = np.clip(0, *_bounds(spaces))

    def begin(self, seed: int) -> None:
        pass

    def act(self, step: BatchedStepResult, spec: ActionSpec) -> ActionTuple:
        actions = idle_action(step, spec)
        actions.continuous[:] = self._still
        return actions


class RandomPlayer:
    """Draws continuous actions evenly within their bounds, and choices evenly from those that are allowed."""

    def __init__(self, spaces: BehaviorSpaces | None = None) -> None:
        self._low, self._high = _bounds(spaces)
        self.begin(0)

    def begin(self, seed: int) -> None:
        self._rng = np.random.default_rng(seed)

    def act(self, step: BatchedStepResult, spec: ActionSpec) -> ActionTuple:
        count = int((~step.done).sum())
        actions = spec.empty_action(count)
        actions.continuous[:] = self._rng.uniform(self._low, self._high, actions.continuous.shape)
        for branch, size in enumerate(spec.discrete_branches):
            forbidden = step.action_mask[branch][~step.done] if step.action_mask else 0
            actions.discrete[:, branch] = (self._rng.random((count, size)) - forbidden).argmax(axis=1)
        return actions


BASELINES: dict[str, type[IdlePlayer | RandomPlayer]] = {"random": RandomPlayer, "idle": IdlePlayer}
