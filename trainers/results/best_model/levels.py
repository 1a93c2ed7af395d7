"""`difficulty_levels`: models of a behavior whose scores are spread evenly, from its worst to its best."""

from __future__ import annotations

import contextlib
import logging
import math
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from trainers.errors import CheckpointError, ExportError
from trainers.export.model import checked_model
from trainers.policy.checkpoint import encode_checkpoint, policy_from_state, read_checkpoint
from trainers.results.best_model.rule import Candidate
from trainers.results.best_model.score import Measure, Score
from trainers.system.files import remove, write_atomically

logger = logging.getLogger(__name__)

_CANDIDATES_PER_LEVEL = 4


class _Level(NamedTuple):
    value: float  # What the levels are spread by.
    stage: float
    score: Score | None
    state: Mapping[str, Any]


class DifficultyLevels:
    """The files in `<behavior's folder>/levels`. Scores compare only within one stage, under the same `conditions`."""

    def __init__(self, behavior_folder: Path, count: int, conditions: str, exports: bool) -> None:
        self._folder, self._stem = behavior_folder / "levels", behavior_folder.name
        self._count, self._conditions, self._exports = count, conditions, exports
        self._candidates: list[_Level] = []  # The worst first.
        self._written: dict[int, _Level] = {}

    def load(self, package: str) -> None:
        for number in range(1, self._count + 1):
            with contextlib.suppress(CheckpointError):  # A missing or damaged level is replaced by a later one.
                state = read_checkpoint(self._checkpoint(number))
                if (stored := state.get("level", {})).get("conditions") == self._conditions:
                    self.add(for_package(state, package), stored["stage"], stored["score"] and Score(*stored["score"]))

    @property
    def states(self) -> list[Mapping[str, Any]]:
        return [each.state for each in self._candidates]

    def add(self, state: Mapping[str, Any], stage: float, score: Score | None) -> None:
        """A new score replaces the last one of the same weights. Without scores, it goes by the length of training."""
        if not self._count:
            return
        value = score.mean_return if score else math.sqrt(state["step"])  # Most is learned early.
        kept = [each for each in self._candidates if each.stage == stage and bool(each.score) == bool(score)]
        kept = [each for each in kept if each.value != value and each.state["step"] != state["step"]]
        kept = sorted([*kept, _Level(value, stage, score, state)], key=lambda each: each.value)
        if len(kept) > _CANDIDATES_PER_LEVEL * self._count:
            del kept[min(range(1, len(kept) - 1), key=lambda i: kept[i + 1].value - kept[i - 1].value)]
        self._candidates = kept

    def start_over(self) -> None:
        self._candidates = []

    def write(self, best: Candidate) -> None:
        """The last level is the `best` model, even if another happens to have scored more."""
        if not self._candidates:
            return
        highest = self._candidates[-1]
        value = best.score.mean_return if best.score and highest.score else highest.value
        below = [each for each in self._candidates if each.value < value and each.state["step"] != best.state["step"]]
        levels = [*below, _Level(value, highest.stage, best.score, best.state)]
        chosen = [levels[i] for i in spread([each.value for each in levels], self._count)]
        for number, level in enumerate(chosen, 1):
            if self._written.get(number) is not level:
                self._write(number, level)
        self._written = dict(enumerate(chosen, 1))
        self.remove_files(above=len(chosen))

    def announce(self, measure: Measure) -> None:
        for number, level in self._written.items():
            model = self._checkpoint(number).with_suffix(".onnx")
            shown = model if model.exists() else self._checkpoint(number)
            score = f", with a {measure.describe(level.score)}" if level.score else ""
            logger.info("Level %d is %s, from step %d%s.", number, shown, level.state["step"], score)

    def remove_files(self, above: int = 0) -> None:
        for path in list(self._folder.glob("*-level*")):
            number = path.stem.removeprefix(f"{self._stem}-level")
            if path.suffix in (".pt", ".onnx") and number.isdecimal() and int(number) > above:
                remove(path)

    def _write(self, number: int, level: _Level) -> None:
        stored = {"value": level.value, "stage": level.stage, "score": level.score, "conditions": self._conditions}
        checkpoint = self._checkpoint(number)
        write_atomically(checkpoint, encode_checkpoint({**level.state, "level": stored}))
        if self._exports:
            try:
                model = checked_model(policy_from_state(level.state["policy"]), checkpoint=level.state)
                write_atomically(checkpoint.with_suffix(".onnx"), model)
            except ExportError as error:
                remove(checkpoint.with_suffix(".onnx"))
                logger.warning("Level %d is saved only as %s. %s", number, checkpoint, error)

    def _checkpoint(self, number: int) -> Path:
        return self._folder / f"{self._stem}-level{number}.pt"


def for_package(state: Mapping[str, Any], package: str) -> Mapping[str, Any]:
    """The checkpoint, to be exported for that version of Unity's package. With none, it keeps its own."""
    return {**state, "policy": {**state["policy"], "unity_package": package}} if package else state


def spread(values: Sequence[float], count: int) -> list[int]:
    """The indices of up to `count` of these rising values: both ends, and those nearest to even steps between."""
    chosen = {0, len(values) - 1}
    for target in np.linspace(values[0], values[-1], count)[1:-1]:
        distances = {index: abs(value - target) for index, value in enumerate(values) if index not in chosen}
        if distances:
            chosen.add(min(distances, key=distances.__getitem__))
    return sorted(chosen)
