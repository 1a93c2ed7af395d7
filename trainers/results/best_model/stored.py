"""The model that a run folder stands for. Every command and page that is given a run asks here."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from pydantic import BaseModel

from trainers.errors import CheckpointError
from trainers.policy.checkpoint import LATEST, DamagedCheckpointError, read_checkpoint, read_checkpoints
from trainers.results.best_model.rule import NEWEST, Candidate, shown_better
from trainers.results.best_model.score import Measure, Score
from trainers.results.training_status import TrainingStatus

logger = logging.getLogger(__name__)

BEST, RECORD_VERSION = "best", 2  # The key of the Record in <Behavior>-best.pt, and its format.
_RECENT_SHARE = 0.75


class Record(BaseModel):
    """Why a run stands for these weights, and in which game. Each score is a mean of the same `measure`."""

    format_version: int = RECORD_VERSION
    score: Score | None = None  # None where there is nothing to score by, as between teams.
    measure: Measure = Measure()
    has_opponents: bool = False
    reason: str = ""
    conditions: str = ""  # The settings that must be the same for two scores to compare.
    parameters: dict[str, str] | None = None  # Those of the rule's Stage, as is `progress`.
    progress: float = 0
    newest_step: int = 0
    newest_score: Score | None = None
    first_score: Score | None = None  # Of the weights that the run began with.
    began_exploring: bool = False  # Random actions have lowered that score.
    started_from: str = ""  # The name of the run that those came from.
    earlier_steps: int = 0  # For which they had been trained.
    is_finished: bool = False


class BestModel(NamedTuple):
    """A behavior's best model. `model` is its .onnx file, if it has one, and `state` what its `checkpoint` holds."""

    checkpoint: Path
    model: Path | None
    state: dict[str, Any]
    record: Record

    @property
    def step(self) -> int:
        return int(self.state["step"])

    @property
    def all_steps(self) -> int:
        """With those of the runs that it started from."""
        return self.record.earlier_steps + self.step

    @property
    def score(self) -> Score | None:
        return self.record.score

    @property
    def measure(self) -> Measure:
        return self.record.measure

    @property
    def reason(self) -> str:
        """Why it is this one, as a sentence."""
        return self.record.reason

    @property
    def summary(self) -> str:
        """Such as "from step 500, with a mean return 0.9 (95%: 0.8 to 1.0) over 30 episodes"."""
        return f"from step {self.step}" + (f", with a {self.measure.describe(self.score)}" if self.score else "")


def best_models(run: Path) -> dict[str, BestModel]:
    """By behavior name. Empty if the folder holds no run."""
    found = (best_model(latest.parent) for latest in sorted(run.glob(f"*/{LATEST}")))
    return {best.state["behavior"]: best for best in found}


def best_model(behavior_folder: Path) -> BestModel:
    """The one that the run chose. In a run that chose none, such as one of mlagents-learn, it is the newest."""
    folder = behavior_folder if behavior_folder.name not in ("", "..") else behavior_folder.resolve()
    run, stem = folder.parent, folder.name
    status = TrainingStatus(run)
    status.read(missing_ok=True)
    checkpoint, state = run / f"{stem}-best.pt", {}
    if checkpoint.is_file() and not status.is_replaced(checkpoint):
        try:
            state = read_checkpoint(checkpoint)
        except DamagedCheckpointError:
            logger.warning("%s is damaged, so the run's newest weights stand in for it.", checkpoint)
    if (version := state.get(BEST, {}).get("format_version", 1)) > RECORD_VERSION:
        raise CheckpointError(f"'{checkpoint}' was written by a later release.\nFix: upgrade PlayCoach.")
    if version == RECORD_VERSION:
        record = Record.model_validate(state[BEST])
    else:
        newest = read_checkpoint(folder / LATEST)
        record = _from_first_format(state.get(BEST), newest)
        if record.reason == NEWEST:
            model = run / f"{stem}.onnx"
            has_model = model.is_file() and not status.final_export_failed(newest["behavior"])
            return BestModel(folder / LATEST, model if has_model else None, newest, record)
    model = checkpoint.with_suffix(".onnx")
    return BestModel(checkpoint, model if model.is_file() else None, state, record)


def best_checkpoints(path: Path) -> dict[str, dict[str, Any]]:
    """By behavior name, from a run folder, a behavior's folder or a .pt file."""
    if (path / LATEST).is_file():
        state = best_model(path).state
        return {state["behavior"]: state}
    return {name: best.state for name, best in best_models(path).items()} or read_checkpoints(path)


def _from_first_format(best: Mapping[str, Any] | None, newest: Mapping[str, Any]) -> Record:
    """0.1.0 named a best model by another rule. Its stored scores tell whether today's rule agrees."""
    record = Record(reason=NEWEST, newest_step=newest["step"], progress=sum(newest.get("lessons", {}).values()))
    if not best or best["elo"] is not None:
        return record.model_copy(update={"has_opponents": "self_play" in newest})
    if newest.get("last_score") and newest.get("last_scored_step", 0) >= _RECENT_SHARE * newest["step"]:
        record.score = record.newest_score = Score(*newest["last_score"])
    record.conditions, score = best["conditions"], Score(*best["score"])
    if best["step"] > newest["step"]:
        record.score, record.reason = score, "The run was killed before its next checkpoint."
    elif best["rank"][0] == record.progress and shown_better([Candidate(best, score)], record.newest_score):
        record.score, record.reason = score, "The newest weights scored clearly less."
    return record
