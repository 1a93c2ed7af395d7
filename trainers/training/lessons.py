"""A run's curriculum, with its console lines, statistics and place in the status file."""

from __future__ import annotations

import logging
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from envs.brain import behavior_name
from envs.unity.channels import StatsAggregationMethod
from trainers.buffers import AgentBuffer
from trainers.results.best_model.files import CurriculumStage
from trainers.results.run_folder import RunFolder
from trainers.settings import RunOptions
from trainers.settings.resuming import earlier_run
from trainers.settings.stored import read_run_settings
from trainers.training.behavior_record import BehaviorRecord
from trainers.training.curriculum import Curriculum, lesson_names, lesson_number
from trainers.trajectory import Trajectory

logger = logging.getLogger(__name__)

_STEPS_BEFORE_MISSING_A_BEHAVIOR = 10_000
_GAINS_BEFORE_DOUBTING_A_MEASURE = 30
_RECEIVERS = {"reward": "the agent itself", "group_reward": "the group"}


class Lessons:
    """A run's curriculum. `version` counts the changes of lesson, and `resets` those that reset the games."""

    def __init__(self, options: RunOptions, run: RunFolder) -> None:
        self._parameters = options.environment_parameters
        # Before 0.2.0 only numbers were stored. They count in the configuration.yaml that this launch will replace.
        earlier = None if run.status.lesson_names() else earlier_run(options.checkpoint_settings)
        stored = read_run_settings(earlier) if earlier else None
        self._numbered = {} if run.status.lesson_names() else (stored or options).environment_parameters
        numbers = self._numbers(run.status.lesson_names(), run.status.lessons())
        self.curriculum = Curriculum(self._parameters, options.env_settings.seed, numbers)
        self.version = self.resets = 0
        self._status = run.status
        self._missed: set[str] = set()
        self._gains: Counter[tuple[str, str]] = Counter()  # Episodes with a positive return, by behavior and measure.
        self._doubted: set[str] = set()
        for name in self.curriculum.numbers:
            self._announce(name)

    def add_episode(self, trajectory: Trajectory) -> None:
        """`trajectory` is the last of its episode."""
        assert trajectory.episode
        behavior, episode = behavior_name(trajectory.behavior_id), trajectory.episode
        self.curriculum.add_return(behavior, episode.reward)
        # An agent that leaves before its group has ended misses the rest of the group's return.
        if not trajectory.columns[AgentBuffer.GROUP_GOES_ON][-1]:
            self.curriculum.add_group_return(behavior, episode.group_reward)
        self._gains[behavior, "reward"] += episode.reward > 0
        self._gains[behavior, "group_reward"] += episode.group_reward > 0

    def check(self, behaviors: Mapping[str, BehaviorRecord], elo: Mapping[str, float]) -> None:
        trainers = {name: record.trainer for name, record in behaviors.items()}
        # The steps of the statistics count on after an early stop, while other behaviors learn.
        limits = {name: trainer.settings.max_steps for name, trainer in trainers.items()}
        progress = {name: behaviors[name].stats.step / limit if limit else math.inf for name, limit in limits.items()}
        met = self.curriculum.advance(progress, elo)
        self.version += bool(met)
        self.resets += any(criteria.require_reset for criteria in met.values())
        for name in met:
            self._announce(name)
        self._doubt_measures()
        if any(0 < min(_STEPS_BEFORE_MISSING_A_BEHAVIOR, t.settings.max_steps) <= t.step for t in trainers.values()):
            for name, criteria in self.curriculum.pending.items():
                if criteria.behavior not in behaviors.keys() | self._missed:
                    self._missed.add(criteria.behavior)
                    logger.warning(
                        "The lesson of %r waits on the behavior %r, which has not connected; the game has %s.\n"
                        "Fix: check 'behavior' in its completion_criteria.",
                        *(name, criteria.behavior, list(behaviors)),
                    )

    @property
    def stage(self) -> CurriculumStage:
        pending = self.curriculum.pending.values()
        by_progress = any(criteria.measure == "progress" for criteria in pending)
        return CurriculumStage(sum(self.curriculum.numbers.values()), not pending, by_progress)

    def restore(self, behavior: str, checkpoint: Mapping[str, Any]) -> None:
        """Go to the lessons of a resumed checkpoint. Those of the status file, used until now, may be later ones."""
        for name, number in self._numbers(checkpoint.get("lesson_names", {}), checkpoint.get("lessons") or {}).items():
            if self.curriculum.go_to(name, number, behavior):
                self.version, self.resets = self.version + 1, self.resets + 1
                self._announce(name)

    def add_stats(self, record: BehaviorRecord) -> None:
        for name, number in self.curriculum.numbers.items():
            record.stats.add(f"Environment/Lesson Number/{name}", number, StatsAggregationMethod.MOST_RECENT)

    def _numbers(self, names: Mapping[str, list[str]], numbers: Mapping[str, int]) -> dict[str, int]:
        """The lessons of today's settings that a run's stored `names`, or failing those its `numbers`, stand for."""
        known = numbers.keys() & self._numbered.keys()
        names = {name: lesson_names(self._numbered[name].curriculum[: numbers[name] + 1]) for name in known} | dict(
            names
        )
        return {
            name: lesson_number(each.curriculum, names[name])
            for name, each in self._parameters.items()
            if name in names
        }

    def _doubt_measures(self) -> None:
        """Warn of a lesson that waits for one kind of reward while the game pays only the other."""
        for name, criteria in self.curriculum.pending.items():
            if criteria.measure not in _RECEIVERS or criteria.threshold < 0 or name in self._doubted:
                continue
            (other,) = _RECEIVERS.keys() - {criteria.measure}
            gains = self._gains[criteria.behavior, other]
            if gains >= _GAINS_BEFORE_DOUBTING_A_MEASURE and not self._gains[criteria.behavior, criteria.measure]:
                self._doubted.add(name)
                logger.warning(
                    "The lesson of %r may never end: measure: %s counts only what is paid to %s, and so far all gains "
                    "of %s were paid to %s.\nFix: write measure: %s in its completion_criteria.",
                    *(
                        name,
                        criteria.measure,
                        _RECEIVERS[criteria.measure],
                        criteria.behavior,
                        _RECEIVERS[other],
                        other,
                    ),
                )

    def _announce(self, name: str) -> None:
        self._status.set_lesson(name, self.curriculum.reached()[name])
        lesson = self.curriculum.lesson(name)
        logger.info("Parameter '%s' is in lesson '%s' and has value '%s'.", name, lesson.name, lesson.value)
