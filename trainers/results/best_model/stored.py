"""The model that a run folder stands for. Every command and page that is given a run asks here."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from trainers.policy.checkpoint import LATEST, DamagedCheckpointError, read_checkpoint, read_checkpoints
from trainers.results.best_model.score import Score
from trainers.results.training_status import TrainingStatus

logger = logging.getLogger(__name__)

BEST, RECORD_VERSION = "best", 2  # The key of the record in <Behavior>-best.pt, and its format.
RETURN = "mean return"
_RECENT_SHARE = 0.75


class BestModel(NamedTuple):
    """A behavior's best model. `model` is its .onnx file, if it has one, and `state` what its `checkpoint` holds."""

    checkpoint: Path
    model: Path | None
    state: dict[str, Any]

    @property
    def step(self) -> int:
        return int(self.state["step"])

    @property
    def score(self) -> Score | None:
        """The mean of `measure`. None where the run has nothing to score it by, as between teams."""
        record = self.state.get(BEST, {})
        return Score(*record["score"]) if record.get("score") and record.get("elo") is None else None

    @property
    def measure(self) -> str:
        """What `score` is of, in words: the mean return, a statistic of `score_by`, or the reward of a decision."""
        return str(self.state.get(BEST, {}).get("measure", RETURN))

    @property
    def reason(self) -> str:
        """Why it is this one, as a sentence."""
        return str(self.state.get(BEST, {}).get("reason", ""))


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
    if state.get(BEST, {}).get("format_version", 1) < RECORD_VERSION:
        newest = read_checkpoint(folder / LATEST)
        if not (BEST in state and _first_format_is_better(state, newest)):
            model = run / f"{stem}.onnx"
            has_model = model.is_file() and not status.final_export_failed(newest["behavior"])
            return BestModel(folder / LATEST, model if has_model else None, newest)
    model = checkpoint.with_suffix(".onnx")
    return BestModel(checkpoint, model if model.is_file() else None, state)


def best_checkpoints(path: Path) -> dict[str, dict[str, Any]]:
    """By behavior name, from a run folder, a behavior's folder or a .pt file."""
    if (path / LATEST).is_file():
        state = best_model(path).state
        return {state["behavior"]: state}
    return {name: best.state for name, best in best_models(path).items()} or read_checkpoints(path)


def _first_format_is_better(best: Mapping[str, Any], newest: Mapping[str, Any]) -> bool:
    """0.1.0 named a best model by another rule. Its stored scores tell whether today's rule agrees."""
    if best["step"] > newest["step"]:  # The run was killed before its next checkpoint.
        return True
    is_same_game = best[BEST].get("elo") is None and best.get("lessons") == newest.get("lessons")
    is_scored = newest.get("last_score") and newest.get("last_scored_step", 0) >= _RECENT_SHARE * newest["step"]
    return bool(is_same_game and is_scored and Score(*best[BEST]["score"]).beats(Score(*newest["last_score"])))
