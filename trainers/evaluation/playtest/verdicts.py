"""What a playtest's episodes say about the model: where it stands, and on which levels it fails."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import fmean
from typing import NamedTuple

import numpy as np

from trainers.evaluation.playtest.chance import is_lower
from trainers.evaluation.playtest.levels import Level, at_level
from trainers.evaluation.playtest.trials import IDLE, MODEL, RANDOM, Trial, models_own, pooled, select

BETTER, SAME, WORSE = "better than", "no better than", "worse than"
FINE, FAILS, NOBODY_WINS = "fine", "fails", "nobody wins"
_RISK, _RISK_AT_NORMAL_SPEED = 0.01, 0.0003
_SOME_WINS, _MOST_GAINS = 0.2, 0.75
# (a field of Episode, the share by which its mean must differ)
_MEASURES_OF_SPEED = {
    "its mean return": ("total", 0),
    "the mean length of its episodes": ("length", 0.1),
    "the mean change of its observations in a decision": ("movement", 0.1),
}


class Standing(NamedTuple):
    """`relations` has BETTER, SAME or WORSE for each baseline."""

    relations: dict[str, str]
    sentence: str


class LevelVerdict(NamedTuple):
    """`own` has the model's episodes. `wins` is their share of wins, or None where the game shows no such thing."""

    level: Level
    verdict: str
    reason: str
    own: Trial
    wins: float | None

    @property
    def sentence(self) -> str:
        return f"{'The model fails' if self.verdict == FAILS else 'Nobody wins'}{at_level(self.level)}: {self.reason}."


def standing(trials: Sequence[Trial]) -> Standing:
    """`trials` are those of one behavior, on any levels."""
    relations = {name: _relation(trials, name) for name in (RANDOM, IDLE) if select(trials, player=name)}
    parts = [
        f"{relation} {' and '.join(names)}"
        for relation in (BETTER, SAME, WORSE)
        if (names := [name for name in relations if relations[name] == relation])
    ]
    if opponents := list(dict.fromkeys(trial.opponent for trial in trials if trial.opponent)):
        results = {name: pooled(select(trials, player=MODEL, opponent=name)).results for name in opponents}
        evidence = "; ".join(
            f"against {name} it wins {own['win']}, draws {own['draw']} and loses {own['loss']}"
            for name, own in results.items()
        )
    else:
        players = dict.fromkeys(trial.player for trial in trials)
        means = {name: pooled(select(trials, player=name)).score.mean_return for name in players}
        others = ", ".join(f"{mean:.3g} for {name}" for name, mean in means.items() if name != MODEL)
        evidence = f"its mean return is {means[MODEL]:.3g}, against {others}"
    joined = (", but " if BETTER in relations.values() else ", and ").join(parts)
    return Standing(relations, f"{trials[0].behavior} plays {joined}: {evidence}.")


def _relation(trials: Sequence[Trial], baseline: str) -> str:
    """With two teams, both have faced that baseline. So a side that has it easier gets no credit for that."""
    own, theirs = [], []
    for other in select(trials, player=baseline):
        for model in select(trials, player=MODEL, level=other.level, opponent=other.opponent):
            centre = (model.returns.mean() + other.returns.mean()) / 2  # Levels differ, and that is not noise.
            own.append(model.returns - centre)
            theirs.append(other.returns - centre)
    if own and is_lower(np.concatenate(theirs), np.concatenate(own), _RISK):
        return BETTER
    return WORSE if own and is_lower(np.concatenate(own), np.concatenate(theirs), _RISK) else SAME


def level_verdicts(trials: Sequence[Trial], levels: Sequence[Level]) -> list[LevelVerdict]:
    """`trials` are those of one behavior."""
    by_level = [beside for level in levels if models_own(beside := select(trials, level=level))]
    win = winning_ending(trials)
    return [_level_verdict(beside, win) for beside in by_level]


