"""A run's curriculum and ramps, with their console lines, statistics and place in the status file."""

from __future__ import annotations

import logging
import math
from collections import Counter
from collections.abc import Mapping
from typing import Any

from envs.brain import behavior_name
from envs.unity.channels import StatsAggregationMethod
from trainers.buffers import AgentBuffer
from trainers.results.best_model.rule import Stage
from trainers.results.run_folder import RunFolder
from trainers.settings import RunOptions
from trainers.settings.parameters import Parameter, Sampler
from trainers.settings.ramp import RAMP_LEVELS
from trainers.settings.resuming import earlier_run
from trainers.settings.stored import read_run_settings
from trainers.training.behavior_record import BehaviorRecord
from trainers.training.curriculum import Curriculum, lesson_names, lesson_number
from trainers.training.ramped_parameters import RampedParameters
from trainers.trajectory import Trajectory

logger = logging.getLogger(__name__)

_STEPS_BEFORE_MISSING_A_BEHAVIOR = 10_000
_GAINS_BEFORE_DOUBTING_A_MEASURE = 30
_RECEIVERS = {"reward": "the agent itself", "group_reward": "the group"}


class Lessons:
    """A run's curriculum. `version` counts the changes of `values`, and `resets` those that reset the games."""

    def __init__(self, options: RunOptions, run: RunFolder) -> None:
        self._parameters = options.environment_parameters
        # Before 0.2.0 only numbers were stored. They count in the configuration.yaml that this launch will replace.
        earlier = None if run.status.lesson_names() else earlier_run(options.checkpoint_settings)
        stored = read_run_settings(earlier) if earlier else None
        self._numbered = {} if run.status.lesson_names() else (stored or options).environment_parameters
        numbers = self._numbers(run.status.lesson_names(), run.status.lessons())
        self.curriculum = Curriculum(self._parameters, options.env_settings.seed, numbers)
        self._ramps = _ramps(self._parameters, self.curriculum.numbers, options.env_settings.seed)
        self._playing = [self._levels_to_play()]  # By version, the level of each ramp.
        self._lessons_since = self.resets = 0  # The first is a version.
        self._status, self._diagnostics = run.status, run.diagnostics
        self._missed: set[str] = set()
        self._gains: Counter[tuple[str, str]] = Counter()  # Episodes with a positive return, by behavior and measure.
        self._doubted: set[str] = set()
        for name, parameter in self._parameters.items():
            if not parameter.ramp:
                self._announce(name)
        for each in self._ramps:
            each.announce("The ramp starts at")
            self._follow(each)

    @property
    def version(self) -> int:
        return len(self._playing) - 1

    @property
    def values(self) -> dict[str, Sampler]:
        """What new episodes are to be played with. Unlike `curriculum.values`, a ramp's are sometimes easier."""
        levels = {name: each.ramp.playing for each in self._ramps for name in each.settings}
        ramped = {name: self._parameters[name].curriculum[level].value for name, level in levels.items()}
        return self.curriculum.values | ramped

    @property
    def may_move(self) -> bool:
        return bool(self.curriculum.pending) or not all(each.ramp.is_mastered for each in self._ramps)

    def mark_if_other(self, trajectory: Trajectory) -> None:
        """An episode that began in another lesson, or at another level, must not count in this one's scores."""
        if episode := trajectory.episode:
            version, levels = episode.parameters_version, tuple(each.scored_level for each in self._ramps)
            if version < self._lessons_since or self._playing[version] != levels:
                trajectory.episode = episode._replace(began_earlier=True)

    def add_trajectory(self, trajectory: Trajectory, version: int) -> None:
        """`version` is what its game has now."""
        episode = trajectory.episode
        began_with = episode.parameters_version if episode else version
        for each, level, next_level in zip(self._ramps, self._playing[began_with], self._playing[version], strict=True):
            each.add_trajectory(trajectory, level, next_level)
        if episode and not episode.began_earlier:
            self._add_episode(trajectory)

    def _add_episode(self, trajectory: Trajectory) -> None:
        assert trajectory.episode
        behavior, episode = behavior_name(trajectory.behavior_id), trajectory.episode
        self.curriculum.add_return(behavior, episode.reward)
        # An agent that leaves before its group has ended misses the rest of the group's return.
        if not trajectory.columns[AgentBuffer.GROUP_GOES_ON][-1]:
            self.curriculum.add_group_return(behavior, episode.group_reward)
        self._gains[behavior, "reward"] += episode.reward > 0
        self._gains[behavior, "group_reward"] += episode.group_reward > 0

    def check(
        self, behaviors: Mapping[str, BehaviorRecord], elo: Mapping[str, float], agents: Mapping[str, int]
    ) -> None:
        trainers = {name: record.trainer for name, record in behaviors.items()}
        # The steps of the statistics count on after an early stop, while other behaviors learn.
        limits = {name: trainer.settings.max_steps for name, trainer in trainers.items()}
        progress = {name: behaviors[name].stats.step / limit if limit else math.inf for name, limit in limits.items()}
        met = self.curriculum.advance(progress, elo)
        self.resets += any(criteria.require_reset for criteria in met.values())
        for name in met:
            self._announce(name)
        for each in self._ramps:
            self.resets += each.advance({name: own for name, own in behaviors.items() if own.is_learning}, agents)
            self._follow(each)
        if met or self._playing[-1] != self._levels_to_play():
            self._add_version(is_new_lesson=bool(met))
        self._doubt_measures()
        if any(0 < min(_STEPS_BEFORE_MISSING_A_BEHAVIOR, t.settings.max_steps) <= t.step for t in trainers.values()):
            awaited = [(name, own.behavior, "completion_criteria") for name, own in self.curriculum.pending.items()]
            awaited += [(min(each.settings), each.behavior, "ramp") for each in self._ramps if each.behavior]
            for name, behavior, block in awaited:
                if behavior not in behaviors.keys() | self._missed:
                    self._missed.add(behavior)
                    logger.warning(
                        "The lesson of %r waits on the behavior %r, which has not connected; the game has %s.\n"
                        "Fix: check 'behavior' in its %s.",
                        *(name, behavior, list(behaviors), block),
                    )

    @property
    def stage(self) -> Stage:
        pending = self.curriculum.pending.values()
        by_progress = any(criteria.measure == "progress" for criteria in pending)
        is_last = not pending and all(each.scored_level == RAMP_LEVELS for each in self._ramps)
        parameters = {name: str(self.curriculum.lesson(name).value) for name in self.curriculum.numbers}
        return Stage(parameters, sum(self.curriculum.numbers.values()), is_last, by_progress)

    def restore(self, behavior: str, checkpoint: Mapping[str, Any]) -> None:
        """Go to the lessons of a resumed checkpoint. Those of the status file, used until now, may be later ones."""
        numbers = self._numbers(checkpoint.get("lesson_names", {}), checkpoint.get("lessons") or {})
        moved = [name for name, number in numbers.items() if self.curriculum.go_to(name, number, behavior)]
        for name in moved:
            self._announce(name)
        for each in self._ramps:
            level = min(numbers.get(name, 0) for name in each.settings)
            if checkpoint and each.behavior in (behavior, None) and level != each.ramp.level:
                each.ramp.go_to(level)
                each.announce("The ramp goes on from")
                self._follow(each)
        if moved or self._playing[-1] != self._levels_to_play():
            self._add_version(is_new_lesson=True)
            self.resets += 1

    def add_stats(self, record: BehaviorRecord) -> None:
        for name, number in self.curriculum.numbers.items():
            ramp = self._parameters[name].ramp
            tag, value = (f"Ramp/{name}", ramp.value_at(number)) if ramp else (f"Lesson Number/{name}", number)
            record.stats.add(f"Environment/{tag}", value, StatsAggregationMethod.MOST_RECENT)

    def _levels_to_play(self) -> tuple[int, ...]:
        return tuple(each.ramp.playing for each in self._ramps)

    def _add_version(self, is_new_lesson: bool) -> None:
        self._playing.append(self._levels_to_play())
        if is_new_lesson:
            self._lessons_since = self.version

    def _follow(self, ramped: RampedParameters) -> None:
        for name, settings in ramped.settings.items():
            self.curriculum.numbers[name], level = ramped.scored_level, ramped.ramp.level
            self._status.set_lesson(name, self.curriculum.reached()[name])
            self._diagnostics.set_ramp(name, settings.value_at(level), level / RAMP_LEVELS)

    def _numbers(self, names: Mapping[str, list[str]], numbers: Mapping[str, int]) -> dict[str, int]:
        """The lessons of today's settings that a run's stored `names`, or failing those its `numbers`, stand for."""
        known = numbers.keys() & self._numbered.keys()
        names = {name: lesson_names(self._numbered[name].curriculum[: numbers[name] + 1]) for name in known} | dict(
            names
        )
        return {name: _number(each, names[name]) for name, each in self._parameters.items() if name in names}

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


def _number(parameter: Parameter, reached: list[str]) -> int:
    if parameter.ramp and reached:
        return parameter.ramp.level_of(reached[-1])
    return lesson_number(parameter.curriculum, reached)


def _ramps(parameters: Mapping[str, Parameter], levels: Mapping[str, int], seed: int) -> list[RampedParameters]:
    settings = {name: parameter.ramp for name, parameter in parameters.items() if parameter.ramp}
    ramps = []
    for behavior in dict.fromkeys(each.behavior for each in settings.values()):
        own = {name: each for name, each in settings.items() if each.behavior == behavior}
        ramps.append(RampedParameters(own, behavior, min(levels[name] for name in own), seed))
    return ramps
