"""How well a run is doing, stage by stage, from its summaries."""

from __future__ import annotations

import logging
import math
from collections import defaultdict
from collections.abc import Mapping
from statistics import fmean
from typing import Any

from trainers.results.stats import ELO, GROUP_REWARD, HELD_OUT_LOSS, REWARD, TRAINING_LOSS, StatsSummary, StatsWriter
from trainers.settings import RunOptions, TrainerSettings
from trainers.sweep.state import STAGES, Curve

logger = logging.getLogger(__name__)


def summarise_every_stage(options: RunOptions) -> None:
    """How often a run is summarised changes nothing that it learns."""
    if not options.behaviors:
        options.default_settings = options.settings_for("")
    for settings in filter(None, [*options.behaviors.values(), options.default_settings]):
        settings.summary_freq = max(1, min(settings.summary_freq, settings.max_steps // STAGES))


def _usual_metric(settings: TrainerSettings) -> tuple[str, int]:
    """(tag, sign)"""
    if settings.trainer_type == "bc":
        return HELD_OUT_LOSS if getattr(settings.hyperparameters, "held_out_fraction", 0) else TRAINING_LOSS, -1
    if settings.self_play:  # The return against an equal says nothing about skill.
        return ELO, 1
    return GROUP_REWARD if settings.hyperparameters.SEES_GROUPMATES else REWARD, 1


class Scorer(StatsWriter):
    """`curve` is the mean over behaviors, for the stages that all of them have finished. Any thread may read it."""

    def __init__(self, options: RunOptions, metric: str | None) -> None:
        self.curve: Curve = {}
        self._options, self._metric = options, metric
        self._samples: dict[int, dict[str, list[tuple[float, int]]]] = defaultdict(lambda: defaultdict(list))
        self._finished: dict[str, int] = {}
        self._wanted: set[str] = set()
        self._seen: set[str] = set()

    def on_start(self, category: str, settings: Mapping[str, Any], step: int, last_step: int | None) -> None:
        self._finished[category] = STAGES * step // settings["max_steps"]

    def write_stats(self, category: str, values: Mapping[str, StatsSummary], step: int) -> None:
        settings = self._options.settings_for(category)
        tag, sign = (self._metric, 1) if self._metric else _usual_metric(settings)
        self._wanted.add(tag)
        self._seen.update(values)
        if self._finished[category] >= STAGES:  # It only plays on while other behaviors learn.
            return
        if tag in values and math.isfinite(value := sign * values[tag].aggregated_value):
            stage = min(math.ceil(STAGES * step / settings.max_steps), STAGES)
            self._samples[stage][category].append((value, values[tag].num))
        # A stage is finished once the next summary falls beyond it.
        self._finished[category] = (STAGES * (step + settings.summary_freq) - 1) // settings.max_steps
        self.curve = {
            stage: fmean(fmean(*zip(*own, strict=True)) for own in behaviors.values())
            for stage, behaviors in self._samples.items()
            if stage <= min(self._finished.values())
        }
        if not self._samples and self._finished[category] == STAGES // 3:
            logger.warning("There is no %r to score the run by yet. If none comes, the trial fails.", tag)

    def why_empty(self) -> str:
        if self._metric or REWARD in self._seen:
            return (
                f"The run reported no {' or '.join(map(repr, sorted(self._wanted)))} to score it by.\n"
                f"Fix: give --metric one of {', '.join(map(repr, sorted(self._seen)))}."
            )
        return (
            "No episode ended, so there is no return to score the run by.\n"
            "Fix: raise max_steps, set Max Step on the agent in Unity, or name another statistic with --metric."
        )