def winning_ending(trials: Sequence[Trial]) -> str | None:
    """The protocol does not say who has won. It is a last gain, or else lasting until Max Step where others lose, if
    that is how the model's episodes mostly end on some level."""

    def is_usual(ending: str) -> bool:
        return any(2 * trial.endings[ending] >= len(trial.episodes) for trial in models_own(trials))

    # A model that seldom wins still shows that the game has a goal, if that pays far more than anything before it.
    prizes = [fmean(episode.ends_with_a_prize for episode in trial.episodes) for trial in models_own(trials)]
    episodes = [episode for trial in trials for episode in trial.episodes]
    # Where every step brings a varying reward, the last is often high by chance, but seldom the highest.
    are_highest = [e.last_reward >= e.highest_earlier for e in episodes if e.ending == "gain"]
    if (is_usual("gain") or max(prizes) >= _SOME_WINS) and fmean(are_highest) >= _MOST_GAINS:
        return "gain"
    lasted, lost = ([e.total for e in episodes if e.ending == ending] for ending in ("max_step", "loss"))
    has_goal = 20 * sum(episode.ending == "gain" for episode in episodes) > len(episodes)
    if is_usual("max_step") and lost and not has_goal and np.median(lasted) > max(np.median(lost), 0):
        return "max_step"
    return None


def _level_verdict(beside: Sequence[Trial], win: str | None) -> LevelVerdict:
    own, everyone = pooled(models_own(beside)), pooled(beside)
    wins = own.endings[win] / len(own.episodes) if win else None
    lacking = [f"{relation} {name}" for name in (RANDOM, IDLE) if (relation := _relation(beside, name)) != BETTER]
    has_no_gain = all(max(e.highest_earlier, e.last_reward) <= 0 for e in everyone.episodes)
    verdict, reason = FINE, ""
    if win and not everyone.endings[win]:
        verdict, how = NOBODY_WINS, "ended with a gain" if win == "gain" else "lasted until Max Step"
        reason = f"none of {len(everyone.episodes)} episodes {how}, so check that it can be won"
    elif has_no_gain and len(lacking) == 2 and not any(each.startswith(WORSE) for each in lacking):
        verdict = NOBODY_WINS
        reason = f"none of {len(everyone.episodes)} episodes got any reward, so check that it can be won"
    elif wins is not None and wins < 0.5:
        verdict, reason = FAILS, f"it wins {wins:.0%} of its episodes"
    elif any(each.startswith(WORSE) for each in lacking) or (lacking and (wins or 0) < 0.9):  # Anyone wins an easy one.
        verdict, reason = FAILS, f"it plays {' and '.join(lacking)}"
    return LevelVerdict(own.level, verdict, reason, own, wins)


class NormalSpeed(NamedTuple):
    """The model on one level at the `time_scale` of the playtest, and at 1."""

    fast: Trial
    slow: Trial
    time_scale: float
    differs: bool | None  # None if there were too few episodes to tell.
    sentence: str


def normal_speed(fast: Trial, slow: Trial, time_scale: float) -> NormalSpeed:
    """A model may make up for a change in the movement, so that its return does not show it."""

    def compared(one: np.ndarray, other: np.ndarray) -> str:
        return f"{one.mean():.3g} at time scale 1, and {other.mean():.3g} at {time_scale:g}"

    returns = f"its mean return is {compared(slow.returns, fast.returns)}"
    for name, (field, least_share) in _MEASURES_OF_SPEED.items():
        one, other = (trial.samples(getattr(e, field) for e in trial.episodes) for trial in (slow, fast))
        low, high = sorted([one, other], key=np.mean)
        if high.mean() - low.mean() >= least_share * high.mean() and is_lower(low, high, _RISK_AT_NORMAL_SPEED):
            evidence = returns if field == "total" else f"{name} is {compared(one, other)}; {returns}"
            sentence = (
                f"{fast.behavior} plays differently at normal speed: {evidence}. The usual cause is movement in "
                "Update(), which runs once per frame. Move it to FixedUpdate() or OnActionReceived(), and train again."
            )
            return NormalSpeed(fast, slow, time_scale, True, sentence)
    # With fewer ways to deal out the episodes, not even the widest gap would count.
    can_tell = math.comb(len(slow.returns) + len(fast.returns), len(slow.returns)) > 2 / _RISK_AT_NORMAL_SPEED
    finding = "shows no difference" if can_tell else "has played too little to show a difference"
    sentence = f"{fast.behavior} {finding} at normal speed, in {len(slow.episodes)} episodes: {returns}."
    return NormalSpeed(fast, slow, time_scale, False if can_tell else None, sentence)
