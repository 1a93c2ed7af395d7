"""The buffer of off-policy trainers: trajectories in a ring that holds each observation once."""

from __future__ import annotations

from collections import OrderedDict
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np

from trainers.buffers.agent_buffer import AgentBuffer
from trainers.buffers.replay import ReplayBuffer

DISCOUNTS, NEXT_ACTION_MASK = "discounts", "next_action_mask"
_AHEAD = "ahead"  # How many rows further on the next observation is.
_KEPT_APART = -1  # In that column: the next observation is not in the ring, but in `_finals`.
_RUN = "run"  # The length of the sequence that starts at this row, or 0.
_PART_BYTES = 2**25


class _Final(NamedTuple):
    agent_id: str | None
    obs: list[np.ndarray]


class TrajectoryReplay:
    """Samples single rows or, for an LSTM, the sequences into which each trajectory is cut from its start.

    A row finds its next observation in a later row, even in the same agent's next trajectory. Only an
    episode's last observation is kept apart, and after a real end only with `keeps_terminal_obs`.
    """

    def __init__(self, ring: ReplayBuffer, sequence_length: int = 1, keeps_terminal_obs: bool = False) -> None:
        self.ring, self._length, self._keeps_terminal_obs = ring, sequence_length, keeps_terminal_obs
        self._added = 0
        self._finals: OrderedDict[int, _Final] = OrderedDict()  # By the number of the row, oldest first.
        self._open_ends: dict[str | None, int] = {}  # Where each agent's last trajectory was cut.

    def __len__(self) -> int:
        return len(self.ring)

    @property
    def nbytes(self) -> int:
        apart = sum(sensor.nbytes for final in self._finals.values() for sensor in final.obs)
        return apart + sum(column.nbytes for column in self.ring.columns.values())

    def add(self, trajectory: AgentBuffer, columns: Mapping[str, np.ndarray]) -> None:
        """Keep the observations of one trajectory, and these columns of it."""
        count, position = len(trajectory), np.arange(len(trajectory))
        self._link(trajectory)
        ahead, terminated = np.ones(count, np.int32), trajectory[AgentBuffer.DONES][-1]
        ahead[-1] = 0 if terminated and not self._keeps_terminal_obs else _KEPT_APART
        run = np.where(position % self._length, 0, np.minimum(self._length, count - position)).astype(np.int32)
        sensors = {trajectory.obs_key(index): sensor for index, sensor in enumerate(trajectory.obs)}
        self._append(AgentBuffer({**sensors, **columns, _AHEAD: ahead, _RUN: run}))
        if ahead[-1] == _KEPT_APART:
            final_obs = [sensor[-1].copy() for sensor in trajectory.next_obs]
            self._finals[self._added - 1] = _Final(trajectory.agent_id, final_obs)
            if not (terminated or trajectory[AgentBuffer.MAX_STEP][-1]):
                self._open_ends[trajectory.agent_id] = self._added - 1
        self._forget_overwritten()

    def sample(self, batch_size: int) -> AgentBuffer:
        """Whole sequences, end to end; MASKS is False on their padding. `batch_indexes` are their first rows."""
        held, capacity = self.ring.columns, self.ring.capacity
        starts, weights = self._draw_starts(max(batch_size // self._length, 1))
        offsets, runs = np.arange(self._length), held[_RUN][starts, None]
        rows = (starts[:, None] + np.minimum(offsets, runs - 1)).ravel() % capacity
        batch = {name: column[rows] for name, column in held.items() if name != _RUN}
        del batch[_AHEAD]
        batch |= self._next_obs(rows)
        batch[AgentBuffer.WEIGHTS] = np.repeat(weights, self._length)
        batch[ReplayBuffer.INDEXES] = np.repeat(starts, self._length)
        if self._length > 1:
            batch[AgentBuffer.MASKS] = (offsets < runs).ravel()
        return AgentBuffer(batch)

    def sample_n_step(self, count: int, steps: int, gamma: float, recency: float = 1) -> AgentBuffer:
        """Single rows, each joined with up to `steps` - 1 that follow it in its episode.

        `rewards` is their discounted sum. The next observation and action mask are those after the last of them,
        and `discounts` is the factor on what comes then: 0 if the episode has terminated. A row's age, as a share of
        the buffer, is a uniform number to the power of `recency`.
        """
        held, capacity = self.ring.columns, self.ring.capacity
        ages = (len(self) * self.ring.rng.random(count) ** recency).astype(np.int64)
        rows = (self._added - 1 - ages) % capacity
        last, rewards, discounts = rows, held[AgentBuffer.REWARDS][rows], np.full(count, gamma, np.float32)
        for _ in range(steps - 1):
            ahead = held[_AHEAD][last]
            goes_on = ahead > 0
            last = (last + ahead * goes_on) % capacity
            rewards += goes_on * discounts * held[AgentBuffer.REWARDS][last]
            discounts[goes_on] *= gamma
        batch = {name: column[rows] for name, column in held.items() if name not in (_RUN, _AHEAD, AgentBuffer.DONES)}
        batch |= {AgentBuffer.REWARDS: rewards, DISCOUNTS: discounts * ~held[AgentBuffer.DONES][last]}
        if AgentBuffer.ACTION_MASK in held:  # Nothing was decided on a last observation, so it has no mask.
            ahead = held[_AHEAD][last]
            batch[NEXT_ACTION_MASK] = held[AgentBuffer.ACTION_MASK][(last + ahead) % capacity] & (ahead > 0)[:, None]
        return AgentBuffer(batch | self._next_obs(last))

    def to_arrays(self) -> dict[str, np.ndarray]:
        """For `load_arrays`. The rows are views, in parts that can be read one at a time. Priorities are left out."""
        held, oldest = self.ring.columns, self._added - len(self)
        size = max(_PART_BYTES // sum(column[0].nbytes for column in held.values()), 1)
        spans = [(oldest % self.ring.capacity, len(self)), (0, oldest % self.ring.capacity)]
        parts = [slice(row, min(row + size, end)) for start, end in spans for row in range(start, end, size)]
        arrays = {f"{part}/{name}": column[rows] for part, rows in enumerate(parts) for name, column in held.items()}
        for index, sensor in enumerate(zip(*(final.obs for final in self._finals.values()), strict=True)):
            arrays[f"finals/{index}"] = np.stack(sensor)
        return arrays | {
            "parts": np.array(len(parts)),
            "final_rows": np.array(list(self._finals), np.int64) - oldest,
            "sequence_length": np.array(self._length),
        }

    def load_arrays(self, arrays: Mapping[str, np.ndarray]) -> None:
        """Into an empty buffer. If it is smaller than the saved one, the newest rows are kept."""
        assert not self._added
        if arrays["sequence_length"] != self._length:
            raise ValueError(f"it has sequences of {arrays['sequence_length']}, not {self._length}")
        names = [name.removeprefix("0/") for name in arrays if name.startswith("0/")]
        for part in range(int(arrays["parts"])):
            self._append(AgentBuffer({name: arrays[f"{part}/{name}"] for name in names}))
        finals = [arrays[name] for name in arrays if name.startswith("finals/")]
        for index, number in enumerate(arrays["final_rows"].tolist()):
            self._finals[number] = _Final(None, [sensor[index] for sensor in finals])
        self._forget_overwritten()

    def _next_obs(self, rows: np.ndarray) -> dict[str, np.ndarray]:
        held, capacity = self.ring.columns, self.ring.capacity
        ahead, oldest = held[_AHEAD][rows], self._added - len(self)
        following = (rows + ahead) % capacity
        apart = [(i, oldest + (rows[i] - oldest) % capacity) for i in np.flatnonzero(ahead == _KEPT_APART)]
        columns = {}
        for index in range(sum(name.startswith("obs_") for name in held)):
            columns[AgentBuffer.next_obs_key(index)] = sensor = held[AgentBuffer.obs_key(index)][following]
            for place, number in apart:
                sensor[place] = self._finals[number].obs[index]
        return columns

    def _append(self, rows: AgentBuffer) -> None:
        self.ring.add(rows)
        self._added += len(rows)
        if self._length > 1:
            inner = np.arange(self._added - len(rows), self._added)[rows[_RUN] == 0]
            inner = inner[inner >= self._added - len(self)] % self.ring.capacity
            self.ring.update_priorities(inner, np.zeros(len(inner)))

    def _link(self, trajectory: AgentBuffer) -> None:
        """If this trajectory goes on where the agent's last one was cut, the cut's observation is now in the ring."""
        number = self._open_ends.pop(trajectory.agent_id, None)
        if number is not None and all(map(np.array_equal, self._finals[number].obs, (s[0] for s in trajectory.obs))):
            self.ring.columns[_AHEAD][number % self.ring.capacity] = self._added - number
            del self._finals[number]

    def _forget_overwritten(self) -> None:
        while self._finals and (number := next(iter(self._finals))) < self._added - len(self):
            agent = self._finals.pop(number).agent_id
            if self._open_ends.get(agent) == number:
                del self._open_ends[agent]

    def _draw_starts(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        if self._length == 1:
            return self.ring.draw(count)
        starts, weights = np.empty(0, np.int64), np.empty(0, np.float32)
        while len(starts) < count:
            rows, drawn = self.ring.draw(2 * count * self._length)
            usable = self.ring.columns[_RUN][rows] > 0
            starts, weights = rows[usable][:count], drawn[usable][:count]
        return starts, weights / weights.max()
