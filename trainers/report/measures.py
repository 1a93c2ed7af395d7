"""The curves by which a behavior can be judged."""

from __future__ import annotations

import math
from typing import NamedTuple

from trainers.report.curves import Curve
from trainers.report.runs import Run
from trainers.results.best_model.score import Measure as Scoring
from trainers.results.stats import ELO, HELD_OUT_LOSS, MATCHES

LENGTH_TAG = "Environment/Episode Length"


class Measure(NamedTuple):
    """A curve with its meaning. `sign` is -1 if lower is better. A difference below `least` does not matter."""

    name: str
    curve: Curve
    sign: int = 1
    least: float = 0

    def shown(self, value: float) -> str:
        return f"{value:.0%}" if self.name.startswith("share") else number(value)

    def between(self, first_step: float, last_step: float = math.inf) -> Measure | None:
        curve = self.curve.select((self.curve.steps > first_step) & (self.curve.steps <= last_step))
        return self._replace(curve=curve) if len(curve.steps) else None


def number(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 999.5 else f"{value + 0.0:.3g}"


def main_measure(run: Run, behavior: str) -> Measure | None:
    return statistic(run, behavior) or default_measure(run, behavior)


def statistic(run: Run, behavior: str) -> Measure | None:
    """The one that `score_by` names."""
    curve, score_by = run.statistic(behavior), Scoring(run.recorded(behavior).score_by)
    return curve and Measure(
        f"mean {score_by.statistic}", curve._replace(values=score_by.sign * curve.values), score_by.sign
    )


def default_measure(run: Run, behavior: str) -> Measure | None:
    if loss := run.curves[behavior].get(HELD_OUT_LOSS):
        return Measure("held-out loss", loss, -1)
    return rating(run, behavior) or returns(run, behavior)


def returns(run: Run, behavior: str) -> Measure | None:
    curve = run.returns(behavior)
    return curve and Measure("return", curve)


def rating(run: Run, behavior: str) -> Measure | None:
    """Each match moves it by about half a point, so by chance alone it strays with the root of their number."""
    curve = run.curves[behavior].get(ELO)
    return curve and Measure("rating", curve, least=max(20, 1.5 * math.sqrt(run.recorded(behavior).episodes)))


def length(run: Run, behavior: str) -> Measure | None:
    curve = run.per_episode(behavior, lambda point: point.length) or run.curves[behavior].get(LENGTH_TAG)
    return curve and Measure("episode length", curve, least=0.1 * float(curve.values.mean()))


def wins(run: Run, behavior: str) -> Measure | None:
    return ending_share(run, behavior, "share of episodes won", "gain")


def decided(run: Run, behavior: str) -> Measure | None:
    return ending_share(run, behavior, "share of matches with a winner", "gain", "loss")


def match_results(run: Run, behavior: str) -> list[Measure]:
    """The shares of wins, draws and losses, or nothing."""
    curves, names = run.curves[behavior], (f"share of matches {end}" for end in ("won", "drawn", "lost"))
    return [Measure(name, curves[tag]) for name, tag in zip(names, MATCHES, strict=True) if tag in curves]


def ending_share(run: Run, behavior: str, name: str, *endings: str) -> Measure | None:
    curve = run.per_episode(behavior, lambda point: sum(point.endings.get(ending, 0) for ending in endings))
    return curve and Measure(name, curve, least=0.05)
