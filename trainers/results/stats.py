"""The summary of a statistic, and the writers that take summaries."""

from __future__ import annotations

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from envs.unity.channels import StatsAggregationMethod

__all__ = ["StatsSummary", "StatsWriter"]

logger = logging.getLogger(__name__)

REWARD, IS_TRAINING, STEP = "Environment/Cumulative Reward", "Is Training", "Step"
GROUP_REWARD, ELO = "Environment/Group Cumulative Reward", "Self-play/ELO"
BEST_SCORE = "Best Model/Score"
WINS, DRAWS, LOSSES = MATCHES = ("Matches/Wins", "Matches/Draws", "Matches/Losses")
SPEED = "Environment/Steps Per Second"
EVALUATED = ("Evaluation/Cumulative Reward", "Evaluation/Episode Length")
HELD_OUT_LOSS, TRAINING_LOSS = "Cloning/Held-out Loss", "Cloning/Training Loss"

_POSITIVE_LIMITS = 1e-12 * 1.1 ** np.arange(774)  # TensorBoard's usual buckets, up to 1e20.
_BUCKET_LIMITS = np.concatenate([-_POSITIVE_LIMITS[::-1], [0], _POSITIVE_LIMITS])


@dataclass
class StatsSummary:
    """One tag's samples since the last summary."""

    full_dist: list[float]
    aggregation_method: StatsAggregationMethod
    from_game: bool = False  # The game sent it, through its StatsRecorder.

    @property
    def num(self) -> int:
        return len(self.full_dist)

    @property
    def sum(self) -> float:
        return float(np.sum(self.full_dist))

    @property
    def mean(self) -> float:
        return float(np.mean(self.full_dist))

    @property
    def std(self) -> float:
        return float(np.std(self.full_dist))

    @property
    def aggregated_value(self) -> float:
        return self.sum if self.aggregation_method is StatsAggregationMethod.SUM else self.mean


def is_evaluation(values: Mapping[str, StatsSummary]) -> bool:
    """An evaluation's scores reach a writer by themselves, between two summaries."""
    return EVALUATED[0] in values


class StatsWriter(ABC):
    """`category` is a behavior's name."""

    @abstractmethod
    def write_stats(self, category: str, values: Mapping[str, StatsSummary], step: int) -> None: ...

    def on_start(self, category: str, settings: Mapping[str, Any], step: int, last_step: int | None) -> None:  # noqa: B027
        """A behavior begins at `step`. `last_step` is None if it only acts."""

    def on_progress(self, category: str, step: int, reward: float | None) -> None:  # noqa: B027
        """Called several times a second, with the mean return of the latest episodes."""

    def close(self) -> None:  # noqa: B027
        pass


class HarmlessWriter(StatsWriter):
    """A wrapper that turns a writer's failures, on a full disk or without a network, into one warning."""

    def __init__(self, writer: StatsWriter) -> None:
        self._writer, self._has_failed = writer, False

    def write_stats(self, category: str, values: Mapping[str, StatsSummary], step: int) -> None:
        self._call("write_stats", category, values, step)

    def on_start(self, category: str, settings: Mapping[str, Any], step: int, last_step: int | None) -> None:
        self._call("on_start", category, settings, step, last_step)

    def on_progress(self, category: str, step: int, reward: float | None) -> None:
        self._call("on_progress", category, step, reward)

    def close(self) -> None:
        self._call("close")

    def _call(self, method: str, *arguments: Any) -> None:
        try:
            getattr(self._writer, method)(*arguments)
        except Exception as error:
            if not self._has_failed:
                logger.warning(
                    "The stats writer %s failed (%s: %s). Training goes on, but its statistics may have gaps.",
                    *(type(self._writer).__name__, type(error).__name__, error),
                    exc_info=logger.isEnabledFor(logging.DEBUG),
                )
            self._has_failed = True


class TensorBoardWriter(StatsWriter):
    """The writer of one behavior's event files. `extras(is_last)` gives more for each summary, and for the end."""

    def __init__(self, folder: Path, extras: Callable[[bool], Iterable[Any]] = lambda is_last: ()) -> None:
        self._folder, self._extras = folder, extras
        self._step = 0

    def on_start(self, category: str, settings: Mapping[str, Any], step: int, last_step: int | None) -> None:
        from torch.utils.tensorboard.summary import text as text_summary

        from trainers.results.event_file import EventFile

        # Hides what an earlier launch logged after the checkpoint that this one starts from.
        self._events = EventFile(self._folder, purge_step=step + 1)
        text = yaml.safe_dump(dict(settings), sort_keys=False, allow_unicode=True)
        self._events.add(text_summary("Hyperparameters", "".join(f"    {line}\n" for line in text.splitlines())), step)
        self._events.flush()

    def write_stats(self, category: str, values: Mapping[str, StatsSummary], step: int) -> None:
        from torch.utils.tensorboard.summary import histogram, scalar

        for tag in values.keys() - {IS_TRAINING, STEP}:
            summary = values[tag]
            self._events.add(scalar(tag, summary.aggregated_value), step)
            finite = np.array([value for value in summary.full_dist if np.isfinite(value)])
            if summary.aggregation_method is StatsAggregationMethod.HISTOGRAM and len(finite):
                self._events.add(histogram(f"{tag}_hist", finite.clip(-1e19, 1e19), _BUCKET_LIMITS), step)
        if not is_evaluation(values):
            self._step = step
            for extra in self._extras(False):
                self._events.add(extra, step)
        self._events.flush()

    def close(self) -> None:
        for extra in self._extras(True):
            self._events.add(extra, self._step)
        self._events.flush()
