"""An earlier launch's replay buffer, in the form that the behavior has now."""

from __future__ import annotations

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from envs.mapping import GONE, BehaviorMapping
from trainers.algorithms.off_policy import OffPolicyTrainer
from trainers.algorithms.recall import RECALLED
from trainers.buffers import AgentBuffer
from trainers.buffers.store import AHEAD, IS_START, SOURCE, Source
from trainers.buffers.store_file import UNREADABLE, stored_rows
from trainers.errors import SettingsError
from trainers.growth.placements import paired_columns, vector_starts
from trainers.networks.spec import NetworkSpec

logger = logging.getLogger(__name__)


def stored_parts(path: Path, sequence_length: int, spec: NetworkSpec) -> Iterator[AgentBuffer]:
    """Raises one of UNREADABLE, also if they are not of a behavior of `spec`."""
    for rows in stored_rows(path, sequence_length):
        shapes = [column.shape[1:] for column in (*rows.obs, rows[AgentBuffer.ACTIONS])]
        if shapes != [*spec.sensors, (spec.continuous + len(spec.branches),)]:
            raise ValueError("it is of other sensors or actions")
        yield rows


class StoredExperience:
    """The rows in `path`, of a behavior of `spec`. In the trainer's store, they lie before those of this launch."""

    def __init__(self, trainer: OffPolicyTrainer, path: Path | None, spec: NetworkSpec, holds: bool) -> None:
        self._trainer, self._path, self._spec, self._holds = trainer, path, spec, holds
        self._old_rows = 0

    def resume(self, folder: Path) -> None:
        """Load them as they are, with the pace of learning that the checkpoint had."""
        self._trainer.buffer = self._trainer.make_buffer()
        self._trainer.load_beside(folder)
        self._old_rows = self._trainer.buffer.ring.added

    def load(self, mapping: BehaviorMapping, wait: int) -> int:
        """Gives the number of steps. Learning goes on after `wait` more."""
        trainer, own, state = self._trainer, self._own_rows(), self._trainer.state_dict()
        if self._path is None:
            return 0
        try:
            trainer.replace_experience(self._mapped_parts(mapping), wait)
        except SettingsError:
            raise
        except UNREADABLE as error:
            logger.warning("%s cannot be used (%s), so the buffer is filled again before learning.", self._path, error)
            self._path = None
            trainer.replace_experience([])
            trainer.load_state_dict(state)
        count, self._old_rows = len(trainer.buffer), trainer.buffer.ring.added
        for rows in own:
            trainer.buffer.ring.keep_columns_of(rows)
            trainer.buffer.append(rows)
        return count

    def drop(self) -> int:
        """Keep only the steps of this launch. Gives how many were dropped."""
        count = len(self._trainer.buffer)
        self._trainer.replace_experience(self._own_rows())
        self._old_rows = 0
        return count - len(self._trainer.buffer)

    def _mapped_parts(self, mapping: BehaviorMapping) -> Iterator[AgentBuffer]:
        """What the steps did not observe is set to its mean, which a network sees as zero."""
        spec, filters = self._trainer.actor.spec, self._trainer.policy.filters
        if not (self._path and self._holds):
            return
        if GONE in mapping.branches or self._spec.continuous > spec.continuous:
            return  # What followed each step depended on an action that is gone.
        # A column of bytes widens if floats follow. One of floats would take bytes without scaling them.
        fills = [np.zeros(1, np.uint8 if len(shape) == 3 else np.float32) for shape in spec.sensors]
        for index in range(len(fills)):
            if own := filters.get(AgentBuffer.obs_key(index)):
                fills[index] = own.mean.astype(np.float32)
        for rows in stored_parts(self._path, self._trainer.sequence_length, self._spec):
            yield rows if mapping.is_identity else _in_new_form(rows, mapping, fills)

    def _own_rows(self) -> list[AgentBuffer]:
        ring = self._trainer.buffer.ring
        rows = np.arange(max(self._old_rows, ring.added - len(ring)), ring.added) % ring.capacity
        return [AgentBuffer({name: column[rows] for name, column in ring.columns.items()})] if len(rows) else []


def _in_new_form(rows: AgentBuffer, mapping: BehaviorMapping, fills: Sequence[np.ndarray]) -> AgentBuffer:
    sensors = mapping.observations(rows.obs, fills)
    for index, sensor in enumerate(sensors):
        if sensor.ndim == 3:  # An entity's row stays empty if it was.
            source = mapping.source(index)[0]
            is_used = np.zeros(sensor.shape[:2], bool)
            if source != GONE:
                is_used[:, : rows.obs[source].shape[1]] = rows.obs[source][:, : sensor.shape[1]].any(axis=2)
            sensor[~is_used] = 0
    for index in range(len(rows.obs)):
        del rows[rows.obs_key(index)]
    for index, sensor in enumerate(sensors):
        rows[rows.obs_key(index)] = sensor
    if RECALLED in rows:
        (was, now), sizes = paired_columns(mapping), (vector_starts(mapping.old)[-1], vector_starts(mapping.new)[-1])
        slots = rows[RECALLED].reshape(len(rows), -1, sizes[0])
        recalled = np.zeros((*slots.shape[:2], sizes[1]), np.float32)
        recalled[:, :, now] = slots[:, :, was]
        rows[RECALLED] = recalled.reshape(len(rows), -1)
    for name in rows.keys() & {AgentBuffer.ACTIONS, AgentBuffer.ACTIONS_PRE}:
        rows[name], exists = mapping.actions(rows[name])
        rows[SOURCE][~exists], rows[AHEAD][~exists], rows[IS_START][~exists] = Source.NO_DECISION, 0, False
    if mapping.new.action_spec.discrete_branches:
        masks = rows.get(AgentBuffer.ACTION_MASK, np.zeros((len(rows), 0), bool))
        rows[AgentBuffer.ACTION_MASK] = mapping.masks(masks)
    return rows
