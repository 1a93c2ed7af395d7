"""How well a run is doing, stage by stage, from its summaries."""

from __future__ import annotations

import logging
import math
from collections import defaultdict
from collections.abc import Collection, Mapping
from pathlib import Path
from statistics import fmean
from typing import Any

from trainers.auto.choice import AUTO
from trainers.results.best_model.stored import best_models
from trainers.results.stats import (
    BEST_SCORE,
    ELO,
    GROUP_REWARD,
    HELD_OUT_LOSS,
    REWARD,
    STEP,
    TRAINING_LOSS,
    StatsSummary,
    StatsWriter,
    is_evaluation,
)
from trainers.settings import RunOptions, TrainerSettings
from trainers.sweep.samples import Sample, read_samples, write_samples
from trainers.sweep.state import STAGES, Curve, Standing

logger = logging.getLogger(__name__)


def summarise_every_stage(options: RunOptions) -> None:
    """How often a run is summarised changes nothing that it learns."""
    if not options.behaviors:
        options.default_settings = options.settings_for("")
    for settings in options.all_settings():
        settings.summary_freq = max(1, min(settings.summary_freq, settings.max_steps // STAGES))


def final_standing(run: Path, by_score: bool = True) -> Standing:
    """The score is the mean over the behaviors that have one."""
    records = [best.record for best in best_models(run).values()]
    scores = [record.score.mean_return for record in records if record.score and by_score]
    return Standing(
        progress=max((record.progress for record in records), default=0),
        score=fmean(scores) if scores else None,
        has_episodes=not (by_score and any(record.measure.by_decision for record in records)),
        has_opponents=by_score and not scores and any(record.has_opponents for record in records),
    )


def _usual_metric(settings: TrainerSettings, tags: Collection[str]) -> tuple[str, int]:
    """(tag, sign)"""
    if settings.trainer_type == "bc":
        return HELD_OUT_LOSS if getattr(settings.hyperparameters, "held_out_fraction", 0) else TRAINING_LOSS, -1
    if BEST_SCORE in tags or settings.score_by:
        return BEST_SCORE, 1
    # Between teams these only guide the search. Matches name the best trial.
    if settings.self_play:
        return ELO, 1
    return GROUP_REWARD if settings.hyperparameters.SEES_GROUPMATES else REWARD, 1


def _weighted_mean(samples: list[Sample]) -> float:
    return fmean([sample.value for sample in samples], [sample.weight for sample in samples])


class Scorer(StatsWriter):
    """`curve` is the mean over behaviors, for the stages that all of them have finished. Any thread may read it.

    With a trial's `folder`, it keeps what it has seen there, and goes on from that.
    """

    def __init__(self, options: RunOptions, metric: str | None, folder: Path | None = None) -> None:
        self.curve: Curve = {}
        self._options, self._metric, self._folder = options, metric, folder
        self._samples = read_samples(folder, metric) if folder else []
        self._settings: dict[str, TrainerSettings] = {}
        self._finished: dict[str, int] = {}
        self._wanted: set[str] = set()
        self._seen: dict[str, set[str]] = defaultdict(set)  # Tags, by behavior.

    @property
    def has_finished_all_stages(self) -> bool:
        return min(self._finished.values(), default=0) >= STAGES

    def on_start(self, category: str, settings: Mapping[str, Any], step: int, last_step: int | None) -> None:
        if self._settings_for(category).trainer_type == AUTO:  # The metric and the summaries follow what it chose.
            self._settings[category] = TrainerSettings.from_stored(settings)
        # A run that was killed goes back to its checkpoint.
        self._samples = [sample for sample in self._samples if sample.behavior != category or sample.step <= step]
        self._reach(category, step)

    def write_stats(self, category: str, values: Mapping[str, StatsSummary], step: int) -> None:
        (seen := self._seen[category]).update(values)
        tag, sign = (self._metric, 1) if self._metric else _usual_metric(self._settings_for(category), seen)
        self._wanted.add(tag)
        if (
            is_evaluation(values) and category in self._finished
        ):  # It comes late, and the last one after the last summary.
            step = max(round(values[STEP].mean), 1)
        elif self._finished.get(category, STAGES) >= STAGES:  # It only plays on while other behaviors learn.
            return
        if tag in values and math.isfinite(value := sign * values[tag].aggregated_value):
            self._samples.append(Sample(category, step, value, values[tag].num))
            if self._folder:
                write_samples(self._folder, self._metric, self._samples)
        self._reach(category, step)
        if not self._samples and self._finished[category] == STAGES // 3:
            logger.warning("There is no %r to score the run by yet. If none comes, the trial fails.", tag)

    def _reach(self, behavior: str, step: int) -> None:
        settings = self._settings_for(behavior)
        if not settings.max_steps:  # It only acts, so it has no stages.
            return
        # A stage is finished once the next summary falls beyond it.
        next_summary = (step // settings.summary_freq + 1) * settings.summary_freq
        finished = (STAGES * next_summary - 1) // settings.max_steps
        self._finished[behavior] = max(finished, self._finished.get(behavior, 0))
        stages: dict[int, dict[str, list[Sample]]] = defaultdict(lambda: defaultdict(list))
        for sample in self._samples:
            if sample.behavior in self._finished:
                stages[self._stage_of(sample)][sample.behavior].append(sample)
        self.curve = {
            stage: fmean(map(_weighted_mean, behaviors.values()))
            for stage, behaviors in stages.items()
            if stage <= min(self._finished.values())
        }

    def _stage_of(self, sample: Sample) -> int:
        """The summary of a run that was stopped counts with the regular one that it is a part of."""
        settings = self._settings_for(sample.behavior)
        step = math.ceil(sample.step / settings.summary_freq) * settings.summary_freq
        return min(math.ceil(STAGES * step / settings.max_steps), STAGES)

    def _settings_for(self, behavior: str) -> TrainerSettings:
        if behavior not in self._settings:
            self._settings[behavior] = self._options.settings_for(behavior)
        return self._settings[behavior]

    def why_empty(self) -> str:
        seen = sorted(set().union(*self._seen.values()))
        named = {self._metric} if self._metric else {each.score_by for each in self._settings.values()} - {None}
        return (
            f"The run reported no {' or '.join(sorted(map(repr, named or self._wanted)))} to score it by.\n"
            f"Fix: raise max_steps, or give --metric one of {', '.join(map(repr, seen))}."
        )
