"""The rule, on scripted episodes and matches."""

from types import SimpleNamespace

import numpy as np
import pytest

from envs.unity.channels import StatsAggregationMethod
from trainers.results.best_model.evidence import TrainingEvidence
from trainers.results.best_model.matches import MatchEvidence
from trainers.results.best_model.rule import shown_better
from trainers.results.best_model.score import Measure
from trainers.trajectory import Episode, RunningEpisodes
from trainers.workers.rollout_worker import Rollout

KEY = "A?team=0"


def play(step_of, agents=10, steps=1000, score_by="", stats_of=lambda share, ended: {}):
    """`step_of(share of the run, ages)` gives (rewards, who ends). The weights' step is that share."""
    evidence = TrainingEvidence("A", Measure(score_by), 30, dict)
    began, ages, returns = np.zeros((3, agents))
    for now in range(1, steps + 1):
        ages += 1
        rewards, ends = step_of(share := now / steps, ages)
        returns += rewards
        episodes = [Episode(returns[i], 0, 0, ages[i], began=began[i]) for i in np.flatnonzero(ends)]
        began[ends], ages[ends], returns[ends] = now * agents, 0, 0
        rollout = Rollout(trajectories=[SimpleNamespace(behavior_id=KEY, episode=each) for each in episodes])
        rollout.decisions[KEY], rollout.game_stats = agents, stats_of(share, len(episodes))
        rollout.running[KEY] = RunningEpisodes(began.copy(), ages.copy(), returns.copy(), now * agents)
        evidence.add_rollout(0, rollout)
        evidence.advance(now, {"step": share, "policy": {"version": now}}.copy)
    return evidence


def chosen(evidence):
    found = [shown_better(each.earlier, each.newest) for each in evidence.comparisons()]
    return next((each.state["step"] for each in found if each), "newest")


def coin(chance_at, seed=0):
    rng = np.random.default_rng(seed)
    return lambda share, ages: ((ages == 5) * (rng.random(len(ages)) < chance_at(share)), ages == 5)


def test_luck_is_not_taken_for_skill_but_a_collapse_is_seen():
    assert [chosen(play(coin(lambda share: 0.5, seed), steps=400)) for seed in range(6)] == ["newest"] * 6
    assert 0.5 < chosen(play(coin(lambda share: share if share < 0.9 else 0.2))) < 0.9


def test_episodes_that_last_do_not_have_to_end_and_their_score_says_so():
    evidence = play(lambda share, ages: (0.1, (ages >= 20) & (share < 0.4)), agents=100, steps=300)
    score = evidence.latest()[0]
    assert chosen(evidence) == "newest" and score.is_partial and score.mean_return > 10 and "so far" in str(score)


def test_an_agent_that_gets_stuck_is_worse_although_no_episode_shows_it():
    def step_of(share, ages):
        return (ends := (ages == 5) & (share < 0.7)), ends

    assert chosen(play(step_of)) < 0.7


@pytest.mark.parametrize("method", [StatsAggregationMethod.AVERAGE, StatsAggregationMethod.SUM])
def test_a_statistic_decides_in_place_of_the_return_and_a_minus_turns_it_round(method):
    def falls(share, ended):
        return {"Falls": [(1.0 + 2 * (share > 0.7), method)] * ended}

    lower, higher = (play(coin(float), steps=400, score_by=key, stats_of=falls) for key in ("-Falls", "Falls"))
    score, measure = lower.latest()
    assert chosen(lower) < 0.7 and chosen(higher) == "newest" and measure.describe(score).startswith("mean Falls 3.0")


class Self:
    version = 1


def test_a_lost_match_counts_only_while_it_is_recent_and_not_just_the_weaker_side():
    earlier, rng = Self(), np.random.default_rng(0)

    def evidence_of(wins_against_itself):
        evidence = MatchEvidence()
        for opponent, chance in [(None, wins_against_itself), (earlier, 0.1)] * 100:
            evidence.add(1000, 0, opponent, 1 if rng.random() < chance else -1)
        return evidence

    assert evidence_of(0.1).shown_better() is None
    fair = evidence_of(0.5)
    assert fair.shown_better()[0] is earlier
    fair.add(2000, 0, None, 0)
    assert fair.shown_better() is None
