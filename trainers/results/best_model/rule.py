"""The one rule: the newest weights, unless earlier ones are shown to be better in the same game."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

from trainers.results.best_model.score import Score

State = Mapping[str, Any]  # What a checkpoint holds.

NEWEST = "These are the newest weights, and no earlier ones are shown to be better."
_TOLERANCE = 0.02  # A loss that does not matter, as a share of a score's size.


class Candidate(NamedTuple):
    """Weights of a run, and their score if they have one."""

    state: State
    score: Score | None

    @property
    def version(self) -> int:
        """0 for weights that have had no update."""
        return int(self.state["policy"]["version"])


class Stage(NamedTuple):
    """How hard the game is set. Scores compare only while the `parameters` stay the same.

    `parameters` has each environment parameter's value, as text. `progress` is higher for a harder game.
    """

    parameters: Mapping[str, str]
    progress: float = 0
    is_last: bool = True
    moves_on_by_itself: bool = False


def ranked(candidates: Iterable[Candidate]) -> list[Candidate]:
    """Those that have a score, from the highest lower end of its interval down. Equals keep their order."""
    scored = [(-each.score.low, index, each) for index, each in enumerate(candidates) if each.score]
    return [each for *_, each in sorted(scored)]


def shown_better(earlier: Iterable[Candidate], newest: Score | None) -> Candidate | None:
    """The earlier weights to ship, or None for the newest. Missing evidence never favours old weights.

    Of those that score about alike, the highest is only the luckiest. The one in their middle, by time, is safest.
    """
    better = [(each.score, each) for each in ranked(earlier) if newest and each.score and each.score.beats(newest)]
    # Snapshots that share their episodes count once.
    alike = {score: each for score, each in reversed(better) if score.mean_return >= better[0][0].low}
    return sorted(alike.values(), key=lambda each: each.state["step"])[len(alike) // 2] if alike else None


def is_no_worse(new: Score, old: Score) -> bool:
    """A few lucky episodes are not enough: the new score must be about as certain as the old one, too."""
    return not old.beats(new) and new.low >= old.low - max(old.margin, _TOLERANCE * abs(old.mean_return))
