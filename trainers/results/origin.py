"""What a run notes about a behavior, for its checkpoints and models to say where they came from."""

from __future__ import annotations

from collections import deque
from collections.abc import Mapping
from statistics import fmean
from typing import Any

import numpy as np

from trainers.results.run_folder import RunFolder
from trainers.settings.parameters import current_lessons
from trainers.trajectory import Trajectory

_MOST_EPISODES = 100
_RECENT_SHARE = 0.1  # Of the steps so far. Older episodes were played by another policy.


class OriginRecorder:
    """`stored` is the `state_dict` that a resume goes on from.

    It notes the ranges of the first `sensors`, which are the game's own.
    """

    def __init__(self, run: RunFolder, stored: Mapping[str, Any], sensors: int) -> None:
        self._run, self._sensors = run, sensors
        self._ranges = [(np.array(each["low"]), np.array(each["high"])) for each in stored.get("ranges", ())]
        self._returns: deque[tuple[int, float]] = deque(maxlen=_MOST_EPISODES)  # With the step at which each ended.

    def add(self, trajectory: Trajectory, step: int) -> None:
        if episode := trajectory.episode:
            self._returns.append((step, episode.reward + episode.group_reward))
        if self._sensors:
            seen = list(map(value_range, trajectory.frames[: self._sensors]))
            if [len(low) for low, _ in seen] == [len(low) for low, _ in self._ranges]:
                pairs = zip(seen, self._ranges, strict=True)
                seen = [(np.minimum(new[0], old[0]), np.maximum(new[1], old[1])) for new, old in pairs]
            self._ranges = seen

    def state_dict(self, step: int) -> dict[str, Any]:
        recent = [total for ended, total in self._returns if ended >= (1 - _RECENT_SHARE) * step]
        lessons = current_lessons(self._run.options.environment_parameters, self._run.status.lessons())
        return {
            "run": self._run.options.checkpoint_settings.run_id,
            "parameters": {name: lesson.value.model_dump(mode="json") for name, lesson in lessons.items()},
            "score": {"mean_return": fmean(recent), "episodes": len(recent)} if recent else None,
            "ranges": [{"low": low.tolist(), "high": high.tolist()} for low, high in self._ranges],
        }


def value_range(frames: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """(lowest, highest) along the last axis of one sensor's observations [steps, ...]. Both are empty for an image."""
    if frames.ndim not in (2, 3) or not frames.size:
        return np.empty(0), np.empty(0)
    rows = frames.reshape(-1, frames.shape[-1])
    return rows.min(axis=0), rows.max(axis=0)
