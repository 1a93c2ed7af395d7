"""The rules of advice about the rewards."""

from __future__ import annotations

from collections.abc import Iterator
from statistics import fmean

import numpy as np

from trainers.results.diagnostics.journal import Advice, BehaviorData, Outcome

_FEWEST_EPISODES, _NEARLY_ALL = 30, 0.9
_RARE, _COMMON = 0.1, 0.25
_FEWEST_WINS, _PRIZE = 3, 3  # A prize is that many times a repeated payment.
_TINY_REWARD, _TINY_RETURN, _HUGE_REWARD, _HUGE_USUAL_REWARD = 0.001, 0.05, 1000, 100


def dying_pays(data: BehaviorData) -> Iterator[Advice]:
    latest = data.latest_outcomes
    if len(latest) < _FEWEST_EPISODES or data.penalised_share < _NEARLY_ALL:
        return
    # In a game that has never paid at an end, an end that costs nothing may be the goal.
    bad_ends = ("loss", "neutral") if _ending_in(data, data.latest_gains, "gain") else ("loss",)
    deaths, wins = _ending_in(data, latest, *bad_ends), _ending_in(data, latest, "gain")
    if len(deaths) < _COMMON * len(latest):
        return
    if len(wins) > _RARE * len(latest) and _mean_return(wins) > _mean_return(deaths):
        return
    # The agent weighs the steps ahead by gamma, up to Max Step.
    horizon = 1 / max(1 - data.gamma, 1e-3)
    horizon = min([horizon, *(outcome.length for outcome in latest if outcome.interrupted)])
    cost_of_living = -data.mean_reward * horizon
    cost_of_dying = max(data.usual_reward - fmean(outcome.last_reward for outcome in deaths), 0)
    if cost_of_living > 2 * cost_of_dying:
        yield Advice(
            "dying pays",
            f"Dying early pays. A step costs about {-data.mean_reward:.2g}, so playing on for {horizon:.0f} steps "
            f"costs {cost_of_living:.2g}, while losing costs only {cost_of_dying:.2g}. Of the last {len(latest)} "
            f"episodes, {len(deaths)} were lost and {len(wins)} won.",
            f"take away the step penalty, or make losing cost more than playing on: "
            f"AddReward({-1.5 * cost_of_living:.2g}f) before that EndEpisode().",
        )


def farmed(data: BehaviorData) -> Iterator[Advice]:
    """Being paid for each step until Max Step is sound where the task is to last. It is not where one can win."""
    payment = data.repeated_payment
    if payment is None:
        return
    wins = [outcome for outcome in data.latest_gains if outcome.last_reward >= _PRIZE * payment.size]
    if len(wins) >= _FEWEST_WINS and payment.mean_return > _mean_return(wins):
        yield Advice(
            "farmed reward",
            f"The reward can be farmed. Episodes that run until Max Step earn {payment.mean_return:.3g}, nearly all "
            f"from one payment of about {payment.size:.2g} that is repeated, while those that are won earn "
            f"{_mean_return(wins):.3g}. So the agent does best by never winning.",
            "pay that reward only once, or only for new progress, or make it so small that a whole episode of it is "
            "worth less than winning.",
        )


def reward_out_of_scale(data: BehaviorData) -> Iterator[Advice]:
    largest = data.largest_reward
    if data.is_auto or not largest:
        return
    are_returns_tiny = all(abs(each) < _TINY_RETURN for each in [*data.first_returns, *data.latest_returns])
    if largest >= _HUGE_REWARD or abs(data.usual_reward) >= _HUGE_USUAL_REWARD:
        kind = "huge reward"
        finding = f"The rewards are far too large to learn from well: one step gained or lost {largest:,.0f}."
    elif np.float32(largest) <= np.float32(_TINY_REWARD) and are_returns_tiny:
        kind = "tiny reward"
        finding = f"The rewards are far too small to learn from well: no step gained or lost more than {largest:.2g}."
    else:
        return
    yield Advice(kind, finding, "scale all rewards alike, so that the largest is about 1. --auto does that by itself.")


def _ending_in(data: BehaviorData, outcomes: list[Outcome], *endings: str) -> list[Outcome]:
    return [outcome for outcome in outcomes if outcome.ending(data.usual_reward) in endings]


def _mean_return(outcomes: list[Outcome]) -> float:
    return fmean(outcome.total_reward for outcome in outcomes)
