"""Soccer for two teams of one: 1 for a goal and -1 for the other's, and 0.02 for each metre that the ball gains."""

from __future__ import annotations

from collections.abc import Mapping

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.brain import BatchedStepResult
from envs.game import Game, Steps
from envs.games.plane import (
    confine,
    points,
    scatter,
    stick,
    unit,
    vector,
    vector_spec,
)

_CORNER, _GOAL_HALF_WIDTH, _TOUCHING = 7 + 4j, 2, 1.0
_SIDES = np.array([[1], [-1]])  # Each team sees the pitch as if it played to the right.


class Soccer(Game):
    """Sees its place, the ball and the rival from there, and the three velocities. It is pushed in two directions."""

    KEY = "Soccer?team=0"
    KEYS = (KEY, "Soccer?team=1")
    SPEC = BehaviorSpec([vector_spec(12)], ActionSpec(2, ()))
    AGENTS = 10
    STEP_LIMIT = 300

    def __init__(self, seed: int = 0, agents: int | None = None) -> None:
        self.behavior_specs = dict.fromkeys(self.KEYS, self.SPEC)
        self.rng, pitches = np.random.default_rng(seed), -(-(agents or self.AGENTS) // 2)
        self.place, self.velocity = np.zeros((2, 2, pitches), complex)
        self.ball, self.roll = np.zeros((2, pitches), complex)
        self.age, self.all = np.zeros(pitches, int), np.arange(pitches)

    def reset(self) -> Steps:
        self._restart(self.all)
        return {key: self._records(team, self.all, np.zeros(len(self.all))) for team, key in enumerate(self.KEYS)}

    def step(self, actions: Mapping[str, ActionTuple]) -> Steps:
        push = _SIDES * np.stack([stick(actions[key].continuous) for key in self.KEYS])
        self.velocity = 0.7 * self.velocity + 0.12 * push
        self.place = confine(self.place + self.velocity, _CORNER)
        gained = self._move_ball()
        goal = np.sign(self.ball.real) * (np.abs(self.ball.real) > _CORNER.real)
        self.age += 1
        over, rewards = (goal != 0) | (self.age == self.STEP_LIMIT), _SIDES * (goal + 0.02 * gained)
        if not over.any():
            return {key: self._records(team, self.all, rewards[team]) for team, key in enumerate(self.KEYS)}
        terminals = [self._records(team, self.all[over], rewards[team, over]) for team in range(2)]
        self._restart(self.all[over])
        for ended in terminals:
            ended.done[:], ended.max_step[:] = True, goal[over] == 0
        return {
            key: BatchedStepResult.concat([terminals[team], self._records(team, self.all, rewards[team] * ~over)])
            for team, key in enumerate(self.KEYS)
        }

    def _move_ball(self) -> np.ndarray:
        """Gives how far it went to the right."""
        away = unit(self.ball - self.place)
        closing = ((self.velocity - self.roll) * away.conj()).real.clip(min=0)
        roll = 0.95 * self.roll + (1.5 * closing * away * (np.abs(self.ball - self.place) < _TOUCHING)).sum(axis=0)
        roll, before = unit(roll) * np.abs(roll).clip(max=0.9), self.ball
        free = before + roll
        self.ball = confine(free, _CORNER - (0.5 + 0.5j) + 9 * (np.abs(free.imag) < _GOAL_HALF_WIDTH))
        bounce_x, bounce_y = np.where([self.ball.real == free.real, self.ball.imag == free.imag], 1, -0.8)
        self.roll = roll.real * bounce_x + 1j * roll.imag * bounce_y
        return (self.ball - before).real

    def _restart(self, pitches: np.ndarray) -> None:
        self.place[:, pitches] = -3.5 * _SIDES + scatter(self.rng, 1.5 + 2.5j, (2, len(pitches)))
        self.ball[pitches] = scatter(self.rng, 1 + 2j, len(pitches))
        self.velocity[:, pitches] = self.roll[pitches] = self.age[pitches] = 0

    def _records(self, team: int, pitches: np.ndarray, reward: np.ndarray) -> BatchedStepResult:
        places = self.place[team], self.ball - self.place[team], self.place[1 - team] - self.place[team]
        velocities = 10 * self.velocity[team], 10 * self.roll, 10 * self.velocity[1 - team]
        done, interrupted = np.zeros((2, len(pitches)))
        seen = vector(*places, *velocities)[pitches] * np.float32(_SIDES[team])
        return BatchedStepResult([seen], reward, done, interrupted, 2 * pitches + team, None)

    @staticmethod
    def script(obs: list[np.ndarray], memory: np.ndarray) -> ActionTuple:
        """Runs to the side of the ball that is away from the goal, and then through it."""
        place, ball = points(obs[0])[:2]
        shot = unit(_CORNER.real - place - ball)
        aside = np.angle(shot / unit(ball + 1e-6))
        spot = ball - shot * np.where(
            np.abs(aside) < 0.6, 0.4, 1.3 * np.exp(-0.9j * np.sign(aside) * (np.abs(aside) > 2))
        )
        return ActionTuple(vector(unit(spot)))
