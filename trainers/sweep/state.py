"""sweep.json: all that a sweep needs to go on. Optuna's own storage is not used, so its releases cannot strand one."""

from __future__ import annotations

import json
from collections.abc import Iterable
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from pydantic import BaseModel, Field

from trainers.errors import CheckpointError

FORMAT_VERSION = 2
STAGES = 10

Curve = dict[int, float]  # The mean of the metric in each tenth of the run that had one, counted from 1.


class Standing(BaseModel):
    """Of the models that a trial ships: how far its lessons got, and the score there, if there is one."""

    progress: float = 0
    score: float | None = None
    has_episodes: bool = True  # If none has ended, the score is by the decision.
    has_opponents: bool = False

    @property
    def game(self) -> tuple[float, bool]:
        """Scores compare only where this is equal. A higher one is ahead."""
        return self.progress, self.has_episodes


class Trial(BaseModel):
    number: int = Field(ge=0)
    values: dict[str, Any]
    state: Literal["unfinished", "complete", "pruned", "failed"] = "unfinished"
    curve: Curve = {}
    final: Standing = Standing()
    error: str = ""

    @property
    def score(self) -> float | None:
        """That of the models that it ships or, as with --metric, the mean of the last two stages."""
        if self.final.score is not None:
            return self.final.score
        return fmean(self.curve[stage] for stage in sorted(self.curve)[-2:]) if self.curve else None


def finalists(trials: Iterable[Trial]) -> list[Trial]:
    """The complete trials that got furthest in the curriculum. The others were scored in an easier game."""
    complete = [trial for trial in trials if trial.state == "complete"]
    furthest = max((trial.final.game for trial in complete), default=None)
    return [trial for trial in complete if trial.final.game == furthest]


class SweepState(BaseModel):
    format_version: int = FORMAT_VERSION
    seed: int = Field(ge=0)
    repeatable: bool
    wanted: int
    metric: str | None
    minimize: bool
    trials: list[Trial] = []
    winner: int | None = None  # The number of the trial that won the matches between all, in a game of teams.

    @property
    def best(self) -> Trial | None:
        ahead = finalists(self.trials)
        won = [trial for trial in ahead if trial.number == self.winner]
        return (min if self.minimize else max)(won or ahead, key=lambda trial: trial.score or 0.0, default=None)


def read_state(path: Path) -> SweepState:
    try:
        data = json.loads(path.read_text(encoding="utf-8-sig"))
        if data["format_version"] <= FORMAT_VERSION:
            return SweepState.model_validate(data | {"format_version": FORMAT_VERSION})
    except (FileNotFoundError, NotADirectoryError):
        raise CheckpointError(
            f"There is no sweep '{path.parent}' to resume.\nFix: check --run-id, or leave out --resume to start it."
        ) from None
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise CheckpointError(
            f"The sweep cannot be resumed, because '{path}' is damaged ({type(error).__name__}).\n"
            "Fix: restore that file, or start a sweep under another --run-id."
        ) from error
    raise CheckpointError(f"'{path}' was written by a later release.\nFix: upgrade PlayCoach.")
