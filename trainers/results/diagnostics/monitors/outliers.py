"""Names a reward or an observation that is far beyond all the others, as when a body falls through the floor."""

from __future__ import annotations

import logging
from collections import defaultdict, deque
from statistics import median

import numpy as np

from envs.brain import behavior_name
from envs.finite import LARGEST_INPUT
from trainers.buffers import AgentBuffer
from trainers.results.diagnostics.journal import BehaviorData
from trainers.trajectory import Trajectory

logger = logging.getLogger(__name__)

_TIMES_THE_USUAL, _FEWEST_TRAJECTORIES, _KEPT_TRAJECTORIES = 500, 8, 64
_REWARDS = -1  # In place of a sensor's index.


class OutlierMonitor:
    """It warns once for the rewards, and once for each vector sensor."""

    def __init__(self, data: BehaviorData) -> None:
        self._data = data
        self._sizes: dict[int, deque[float]] = defaultdict(lambda: deque(maxlen=_KEPT_TRAJECTORIES))
        self._named: set[int] = set()

    def add(self, trajectory: Trajectory, sensors: list[np.ndarray]) -> None:
        data, name = self._data, behavior_name(trajectory.behavior_id)
        if usual := self._usual_if_exceeded(_REWARDS, rewards := trajectory.columns[AgentBuffer.REWARDS]):
            remedy = "if the game did not mean that, check its AddReward() calls."
            remedy += " It counts in full only once its like has come three times." * data.is_auto
            finding = f"one reward was {rewards[np.abs(rewards).argmax()]:,.6g}, where most stay within ±{usual:.3g}"
            logger.warning("%s: near step %s, %s.\nFix: %s", name, f"{data.step:,}", finding, remedy)
        for index, frames in enumerate(sensors):
            if frames.ndim == 2 and frames.size and (usual := self._usual_if_exceeded(index, frames)):
                row, element = divmod(int(np.abs(frames).argmax()), frames.shape[1])
                remedy = "check the code that writes it, and end the episode of a body that has left the level."
                remedy += " Training limits such a value, and goes on." * data.normalized
                finding = (
                    f"element {element} of {data.sensor_name(index, len(sensors))} was {frames[row, element]:,.6g}"
                )
                finding += f", where that sensor mostly stays within ±{usual:.3g}"
                logger.warning("%s: near step %s, %s.\nFix: %s", name, f"{data.step:,}", finding, remedy)

    def _usual_if_exceeded(self, source: int, values: np.ndarray) -> float | None:
        """The usual size of a trajectory's largest value, and at least 1, if these values go far beyond it."""
        if source in self._named or not (size := float(np.abs(values).max())):
            return None
        sizes, usual = self._sizes[source], None
        if size >= _TIMES_THE_USUAL and (len(sizes) >= _FEWEST_TRAJECTORIES or size >= LARGEST_INPUT):
            usual = max(median(sizes or [0.0]), 1)
        sizes.append(size)
        if usual is None or size < _TIMES_THE_USUAL * usual:
            return None
        self._named.add(source)
        return usual
