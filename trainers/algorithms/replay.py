"""When an off-policy trainer learns, and the experience that it learns from."""

from __future__ import annotations

import logging
import math
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from trainers.algorithms.base import Learner
from trainers.algorithms.room import require_room
from trainers.algorithms.signals.combined import paid_by_game
from trainers.algorithms.values import recorded_memory
from trainers.buffers import AgentBuffer, PrioritizedReplayBuffer, ReplayBuffer
from trainers.buffers.trajectory_replay import TrajectoryReplay
from trainers.errors import SettingsError
from trainers.settings.hyperparameters import OffPolicyHyperparameters
from trainers.system.files import atomic_file, remove
from trainers.trajectory import Trajectory, TrajectoryBatch

logger = logging.getLogger(__name__)

FILE_NAME, FORMAT_VERSION = "last_replay_buffer.npz", 1
_LEAST_REFILL, _BATCHES_TO_REFILL = 5000, 20


class UpdateSchedule:
    """A schedule of one gradient step for every `period` agent steps beyond `start`."""

    def __init__(self, start: float, period: float) -> None:
        self._period = period
        self.start_at(start)

    def start_at(self, step: float) -> None:
        self._start, self._taken = step, 0

    @property
    def last_update_step(self) -> float:
        return self._start + self._taken * self._period

    @property
    def next_step(self) -> float:
        return self.last_update_step + self._period

    def steps_until_due(self, step: int) -> int:
        return max(math.floor(self.next_step) + 1 - step, 0)

    def due(self, step: float) -> int:
        return max(math.ceil((step - self.next_step) / self._period), 0)

    def take(self, step: float, most: float = math.inf) -> int:
        count = int(min(self.due(step), most))
        self._taken += count
        return count


class Replay(TrajectoryReplay):
    """The buffer that a trainer's settings describe. `for_signals` keeps what learned rewards need too."""

    def __init__(self, trainer: Learner, for_signals: bool) -> None:
        given = trainer.settings.hyperparameters
        assert isinstance(given, OffPolicyHyperparameters)
        self._spec, self._given = trainer.actor.spec, given
        self.sequence_length = trainer.settings.network_settings.sequence_length
        self._refill = 0
        self._capacity = max(min(given.buffer_size, trainer.settings.max_steps), self.sequence_length)
        self._rng, self._for_signals = trainer.rng, for_signals
        require_room(self, self._capacity, 8)  # The priorities are allocated before a row's size is known.
        self._start_empty()

    def add_trajectory(self, trajectory: Trajectory) -> None:
        rows, batch = trajectory.to_agentbuffer(), TrajectoryBatch.of([trajectory])
        if not len(self):
            require_room(self, self.ring.capacity, trajectory.bytes_per_step)
        kept = [AgentBuffer.ACTIONS_PRE, AgentBuffer.DONES, AgentBuffer.ACTIONS]
        columns = {name: batch.column(name) for name in kept} | {AgentBuffer.REWARDS: paid_by_game(batch)}
        if self._spec.branches:
            open_to_all = np.zeros((len(rows), sum(self._spec.branches)), bool)
            columns[AgentBuffer.ACTION_MASK] = rows.get(AgentBuffer.ACTION_MASK, open_to_all)
        if self._spec.memory_size:
            columns[AgentBuffer.MEMORY] = recorded_memory(batch, self._spec.memory_size)
        self.add(rows, columns)

    def prioritize(self, batch: AgentBuffer, errors: np.ndarray) -> None:
        """A sequence is as urgent as its largest error."""
        urgency = np.nan_to_num(errors) * batch.get(AgentBuffer.MASKS, 1)
        starts = batch[ReplayBuffer.INDEXES][:: self.sequence_length]
        self.ring.update_priorities(starts, urgency.reshape(len(starts), -1).max(axis=1))

    def state_dict(self) -> dict[str, Any]:
        return {"rows": max(len(self), self._refill)}

    def load_state_dict(self, state: Mapping[str, Any]) -> int:
        """Gives how many rows to gather before learning goes on."""
        enough = max(_LEAST_REFILL, _BATCHES_TO_REFILL * self._given.batch_size, self._given.buffer_init_steps)
        self._refill = int(min(state.get("rows", 0), enough, self.ring.capacity))
        return self._refill

    def save(self, folder: Path) -> None:
        if len(self):
            arrays: dict[str, Any] = self.to_arrays()
            with atomic_file(folder / FILE_NAME) as file:
                np.savez(file, format_version=FORMAT_VERSION, **arrays)
        elif not self._refill:
            remove(folder / FILE_NAME)  # It is of a run that --force has replaced.

    def load(self, folder: Path) -> bool:
        path = folder / FILE_NAME
        try:
            with np.load(path, allow_pickle=False) as arrays:
                if arrays["format_version"] > FORMAT_VERSION:
                    raise ValueError("it is from a newer PlayCoach")
                self._require_fit(arrays)
                self.load_arrays(arrays)
        except SettingsError:
            raise
        except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            logger.warning("%s cannot be used (%s), so the buffer is filled again before learning.", path, error)
            self._start_empty()
            return False
        logger.info("Loaded %d steps of experience from %s.", len(self), path)
        return True

    def _start_empty(self) -> None:
        given, ring = self._given, ReplayBuffer(self._capacity)
        if given.prioritized_replay:
            ring = PrioritizedReplayBuffer(self._capacity, given.priority_alpha, beta=given.priority_beta)
        ring.rng = self._rng  # The trainer's generator, which checkpoints hold.
        super().__init__(ring, self.sequence_length, keeps_terminal_obs=self._for_signals)

    def _require_fit(self, arrays: Any) -> None:
        spec = self._spec
        wanted = {AgentBuffer.obs_key(index): shape for index, shape in enumerate(spec.sensors)}
        wanted[AgentBuffer.ACTIONS] = (spec.continuous + len(spec.branches),)
        if any(arrays[f"0/{name}"].shape[1:] != shape for name, shape in wanted.items()):
            raise ValueError("it is of other sensors or actions")
        require_room(self, self._capacity, sum(arrays[f"0/{name}"][0].nbytes for name in wanted))
