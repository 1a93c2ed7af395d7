"""Whether two runs were given the same rewards. A better agent also earns more, and that must not count as a change.

Most games give a few fixed amounts, which skill cannot alter. Amounts that vary, such as a distance, are compared
only between episodes that the same policy played.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from statistics import fmean, variance
from typing import Literal

from trainers.results.diagnostics.journal import Occurrence, RewardKind

Rewards = Mapping[str, RewardKind]
# "twins" started from the same weights, or both from none. A "continued" run started where the other ended.
Kinship = Literal["twins", "continued", "unrelated"]

_FEWEST = 3
_STANDARD_ERRORS, _LEAST_RATIO = 4, 1.3
_WORDS = {
    "step gain": "reward during an episode",
    "step loss": "penalty during an episode",
    "final gain": "reward at an episode's end",
    "final loss": "penalty at an episode's end",
}


def reward_change(old: Rewards, new: Rewards, kinship: Kinship) -> str:
    """Says what has surely changed, or gives ''."""
    for name, words in _WORDS.items():
        if name in old and name in new and (amounts := _other_amounts(old[name], new[name], kinship)):
            return f"the {words} has changed from {amounts[0]} to {amounts[1]}"
    return ""


def vary(rewards: Rewards) -> bool:
    return any(kind.values is None for kind in rewards.values())


def _other_amounts(old: RewardKind, new: RewardKind, kinship: Kinship) -> tuple[str, str] | None:
    if old.values is not None and new.values is not None:
        was, now = _usual_amounts(old.values), _usual_amounts(new.values)
        if was and now and old.values.keys().isdisjoint(new.values):
            return f"{was[0]:g}", f"{now[0]:g}"
        return None
    before, after = old.first if kinship == "twins" else old.latest, new.first
    if kinship == "unrelated" or min(len(before), len(after)) < _FEWEST:
        return None
    # As logarithms, so that a reward that is scaled up does not hide in its own noise.
    logs = [[math.log(abs(size)) for size in sizes] for sizes in (before, after)]
    noise = _STANDARD_ERRORS * math.sqrt(sum(variance(each) / len(each) for each in logs))
    if abs(fmean(logs[0]) - fmean(logs[1])) > max(noise, math.log(_LEAST_RATIO)):
        return f"about {fmean(before):.2g}", f"about {fmean(after):.2g}"
    return None


def _usual_amounts(values: Mapping[float, Occurrence]) -> list[float]:
    """The most frequent first. One that came only once or twice may be of a reward that varies."""
    return sorted((value for value in values if values[value].times >= _FEWEST), key=lambda value: -values[value].times)


def rewards_only_in(own: Rewards, other: Rewards, since: float) -> Iterator[str]:
    """Those that one run has had since this step. They may be new in the game, or only its agent has found them."""
    for name, words in _WORDS.items():
        kind, known = own.get(name), other[name].values if name in other else {}
        if kind is None or known is None:
            continue
        if kind.values is None:
            is_other_fixed = len(known) <= _FEWEST and (not known or _usual_amounts(known))
            if is_other_fixed and kind.seen.last_step >= since:
                yield f"a varying {words}"
            continue
        for value in _usual_amounts(kind.values):
            if value not in known and kind.values[value].last_step >= since:
                yield f"a {words} of {value:g}"
