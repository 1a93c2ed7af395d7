"""One behavior's trainer, with its summaries, checkpoints and models."""

from __future__ import annotations

import logging
import time
from collections import deque
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from typing import Any, Generic, TypeVar

from envs.unity.channels import StatsAggregationMethod
from trainers.algorithms.trainer import Learner
from trainers.buffers import AgentBuffer
from trainers.files import remove, write_atomically
from trainers.policy.checkpoint import LATEST, encode_checkpoint
from trainers.policy.export import UnsupportedConnectorError, checked_model
from trainers.results.run_folder import RunFolder
from trainers.results.starting import load_start
from trainers.results.stats import IS_TRAINING, REWARD, STEP, StatsReporter, StatsWriter, TensorBoardWriter
from trainers.settings.run import CheckpointSettings
from trainers.trajectory import Trajectory

logger = logging.getLogger(__name__)
L = TypeVar("L", bound=Learner)


class BehaviorRecord(Generic[L]):
    def __init__(
        self, name: str, trainer: L, run: RunFolder, mode: CheckpointSettings, writers: Sequence[StatsWriter]
    ) -> None:
        self.trainer: L = trainer
        self.name, self._run, self._inference = name, run, mode.inference
        self._folder = run.behavior_folder(name)
        load_start(trainer, name, run, mode)
        self._exports = not mode.inference and self._can_export()
        run.begin()
        if mode.force and not (mode.resume or mode.inference):
            for events in self._folder.glob("events.out.tfevents.*"):
                remove(events)
        self._tensorboard = TensorBoardWriter(run.logs / self._folder.name if mode.inference else self._folder)
        self._writers = [self._tensorboard, run.timers, *writers]
        self.stats = StatsReporter(name, self._writers)
        self._latest_returns: deque[float] = deque(maxlen=100)
        self._returns_since_update: list[float] = []
        self._summarised_at = self._checkpointed_at = trainer.step
        last_step = None if mode.inference else trainer.settings.max_steps
        for writer in self._writers:
            writer.on_start(name, trainer.settings.model_dump(mode="json"), trainer.step, last_step)

    @property
    def is_learning(self) -> bool:
        return not self._inference and self.trainer.step < self.trainer.settings.max_steps

    def checkpoint_is_due(self) -> bool:
        every = self.trainer.settings.checkpoint_interval
        return self.is_learning and self.trainer.step // every > self._checkpointed_at // every

    def add_trajectory(self, trajectory: Trajectory, learning: bool) -> None:
        """Note the statistics of a trajectory that has just been counted in the trainer's step."""
        columns = trajectory.columns
        self.stats.add("Policy/Entropy", float(columns[AgentBuffer.ENTROPY].sum()) / len(trajectory))
        if episode := trajectory.episode:
            self._latest_returns.append(episode.reward)
            self.stats.add(REWARD, episode.reward, StatsAggregationMethod.HISTOGRAM)
            self.stats.add("Environment/Episode Length", episode.length - 1)  # As mlagents-learn counts it.
            if extrinsic := self.trainer.settings.reward_signals.get("extrinsic"):
                earned = episode.learned_reward + episode.group_reward
                self.stats.add("Policy/Extrinsic Reward", extrinsic.strength * earned)
            if learning:
                self._returns_since_update.append(episode.reward)
        if self.summary_is_due():
            self.summarise(learning)

    def add_update(self, stats: Mapping[str, float]) -> None:
        self._returns_since_update.clear()
        for tag, value in stats.items():
            self.stats.add(tag, value)

    def summary_is_due(self) -> bool:
        every = self.trainer.settings.summary_freq
        return self.trainer.step // every > self._summarised_at // every

    def summarise(self, learning: bool = True) -> None:
        """One that is due is labelled with the multiple of `summary_freq` that was reached."""
        step = self.trainer.step
        label = step - step % self.trainer.settings.summary_freq if self.summary_is_due() else step
        self._summarised_at = step
        self.stats.add(STEP, step)
        self.stats.add(IS_TRAINING, learning)
        self.stats.write(label)

    def show_progress(self) -> None:
        reward = fmean(self._latest_returns) if self._latest_returns else None
        for writer in self._writers:
            writer.on_progress(self.name, self.trainer.step, reward)

    def save(self, final: bool = False) -> None:
        """The checkpoint is written before the model, so a failed export loses no training."""
        self._checkpointed_at = step = self.trainer.step
        checkpoint, model = self._files_of(step)
        data = encode_checkpoint({"behavior": self.name, **self.trainer.state_dict()})
        write_atomically(checkpoint, data)
        write_atomically(self._folder / LATEST, data)
        entry = {
            "steps": step,
            "file_path": str(model if self._exports else checkpoint),
            "reward": fmean(self._returns_since_update) if self._returns_since_update else None,
            "creation_time": time.time(),
            "auxillary_file_paths": [str(checkpoint)],
        }
        status = self._run.status.setdefault(self.name, {})
        listed = [old for old in status.get("checkpoints", []) if old.get("steps") != step]
        status["checkpoints"] = self._prune([*listed, entry])
        if not self._exports:
            logger.info("Saved %s", checkpoint)
        else:
            exported = checked_model(self.trainer.policy)
            write_atomically(model, exported)
            logger.info("Exported %s", model)
            if final:
                copy = self._folder.with_name(f"{self._folder.name}.onnx")
                write_atomically(copy, exported)
                logger.info("Copied %s to %s.", model, copy)
                entry = entry | {"file_path": str(copy)}
        if final:
            status["final_checkpoint"] = entry
        self._run.write_status()

    def close(self) -> None:
        try:
            if not self._inference:
                self.save(final=True)
        finally:
            self._tensorboard.close()

    def _can_export(self) -> bool:
        """Tried now, so that a model that will not export is not found out hours later."""
        try:
            checked_model(self.trainer.policy)
        except UnsupportedConnectorError as error:
            logger.warning("%s: %s", self.name, error)
            return False
        return True

    def _prune(self, entries: list[dict[str, Any]]) -> list[dict[str, Any]]:
        keep = self.trainer.settings.keep_checkpoints
        dropped = entries[:-keep] if keep > 0 else []
        for entry in dropped:
            # Not by the listed paths: the run may have been moved or copied since.
            for path in self._files_of(int(entry["steps"])):
                remove(path)
        return entries[len(dropped) :]

    def _files_of(self, step: int) -> tuple[Path, Path]:
        stem = f"{self._folder.name}-{step}"
        return self._folder / f"{stem}.pt", self._folder / f"{stem}.onnx"
