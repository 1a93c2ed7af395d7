"""Does a curve rise, and is it above another? A difference counts only if noise does not explain it."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from trainers.report.curves import Curve
from trainers.report.measures import Measure

_STANDARD_ERRORS = 3.3  # The page asks every few seconds, so chance gets many tries.
_FEWEST_POINTS, _FEWEST_EPISODES, _FEWEST_IN_A_WINDOW = 6, 40, 3
# The episodes that end first are the short ones, so the start is measured over many more than there are agents.
_EPISODES_OF_THE_START = 100
# Shares of what has been gained: less is no longer a rise, more is a fall, and more is a lead over another run.
_RISE, _FALL, _LEAD = 0.05, 0.25, 0.1
NOT_SO_FAR, TOO_EARLY, NO_DIFFERENCE = "Not so far", "Too early to tell", "About the same"
LEVELLED_OFF = "Yes, and it has levelled off"


class Answer(NamedTuple):
    mood: str  # "good", "bad" or "neutral"
    headline: str
    detail: str

    def after(self, sentence: str) -> Answer:
        return self._replace(detail=f"{sentence} {self.detail}")

    def before(self, sentence: str) -> Answer:
        return self._replace(detail=f"{self.detail} {sentence}")


class Level(NamedTuple):
    """The mean of a stretch of a curve, with its standard error. Higher is better."""

    mean: float
    error: float
    least: float
    shown: str

    def exceeds(self, other: Level, margin: float = 0) -> bool:
        rounding = 1e-5 * max(abs(self.mean), abs(other.mean))
        noise = _STANDARD_ERRORS * math.hypot(self.error, other.error)
        return self.mean - other.mean > max(noise, margin, rounding, self.least, other.least)


def trend(measure: Measure) -> Answer:
    count = len(measure.curve.values)
    width = max(count // 5, _FEWEST_IN_A_WINDOW)
    now = _level(measure, count - width, count)
    if not is_enough(measure.curve):
        return Answer("neutral", TOO_EARLY, f"The {measure.name} is about {now.shown} so far.")
    start = at_start(measure)
    middle = _level(measure, (count - width) // 2, (count + width) // 2)
    peak = max(_level(measure, first, first + width) for first in range(0, count - width + 1, max(width // 4, 1)))
    course = f"The {measure.name} went from {start.shown} to {now.shown} by step {measure.curve.steps[-1]:,.0f}."
    if peak.exceeds(start) and peak.exceeds(now, _FALL * (peak.mean - start.mean)):
        return Answer("bad", "It was, but has got worse", f"{course} At its best it was {peak.shown}.")
    if start.exceeds(now):
        return Answer("bad", "No, it is getting worse", course)
    if not now.exceeds(start):
        return Answer("neutral", NOT_SO_FAR, f"{course} Chance alone can explain that.")
    has_levelled_off = count >= 5 * _FEWEST_IN_A_WINDOW and now.mean - middle.mean <= _RISE * (now.mean - start.mean)
    return Answer("good", LEVELLED_OFF if has_levelled_off else "Yes", course)


def compare(ours: Measure, theirs: Measure, our_name: str, their_name: str, same_start: bool = True) -> Answer:
    """Where ours is now, against where theirs ended. After the same start, also against theirs at as many steps."""
    steps, their_steps = ours.curve.steps[-1], theirs.curve.steps[-1]
    own, final = at_end(ours), at_end(theirs)
    now = f"The {ours.name} is {own.shown} in {our_name} at {steps:,.0f} steps."
    ended = f"{their_name} ended with {final.shown} at {their_steps:,.0f}."
    if not (is_enough(ours.curve) and is_enough(theirs.curve)):
        return Answer("neutral", TOO_EARLY, f"{now} {ended}")
    # Two runs with the same settings also drift apart a little.
    margin = _LEAD * (max(own.mean, final.mean) - min(at_start(ours).mean, at_start(theirs).mean))
    if own.exceeds(final, margin):
        return Answer("good", "Yes", f"{now} {ended}")
    if not final.exceeds(own, margin):
        return Answer("neutral", NO_DIFFERENCE, f"{now} {ended}")
    if same_start and steps < 0.9 * their_steps:
        early = theirs.between(0, steps)
        if early is None or not is_enough(early.curve):
            return Answer("neutral", TOO_EARLY, f"{now} {ended}")
        then = at_end(early)
        ended = f"{their_name} had {then.shown} by then, and ended with {final.shown} at {their_steps:,.0f}."
        if not then.exceeds(own, margin):
            pace = "learning faster" if own.exceeds(then, margin) else "keeping pace"
            return Answer("neutral", f"Not yet, but it is {pace}", f"{now} {ended}")
    return Answer("bad", "No, it is behind", f"{now} {ended}")


def is_enough(curve: Curve) -> bool:
    return len(curve.values) >= _FEWEST_POINTS and (curve.episodes is None or curve.episodes.sum() >= _FEWEST_EPISODES)


def at_start(measure: Measure) -> Level:
    curve, count = measure.curve, len(measure.curve.values)
    points = count // 20
    if curve.episodes is not None:
        points = max(points, int(np.searchsorted(curve.episodes.cumsum(), _EPISODES_OF_THE_START)) + 1)
    return _level(measure, 0, max(min(points, count // 2), _FEWEST_IN_A_WINDOW))


def at_end(measure: Measure) -> Level:
    """Over the last fifth of its steps."""
    steps = measure.curve.steps
    first = int(np.searchsorted(steps, steps[-1] - (steps[-1] - steps[0]) / 5, side="right"))
    return _level(measure, min(first, len(steps) - _FEWEST_IN_A_WINDOW), len(steps))


def _level(measure: Measure, first: int, end: int) -> Level:
    """Of the points from `first` up to `end`."""
    window = slice(max(first, 0), end)
    values, weights = measure.curve.values, measure.curve.weights
    # Noise is told from the jumps between neighbours, which a trend hardly changes. A short window has too few.
    around = slice(max(min(first, end - 12), 0), max(end, 12))
    jumps = np.diff(values[around]) ** 2 / (1 / weights[around][:-1] + 1 / weights[around][1:])
    variance = jumps.mean() if len(jumps) else math.inf
    mean = float(np.average(values[window], weights=weights[window]))
    return Level(measure.sign * mean, math.sqrt(variance / weights[window].sum()), measure.least, measure.shown(mean))
