"""Tiny games for the benchmark of regret. In each step an agent is asked for a sign, and the games differ in what
a right answer brings. So each is learned in a few thousand steps, and has the episodes of a real kind of game."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.brain import observation_spec
from envs.game import Game, Steps
from envs.games.arena import Arena
from envs.unity.channels import GameStats, StatsAggregationMethod

Outcome = tuple[np.ndarray, np.ndarray]  # (reward, terminated)


class Quiz(Arena):
    """The right answer is the sign of the sum of what it sees. `has_won` is about each agent's last episode."""

    KEY, AGENTS = "Agent?team=0", 10
    SPEC = BehaviorSpec([observation_spec([4])], ActionSpec(0, (2,)))

    def allocate(self) -> None:
        self.shown, self.points = np.zeros((self.count, 4), np.float32), np.zeros(self.count)
        self.has_won = np.zeros(self.count, bool)

    def restart(self, agents: np.ndarray) -> None:
        self.shown[agents], self.points[agents] = self.rng.uniform(-1, 1, (len(agents), 4)), 0

    def observe(self, agents: np.ndarray) -> list[np.ndarray]:
        return [self.shown[agents]]

    def advance(self, actions: ActionTuple) -> Outcome:
        outcome = self.judge(actions.discrete[:, 0] == self.answers(), actions.discrete[:, 0])
        self.shown[:] = self.rng.uniform(-1, 1, self.shown.shape)
        return outcome

    def answers(self) -> np.ndarray:
        return self.shown.sum(axis=1) > 0

    def judge(self, right: np.ndarray, chosen: np.ndarray) -> Outcome:
        raise NotImplementedError


class Tightrope(Quiz):
    """Episodes grow longer with skill: 0.1 for each step, and a fall for a wrong answer that was easy."""

    STEP_LIMIT = 200

    def judge(self, right: np.ndarray, chosen: np.ndarray) -> Outcome:
        fallen = ~right & (np.abs(self.shown.sum(axis=1)) > 0.5)
        return np.where(fallen, -1.0, 0.1), fallen


class Corridor(Quiz):
    """Episodes grow shorter with skill: 1 at the goal, which is `distance` right answers more than wrong ones away."""

    STEP_LIMIT, distance = 12, 6.0

    def judge(self, right: np.ndarray, chosen: np.ndarray) -> Outcome:
        self.points += np.where(right, 1, -1)
        arrived = self.points >= self.distance
        return 1.0 * arrived, arrived


class MovedCorridor(Corridor):
    """Its maker has lowered the prize a little, and turned one of the four numbers round."""

    def answers(self) -> np.ndarray:
        return self.shown @ np.array([1, 1, 1, -0.5]) > 0

    def judge(self, right: np.ndarray, chosen: np.ndarray) -> Outcome:
        reward, arrived = super().judge(right, chosen)
        return 0.9 * reward, arrived


class Treadmill(Quiz):
    """No episode ever ends."""

    STEP_LIMIT = 10**9

    def judge(self, right: np.ndarray, chosen: np.ndarray) -> Outcome:
        return 0.1 * right, np.zeros(self.count, bool)


class Boss(Quiz):
    """A loss comes soon and a win late: 60 hits win, and a wrong answer that was easy may be the agent's end."""

    STEP_LIMIT = 100

    def judge(self, right: np.ndarray, chosen: np.ndarray) -> Outcome:
        self.points += right
        dead = ~right & (self.rng.random(self.count) < np.abs(self.shown.sum(axis=1)))
        self.has_won = self.points >= 60
        return 0.01 * right + self.has_won - 1.0 * dead, dead | self.has_won


class Farm(Corridor):
    """Its reward misleads. Late in a run, coins appear for a third action, which goes nowhere.

    It reports the statistic Won at the end of each episode.
    """

    SPEC = BehaviorSpec([observation_spec([4])], ActionSpec(0, (3,)))
    STEPS_WITHOUT_COINS = 1000

    def allocate(self) -> None:
        super().allocate()
        self.stats, self._won, self._steps = self, list[float](), 0

    def judge(self, right: np.ndarray, chosen: np.ndarray) -> Outcome:
        self._steps += 1
        reward, self.has_won = super().judge(right, chosen)
        self._won += self.has_won[self.has_won | (self.age + 1 >= self.STEP_LIMIT)].astype(float).tolist()
        coins = (chosen == 2) * (self._steps > self.STEPS_WITHOUT_COINS)
        return reward + 0.05 * right + 3.0 * coins, self.has_won

    def get_and_reset_stats(self) -> GameStats:
        won, self._won = self._won, []
        return {"Won": [(value, StatsAggregationMethod.AVERAGE) for value in won]} if won else {}


class _Side(Quiz):
    STEP_LIMIT = 4

    def judge(self, right: np.ndarray, chosen: np.ndarray) -> Outcome:
        self.points += right
        self.result = self.points.copy()
        return np.zeros(self.count), self.age + 1 >= self.STEP_LIMIT


class _Hunter(_Side):
    KEY = "Hunter?team=0"


class _Prey(_Side):
    KEY = "Prey?team=1"

    def answers(self) -> np.ndarray:
        return self.shown[:, 0] > 0


class Hunt(Game):
    """Two unequal sides. The prey has the easier questions, so it leads early, and the hunter then catches up."""

    KEY, AGENTS = _Prey.KEY, 10
    SIDES: tuple[type[_Side], ...] = (_Hunter, _Prey)

    def __init__(self, seed: int = 0, agents: int | None = None) -> None:
        self._sides = [side(seed + index, agents) for index, side in enumerate(self.SIDES)]
        self.behavior_specs = {side.KEY: side.SPEC for side in self._sides}

    def reset(self) -> Steps:
        return {key: step for side in self._sides for key, step in side.reset().items()}

    def step(self, actions: Mapping[str, ActionTuple]) -> Steps:
        steps = {key: step for side in self._sides for key, step in side.step(actions).items()}
        for own, other in (self._sides, self._sides[::-1]):
            if (step := steps[own.KEY]).done.any():
                step.reward[step.done] = np.sign(own.result - other.result)
        return steps


class _Rival(_Side):
    KEY = "Agent?team=1"


class Contest(Hunt):
    """Two equal sides."""

    KEY, SIDES = _Side.KEY, (_Side, _Rival)


class _UnmarkedPrey(_Prey):
    KEY = "Prey?team=0"


class UnmarkedHunt(Hunt):
    """Its maker has left both Team Ids at 0."""

    KEY, SIDES = _UnmarkedPrey.KEY, (_Hunter, _UnmarkedPrey)
