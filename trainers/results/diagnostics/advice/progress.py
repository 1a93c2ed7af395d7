"""The rules of advice about training that is slow, or has stopped getting anywhere."""

from __future__ import annotations

import math
from collections.abc import Iterator
from statistics import fmean

import numpy as np

from trainers.results.diagnostics.advice.episodes import FEWEST_STEPS
from trainers.results.diagnostics.advice.stuck import is_no_better, ways_out
from trainers.results.diagnostics.journal import Advice, BehaviorData, CurvePoint, Launch

_GAME_SHARE, _SLOW_STEP_SECONDS, _IDLE_CORES = 0.75, 0.002, 0.75
_FEWEST_SECONDS, _FEWEST_GAME_STEPS = 3, 100
_ALWAYS = 0.98
_FEWEST_FOR_A_PLATEAU, _FEWEST_UPDATES, _LEAST_WAIT, _MOST_WAIT = 30, 10, 20_000, 100_000
_MOST_OF_THE_WAY = 0.6


def slow_game(launch: Launch) -> Iterator[Advice]:
    if not launch.can_add_games or launch.seconds < _FEWEST_SECONDS or launch.game_steps < _FEWEST_GAME_STEPS:
        return
    waited, idle = launch.timers.get("workers/game", 0), launch.idle_cores or 0
    share, per_step = waited / max(launch.games, 1) / launch.seconds, waited / launch.game_steps
    if share >= _GAME_SHARE and per_step >= _SLOW_STEP_SECONDS and idle >= _IDLE_CORES:
        more = max(1, round(min(idle, 3 * launch.games)))
        yield Advice(
            "slow game",
            f"The game is the bottleneck: {min(share, 1):.0%} of the time went to waiting for it, "
            f"{1000 * per_step:.1f} ms a step, while {idle:.1f} cores were idle.",
            f"raise --num-envs from {launch.games} to {launch.games + more}, or put more agents in the scene.",
        )


def collapsed(data: BehaviorData) -> Iterator[Advice]:
    """Entropy also falls when a task is solved, so there must be a sign that this one is not."""
    if data.trainer_type == "fast_sac":  # It holds its entropy at a low target on purpose.
        return
    at = data.collapsed_at
    if at is None or at > data.max_steps / 3 or data.step < max(2 * at, FEWEST_STEPS):
        return
    if (data.usual_action_share or 0) >= _ALWAYS:
        sign = "the agent takes the same action whatever it sees"
    elif data.returns_compare and is_no_better(data.first_returns, data.latest_returns):
        first, latest = np.mean(data.first_returns), np.mean(data.latest_returns)
        sign = f"the return is no better than at the start ({latest:.3g}, from {first:.3g})"
    else:
        return
    remedy = "unless that is the best way to play, check that no easy action pays more than trying."
    if not data.is_auto:
        bonus = "init_entcoef" if data.trainer_type == "sac" else "beta"
        remedy += f" Then start a new run with --auto, or with a higher {bonus} or a lower learning_rate."
    yield Advice(
        "entropy collapsed",
        f"Entropy collapsed early, from {data.first_entropy:.2f} at first to {data.entropy:.2f}. It has been that "
        f"low since step {at:,} of {data.max_steps:,}, and {sign}.",
        remedy,
    )


def plateau(data: BehaviorData) -> Iterator[Advice]:
    """The return of a solved task is flat too, so it must also be far below that of the agent's good episodes."""
    step = min(data.step, data.max_steps)
    start, steps = data.first_step, step - data.first_step  # The reward may have changed at a resume.
    # An agent that explores may earn nothing for long, and then learn at once.
    wait = data.max_steps - start if data.explores else min((data.max_steps - start) / 2, _MOST_WAIT)
    if not (data.returns_compare and data.rewarded) or data.updates < _FEWEST_UPDATES or steps < max(wait, _LEAST_WAIT):
        return
    halfway = start + steps // 2
    earlier, latest = _between(data, start + steps / 4, halfway), _between(data, step - steps / 4, step)
    if min(earlier.episodes, latest.episodes, len(data.first_returns)) < _FEWEST_FOR_A_PLATEAU:
        return
    first = fmean(data.first_returns)
    good = max(earlier.mean_return, *(np.quantile(each, 0.95) for each in (data.first_returns, data.latest_returns)))
    gap, rounding = good - earlier.mean_return, 1e-6 * abs(good)
    noise = 2 * math.sqrt(earlier.variance / earlier.episodes + latest.variance / latest.episodes)
    is_flat = latest.mean_return - earlier.mean_return <= noise + rounding and noise <= gap / 4 + rounding
    if is_flat and latest.mean_return - first <= _MOST_OF_THE_WAY * (good - first) + rounding:
        cure = "" if data.is_auto else " Or try --auto, which needs no tuning."
        yield Advice(
            "plateau",
            f"The return has stopped rising: it was {earlier.mean_return:.3g} before step {halfway:,}, and is "
            f"{latest.mean_return:.3g} at step {step:,}. It began at {first:.3g}, and good episodes earn {good:.3g}.",
            "unless luck decides the rest, check that the observations tell all that a person would need to play. "
            f"Then reward steps towards the goal.{cure}{ways_out(data)}",
        )


def _between(data: BehaviorData, first_step: float, last_step: float) -> CurvePoint:
    return CurvePoint.merged([point for point in data.curve if first_step < point.step <= last_step])
