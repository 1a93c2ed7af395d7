"""The parameters that a ramp moves: which episodes it is told of, and what is said when it moves."""

from __future__ import annotations

import logging
import math
from collections.abc import Mapping

from envs.brain import behavior_name
from trainers.buffers import AgentBuffer
from trainers.settings.ramp import RAMP_LEVELS, RampSettings
from trainers.training.behavior_record import BehaviorRecord
from trainers.training.ramp import Outcome, Ramp
from trainers.trajectory import Trajectory

logger = logging.getLogger(__name__)

_LONG_EPISODE, _OVERDUE = 1000, 5  # Decisions, and a multiple of the longest episode that has ended.


class RampedParameters:
    """The parameters that follow one behavior. They move together. Without a name, it is the first by name."""

    def __init__(self, settings: Mapping[str, RampSettings], behavior: str | None, level: int, seed: int) -> None:
        self.settings, self.behavior, self.ramp = settings, behavior, Ramp(level, seed)
        self._unended_steps, self._most_decisions = 0, float(_LONG_EPISODE)
        self._has_ended_episodes = False
        self._by_statistic: bool | None = None  # Known once the behavior learns.
        self._highest, self._has_told_of_a_retreat, self._has_told_of_mastery = level, False, False

    @property
    def scored_level(self) -> int:
        """Where models are compared. It stays at a mastered hard end, so that a collapse there loses no model."""
        return RAMP_LEVELS if self.ramp.was_mastered else self.ramp.level

    def add_trajectory(self, trajectory: Trajectory, level: int, next_level: int) -> None:
        """If it ends an episode, that began at `level`, and the agent's next one at `next_level`."""
        if behavior_name(trajectory.behavior_id) != self.behavior or self._by_statistic is None:
            return
        self.ramp.add_steps(len(trajectory))
        self._unended_steps += len(trajectory)
        if not (episode := trajectory.episode):
            return
        timed_out = bool(trajectory.columns[AgentBuffer.MAX_STEP][-1])
        self._unended_steps, self._has_ended_episodes = self._unended_steps - episode.length, True
        self._most_decisions = math.inf if timed_out else max(self._most_decisions, _OVERDUE * episode.length)
        # An agent that leaves before its group has ended misses the rest of the group's return.
        result = episode.statistic if self._by_statistic else episode.reward + episode.group_reward
        if result is not None and not trajectory.columns[AgentBuffer.GROUP_GOES_ON][-1]:
            self.ramp.add_episode(level, Outcome(result, timed_out), next_level)

    def advance(self, learning: Mapping[str, BehaviorRecord], agents: Mapping[str, int]) -> bool:
        """Gives whether the games must be reset: with no Max Step, an episode that is too hard would never end."""
        if self.behavior is None and learning:
            self.behavior = min(learning)
            if len(learning) > 1:
                logger.info("The ramp follows %s. Its 'behavior' in a settings file can name another.", self.behavior)
        if self.behavior is None or self.behavior not in learning:
            self.ramp.playing = self.ramp.level
            return False
        self._by_statistic = bool(learning[self.behavior].trainer.settings.score_by)
        count, before = agents[self.behavior], self.ramp.level
        is_trapped = self._has_ended_episodes and self._unended_steps > count * self._most_decisions
        if is_trapped:
            self._unended_steps, self._most_decisions = 0, 2 * self._most_decisions
            self.ramp.give_up()
        self.ramp.advance(count)
        self._report_move(before)
        return is_trapped

    def announce(self, opening: str) -> None:
        level = self.ramp.level
        values = ", ".join(f"{name} is {own.value_at(level):g} ({own})" for name, own in self.settings.items())
        logger.info("%s %.0f%% of the way: %s.", opening, 100 * level / RAMP_LEVELS, values)

    def _report_move(self, before: int) -> None:
        """At the limit of the agent's skill it goes to and fro, and that is told only once."""
        if self.ramp.level > self._highest:
            self._highest, self._has_told_of_a_retreat = self.ramp.level, False
            self.announce("The ramp moves on to")
        elif self.ramp.level < before and not self._has_told_of_a_retreat:
            self._has_told_of_a_retreat = True
            self.announce("The ramp steps back to")
        if self.ramp.was_mastered and not self._has_told_of_mastery:
            self._has_told_of_mastery = True
            logger.info("%s keeps up at the hard end of the ramp.", self.behavior)
