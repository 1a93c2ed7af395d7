"""The rules of advice for an agent that does not find the reward, and the ways out."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence

import numpy as np

from trainers.results.diagnostics.advice.episodes import FEWEST_EPISODES, has_played_enough
from trainers.results.diagnostics.journal import Advice, BehaviorData, CurvePoint
from trainers.results.diagnostics.reward_changes import vary

_PATIENCE, _PATIENCE_PER_AGENT = 22_000, 1000  # Steps. The first is 25 seconds of a typical game in the Editor.
_FEWEST_UPDATES = 20  # With fewer, even an easy game may not have begun to improve.
_LUCKY_WINS, _MOST_PENALTIES, _LONGER = 0.05, 3, 1.3
_SHOW_IT = (
    "Show it how. Play about ten episodes yourself with a Demonstration Recorder on the agent, and add:\n"
    "    --demo Assets/Demonstrations"
)
_START_EASY = (
    "Or start easy. Let a parameter set how hard each episode is, in OnEpisodeBegin():\n"
    '    float difficulty = Academy.Instance.EnvironmentParameters.GetWithDefault("difficulty", 1f);\n'
    "and add its easy and its hard value:\n"
    "    --ramp difficulty=0:1"
)


def ways_out(data: BehaviorData) -> str:
    """Lines that follow a remedy. The indented ones can be pasted."""
    ways = [_SHOW_IT, _START_EASY] if data.in_unity else []
    if data.ramps:
        names = " and ".join(map(repr, data.ramps))
        ways[1] = f"Or make the ramp's easy end easier, and check that the game reads {names} in OnEpisodeBegin()."
    if not (data.is_auto or data.explores):
        # The block replaces the default one, so the game's own reward must be in it.
        ways.append(
            "Curiosity may also help. Under the behavior's name, in place of any reward_signals, write:\n"
            "    reward_signals:\n"
            f"      extrinsic: {{gamma: {data.gamma}, strength: {data.reward_strength}}}\n"
            "      curiosity: {strength: 0.02}"
        )
    return "".join(f"\n{way}" for way in ways)


def unrewarded(data: BehaviorData) -> Iterator[Advice]:
    is_searching = (data.is_auto or data.explores) and data.steps_seen < min(_patience(data), data.max_steps)
    if data.learns_from_reward and has_played_enough(data) and not (data.rewarded or is_searching):
        yield Advice(
            "no reward",
            f"The reward was always zero, in all {data.steps_seen:,} steps, so no episode has beaten random play.",
            "check that the game calls AddReward() or SetReward(). If it does, the reward is too hard to find."
            + ways_out(data),
        )


def stuck(data: BehaviorData) -> Iterator[Advice]:
    patience = max(_patience(data), _PATIENCE)
    has_tried = data.learns_from_reward and data.rewarded and data.step - data.first_step >= patience
    if has_tried and has_played_enough(data) and (reason := _why_stuck(data, since=data.step - patience)):
        yield Advice(
            "stuck",
            f"It seems stuck. No episode of the last {patience:,} steps has clearly beaten random play: {reason}.",
            f"help it to find the goal, as by rewarding steps towards it.{ways_out(data)}",
        )


def _patience(data: BehaviorData) -> int:
    """One that was given a means to search needs time for that."""
    return data.max_steps // 2 if data.explores else max(_PATIENCE, _PATIENCE_PER_AGENT * data.agents)


def _why_stuck(data: BehaviorData, since: int) -> str:
    recent = CurvePoint.merged([point for point in data.curve if point.step > since])
    # A penalty for every step asks for an end, and an end that costs no more than a step may be the goal.
    wins = recent.endings.get("gain", 0) + recent.endings.get("neutral", 0) * (data.usual_reward < 0)
    if not recent.length or wins > _LUCKY_WINS * recent.episodes:
        return ""
    has_gains = any("gain" in name and kind.seen.last_step > since for name, kind in data.rewards.items())
    penalty = data.rewards.get("step loss")
    is_urged_on = data.penalised_share > 0.99 and penalty and 0 < len(penalty.values or ()) <= _MOST_PENALTIES
    if is_urged_on and not (has_gains or wins):
        return "none was won, and none had a positive reward"
    # Where the reward varies with each step, the agent is led, however slowly it follows.
    could_have_learned = data.is_auto or data.updates >= _FEWEST_UPDATES
    if data.returns_compare and could_have_learned and not vary(data.rewards) and _is_as_at_first(data):
        return "they earn and last as the first ones did"
    return ""


def _is_as_at_first(data: BehaviorData) -> bool:
    """In a game about staying alive, the return may be the same while the episodes get longer."""
    count = min(data.episodes // 2, 30)
    if count < FEWEST_EPISODES:
        return False
    first, latest = data.first_returns[:count], data.latest_returns[-(data.episodes - count) :]
    third = max(len(data.curve) // 3, 1)
    early, late = CurvePoint.merged(data.curve[:third]), CurvePoint.merged(data.curve[-third:])
    return is_no_better(first, latest) and late.length / late.episodes < _LONGER * early.length / early.episodes


def is_no_better(first: Sequence[float], latest: Sequence[float]) -> bool:
    if min(len(first), len(latest)) < FEWEST_EPISODES:
        return False
    error = math.sqrt(np.var(first) / len(first) + np.var(latest) / len(latest))
    return bool(np.mean(latest) - np.mean(first) <= 2 * error + 1e-6 * abs(np.mean(first)))
