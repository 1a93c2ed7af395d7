"""Rises and leads, on curves whose truth is known."""

import itertools

import numpy as np
import pytest

from trainers.report.curves import Curve
from trainers.report.measures import Measure
from trainers.report.trend import compare, trend


def returns(level, steps=20_000, noise=0.5, seed=0, points=100, episodes=10):
    """`level(x)` is the true mean at x thousand steps."""
    at = np.linspace(0, steps, points + 1)[1:]
    values = level(at / 1000) + np.random.default_rng(seed).normal(0, noise / np.sqrt(episodes), points)
    return Measure("return", Curve(at, at / 60_000, values, np.full(points, float(episodes))))


@pytest.mark.parametrize(
    ("level", "headline"),
    [
        (lambda x: x / 20, "Yes"),
        (lambda x: np.minimum(x, 3), "Yes, and it has levelled off"),
        (lambda x: np.interp(x, [0, 8, 12, 20], [0, 2, 2, 0.5]), "It was, but has got worse"),
        (lambda x: -x / 20, "No, it is getting worse"),
        (lambda x: 0 * x + 7, "Not so far"),
    ],
)
def test_each_course_gets_its_answer(level, headline):
    assert [trend(returns(level, seed=seed)).headline for seed in range(5)] == [headline] * 5


@pytest.mark.parametrize("points", [8, 30, 150])
def test_noise_is_seldom_taken_for_learning_or_for_a_lead(points):
    flat = [returns(np.zeros_like, seed=seed, points=points) for seed in range(201)]
    assert sum(trend(each).mood != "neutral" for each in flat) <= 6
    assert sum(compare(a, b, "a", "b").mood != "neutral" for a, b in itertools.pairwise(flat)) <= 6


def test_short_episodes_ending_first_are_not_taken_for_learning():
    """Ten agents never change: half of their episodes last 5 steps and pay 0, the others last 200 and pay 1."""
    fooled = 0
    for seed in range(100):
        is_long = np.random.default_rng(seed).random((10, 200)) < 0.5
        ended = 10 * np.where(is_long, 200, 5).cumsum(axis=1)
        counts, edges = np.histogram(ended, 100, (0, 20_000))
        sums, _ = np.histogram(ended, edges, weights=is_long.astype(float))
        at, counts, sums = edges[1:][counts > 0], counts[counts > 0], sums[counts > 0]
        fooled += trend(Measure("return", Curve(at, at, sums / counts, counts))).mood == "good"
    assert fooled <= 3


def test_a_few_episodes_say_nothing():
    assert trend(returns(lambda x: x, points=10, episodes=1)).headline == "Too early to tell"


def test_a_shorter_run_is_not_called_better_than_one_that_went_on_to_more():
    slow, fast = returns(lambda x: x / 20, steps=100_000, noise=0.1), returns(lambda x: x / 10, noise=0.1)
    assert slow.curve.values[-1] > 2 * fast.curve.values[-1]
    assert compare(fast, slow, "fast", "slow").headline == "Not yet, but it is learning faster"
    assert compare(fast, slow, "fast", "slow", same_start=False).mood == "bad"
    assert compare(slow, fast, "slow", "fast").mood == "good"
    assert compare(slow.between(0, 20_000), fast, "slow", "fast").mood == "bad"


def test_a_loss_is_better_when_it_is_lower():
    assert trend(returns(lambda x: 5 - x / 5)._replace(sign=-1)).mood == "good"


def test_thinning_weighs_each_point_by_its_episodes():
    curve = Curve(np.arange(1, 5), np.arange(4), np.array([0.0, 4, 1, 3]), np.array([3.0, 1, 1, 1]))
    assert np.array(curve.thinned(2)).tolist() == [[2, 4], [1, 3], [1, 2], [4, 2]]
