"""One bad frame is named and does no harm, and a real jackpot is still sought."""

import numpy as np
import pytest

from tests.support.toys import ECHO, Echo
from tests.support.training import recent, train

pytestmark = pytest.mark.slow
AUTO = {"trainer_type": "auto", "hyperparameters": {"updates_per_step": 0.05}, "max_steps": 6000}


class Glitch(Echo):
    """Its first agent has one bad frame, before learning starts. The sign that counts is small beside the glitch."""

    reward = observation = None

    def pay(self, right):
        if self.reward and self.frames == 20:
            right[0] = self.reward
        return right

    def observe(self, agents):
        seen = self.shown[agents]
        if self.observation and self.frames == 20:
            seen[0, 0] = self.observation
        return [seen]

    def advance(self, actions):
        assert np.isfinite(actions.discrete).all()
        return super().advance(actions)


@pytest.mark.parametrize(
    ("fault", "size", "named"),
    [
        ("reward", 1000, "one reward was 1,000"),
        ("reward", -1e30, "one reward was -1e+30"),
        ("observation", 100_000, "element 0 of sensor 0 was 100,000"),
        ("observation", 3e38, "was 3e+38"),
    ],
)
def test_under_auto_one_bad_frame_is_named_and_leaves_the_scaling_sound(fault, size, named, caplog):
    game = Glitch(0)
    setattr(game, fault, size)
    trainer, episodes, _ = train(game, AUTO, lambda done: len(done) > 1500 and recent(done) > 0.93)
    assert recent(episodes) > 0.93 and caplog.text.count(named) == 1
    assert trainer.returns.scale < 3 and trainer.policy.filters["obs_0"].std.max() < 3


def test_without_normalize_a_huge_value_is_dropped_like_infinity(caplog):
    game = Glitch(0)
    game.observation = 3e38
    _, episodes, _ = train(game, ECHO, lambda done: recent(done) > 0.93)
    assert recent(episodes) > 0.93 and "as an observation" in caplog.text and "That episode is dropped" in caplog.text


def test_large_values_that_are_usual_are_not_named(caplog):
    class Large(Echo):
        def pay(self, right):
            return 5000 * right

        def observe(self, agents):
            return [1e5 * self.shown[agents]]

    train(Large(0), AUTO | {"max_steps": 1200})
    assert "near step" not in caplog.text


def test_a_rare_jackpot_beats_a_small_sure_reward():
    class Gamble(Echo):
        def advance(self, actions):
            self.gambles = actions.discrete[:, 0] == 1
            return np.where(self.gambles, 1000.0 * (self.rng.random(self.count) < 0.01), 1), np.ones(self.count, bool)

    train(game := Gamble(0), AUTO | {"max_steps": 12_000})
    assert game.gambles.mean() > 0.7
