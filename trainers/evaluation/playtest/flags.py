"""Episodes that point to a bug in the game. A sound game should get no flag, so each rule asks for a wide margin."""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from trainers.evaluation.playtest.episodes import Episode
from trainers.evaluation.playtest.trials import IDLE, MODEL, RANDOM, Trial, select
from trainers.export.metadata import ModelMetadata


class Kind(NamedTuple):
    title: str
    remedy: str


KINDS = {
    "return": Kind(
        "The return is far beyond the usual",
        "look for a reward that can be farmed: one that is paid again and again in one spot, or is far too large",
    ),
    "stuck": Kind(
        "The agent is stuck, and nothing changes any more whatever it does",
        "look for a trap with no way out, such as a pit or a gap between colliders, and close it or end the episode",
    ),
    "endless": Kind(
        "The episode never ends, while the model's others do",
        "set Max Step on the agent, and look for a place where nothing calls EndEpisode()",
    ),
    "range": Kind(
        "An observation leaves the range seen in training",
        "look for an object that leaves the level, or for a changed scale; if the game is meant so, train on it",
    ),
}

FEWEST_STILL_DECISIONS = 20
_FEWEST_TO_COMPARE = 5
_FAR = 3  # Times the usual.
_SPIKE = 50  # Times the usual, for a single reward. A rare prize may well be ten times the rest.


class Flag(NamedTuple):
    kind: str
    trial: Trial
    episode: Episode
    reason: str


def find_flags(trials: Sequence[Trial], trained: ModelMetadata) -> list[Flag]:
    """`trials` are all those of one behavior."""
    winners = _winners(trials)
    never_end = endless([episode for trial in select(trials, player=MODEL) for episode in trial.episodes])
    flags: list[Flag] = []
    for trial in trials:
        beside = select(trials, level=trial.level)
        if trial.player != IDLE:
            flags += _far_returns(trial, beside, _winners(beside) or winners)
            flags += _traps(trial, trials)
        if trial.player == MODEL:
            for episode in trial.episodes:
                if episode in never_end:
                    flags.append(Flag("endless", trial, episode, f"it went on after {episode.length:,} decisions"))
                if reason := out_of_range(episode, trained):
                    flags.append(Flag("range", trial, episode, reason))
    return flags


def by_kind(flags: Sequence[Flag]) -> dict[str, list[Flag]]:
    return {kind: own for kind in KINDS if (own := [flag for flag in flags if flag.kind == kind])}


def endless(episodes: Sequence[Episode]) -> set[Episode]:
    """Those that were cut long after the others end. Where an ending is a failure, to last is only to play well."""
    if not (ended := [episode for episode in episodes if not episode.played.was_cut]):
        return set()
    length, total = _median(ended, lambda e: e.length), _median(ended, lambda e: e.total)
    ends_are_meant = 2 * sum(episode.ending in ("gain", "max_step") for episode in ended) >= len(ended)
    overdue = [episode for episode in episodes if episode.played.was_cut and episode.length > _FAR * length]
    return {episode for episode in overdue if ends_are_meant or episode.total <= total}


def out_of_range(episode: Episode, trained: ModelMetadata) -> str | None:
    """Beyond the range of training by as much as that is wide, and by more than a switch from 0 to 1."""
    if [len(low) for low, _ in episode.ranges] != [len(each.low) for each in trained.ranges]:
        return None
    for index, ((low, high), known) in enumerate(zip(episode.ranges, trained.ranges, strict=True)):
        below, above = known.low - low, high - known.high
        excess = np.maximum(below, above) / np.maximum(np.subtract(known.high, known.low), 1)
        if excess.max(initial=0) > 1:
            at = int(excess.argmax())
            sensor = trained.sensor_names[index] if trained.sensor_names else f"sensor {index}"
            value = low[at] if below[at] > above[at] else high[at]
            return (
                f"element {at} of {sensor} was {value:.4g}, and in training {known.low[at]:.4g} to {known.high[at]:.4g}"
            )
    return None


def _winners(trials: Sequence[Trial]) -> list[Episode]:
    """The episodes that ended with the game's prize, if it clearly has one: a large last reward of a steady size."""
    episodes = [e for trial in trials for e in trial.episodes if e.ends_with_a_prize]
    usual = _median(episodes, lambda e: e.last_reward)
    alike = [e for e in episodes if 0.5 <= e.last_reward / usual <= 2]
    return alike if len(alike) >= max(_FEWEST_TO_COMPARE, 0.75 * len(episodes)) else []


