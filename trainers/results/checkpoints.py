"""One behavior's checkpoints and models on disk, and their list in the status file."""

from __future__ import annotations

import contextlib
import logging
import re
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import numpy as np

from trainers.algorithms.base import Learner
from trainers.compat.run_files import is_by_mlagents
from trainers.errors import CheckpointError, ExportError, UnsupportedPartError, WriteError
from trainers.export.model import checked_model
from trainers.policy.checkpoint import LATEST, DamagedCheckpointError, encode_checkpoint, read_checkpoint
from trainers.results.run_folder import RunFolder
from trainers.system.files import remove, when_released, write_atomically

logger = logging.getLogger(__name__)

_PREVIOUS = "checkpoint-previous.pt"
_SHARE_OF_TIME_FOR_BUFFERS = 0.005
SELF_PLAY, STATE, FIRST_VERSION = "self_play", "state", "first_version"  # Keys of a checkpoint.


class Checkpoints:
    """Saves one behavior. `extra_state` has, by key, a function for each part of a checkpoint beside the trainer's."""

    def __init__(self, name: str, trainer: Learner, run: RunFolder) -> None:
        self._name, self._trainer, self._run, self._folder = name, trainer, run, run.behavior_folder(name)
        self.extra_state: dict[str, Callable[[], Any]] = {}
        self.savers: list[Callable[[Path], None]] = [trainer.save_beside]  # Of the other files in the folder.
        self._latest_is_sound = False  # One that was there before may be the damaged one that a resume passed over.
        self._saved_step, self._saved_time = trainer.step, time.monotonic()
        self.exports = not run.options.checkpoint_settings.inference
        self._beside_due_at = 0.0
        # Tried now, so that a model that will not export is not found out hours later.
        self.model_or_warn(is_first=True)

    def tidy(self) -> None:
        """Deal with what a killed run has left in the folder."""
        mode, status = self._run.options.checkpoint_settings, self._run.status
        for path in list(self._folder.glob("*.partial")):
            remove(path)
        if mode.resume:
            # A checkpoint that was written but not yet listed would never be pruned.
            listed = {entry.get("steps"): entry for entry in status.checkpoints(self._name)}
            own = {step: path for step, path in _numbered(self._folder).items() if not status.is_replaced(path)}
            found = [self._entry(step, None, path.stat().st_mtime) for step, path in own.items() if step not in listed]
            found = [entry for entry in found if not self._is_foreign(entry["steps"])]
            entries = [entry for step, entry in listed.items() if step in own] + found
            status.set_checkpoints(self._name, sorted(entries, key=lambda entry: entry.get("creation_time") or 0))

    def is_due(self, learning: bool) -> bool:
        seconds = 60 * self._trainer.settings.checkpoint_minutes
        by_time = self._trainer.step != self._saved_step and 0 < seconds < time.monotonic() - self._saved_time
        return by_time or (learning and self._interval_has_passed())

    def save_or_warn(self, learning: bool, reward: float | None) -> None:
        """A full disk does not stop training: there may be room again by the next time."""
        numbered = learning and self._interval_has_passed()
        self._saved_step, self._saved_time = self._trainer.step, time.monotonic()
        try:
            if numbered:
                self.save_numbered(reward, final=False)
                self.save_beside()
            else:
                self.save_latest(learning)
        except WriteError as error:
            logger.warning("%s\nTraining goes on, and tries again at the next checkpoint.", error)

    def save_latest(self, learning: bool = True) -> None:
        """Only for resuming from: it has no model, and pushes out none of the numbered checkpoints."""
        data, latest = self._encode(), self._folder / LATEST
        if self._latest_is_sound and latest.exists():
            with contextlib.suppress(OSError):  # If another program keeps it locked, the write below says so.
                write_atomically(self._folder / _PREVIOUS, when_released(latest.read_bytes))
        write_atomically(latest, data)
        self._latest_is_sound = True
        if time.monotonic() >= self._beside_due_at or not learning:
            self.save_beside()
        self._run.write_status()

    def save_numbered(self, reward: float | None, final: bool) -> None:
        """The checkpoint is written before the model, so a failed export loses no training."""
        step, data = self._trainer.step, self._encode()
        checkpoint, model = self._files_of(step)
        copy = self._final_model_path
        if is_taken := self._is_foreign(step):
            checkpoint, model = self._folder / LATEST, copy
            write_atomically(checkpoint, data)
        else:
            self._write_with_latest(checkpoint, data)
        remove(self._folder / _PREVIOUS)
        exported = self.model_or_warn()
        entry = self._entry(step, reward, time.time(), (checkpoint, model if exported else checkpoint))
        if not is_taken:
            listed = [old for old in self._run.status.checkpoints(self._name) if old.get("steps") != step]
            self._run.status.set_checkpoints(self._name, self._prune([*listed, entry]))
        if not exported:
            logger.info("Saved %s", checkpoint)
            if final and copy.exists():
                earlier = self._folder / f"{self._folder.name}-earlier.onnx"
                write_atomically(earlier, copy.read_bytes())
                remove(copy)  # It would pass for the result.
                logger.warning("There is no model of step %d. The one from before is now %s.", step, earlier)
        else:
            write_atomically(model, exported)
            logger.info("Exported %s", model)
            if final and model != copy:
                write_atomically(copy, exported)
                logger.info("Copied %s to %s.", model, copy)
                entry = entry | {"file_path": str(copy)}
        if final:
            self._run.status.set_final_checkpoint(self._name, entry)
        self._run.write_status()

    def save_beside(self) -> None:
        """A replay buffer may be large, and an older one serves a resume as well. So it is written less often."""
        started = time.monotonic()
        for save in self.savers:
            save(self._folder)
        self._beside_due_at = started + (time.monotonic() - started) / _SHARE_OF_TIME_FOR_BUFFERS

    def latest_file(self) -> tuple[Path, bytes]:
        return self._folder / LATEST, self._encode()

    def final_model_files(self) -> dict[Path, bytes]:
        state = self.state()  # It refuses weights that are not finite.
        return {self._final_model_path: checked_model(self._trainer.policy, checkpoint=state)} if self.exports else {}

    def state(self) -> dict[str, Any]:
        """What a checkpoint would hold now."""
        state = self._trainer.state_dict()
        if not all(np.isfinite(array).all() for array in state["policy"]["weights"].values()):
            raise CheckpointError(
                f"The weights of {self._name!r} hold NaN or infinity, so they are not saved. Earlier checkpoints "
                "are intact.\nFix: --resume with a lower learning_rate."
            )
        return {"behavior": self._name, **state, **{key: state_of() for key, state_of in self.extra_state.items()}}

    @property
    def _final_model_path(self) -> Path:
        return self._folder.with_name(f"{self._folder.name}.onnx")

    def model_or_warn(self, is_first: bool = False) -> bytes | None:
        """A refused model is no reason to stop learning. Unless it can never be made, it is tried again next time."""
        try:
            state = None if is_first else self.state()
            return checked_model(self._trainer.policy, warn=is_first, checkpoint=state) if self.exports else None
        except UnsupportedPartError as error:
            logger.warning("%s: %s", self._name, error)
            self.exports = False
        except ExportError as error:
            logger.warning("%s: %s\nIts checkpoints are still saved, and learn export takes them.", self._name, error)
        return None

    def _write_with_latest(self, numbered: Path, data: bytes) -> None:
        """On Windows, another program may hold checkpoint.pt open. The numbered one is then enough."""
        try:
            write_atomically(self._folder / LATEST, data)
            self._latest_is_sound = True
        except WriteError as error:
            try:
                write_atomically(numbered, data)
            except WriteError:
                raise error from None
            logger.warning("%s\nThe checkpoint is in %s, where --resume finds it.", error, numbered)
        else:
            write_atomically(numbered, data)

    def _entry(
        self, step: int, reward: float | None, created: float, files: tuple[Path, Path] | None = None
    ) -> dict[str, Any]:
        checkpoint, model = files or self._files_of(step)
        return {
            "steps": step,
            "file_path": str(model if self.exports else checkpoint),
            "reward": reward,
            "creation_time": created,
            "auxillary_file_paths": [str(checkpoint)],
        }

    def _encode(self) -> bytes:
        state = self.state()
        if STATE in state:
            self._run.status.set_state(self._name, state[STATE])
        if SELF_PLAY in state:
            self._run.status.set_elo(self._name, state[SELF_PLAY]["elo"])
        return encode_checkpoint(state)

    def _interval_has_passed(self) -> bool:
        every = self._trainer.settings.checkpoint_interval
        return self._trainer.step // every > self._saved_step // every

    def _prune(self, entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
        keep = self._trainer.settings.keep_checkpoints
        own = [entry for entry in entries if keep > 0 and not self._is_foreign(entry.get("steps"))]
        for entry in own[:-keep]:
            # Not by the listed paths: the run may have been moved or copied since.
            with contextlib.suppress(KeyError, TypeError, ValueError):
                for path in reversed(self._files_of(int(entry["steps"]))):  # A kill then leaves no lone model.
                    remove(path)
        return [entry for entry in entries if entry not in own[:-keep]]

    def _is_foreign(self, step: Any) -> bool:
        """The numbered files of mlagents-learn are never replaced or pruned."""
        return isinstance(step, int) and any(map(is_by_mlagents, self._files_of(step)))

    def _files_of(self, step: int) -> tuple[Path, Path]:
        stem = f"{self._folder.name}-{step}"
        return self._folder / f"{stem}.pt", self._folder / f"{stem}.onnx"


def _numbered(folder: Path) -> dict[int, Path]:
    """By step, oldest first. A run that fell back once has abandoned checkpoints of later steps."""
    steps = {path: int(match[1]) for path in folder.glob("*.pt") if (match := re.search(r"-(\d+)$", path.stem))}
    return {steps[path]: path for path in sorted(steps, key=lambda path: (path.stat().st_mtime, steps[path]))}


def newest_sound(run: RunFolder, folder: Path) -> tuple[Path, dict[str, Any]] | None:
    numbered = _numbered(folder)
    found = _first_sound(run, [*folder.glob(LATEST), *folder.glob(_PREVIOUS), *reversed(numbered.values())])
    if found and found[0].name == LATEST:
        # A later checkpoint is only in its numbered file if checkpoint.pt could not be replaced.
        for entry in run.status.checkpoints(found[1]["behavior"])[-1:]:
            later = numbered.get(entry.get("steps", 0))
            if later and entry["steps"] > found[1]["step"] and later.stat().st_mtime > found[0].stat().st_mtime:
                return _first_sound(run, [later, found[0]])
    return found


def _first_sound(run: RunFolder, paths: list[Path]) -> tuple[Path, dict[str, Any]] | None:
    paths = [path for path in paths if not run.status.is_replaced(path)]
    for path in paths:
        try:
            return path, read_checkpoint(path)
        except DamagedCheckpointError:
            if path is paths[-1]:
                raise
            logger.warning("%s is damaged. Trying the checkpoint before it.", path)
    return None
