"""The batch that trainers learn from."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import Self

import numpy as np

from trainers.buffers.sample_batch import SampleBatch


class AgentBuffer(SampleBatch):
    """One row per decision. Sensor i has the columns `obs_key(i)` and `next_obs_key(i)`.

    Action columns hold the continuous values and then one index per discrete branch.
    """

    ACTIONS_PRE = "actions_pre"  # The sample, before the action connectors.
    ACTION_PROBS = "action_probs"  # Its log-probability, for each continuous value and each branch.
    ACTION_MASK = "action_mask"  # All branches end to end; True is forbidden.
    PREV_ACTION = "prev_action"
    MAX_STEP = "max_step"  # The episode was interrupted here. DONES is for a real end.
    MEMORY = "memory"  # The policy's memory before the decision.
    GROUP_REWARDS = "group_rewards"
    ENTROPY = "entropy"
    POLICY_VERSION = "policy_version"  # How many updates the acting weights had had.
    MASKS = "masks"  # Added by `padded_sequences`: False on the padding.

    GROUP_GOES_ON = "group_goes_on"  # The episode ended here, but not that of every groupmate.
    # For POCA. Axis 1 is the groupmates, padded; `mates_obs_key(i)` has their sensors.
    MATES_PRESENT = "mates_present"
    MATES_ACTIONS = "mates_actions"
    MATES_REWARDS = "mates_rewards"  # The sum of their own rewards.

    # Set when the rows are one trajectory.
    agent_id: str | None = None
    starts_episode = True

    @staticmethod
    def obs_key(sensor: int) -> str:
        return f"obs_{sensor}"

    @staticmethod
    def next_obs_key(sensor: int) -> str:
        return f"next_obs_{sensor}"

    @staticmethod
    def mates_obs_key(sensor: int) -> str:
        return f"mates_obs_{sensor}"

    @property
    def num_experiences(self) -> int:
        return self.count

    @property
    def obs(self) -> list[np.ndarray]:
        return self._sensors("obs")

    @property
    def next_obs(self) -> list[np.ndarray]:
        return self._sensors("next_obs")

    def _sensors(self, prefix: str) -> list[np.ndarray]:
        sensors: list[np.ndarray] = []
        while (column := self.get(f"{prefix}_{len(sensors)}")) is not None:
            sensors.append(column)
        return sensors

    def shuffle(self, sequence_length: int = 1, rng: np.random.Generator | None = None) -> None:
        """Reorder the rows in place, moving whole sequences."""
        self._columns = self[self._shuffled_rows(sequence_length, rng)]._columns

    def minibatches(
        self, batch_size: int, sequence_length: int = 1, rng: np.random.Generator | None = None
    ) -> Iterator[Self]:
        """One shuffled pass, in minibatches of whole sequences. Rows that do not fill one are skipped,
        unless there would be no minibatch at all."""
        for rows in self.minibatch_rows(batch_size, sequence_length, rng):
            yield self[rows]

    def minibatch_rows(
        self, batch_size: int, sequence_length: int = 1, rng: np.random.Generator | None = None
    ) -> np.ndarray:
        """The same as indexes: [minibatches, rows]."""
        rows = self._shuffled_rows(sequence_length, rng)
        size = max(min(batch_size, len(rows)) // sequence_length, 1) * sequence_length
        return rows[: len(rows) // size * size].reshape(-1, size)

    def padded_sequences(self, sequence_length: int, lengths: Sequence[int] | None = None) -> Self:
        """A copy in which each trajectory is padded with zeros, at its end, to whole sequences.

        `lengths` are those of the trajectories that lie end to end here; by default there is one.
        """
        real = np.asarray([self.count] if lengths is None else lengths)
        padded = -(-real // sequence_length) * sequence_length
        position = np.arange(padded.sum()) - np.repeat(padded.cumsum() - padded, padded)
        is_real = position < np.repeat(real, padded)
        columns = {self.MASKS: is_real}
        for name, column in self.items():
            columns[name] = np.zeros((len(is_real), *column.shape[1:]), column.dtype)
            columns[name][is_real] = column
        return type(self)(columns)

    def _shuffled_rows(self, sequence_length: int, rng: np.random.Generator | None) -> np.ndarray:
        if self.count % sequence_length:
            raise ValueError(
                f"{self.count} rows are not whole sequences of {sequence_length}. Call padded_sequences() first."
            )
        order = (rng or np.random.default_rng()).permutation(self.count // sequence_length)
        return (order[:, None] * sequence_length + np.arange(sequence_length)).ravel()
