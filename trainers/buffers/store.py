"""The experience that off-policy trainers replay, and the windows that they draw from it."""

from __future__ import annotations

from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

import numpy as np

from trainers.buffers.agent_buffer import AgentBuffer
from trainers.buffers.replay import ReplayBuffer

SOURCE = "source"
AHEAD = "ahead"  # How many rows further on the next observation is; 0 if none follows.
IS_START = "is_start"  # Whether a window may start at this row.
BYTES_OF_BOOKKEEPING = 6  # Those three, in each row.


class Source(IntEnum):
    """Where a row came from."""

    NO_DECISION = 0  # It only holds the observation that a trajectory ended on.
    PLAY = 1
    DEMONSTRATION = 2


class Windows(NamedTuple):
    """N runs of up to T consecutive steps of one episode, as rows of a store."""

    rows: np.ndarray  # [N, T + 1]: the steps, then the observation that follows them, repeated to fill the row.
    is_step: np.ndarray  # [N, T]: False beyond the window's end.
    weights: np.ndarray  # [N], which correct for prioritized replay.

    def discounted(self, rewards: np.ndarray, dones: np.ndarray, gamma: float) -> tuple[np.ndarray, np.ndarray]:
        """(the discounted sum of each window's rewards [N, T], the factor on the value that follows it).

        `dones` is the store's column. Nothing follows a termination.
        """
        powers = gamma ** np.arange(self.is_step.shape[1] + 1, dtype=np.float32)
        lengths = self.is_step.sum(axis=1)
        has_future = ~dones[self.rows[np.arange(len(lengths)), lengths - 1]]
        return np.where(self.is_step, rewards, 0) @ powers[:-1], powers[lengths] * has_future


