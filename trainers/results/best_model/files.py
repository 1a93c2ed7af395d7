"""A behavior's best model so far, and whether it is time to stop."""

from __future__ import annotations

import json
import logging
import time
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple

from trainers.errors import CheckpointError, ConnectorError, ExportError, PlayCoachError, WriteError
from trainers.export.model import checked_model
from trainers.policy.checkpoint import encode_checkpoint, policy_from_state, read_checkpoint
from trainers.results.best_model.levels import DifficultyLevels, for_package
from trainers.results.best_model.score import Score
from trainers.results.best_model.shipping import copy_model
from trainers.results.run_folder import RunFolder
from trainers.settings import RunOptions, TrainerSettings
from trainers.system.files import remove, write_atomically

logger = logging.getLogger(__name__)

_SECONDS_BETWEEN_WRITES, _SHARE_TO_SCORE = 30, 0.75
_DROP_OF_A_CHANGED_GAME = 0.1  # As a share of the returns' size, beyond both intervals.
LAST_SCORE, LAST_SCORED_STEP = "last_score", "last_scored_step"  # Their keys in a checkpoint.


class CurriculumStage(NamedTuple):
    """Where the curriculum stands. A higher `number` is a harder task."""

    number: int = 0
    is_last: bool = True
    moves_on_by_itself: bool = False


