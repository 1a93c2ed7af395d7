"""sweep.json: all that a sweep needs to go on. Optuna's own storage is not used, so its releases cannot strand one."""

from __future__ import annotations

import json
from pathlib import Path
from statistics import fmean
from typing import Any, Literal

from pydantic import BaseModel, Field

from trainers.errors import CheckpointError

FORMAT_VERSION = 1
STAGES = 10

Curve = dict[int, float]  # The mean of the metric in each tenth of the run that had one, counted from 1.


class Trial(BaseModel):
    number: int = Field(ge=0)
    values: dict[str, Any]
    state: Literal["unfinished", "complete", "pruned", "failed"] = "unfinished"
    curve: Curve = {}
    error: str = ""

    @property
    def score(self) -> float | None:
        """The mean of the last two stages: late enough to show what was learned, long enough to even out luck."""
        return fmean(self.curve[stage] for stage in sorted(self.curve)[-2:]) if self.curve else None


class SweepState(BaseModel):
    format_version: int = FORMAT_VERSION
    seed: int = Field(ge=0)
    repeatable: bool
    wanted: int
    metric: str | None
    minimize: bool
    trials: list[Trial] = []

    @property
    def best(self) -> Trial | None:
        complete = [trial for trial in self.trials if trial.state == "complete"]
        return (min if self.minimize else max)(complete, key=lambda trial: trial.score or 0.0, default=None)


def read_state(path: Path) -> SweepState:
    try:
        data = json.loads(path.read_text(encoding="utf-8-sig"))
        if data["format_version"] <= FORMAT_VERSION:
            return SweepState.model_validate(data)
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
