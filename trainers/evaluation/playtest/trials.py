"""The episodes that a playtest has played, by level and by player."""

from __future__ import annotations

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from statistics import fmean

import numpy as np

from trainers.evaluation.playtest.episodes import Episode
from trainers.evaluation.playtest.levels import Level
from trainers.results.best_model.score import Score

MODEL, RANDOM, IDLE = "model", "random", "idle"


@dataclass(eq=False)
class Trial:
    """One player's episodes of one behavior. `opponent` is empty unless the game has teams.

    `nudged` are further episodes, played only to tell a trap from an agent that stands still by itself.
    """

    level: Level
    behavior: str
    player: str
    opponent: str
    episodes: list[Episode]
    nudged: list[Episode] = field(default_factory=list)

    @property
    def label(self) -> str:
        return f"{self.player} against {self.opponent}" if self.opponent else self.player

    @cached_property
    def score(self) -> Score:
        return Score.of([episode.played for episode in self.episodes])

    @property
    def results(self) -> Counter[str]:
        return Counter(episode.result for episode in self.episodes)

    @property
    def endings(self) -> Counter[str]:
        return Counter(episode.ending for episode in self.episodes)

    @property
    def action_changes(self) -> float | None:
        """The share of decisions at which the action changed."""
        known = [(e.action_changes, e.length - 1) for e in self.episodes if e.action_changes is not None]
        return fmean(*zip(*known, strict=True)) if known else None

    def samples(self, values: Iterable[float]) -> np.ndarray:
        """From a value for each episode, those that are independent: the members of a group give their mean."""
        clusters = defaultdict(list)
        for episode, value in zip(self.episodes, values, strict=True):
            clusters[episode.played.cluster or episode].append(value)
        return np.array(list(map(fmean, clusters.values())))

    @cached_property
    def returns(self) -> np.ndarray:
        return self.samples(episode.total for episode in self.episodes)


def pooled(trials: Sequence[Trial]) -> Trial:
    """Under the names of the first."""
    first = trials[0]
    return Trial(first.level, first.behavior, first.player, first.opponent, [e for t in trials for e in t.episodes])


def select(trials: Iterable[Trial], **wanted: object) -> list[Trial]:
    """Those whose attributes have these values."""
    return [trial for trial in trials if all(getattr(trial, name) == value for name, value in wanted.items())]


def models_own(trials: Iterable[Trial]) -> list[Trial]:
    """Without its games against other models, which say as much about those."""
    return [trial for trial in trials if trial.player == MODEL and trial.opponent in ("", RANDOM, IDLE)]
