"""Exploration for games whose rewards are rare: a bonus for what is new in an episode, and how much of it to give."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from envs.brain import as_float_observation
from trainers.algorithms.per_agent import PerAgent
from trainers.trajectory import Trajectory

NOVELTY = "novelty"  # A column of the store.
_MOST_ELEMENTS, _MOST_FRAMES, _MOST_AGENTS = 512, 256, 512
_STEPS_TO_AVERAGE, _MOST_NOVELTY = 5000, 4.0
_GAINS_TO_FADE, _STEPS_TO_FADE, _FADING_STEPS = 150, 80_000, 30_000
_FIRST_REST, _STEPS_FOR_A_RARE_GAIN = 30_000, 10_000
_LAG = 1


class Novelty:
    """How far each step leads from all that its episode has seen, where 0 is the average.

    An element counts in units of its usual change, so that a place or a key weighs as much as a flickering ray. One
    that is new at every step is noise, and one that always changes alike is a clock: neither counts.
    """

    def __init__(self) -> None:
        self._seen: PerAgent[np.ndarray] = PerAgent(_MOST_AGENTS)
        self._steps = 0
        self._moments: Any = 0.0  # The means of each element, of its square, of its change, and of that squared.
        self._mean_distance = 0.0

    def of(self, trajectory: Trajectory, sensors: Sequence[np.ndarray]) -> np.ndarray:
        """[steps]. `sensors` are the trajectory's normalised frames."""
        agent, starts_episode = trajectory.agent_id, trajectory.starts_episode
        frames = np.hstack([_thinned(as_float_observation(sensor)) for sensor in sensors], dtype=np.float64)
        changes, earlier = np.diff(frames, axis=0), self._seen.pop(agent, None)
        self._steps = min(self._steps + len(changes), max(_STEPS_TO_AVERAGE, len(changes)))
        rate = len(changes) / self._steps
        moments = np.array([frames[1:], frames[1:] ** 2, changes, changes**2]).mean(axis=1)
        self._moments += rate * (moments - self._moments)
        if not starts_episode and earlier is not None:
            frames = np.vstack([earlier, frames])
        self._seen[agent] = frames[-_MOST_FRAMES:-1].astype(np.float32)

        points = (frames - frames[-1]) * self._weights()
        squares, new = np.square(points).sum(axis=1), np.arange(len(frames) - len(changes), len(frames))
        gaps = squares[new, None] + squares - 2 * points[new] @ points.T
        gaps[np.maximum(new - _LAG, 0)[:, None] < np.arange(len(frames))] = np.inf
        distances = np.sqrt(gaps.min(axis=1).clip(0))
        distances = distances.clip(0, _MOST_NOVELTY * self._mean_distance or None)
        self._mean_distance += rate * (distances.mean() - self._mean_distance)
        return (distances / (self._mean_distance or 1) - 1).clip(max=_MOST_NOVELTY).astype(np.float32)

    def _weights(self) -> np.ndarray:
        mean, square, change, squared_change = self._moments
        change_variance = (squared_change - change**2).clip(0)
        correlation = (1 - change_variance / (2 * (square - mean**2).clip(1e-12))).clip(0)
        return correlation**2 * np.sqrt(change_variance) / (squared_change + 1e-8)


def _thinned(sensor: np.ndarray) -> np.ndarray:
    flat = sensor.reshape(len(sensor), math.prod(sensor.shape[1:]))
    if flat.shape[1] <= _MOST_ELEMENTS:
        return flat
    return flat[:, np.random.default_rng(0).choice(flat.shape[1], _MOST_ELEMENTS, replace=False)]


@dataclass
class ExplorationSchedule:
    """Spells of exploring and of rest. A spell ends when the game's reward is found, or else after a while.

    A gain is a reward above zero, or above the usual one, so a game with dense rewards ends the first spell before
    learning starts. A new spell follows a rest that had almost no gain, and that earned no more than the time before.
    """

    is_resting: bool = False
    steps: int = 0  # These three are of the current spell or rest.
    gains: int = 0
    rewards: float = 0.0
    earlier_rate: float = 0.0
    rest_steps: int = _FIRST_REST

    @property
    def weight(self) -> float:
        """From 1, for all of the exploration, to 0."""
        by_time = min((_STEPS_TO_FADE - self.steps) / _FADING_STEPS, 1)
        return 0.0 if self.is_resting else max(by_time, 0) * max(1 - self.gains / _GAINS_TO_FADE, 0)

    def add(self, rewards: np.ndarray) -> None:
        """Those of one trajectory."""
        self.steps += len(rewards)
        self.gains += int(np.count_nonzero(rewards > min(np.sort(rewards)[len(rewards) // 2], 0) + 1e-6))
        self.rewards += float(rewards.sum())
        if self.steps < self.rest_steps if self.is_resting else self.weight > 0:
            return
        rate = self.rewards / self.steps
        is_poor = self.gains * _STEPS_FOR_A_RARE_GAIN <= self.steps and rate <= self.earlier_rate + 0.05 * abs(rate)
        if self.is_resting and is_poor:
            self.rest_steps *= 2  # A game may have nothing more to find.
        self.is_resting = not (self.is_resting and is_poor)
        self.steps, self.gains, self.rewards, self.earlier_rate = 0, 0, 0.0, rate

    def state_dict(self) -> dict[str, Any]:
        return asdict(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        vars(self).update(state)
