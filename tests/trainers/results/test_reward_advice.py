"""Advice comes while a flawed game is still being played, and never on a sound one."""

import logging

import numpy as np
import pytest
from mlagents_envs.base_env import ActionTuple

from envs.games import TUNED_GAMES, game_class
from envs.games.ball import Ball
from envs.games.car import Car
from envs.games.roller import Roller
from tests.support.recording import Recording
from tests.support.toys import Echo
from trainers.results.diagnostics.advice import advise
from trainers.results.diagnostics.journal import read_journal

HALF_A_MINUTE = 27_000  # Steps of the typical game, with its 10 agents.


def paying(game, pay):
    """`game` with the rewards `pay(reward, terminated)`."""

    class Changed(game):
        def advance(self, actions):
            reward, terminated = super().advance(actions)
            return pay(reward, terminated), terminated

    return Changed


class NeverPutBack(Roller):
    def restart(self, agents):
        self.target[agents] = self.rng.uniform(-4, 4, (len(agents), 2))


class CubeNeverMoves(Roller):
    def restart(self, agents):
        super().restart(agents)
        self.target[agents] = 4


class CubeLeftUnderTheBall(Roller):
    def restart(self, agents):
        has_arrived = np.linalg.norm(self.position - self.target, axis=1) < 1.42
        self.velocity[agents] = 0
        super().restart(agents[~has_arrived[agents] | ~self.target[agents].any(axis=1)])

    def advance(self, actions):
        return super().advance(ActionTuple(0.2 * actions.continuous))


class Fenced(Roller):
    """The ball cannot fall, so it rolls until it meets the cube."""

    def advance(self, actions):
        self.position = self.position.clip(-3, 3)
        self.velocity *= 0.7
        return super().advance(actions)


class Unfilled(Roller):
    def observe(self, agents):
        return [np.zeros((len(agents), 8), np.float32)]


class Unguessable(Echo):
    STEP_LIMIT = 10

    def advance(self, actions):
        return super().advance(actions)[0], np.zeros(self.count, bool)

    def observe(self, agents):
        return [self.rng.random((len(agents), 2), np.float32)]


class Improving(Unguessable):
    def pay(self, right):
        return 1.0 * (self.rng.random(self.count) < self.frames / 1000)


class Solved(Unguessable):
    def pay(self, right):
        return 1.0 * (self.rng.random(self.count) < min(self.frames / 50, 0.95))


class Balanced(Ball):
    """Played at random at first, and then perfectly: one small payment, repeated until Max Step."""

    STEP_LIMIT, frames = 100, 0

    def advance(self, actions):
        self.frames += 1
        tilt = -0.3 * self.position - 0.4 * self.velocity
        return super().advance(actions if self.frames < 60 else ActionTuple((tilt - self.tilt) / 0.17))


class WalledIn(Car):
    """Every ray always hits, so none of their flags ever changes."""

    def observe(self, agents):
        rays, speed = super().observe(agents)
        rays[:, 0::3], rays[:, 1::3] = 1, 0
        return [rays, speed]


def given(recording):
    """The kinds of advice that were printed before the end."""
    recording.recorder.save()
    return [advice.kind for advice in read_journal(recording.folder / "journal.json").launches[-1].advice]


@pytest.mark.parametrize(
    ("game", "kind", "words"),
    [
        (
            paying(Ball, lambda reward, fell: np.where(fell, -1, -0.1)),
            "dying pays",
            "costs 10, while losing costs only 0.9",
        ),
        (paying(Roller, lambda reward, _: reward - 0.1), None, ""),  # The cube is nearer than the edge.
        (paying(Fenced, lambda reward, _: reward + 0.1), "farmed reward", "one payment of about 0.1"),
        (NeverPutBack, "forgotten reset", "OnEpisodeBegin()"),
        (CubeLeftUnderTheBall, "forgotten reset", "to a step or two"),
        (paying(Ball, lambda reward, _: reward * 1e-5), "tiny reward", "more than 1e-05"),
        (paying(Ball, lambda reward, _: reward * 1e4), "huge reward", "--auto"),
        (CubeNeverMoves, "constant observation", "VectorSensor_size8 never changed"),
        (Unfilled, "constant observation", "of shape [8], never changed in 2,"),
        (paying(Roller, lambda reward, _: 0 * reward), "no reward", "always zero"),
    ],
)
def test_a_mistake_is_named_once_within_half_a_minute(tmp_path, caplog, game, kind, words):
    caplog.set_level(logging.INFO)
    recording = Recording(tmp_path, game(agents=10))
    while recording.step < (HALF_A_MINUTE if kind else 4000) and "Advice" not in caplog.text:
        recording.play(500)
    recording.play(2500)
    assert given(recording) == [kind] * bool(kind) and caplog.text.count("Advice: ") == bool(kind)
    assert words in caplog.text


@pytest.mark.parametrize(("game", "kinds"), [(Unguessable, ["plateau"]), (Improving, []), (Solved, [])])
def test_a_plateau_is_named_only_far_below_the_good_episodes(tmp_path, game, kinds):
    recording = Recording(tmp_path, game(), max_steps=40_000)
    recording.play(HALF_A_MINUTE)
    assert given(recording) == kinds


@pytest.mark.parametrize(
    "game",
    [
        *(game_class(name) for name in TUNED_GAMES if name != "maze"),  # Random play never reaches the maze's reward.
        Balanced,
        WalledIn,
        paying(Ball, lambda reward, fell: np.where(fell, -1, -0.001)),  # Losing costs more than playing on.
        paying(Ball, lambda reward, _: np.full(len(reward), -1.0)),  # As in MountainCar, the end may be the goal.
        paying(Fenced, lambda reward, _: reward + 0.001),  # A whole episode of it is worth less than the cube.
    ],
)
def test_a_sound_game_gets_no_advice(tmp_path, game):
    recording = Recording(tmp_path, game(agents=20), max_steps=6000)
    recording.play(6000)
    assert given(recording) == advise(read_journal(tmp_path / "journal.json")) == []


def test_a_trainer_that_scales_rewards_is_not_told_to(tmp_path):
    recording = Recording(tmp_path, paying(Ball, lambda reward, _: reward * 1e4)(), trainer_type="fast_ppo")
    recording.play(3000)
    assert given(recording) == []
