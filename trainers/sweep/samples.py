"""run_logs/scores.json: a trial's metric at each summary. It can be further than the sweep heard before a kill."""

from __future__ import annotations

import contextlib
from pathlib import Path
from typing import Literal, NamedTuple

from pydantic import BaseModel

from trainers.errors import WriteError
from trainers.system.files import write_atomically

FILE_NAME = "run_logs/scores.json"


class Sample(NamedTuple):
    behavior: str
    step: int
    value: float
    weight: int  # How many values it is the mean of.


class _Stored(BaseModel):
    format_version: Literal[1] = 1
    metric: str | None
    samples: list[Sample]


def read_samples(trial: Path, metric: str | None) -> list[Sample]:
    """Empty if the file is missing, damaged or of another metric."""
    with contextlib.suppress(OSError, ValueError):
        stored = _Stored.model_validate_json((trial / FILE_NAME).read_bytes())
        return stored.samples if stored.metric == metric else []
    return []


def write_samples(trial: Path, metric: str | None, samples: list[Sample]) -> None:
    with contextlib.suppress(WriteError):  # The next summary tries again, and checkpoints tell of a full disk.
        write_atomically(trial / FILE_NAME, _Stored(metric=metric, samples=samples).model_dump_json())
