"""Measures a behavior's diagnostics from its trajectories.

A finding that something never happened rests on every trajectory. The other findings rest on a sample.
"""

from __future__ import annotations

import math
from collections import Counter, deque

import numpy as np

from envs.brain import team_of
from trainers.buffers import AgentBuffer
from trainers.networks.spec import NetworkSpec
from trainers.results.diagnostics.journal import BehaviorData, SensorData
from trainers.results.diagnostics.monitors.episodes import EpisodeMonitor
from trainers.results.diagnostics.monitors.outliers import OutlierMonitor
from trainers.trajectory import Trajectory

_STEPS_BETWEEN_SAMPLES, _KEPT_SAMPLES, _FEWEST_SAMPLES = 200, 64, 8
_FAR_OUT_OF_SCALE = 50
_COLLAPSED = 0.1  # Of the first entropy of choices, and of the first deviation of continuous actions.
_LEAST_FIRST_ENTROPY = 0.2  # A policy that began with less had little choice, or was trained before.


class SensorMonitor:
    def __init__(self, data: SensorData, first: np.ndarray, is_new: bool) -> None:
        self.data, self._first = data, first.copy()
        if is_new and first.ndim == 1:
            data.stuck = dict(enumerate(first.astype(float).tolist()))
        self._stuck, self._values = np.array(list(data.stuck), int), np.array(list(data.stuck.values()))
        self._rows: deque[np.ndarray] = deque(maxlen=_KEPT_SAMPLES)

    def check_for_change(self, frames: np.ndarray) -> None:
        if len(self._stuck):
            same = frames[:, self._stuck] == self._values
            if not same.all():
                still = same.all(axis=0)
                self._stuck, self._values, self.data.changed = self._stuck[still], self._values[still], True
        elif not self.data.changed:
            self.data.changed = bool((frames != self._first).any())

    def sample(self, row: np.ndarray) -> None:
        if row.ndim == 1 and row.size:
            self._rows.append(row.astype(float))

    def flush(self) -> None:
        data = self.data
        data.stuck = dict(zip(self._stuck.tolist(), self._values.tolist(), strict=True))
        if len(self._rows) >= _FEWEST_SAMPLES:
            rows = np.array(self._rows)
            data.has_flags |= bool(np.delete(np.isin(rows, (0, 1)).all(axis=0), self._stuck).any())
            usual = np.quantile(np.abs(rows), 0.75, axis=0, method="lower")
            data.large = {int(i): float(usual[i]) for i in np.flatnonzero(usual > _FAR_OUT_OF_SCALE)}
            data.largest = float(np.abs(rows).max())


class BehaviorMonitor:
    """The monitor of one behavior. It adds to `data`, which is up to date only after `flush()`."""

    def __init__(self, data: BehaviorData, spec: NetworkSpec, sensors: int | None = None) -> None:
        """It watches the first `sensors`, or all."""
        self.data, self._spec, self._watched = data, spec, slice(sensors)
        self.episodes, self._outliers = EpisodeMonitor(data), OutlierMonitor(data)
        self._sensors: list[SensorMonitor] = []
        self._unended: Counter[str] = Counter()
        self._choices: deque[np.ndarray] = deque(maxlen=_KEPT_SAMPLES)
        self._samples = self._next_sample = 0

    def add(self, trajectory: Trajectory) -> None:
        data, columns, steps = self.data, trajectory.columns, len(trajectory)
        data.step += steps
        data.steps_seen += steps
        self.episodes.add(trajectory, steps)
        if not data.episodes:
            before = 0 if trajectory.starts_episode else self._unended[trajectory.agent_id]
            self._unended[trajectory.agent_id] = length = before + steps
            data.longest_unended = max(data.longest_unended, length)
        if (team := team_of(trajectory.behavior_id)) not in data.teams:
            data.teams.append(team)
        watched = trajectory.frames[self._watched]
        self._outliers.add(trajectory, watched)
        self._sensors = self._sensors or self._sensor_monitors(watched)
        for sensor, frames in zip(self._sensors, watched, strict=True):
            sensor.check_for_change(frames)
        if data.steps_seen >= self._next_sample:
            self._samples, self._next_sample = self._samples + 1, data.steps_seen + _STEPS_BETWEEN_SAMPLES
            for sensor, frames in zip(self._sensors, watched, strict=True):
                sensor.sample(frames[self._samples % len(frames)])
            self._sample_policy(columns)

    def flush(self) -> None:
        self.episodes.flush()
        self.data.rewarded |= bool(self.data.rewards)
        for sensor in self._sensors:
            sensor.flush()
        if len(self._choices) >= _FEWEST_SAMPLES:
            _, counts = np.unique(np.concatenate(self._choices), axis=0, return_counts=True)
            self.data.usual_action_share = float(counts.max() / counts.sum())

    def _sensor_monitors(self, frames: list[np.ndarray]) -> list[SensorMonitor]:
        shapes = [list(sensor.shape[1:]) for sensor in frames]
        if is_new := shapes != [sensor.shape for sensor in self.data.sensors]:
            self.data.sensors = [SensorData(shape) for shape in shapes]
        return [SensorMonitor(own, sensor[0], is_new) for own, sensor in zip(self.data.sensors, frames, strict=True)]

    def _sample_policy(self, columns: dict[str, np.ndarray]) -> None:
        data, entropy = self.data, float(columns[AgentBuffer.ENTROPY].mean())
        if data.first_entropy is None or data.entropy is None:
            data.first_entropy = data.entropy = entropy
        data.entropy += 0.5 * (entropy - data.entropy)
        if self._spec.continuous:
            whole_fall = -math.log(_COLLAPSED) + (1 - _COLLAPSED) * sum(map(math.log, self._spec.branches))
        else:
            whole_fall = (1 - _COLLAPSED) * data.first_entropy
        fall = data.first_entropy - data.entropy
        # The gap between the two limits keeps the noise of a sample from ending a collapse.
        if fall < 0.75 * whole_fall or data.first_entropy < _LEAST_FIRST_ENTROPY:
            data.collapsed_at = data.usual_action_share = None
            self._choices.clear()
        elif data.collapsed_at is None and fall > whole_fall:
            data.collapsed_at = data.step
        if data.collapsed_at is not None and not self._spec.continuous:
            self._choices.append(columns[AgentBuffer.ACTIONS_PRE][-64:].copy())
