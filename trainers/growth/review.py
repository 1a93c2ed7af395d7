"""The first steps of a launch, held against what it inherited: were the guesses right, and is it the same game?"""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np

from trainers.algorithms.base import Learner
from trainers.buffers import AgentBuffer
from trainers.growth import changes
from trainers.growth.exploring import explore_again, measure_rewards_again, offer_new_actions
from trainers.growth.inheritance import Inheritance
from trainers.growth.placements import Profile, corrected
from trainers.growth.recent_steps import EPISODE, RecentSteps, write_steps
from trainers.trajectory import Trajectory

logger = logging.getLogger(__name__)

FIRST_LOOK = 500  # Steps. A grown off-policy trainer learns only after them.
# A review lasts for these steps, and then until enough episodes have ended.
_FEWEST_STEPS, _ENOUGH_EPISODES, _MOST_STEPS = 2000, 40, 20_000
_OLD_EPISODES, _RARE_SUCCESS = 30, 0.1


class Review:
    """A behavior's recent steps, and the checks on them.

    It calls `on_change` when earlier scores stop comparing, and `on_new_pool` when self-play's has grown again.
    """

    def __init__(self, name: str, trainer: Learner, inheritance: Inheritance | None) -> None:
        self.on_change: Callable[[], None] = lambda: None
        self.on_new_pool: Callable[[Mapping[str, Any]], None] = lambda pool: None
        self._name, self._trainer, self._inheritance = name, trainer, inheritance
        self._recent = RecentSteps(trainer.actor.spec)
        self._played: list[Trajectory] = []  # Since the last check.
        self._lessons: Mapping[str, int] = {}
        self._of_last_lesson: AgentBuffer | None = None  # Until the next check. A ramp can move before the first.
        self._count, self._next_check = 0, FIRST_LOOK
        self._first_fair_episode = 0  # Earlier ones were played by a wrong guess.
        self._guesses_hold = self._compares_returns = True
        self._compares_steps = inheritance is None or inheritance.steps_hold
        self._has_offered = False

    def add(self, trajectory: Trajectory) -> None:
        """One that the trainer has been given."""
        self._recent.add(trajectory)
        self._count += len(trajectory)
        if (inheritance := self._inheritance) is None:
            return
        self._played.append(trajectory)
        if self._count < self._next_check:
            return
        steps = self._recent.steps()
        if inheritance.grows and self._next_check == FIRST_LOOK:
            self._first_look(inheritance, steps)
        elif inheritance.grows:
            inheritance.measure_new_elements(self._played, is_first=False)
        if self._compares_steps and len(inheritance.steps):
            self._compare_steps(inheritance, self._of_last_lesson or steps)
        returns = changes.first_returns(steps[steps[EPISODE] >= self._first_fair_episode])
        # Opponents change by themselves, and the return with them.
        if judges := self._compares_returns and self._trainer.settings.self_play is None:
            self._compare_returns(inheritance, steps, returns)
        is_over = self._count >= (_FEWEST_STEPS if self._recent.ended >= _ENOUGH_EPISODES else _MOST_STEPS)
        awaits_returns = judges and changes.can_judge(inheritance.returns) and not changes.can_judge(returns)
        if is_over or (self._count >= _FEWEST_STEPS and not awaits_returns):
            self._offer_new_actions(inheritance)
        if self._of_last_lesson:
            self._recent.clear()
            self._of_last_lesson, self._compares_steps = None, False
        self._played = []
        self._next_check = self._count + max(FIRST_LOOK, self._count // 3)
        if is_over:
            self._inheritance = None

    def follow(self, lessons: Mapping[str, int]) -> None:
        """With another lesson, the run itself has changed the game. The next check still gets the steps before that."""
        if self._count and lessons != self._lessons:
            self._compares_returns = False
            if self._inheritance:
                self._of_last_lesson = self._of_last_lesson or self._recent.steps()
            else:
                self._recent.clear()
        self._lessons = dict(lessons)

    def save(self, folder: Path) -> None:
        """A launch that ends before its review does hands on the steps that it inherited, for the next to check."""
        inheritance = self._inheritance
        if inheritance and len(inheritance.steps) and self._compares_steps and self._compares_returns:
            write_steps(inheritance.grown_steps(), self._trainer.actor.spec, folder)
        else:
            write_steps(self._recent.steps(), self._trainer.actor.spec, folder)

    def _first_look(self, inheritance: Inheritance, steps: AgentBuffer) -> None:
        mapping = guessed = inheritance.mapping
        self._guesses_hold = not any(each.guess for each in guessed.sensors)
        if not self._guesses_hold and (profile := inheritance.old_profile()):
            mapping, self._guesses_hold = corrected(guessed, profile, Profile.of(steps, steps[AgentBuffer.ACTIONS]))
        if mapping is not guessed:
            now = [line for line in mapping.guesses() if line not in guessed.guesses()] or mapping.changes()
            logger.info(
                "%s: the observations show that a guess was wrong, so it grows again. It now takes it that %s.",
                *(self._name, "; ".join(now)),
            )
            inheritance.grow_again(mapping)
            if pool := inheritance.grown_pool():
                self.on_new_pool(pool)
            self._first_fair_episode = steps[EPISODE].max() + 1
            self.on_change()
        inheritance.measure_new_elements(self._played, is_first=True)
        if inheritance.experience:
            inheritance.experience.load(mapping, wait=0)

    def _compare_steps(self, inheritance: Inheritance, steps: AgentBuffer) -> None:
        trainer, is_early = self._trainer, self._next_check <= _FEWEST_STEPS
        old, new = changes.eras(inheritance.steps, steps, inheritance.mapping)
        # Only vectors are compared. Where there are other sensors, an agent that learns would pass for a change.
        sees_all = not trainer.actor.spec.of_rank(2, 3)
        if changes.gives_other_amounts(old.steps, steps) or (
            (sees_all or is_early) and changes.rewards_differ(old, new)
        ):
            self._drop(inheritance, "the reward has changed: the same steps now earn something else")
            measure_rewards_again(trainer, steps)
            if self._guesses_hold and changes.aims_agree(old, new):
                self._compares_returns = False  # A lower return would not mean less skill.
        elif is_early and trainer.settings.self_play is None and changes.outcomes_differ(old, new):
            self._drop(inheritance, "the world has changed: the same actions now lead somewhere else")

    def _compare_returns(self, inheritance: Inheritance, steps: AgentBuffer, now: np.ndarray) -> None:
        was = inheritance.returns[-_OLD_EPISODES:]
        if not changes.return_has_fallen(was, now):
            return
        self._compares_returns = False
        if not self._guesses_hold:
            logger.info("%s earns far less than before, so a guess was probably wrong. It starts afresh.", self._name)
            inheritance.start_afresh()
            if inheritance.experience:
                inheritance.experience.drop()
            self._compares_steps, self._has_offered = False, True
        elif self._compares_steps and not self._old_steps_hold(inheritance, steps):
            self._drop(inheritance, "it earns far less than before, so the game has changed")
        # One that still succeeds now and then has something to learn from.
        if self._guesses_hold and np.mean(now >= np.quantile(was, 0.25)) < _RARE_SUCCESS:
            logger.info("%s no longer succeeds, so it explores again, starting from what it knows.", self._name)
            self._offer_new_actions(inheritance)
            explore_again(self._trainer, self._played)
        self.on_change()

    def _old_steps_hold(self, inheritance: Inheritance, steps: AgentBuffer) -> bool:
        """No change was found in them. That says something only if the agent still comes to where they were."""
        if not len(inheritance.steps) or self._trainer.actor.spec.of_rank(2, 3) or inheritance.mapping.guesses():
            return False
        return changes.overlap(*changes.eras(inheritance.steps, steps, inheritance.mapping))

    def _drop(self, inheritance: Inheritance, why: str) -> None:
        dropped = inheritance.experience.drop() if inheritance.experience else 0
        stale = f", and drops the {dropped:,} stored steps that no longer hold" if dropped else ""
        logger.info("%s: %s. It keeps its skill%s.", self._name, why, stale)
        self._compares_steps = False
        self.on_change()

    def _offer_new_actions(self, inheritance: Inheritance) -> None:
        if inheritance.has_new_actions and not self._has_offered:
            offer_new_actions(self._trainer, inheritance.old_labels, self._played)
            self._compares_returns = False  # Trying them may cost much, which says nothing of the game.
        self._has_offered = True
