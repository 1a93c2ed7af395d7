"""Which episodes count, and the interval around their mean."""

from collections import Counter

import numpy as np
import pytest

from envs.brain import BatchedStepResult
from envs.games.sacrifice import Sacrifice
from tests.support.toys import Lottery
from trainers.evaluation.episode_counter import EpisodeCounter
from trainers.evaluation.worker import EvalWorker, Match
from trainers.results.best_model.score import Played, Score, t_quantile


def counted(game, episodes, **more):
    side = game.KEY.partition("?")[0], False
    return EvalWorker(game).play(Match({}, [side], episodes, 0, {}, 0, **more))[side]


def records(*rows):
    """(id, reward, done)"""
    ids, rewards, done = np.array(rows).reshape(-1, 3).T
    return BatchedStepResult([], rewards, done, 0 * done, ids.astype(int), None)


@pytest.mark.parametrize(("freedom", "table"), [(1, 12.706), (2, 4.303), (5, 2.571), (30, 2.042), (10**7, 1.96)])
def test_the_quantile_is_that_of_the_tables(freedom, table):
    assert t_quantile(freedom) == pytest.approx(table, abs=1e-3)


def test_the_interval_is_students_and_groupmates_count_as_one():
    returns = [1.0, 4.0, 2.0, 9.0, 3.0, 5.0]
    alone = Score.of([Played(each, 3) for each in returns])
    assert alone[:4] == pytest.approx((6, 4, 2.5706 * np.std(returns, ddof=1) / 6**0.5, 3), abs=1e-3)
    tripled = Score.of([Played(each, 3, group) for group, each in enumerate(returns) for _ in range(3)])
    assert tripled == pytest.approx(alone._replace(episodes=18))
    assert Score.of([Played(1, 1)]).to_data()["ci95"] == [None, None]


def test_the_interval_covers_the_true_mean_though_short_episodes_end_first():
    scores = [Score.of(counted(Lottery(seed, agents=24), 40)) for seed in range(60)]
    assert {score.episodes for score in scores} == {40}
    assert sum(score.low <= 5 <= score.high for score in scores) >= 53
    assert np.mean([score.mean_return for score in scores]) == pytest.approx(5, abs=0.3)
    assert np.mean([score.mean_length for score in scores]) == pytest.approx(101, abs=6)


def test_agents_with_short_episodes_count_no_more_than_the_others():
    game = Lottery()
    game.by_seat = True
    assert Score.of(counted(game, 24)).mean_return == 5


@pytest.mark.parametrize("new_ids", [False, True])
def test_an_agent_that_starts_again_a_few_steps_later_is_waited_for(new_ids):
    counter, now = EpisodeCounter(4, 1000), 0
    while not counter.is_complete(now):
        rows = []
        for lane, (length, reward) in enumerate([(2, 0), (50, 1)]):
            turn, age = divmod(now, length + 4)
            if age <= length:
                rows.append((lane + 2 * turn * new_ids, reward * (age == length), age == length))
        counter.add("A", records(*rows), now := now + 1)
    assert [episode[:2] for episode in counter.episodes] == [(0, 2), (1, 50)] * 2


def test_endless_episodes_are_cut_and_a_behavior_that_leaves_is_given_up():
    game = Lottery()
    game.by_seat = True
    for most in (20, 150):
        found = Counter((e.length, e.was_cut) for e in counted(game, 24, most_episode_steps=most))
        assert found == {(2, False): 12, (most, True): 12}
    game.restart = lambda agents: game.is_long.fill(True)
    assert [episode.length for episode in counted(game, 20, most_episode_steps=150)] == [150] * 20
    counter = EpisodeCounter(5, 30)
    counter.add("A", records((0, 0, False)), 0)
    assert not counter.is_complete(30) and counter.is_complete(31) and not counter.episodes


def test_the_members_of_a_group_are_one_cluster():
    episodes = counted(Sacrifice(agents=6), 12)
    assert len(episodes) == 12 and len({episode.cluster for episode in episodes}) == 4
