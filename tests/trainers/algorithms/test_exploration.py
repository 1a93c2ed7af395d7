"""What an agent that explores learns from, and when it explores."""

import numpy as np
import pytest

from tests.support.brains import behavior
from trainers.algorithms.exploration import ExplorationSchedule, Novelty, exploring_rewards
from trainers.testing import simulate_trajectory

SPEC = behavior([3], branches=[2])


def episode(rewards, times_out=True):
    trajectory = simulate_trajectory(len(rewards), SPEC, 0, times_out)
    trajectory.starts_episode = True
    return trajectory, np.array(rewards, np.float32)


def weights(schedule, rewards, episodes, times_out=True):
    one, found = episode(rewards, times_out), []
    for _ in range(episodes):
        schedule.add(*one, scale=1)
        found.append(schedule.weight)
    return np.array(found)


@pytest.mark.parametrize("noise", [0, 1])
def test_new_places_earn_more_than_old_ones_whatever_noise_and_a_clock_say(noise):
    rng, novelty = np.random.default_rng(0), Novelty()
    places = np.concatenate([np.arange(21), np.arange(19, -1, -1)]) / 10  # There and back.
    for _ in range(30):
        frames = np.stack([places, noise * rng.normal(size=41), noise * np.arange(41) / 20], axis=1)
        found = novelty.of(episode([0] * 40)[0], [frames.astype(np.float32)])
    assert found[:20].min() > 0.5 and found[20:].max() < -0.5


def test_losing_is_mostly_forgiven_but_never_pays_and_other_penalties_stay():
    rewards = np.array([[-0.01]] * 5 + [[-5], [-5], [-0.5], [5]], np.float32)
    ends = np.arange(9)[:, None] > 5
    found = exploring_rewards(rewards, ends, 0 * rewards, weight=1, gamma=0.99)[:, 0]
    assert found == pytest.approx([-0.01] * 5 + [-5, -1 - 0.4, -0.5, 5])  # Idling for ever costs 1.


@pytest.mark.parametrize("rewards", [[0.1] * 200, [-0.01] * 9 + [1] + [-0.01] * 9 + [1]])
def test_with_dense_rewards_it_has_stopped_before_learning_starts(rewards):
    assert weights(ExplorationSchedule(), rewards, 1000 // len(rewards))[-1] == 0


def test_only_among_many_actions_do_rewards_that_often_pay_get_time_to_point_the_way():
    flailing, effort = [-1, -0.2, 0.5] * 100, [-1, -0.2, -0.1] * 100
    schedule, restored = ExplorationSchedule(many_actions=True), ExplorationSchedule(many_actions=True)
    assert weights(schedule, flailing, 50).max() == 0
    restored.load_state_dict(schedule.state_dict())
    later = weights(restored, flailing, 80)
    assert later[:49].max() == 0 and later[-1] == 1
    assert weights(ExplorationSchedule(many_actions=True), effort, 50).min() == 1
    assert weights(ExplorationSchedule(), flailing, 50).min() == 1


def test_an_agent_that_keeps_losing_first_learns_to_last():
    assert weights(ExplorationSchedule(), [0] * 19 + [-1], 50, times_out=False)[-1] == 0
    assert weights(ExplorationSchedule(), [0] * 20, 50, times_out=False)[-1] == 1


def test_it_fades_once_the_reward_is_found_and_returns_when_the_agent_idles():
    schedule, win = ExplorationSchedule(), [0] * 99 + [1]
    assert weights(schedule, [-0.01] * 100, 100).min() == 1
    fading = weights(schedule, win, 400, times_out=False)
    assert (np.diff(fading) <= 0).all() and fading[50] > 0.5 and fading[-1] == 0
    assert weights(schedule, [0] * 100, 50)[-1] > 0.5


def test_a_game_with_nothing_to_find_gets_ever_longer_rests_also_after_a_restore():
    first, second = ExplorationSchedule(), ExplorationSchedule()
    early = weights(first, [0] * 200, 500)
    second.load_state_dict(first.state_dict())
    is_resting = np.concatenate([early, weights(second, [0] * 200, 1200)]) == 0
    starts, ends = np.flatnonzero(np.diff(is_resting))[:4].reshape(2, 2).T
    assert 200 * (ends - starts) == pytest.approx([40_000, 80_000], rel=0.02)
