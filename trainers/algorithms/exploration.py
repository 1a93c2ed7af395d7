"""Exploration for games whose rewards are rare: a bonus for what is new in an episode, and how much of it to give."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from envs.brain import as_float_observation
from trainers.algorithms.per_agent import PerAgent
from trainers.trajectory import Trajectory

NOVELTY = "novelty"  # A column of the store.
REPEAT_CHANCE = 0.05  # That of starting to repeat a random action, at each decision.
_BONUS, _FORGIVENESS, _MOST_FORGIVEN = 3.0, 1.5, 0.9
_MOST_ELEMENTS, _MOST_FRAMES, _MOST_AGENTS = 512, 256, 512
_STEPS_TO_AVERAGE, _MOST_NOVELTY = 5000, 4.0
_LEAST_GAIN, _LONGEST_WAIT, _STEPS_TO_JUDGE, _IDLE_SHARES = 0.1, 250, 2000, (0.3, 0.7)
_PAYS_OFTEN, _STEPS_TO_FOLLOW_PAY = 0.25, 30_000
_FIRST_SPELL, _LATER_SPELL, _FADING_STEPS, _FIRST_REST = 80_000, 40_000, 30_000, 40_000


def exploring_rewards(
    rewards: np.ndarray, ends: np.ndarray, novelty: np.ndarray, weight: float, gamma: float
) -> np.ndarray:
    """What an agent that explores learns from, in place of these scaled rewards. All three are [N, steps].

    It gets a bonus for what is new, and losing costs it little more than idling for ever would. Otherwise it would
    stand still wherever its first tries end badly.
    """
    waiting = min(float(np.median(rewards[:, 0])), 0) / (1 - gamma)
    forgiven = min(_FORGIVENESS * weight, _MOST_FORGIVEN) * ends * (waiting - rewards).clip(0)
    return np.asarray(rewards + forgiven + _BONUS * (1 - gamma) * weight * novelty, np.float32)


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
        gaps[new[:, None] <= np.arange(len(frames))] = np.inf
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


class ExplorationSchedule:
    """How much to explore: as much as the agents idle, in spells with ever longer rests between them.

    A gain is a step that takes an episode's return to a new high, not counting a steady cost of time. The steps that
    lead to one are useful. Those that lead to a time-out, or to nothing, are idle. So a game with dense rewards stops
    exploring before learning starts, and an agent that settles on standing still starts again.

    Until the first gain, the task may be to stay alive. So steps that lead to a loss are then useful too.

    A body with `many_actions` flails at first, and random actions only throw it over. If many of its steps pay
    something, those rewards get time to point the way, even if they sum to a loss. An agent with few actions may
    use that time to settle on a safe habit.
    """

    def __init__(self, many_actions: bool = False) -> None:
        self._head_start = _STEPS_TO_FOLLOW_PAY if many_actions else 0
        self._idle, self._useful = 1.0, 0.0  # Fading counts of steps.
        self._recent_need, self._has_gained = 0.0, False
        self._steps = self._paid_steps = 0
        self.restart_spells()

    def restart_spells(self) -> None:
        """The counts of steps stay: blank ones would mean a long search, also among dense rewards."""
        self._spell_left, self._rest_left, self._next_rest = float(_FIRST_SPELL), 0, _FIRST_REST
        self._waiting: PerAgent[tuple[int, float]] = PerAgent()  # The steps since a gain, and the return since then.

    @property
    def weight(self) -> float:
        """From 1, for all of the exploration, to 0."""
        return max(self._idling, self._recent_need) * min(max(self._spell_left / _FADING_STEPS, 0), 1)

    @property
    def _idling(self) -> float:
        """From 0 to 1, by the share of the latest steps that were idle."""
        low, high = _IDLE_SHARES
        return min(max((self._idle / (self._idle + self._useful) - low) / (high - low), 0), 1)

    def add(self, trajectory: Trajectory, rewards: np.ndarray, scale: float) -> None:
        """`scale` is that of the returns."""
        waited, total = self._waiting.pop(trajectory.agent_id, (0, 0.0))
        waited, total = (0, 0.0) if trajectory.starts_episode else (waited, total)
        cost, useful, idle = min(float(np.sort(rewards)[len(rewards) // 2]), 0), 0, 0
        for reward in rewards.tolist():
            waited, total = waited + 1, total + reward - cost
            if total > _LEAST_GAIN * scale:
                useful, waited, total, self._has_gained = useful + waited, 0, 0.0, True
        if trajectory.done_reached and rewards[-1] - cost < -_LEAST_GAIN * scale and waited <= _LONGEST_WAIT:
            useful += 0 if self._has_gained else waited
        elif trajectory.done_reached or trajectory.max_step_reached or waited > _LONGEST_WAIT:
            idle, waited = waited, 0
        if not (trajectory.max_step_reached or trajectory.done_reached):
            self._waiting[trajectory.agent_id] = waited, total
        self._steps, self._paid_steps = self._steps + len(rewards), self._paid_steps + int((rewards > 0).sum())
        if self._steps < self._head_start and self._paid_steps > _PAYS_OFTEN * self._steps:
            useful, idle = useful + idle, 0
        kept = math.exp(-(idle + useful) / _STEPS_TO_JUDGE)
        self._idle, self._useful = kept * self._idle + idle, kept * self._useful + useful
        # Exploring cures idling at once, and the habit only slowly.
        self._recent_need = max(self._recent_need - len(rewards) / _FADING_STEPS, self._idling if idle else 0)
        self._advance(len(rewards))

    def explore_at_least(self, weight: float) -> None:
        """Whether or not the agents idle. It fades as any need does."""
        self._recent_need, self._spell_left = max(self._recent_need, weight), max(self._spell_left, _FADING_STEPS)

    def _advance(self, steps: int) -> None:
        if self._spell_left > 0:
            self._spell_left -= steps * (self.weight > 0)
            self._rest_left = self._next_rest
        elif (left := self._rest_left - steps) > 0:
            self._rest_left = left
        else:
            self._spell_left, self._next_rest = _LATER_SPELL, 2 * self._next_rest  # A game may have no more to find.

    def state_dict(self) -> dict[str, Any]:
        counts = ("idle", "useful", "steps", "paid_steps")
        names = (*counts, "recent_need", "has_gained", "spell_left", "rest_left", "next_rest")
        return {name: getattr(self, f"_{name}") for name in names}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        for name in self.state_dict().keys() & state.keys():
            setattr(self, f"_{name}", state[name])