class ExperienceStore:
    """Trajectories in a ring that holds each observation once, with a column for each sensor.

    A step points to the row of its next observation. The one that a trajectory ends on gets a row of its own, which
    the agent's next trajectory takes over. After a termination it is kept only with `keeps_terminal_obs`.
    Windows start at every `sequence_length`-th step of a trajectory.
    """

    def __init__(self, ring: ReplayBuffer, sequence_length: int = 1, keeps_terminal_obs: bool = False) -> None:
        self.ring, self.sequence_length, self._keeps_terminal_obs = ring, sequence_length, keeps_terminal_obs
        self._steps = 0
        self._cuts: dict[str | None, int] = {}  # By agent, the number of the row where its trajectory was cut.

    def __len__(self) -> int:
        return self._steps

    @property
    def is_full(self) -> bool:
        return len(self.ring) == self.ring.capacity

    @property
    def nbytes(self) -> int:
        return sum(column.nbytes for column in self.ring.columns.values())

    def add(self, trajectory: AgentBuffer, columns: Mapping[str, np.ndarray], source: Source = Source.PLAY) -> None:
        """Keep the observations of one trajectory, and these columns: each has a row for every step, or one more."""
        terminated, steps = trajectory[AgentBuffer.DONES][-1], len(trajectory)
        position = np.arange(steps + (self._keeps_terminal_obs or not terminated))
        rows = AgentBuffer({name: _of_length(column, len(position)) for name, column in columns.items()})
        for index, (sensor, following) in enumerate(zip(trajectory.obs, trajectory.next_obs, strict=True)):
            rows[rows.obs_key(index)] = np.concatenate([sensor, following[-1:]])[: len(position)]
        rows[SOURCE] = np.where(position < steps, source, Source.NO_DECISION).astype(np.uint8)
        rows[AHEAD] = (position < position[-1]).astype(np.int32)
        rows[IS_START] = (position % self.sequence_length == 0) & (position < steps)
        self.ring.keep_columns_of(rows)
        cut = self._cuts.pop(trajectory.agent_id, None)
        if cut is not None and self._goes_on_from(cut, rows):
            first, rows = rows[:1], rows[1:]
            first[AHEAD] *= self.ring.added - cut
            self.ring.overwrite(np.array([cut % self.ring.capacity]), first)
            self._steps += 1
        self.append(rows)
        if not (terminated or trajectory[AgentBuffer.MAX_STEP][-1]):
            self._cuts[trajectory.agent_id] = self.ring.added - 1

    def append(self, rows: AgentBuffer) -> None:
        """Rows in the store's own layout, as `ring.columns` has them."""
        ring, rows = self.ring, rows[-self.ring.capacity :]
        places = np.arange(ring.added, ring.added + len(rows)) % ring.capacity
        lost = np.count_nonzero(ring.columns[SOURCE][places]) if ring.columns else 0
        ring.add(rows)
        self._steps += int(np.count_nonzero(rows[SOURCE]) - lost)
        ring.update_priorities(never_drawn := places[~rows[IS_START]], np.zeros(len(never_drawn)))
        while self._cuts and self._cuts[agent := next(iter(self._cuts))] < ring.added - len(ring):
            del self._cuts[agent]  # An agent can leave without ending its episode.

    def windows(self, count: int, length: int, recency: float = 1) -> Windows:
        """One step, the steps of an n-step return, or a sequence for an LSTM: only `length` differs.

        A start's age, as a share of the store, is a uniform number to the power of `recency`.
        """
        starts, weights = np.empty(0, np.int64), np.empty(0, np.float32)
        while len(starts) < count:
            rows, drawn_weights = self._draw(2 * count * self.sequence_length, recency)
            usable = self.ring.columns[IS_START][rows]
            starts, weights = np.append(starts, rows[usable]), np.append(weights, drawn_weights[usable])
        return self.windows_from(starts[:count], length)._replace(weights=weights[:count] / weights[:count].max())

    def windows_from(self, starts: np.ndarray, length: int) -> Windows:
        ahead, rows = self.ring.columns[AHEAD], np.empty((length + 1, len(starts)), np.int64)
        rows[0] = starts
        for step in range(length):
            rows[step + 1] = (rows[step] + ahead[rows[step]]) % self.ring.capacity
        is_step = self.ring.columns[SOURCE][rows[:-1]] != Source.NO_DECISION
        is_step[1:] &= rows[1:-1] != rows[:-2]
        return Windows(rows.T, is_step.T, np.ones(len(starts), np.float32))

    def observations(self, rows: np.ndarray) -> list[np.ndarray]:
        return [sensor.take(rows, axis=0) for sensor in AgentBuffer(self.ring.columns).obs]

    def sample(self, batch_size: int) -> AgentBuffer:
        """Windows of `sequence_length`, end to end, with their next observations. MASKS is False on their padding."""
        length = self.sequence_length
        windows = self.windows(max(batch_size // length, 1), length)
        rows = windows.rows[:, :-1].ravel()
        batch = AgentBuffer({name: column[rows] for name, column in self.ring.columns.items()})
        for index, sensor in enumerate(self.observations(windows.rows[:, 1:].ravel())):
            batch[batch.next_obs_key(index)] = sensor
        batch[AgentBuffer.WEIGHTS] = np.repeat(windows.weights, length)
        batch[ReplayBuffer.INDEXES] = np.repeat(windows.rows[:, 0], length)
        if length > 1:
            batch[AgentBuffer.MASKS] = windows.is_step.ravel()
        return batch

    def prioritize(self, batch: AgentBuffer, errors: np.ndarray) -> None:
        """Of a `sample`. A sequence is as urgent as its largest error."""
        urgency = np.nan_to_num(errors) * batch.get(AgentBuffer.MASKS, 1)
        starts = batch[ReplayBuffer.INDEXES][:: self.sequence_length]
        self.ring.update_priorities(starts, urgency.reshape(len(starts), -1).max(axis=1))

    def _draw(self, count: int, recency: float) -> tuple[np.ndarray, np.ndarray]:
        ring = self.ring
        if recency == 1:
            return ring.draw(count)
        ages = (len(ring) * ring.rng.random(count) ** recency).astype(np.int64)
        return (ring.added - 1 - ages) % ring.capacity, np.ones(count, np.float32)

    def _goes_on_from(self, cut: int, rows: AgentBuffer) -> bool:
        """Whether these rows start on the observation in row number `cut`, and would not overwrite it."""
        if cut < self.ring.added + len(rows) - 1 - self.ring.capacity:
            return False
        return all(map(np.array_equal, self.observations(np.array([cut % self.ring.capacity])), rows[:1].obs))


def _of_length(column: np.ndarray, length: int) -> np.ndarray:
    return column[:length] if len(column) >= length else np.concatenate([column, np.zeros_like(column[:1])])