class BestModel:
    """A behavior's best model and its files. `stop_reason` is set once a rule of the settings says to stop.

    Within the latest stage, the best has the highest ELO or, without self-play, the highest lower end of its interval.
    `last_score` is that of the weights of `last_scored_step`. The checkpoint `resumed` carries both over.
    """

    def __init__(
        self,
        name: str,
        settings: TrainerSettings,
        step: int,
        run: RunFolder,
        exports: bool,
        resumed: Mapping[str, Any],
    ) -> None:
        self._name, self._settings, self._run, self._exports = name, settings, run, exports
        self._stem = stem = run.behavior_folder(name).name
        self._checkpoint, self._model = run.path / f"{stem}-best.pt", run.path / f"{stem}-best.onnx"
        self._conditions = _conditions(run.options, settings)
        mode = run.options.checkpoint_settings
        state = self._stored() if mode.resume and not mode.inference else {}
        stored = state.get("best", {})
        self._best: Mapping[str, Any] = stored if stored.get("conditions") == self._conditions else {}
        self._outdated_step: int | None = None if self._best else stored.get("step")
        self.last_score: Sequence[Any] | None = resumed.get(LAST_SCORE)
        # The best is written more often than the checkpoint, so it may be the later one.
        self.last_scored_step: int = max(resumed.get(LAST_SCORED_STEP, step), self._best.get("step", 0))
        self._is_inherited = self._awaits_challenge = bool(self._best)
        self._levels = DifficultyLevels(
            run.behavior_folder(name), settings.difficulty_levels or 0, self._conditions, exports
        )
        self._unwritten: Mapping[str, Any] | None = None
        self._was_refused = False
        if self._best:
            self._levels.load(settings.game.model_package)
            # The model on disk may be for another package, or older than its checkpoint if an export was refused.
            self._unwritten = for_package(state, settings.game.model_package)
        self._written_at = time.monotonic()
        self._improved_at = step
        self.stop_reason: str | None = None

    def offer(self, state: Mapping[str, Any], score: Score, stage: CurriculumStage, elo: float | None) -> None:
        rank, step = [stage.number, score.low if elo is None else elo], state["step"]
        self.last_scored_step = max(step, self.last_scored_step)
        if self._awaits_challenge and elo is None and stage.number == self._best["rank"][0]:
            self._challenge(score)
        self._awaits_challenge, self.last_score = False, list(score)
        self._levels.add(state, score.mean_return if elo is None else elo, stage.number, score)
        if not self._best or rank > self._best["rank"]:
            self.note_progress(step)
        if not self._best or rank >= self._best["rank"]:
            self._best = {"rank": rank, "conditions": self._conditions, "step": step, "elo": elo, "score": list(score)}
            self._unwritten, self._is_inherited = state, False
        patience = self._settings.stop_after_no_improvement
        if patience and not stage.moves_on_by_itself and step - self._improved_at >= patience:
            self.stop_reason = f"it has not improved since step {self._improved_at} (stop_after_no_improvement)"

    def note_progress(self, step: int) -> None:
        self._improved_at = max(step, self._improved_at)

    def compare_with_target(self, score: Score) -> None:
        if (target := self._settings.stop_at_reward) is not None and score.mean_return >= target:
            self.stop_reason = f"it has reached stop_at_reward ({target:g}), with a {score}"

    def write_or_warn(self, at_once: bool = False) -> None:
        try:
            if self._unwritten and (at_once or time.monotonic() - self._written_at > _SECONDS_BETWEEN_WRITES):
                self._write_and_copy()
            if at_once:
                self._levels.write()
        except WriteError as error:
            logger.warning("The best model is not saved yet: %s", error)

    def write(self) -> None:
        self._written_at = time.monotonic()
        if self._unwritten is not None and self._outdated_step is not None:
            self._keep_outdated()
        try:
            for path, data in self.unwritten_files():
                write_atomically(path, data)
                self._was_refused = False
        except (ExportError, ConnectorError) as error:  # A best from before a resume may have a connector that is gone.
            logger.warning("The best of %s is saved only as %s. %s", self._name, self._checkpoint, error)
            if self._model.exists() and not self._is_inherited:
                step = self._best["step"]
                logger.warning("%s is left from earlier, and is not the model of step %d.", self._model, step)
            self._was_refused = True
        self._unwritten = None

    def unwritten_files(self) -> Iterator[tuple[Path, bytes]]:
        if (state := self._unwritten) is not None:
            yield self._checkpoint, encode_checkpoint({**state, "best": self._best})
            if self._has_model:
                yield self._model, checked_model(policy_from_state(state["policy"]), checkpoint=state)

    def remove_replaced(self) -> None:
        """The best of a run that --force has replaced must not pass for this run's."""
        if self._checkpoint.exists() and self._run.status.is_replaced(self._checkpoint):
            if not self._model.with_suffix("").is_dir():
                remove(self._model)
            remove(self._checkpoint)
            self._levels.remove_files()

    def conclude(self, played: bool, step: int) -> None:
        self.write()
        self._levels.write()
        self._levels.announce(is_by_elo=bool(self._settings.self_play))
        if self._best:
            elo = "" if self._best["elo"] is None else f"an ELO of {self._best['elo']:.1f} and "
            logger.info(
                "The best model of %s is %s, from step %d, with %sa %s.",
                *(self._name, self._model if self._has_model and not self._was_refused else self._checkpoint),
                *(self._best["step"], elo, Score(*self._best["score"])),
            )
            if played and self._is_inherited:
                logger.info("That score is from before the resume. If the game has changed, check it with learn eval.")
            if played and self.last_scored_step < _SHARE_TO_SCORE * step:
                logger.info(
                    "Nothing after step %d was scored, so compare the final model with learn eval.",
                    self.last_scored_step,
                )
        elif played:
            logger.info("Too few episodes of %s were scored to name a best model.", self._name)

    def model_to_ship(self, step: int) -> Path | None:
        """None if the final model is the better bet: scoring ended long before `step`, with the score still rising."""
        if not (self._best and self._has_model and self._model.exists()) or self._was_refused:
            return None
        is_overtaken = self._best["step"] == self.last_scored_step < _SHARE_TO_SCORE * step
        return None if is_overtaken else self._model

    def _challenge(self, score: Score) -> None:
        """The first score after a resume is of nearly the same weights as the last before it, so it tests the game."""
        best = Score(*self._best["score"])
        before = Score(*self.last_score) if self.last_score else best
        size = max(abs(each.mean_return) for each in (best, before, score))
        if score.high < before.low - _DROP_OF_A_CHANGED_GAME * size:
            logger.warning(
                "%s earned %.3f before the resume and earns %.3f now, so the game seems to have changed. The model of "
                "step %d no longer counts as the best; learn eval tells what it earns today.",
                *(self._name, before.mean_return, score.mean_return, self._best["step"]),
            )
            self._best, self._outdated_step = {}, self._best["step"]
            self._levels.start_over()

    def _write_and_copy(self) -> None:
        assert self._unwritten
        is_trained = bool(self._unwritten["policy"]["version"])  # If not, an earlier run's copy is the better one.
        self.write()
        folder = self._run.options.checkpoint_settings.copy_model_to
        if folder is not None and is_trained and self._has_model and not self._was_refused:
            try:
                copy_model(self._model, folder, self._stem)
            except PlayCoachError as error:
                logger.warning("%s\nTraining goes on, and tries again later.", error)

    @property
    def _has_model(self) -> bool:
        """That file name may be the final model of another behavior."""
        return self._exports and not self._model.with_suffix("").is_dir()

    def _stored(self) -> Mapping[str, Any]:
        if not self._checkpoint.exists() or self._run.status.is_replaced(self._checkpoint):
            return {}
        try:
            return read_checkpoint(self._checkpoint)
        except CheckpointError as error:
            logger.warning("%s The next model that is scored becomes the best.", str(error).partition("\n")[0])
            return {}

    def _keep_outdated(self) -> None:
        for path in (self._checkpoint, self._model) if self._has_model else (self._checkpoint,):
            if path.exists():
                kept = path.with_stem(f"{path.stem}-{self._outdated_step}-earlier")
                write_atomically(kept, path.read_bytes())
                logger.info("%s was scored under other conditions, and is kept as %s.", path, kept)
        self._outdated_step = None


def _conditions(options: RunOptions, settings: TrainerSettings) -> str:
    """What must be the same for two scores to compare."""
    parameters = options.environment_parameters
    how: Any = "ELO" if settings.self_play else "training"
    if (own := options.evaluation) and not settings.self_play:
        parameters, how = parameters | own.environment_parameters, [own.deterministic, own.env_path, own.env_args]
    values = {name: [str(lesson.value) for lesson in each.curriculum] for name, each in parameters.items()}
    return json.dumps([how, values], sort_keys=True)