def _far_returns(trial: Trial, beside: Sequence[Trial], winners: Sequence[Episode]) -> Iterator[Flag]:
    """`beside` are the trials of its level."""
    if len(trial.episodes) < _FEWEST_TO_COMPARE:
        return
    peers = [each.episodes for each in (trial, *select(beside, player=MODEL))]
    most_return = max(_fence([e.total for e in each]) for each in peers)
    most_rate = max(_fence([_on_the_way(e) / e.length for e in each]) for each in peers)
    prize, winners_length = _median(winners, lambda e: e.last_reward), _median(winners, lambda e: e.length)
    for_winning = max(prize, _median(winners, lambda e: e.total))
    scale = max(prize, *(_median(each.episodes, lambda e: max(abs(e.total), _largest(e))) for each in beside))
    usual = _median(trial.episodes, lambda e: e.total)
    for episode in trial.episodes:
        earned = _on_the_way(episode)
        # One reward, or a few, may be a rare success. So may an episode that is merely long.
        few_rewards = (_FAR if winners else 5) * max(prize, episode.highest_earlier, episode.last_reward, 0)
        may_be_the_prize = episode.ending == "gain" and not winners
        reason = f"it earned {episode.total:.4g}, where {usual:.4g} is usual"
        if (
            winners
            and episode.ending != "gain"
            and episode.length > 1.5 * winners_length
            and earned > _FAR * for_winning
        ):
            reason = f"it earned {episode.total:.4g} without finishing, where finishing earns {for_winning:.4g}"
        elif scale and _largest(episode) > _SPIKE * scale and not may_be_the_prize:
            reason += f", with one reward of size {_largest(episode):.4g}"
        elif earned <= max(few_rewards, most_return, most_rate * episode.length):
            continue
        yield Flag("return", trial, episode, reason)


def _on_the_way(episode: Episode) -> float:
    """Its return without the reward for its ending."""
    return episode.total - (0 if episode.interrupted else episode.last_reward)


def _largest(episode: Episode) -> float:
    return max(abs(episode.last_reward), episode.highest_earlier, -episode.lowest_earlier)


def _fence(values: Sequence[float]) -> float:
    """What lies above this is far from the usual. Medians keep it in place while under half of the values are."""
    median = np.median(values)
    return float(max(_FAR * median, median + 10 * np.median(np.abs(np.subtract(values, median)))))


def _median(episodes: Sequence[Episode], value: Callable[[Episode], float]) -> float:
    return float(np.median(list(map(value, episodes)))) if episodes else 0.0


def stills(episodes: Sequence[Episode], fewest: int = FEWEST_STILL_DECISIONS) -> list[Episode]:
    """Those in which nothing changed for `fewest` decisions or more, until the time was up."""
    return [episode for episode in _timed_out(episodes) if episode.still_at_end >= fewest]


def _timed_out(episodes: Sequence[Episode]) -> list[Episode]:
    """A game with a timer of its own ends them with EndEpisode(), all at about the same length."""
    lengths = Counter(episode.length for episode in episodes)
    limit = max(lengths, default=0) - 1
    has_timer = lengths[limit] + lengths[limit + 1] > 1
    return [e for e in episodes if e.interrupted or (has_timer and e.length >= limit and e.ending != "gain")]


def _traps(trial: Trial, trials: Sequence[Trial]) -> Iterator[Flag]:
    """An agent is trapped if it has tried every action, for longer than any wait that random play has come out of."""
    if not stills(trial.episodes):
        return
    waits, has_changes = [0], False
    for random in select(trials, player=RANDOM):
        timed_out = set(_timed_out(random.episodes))
        waits += [max(e.longest_pause, 0 if e in timed_out else e.still_at_end) for e in random.episodes]
        has_changes |= any(e.still_at_end < e.length - 1 for e in random.episodes)
    fewest = max(FEWEST_STILL_DECISIONS, max(waits) + 5)
    suspects = stills(trial.episodes, fewest) if has_changes else []
    trapped = [episode for episode in suspects if episode.tried_everything]
    if suspects and (proven := [episode for episode in stills(trial.nudged, fewest) if episode.tried_everything]):
        # If nudged agents get trapped about as often, traps are what keeps the model still.
        is_the_cause = len(proven) / len(trial.nudged) >= len(suspects) / len(trial.episodes) / 3
        trapped = suspects if is_the_cause else [*trapped, *proven]
    for episode in trapped:
        yield Flag("stuck", trial, episode, f"nothing changed in its last {episode.still_at_end:,} decisions")
