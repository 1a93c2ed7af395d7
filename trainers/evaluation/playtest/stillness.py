"""Stretches of an episode in which nothing changes, and a player that tries to get out of them."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple

from envs.brain import BatchedStepResult, as_float_observation
from trainers.workers.rivals import Player

_JITTER, _ROUNDING = 1e-3, 1e-5  # Of a body at rest, and as a share of a large value.
_ENOUGH_CHOICES = 12  # Of one branch, which may have hundreds.
_DECISIONS_BEFORE_A_NUDGE = 4


def changes(frames: Sequence[np.ndarray]) -> np.ndarray:
    """bool [T - 2]: whether each of T observations, from the third on, is news. `frames` are by sensor.

    A value that runs on at an even pace, as a clock does, is none.
    """
    changed = np.zeros(max(len(frames[0]) - 2, 0), bool)
    for sensor in frames:
        values = sensor.reshape(len(sensor), sensor[0].size).astype(np.float32)
        limit = np.maximum(_ROUNDING * np.abs(values[2:]), _JITTER)
        changed |= (np.abs(np.diff(values, 2, axis=0)) > limit).any(axis=1)
    return changed


def movement(frames: Sequence[np.ndarray]) -> float:
    """The mean change of a value from one observation to the next, added up over the sensors."""
    return sum(float(np.abs(np.diff(as_float_observation(each), axis=0)).mean()) for each in frames if each[1:].size)


def still_stretches(frames: Sequence[np.ndarray]) -> tuple[int, int]:
    """In decisions: (the longest stretch without change that came to an end, the stretch at the very end)."""
    changed = changes(frames) if frames else np.zeros(0, bool)
    lengths = np.diff(np.flatnonzero([True, *changed, True])) - 1
    return int(lengths[:-1].max(initial=0)), int(lengths[-1])


def tries_everything(actions: np.ndarray, spec: ActionSpec, forbidden: Sequence[np.ndarray] | None) -> bool:
    """Whether `actions` [T, continuous + branches] span each axis, and take each choice that the masks [T, n] allow."""
    if not len(actions):
        return False
    continuous, discrete = np.hsplit(actions, [spec.continuous_size])
    allowed = [int((~mask).all(axis=0).sum()) for mask in forbidden] if forbidden else spec.discrete_branches
    taken = [len(np.unique(branch)) for branch in discrete.T]
    return bool((np.ptp(continuous, axis=0) > 1).all() and (taken >= np.minimum(allowed, _ENOUGH_CHOICES)).all())


class NudgedPlayer:
    """Plays as `player`, but as `random` for as long as an agent sees no change.

    An agent that merely pushes against a wall then gets free, and one in a trap does not.
    """

    def __init__(self, player: Player, random: Player) -> None:
        self._player, self._random = player, random
        self._seen: dict[int, list[list[np.ndarray]]] = {}  # By agent, its latest observations.

    def begin(self, seed: int) -> None:
        self._player.begin(seed)
        self._random.begin(seed)
        self._seen.clear()

    def act(self, step: BatchedStepResult, spec: ActionSpec) -> ActionTuple:
        actions, other = self._player.act(step, spec), self._random.act(step, spec)
        for agent in step.agent_id[step.done].tolist():
            self._seen.pop(agent, None)
        for place, row in enumerate(np.flatnonzero(~step.done)):
            seen = self._seen.setdefault(int(step.agent_id[row]), [])
            seen[:] = [*seen[-_DECISIONS_BEFORE_A_NUDGE - 1 :], [sensor[row].copy() for sensor in step.obs]]
            if still_stretches(list(map(np.stack, zip(*seen, strict=True))))[1] >= _DECISIONS_BEFORE_A_NUDGE:
                actions.continuous[place], actions.discrete[place] = other.continuous[place], other.discrete[place]
        return actions
