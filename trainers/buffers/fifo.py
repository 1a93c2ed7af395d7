"""The buffer of on-policy trainers."""

from __future__ import annotations

from collections import deque
from typing import Any

import numpy as np

from trainers.buffers.sample_batch import MultiAgentBatch, SampleBatch


class FifoReplayBuffer:
    """Has the interface of a replay buffer, but hands each batch back once, oldest first and uncopied."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self._batches: deque[SampleBatch | MultiAgentBatch] = deque()

    def __len__(self) -> int:
        """The rows that are waiting."""
        return sum(map(len, self._batches))

    def add(self, batch: SampleBatch | MultiAgentBatch, *args: Any, **kwargs: Any) -> None:
        self._batches.append(batch)

    def sample(self, *args: Any, **kwargs: Any) -> Any:
        """The oldest batch, with `weights` of one; or an empty MultiAgentBatch."""
        if not self._batches:
            return MultiAgentBatch({}, 0)
        batch = self._batches.popleft()
        for part in batch.batches_by_behavior.values() if isinstance(batch, MultiAgentBatch) else [batch]:
            part[SampleBatch.WEIGHTS] = np.ones(len(part), np.float32)
        return batch

    def update_priorities(self, *args: Any, **kwargs: Any) -> None:
        pass

    def stats(self, debug: bool = False) -> dict[str, Any]:
        return {}

    def get_state(self) -> dict[str, Any]:
        return {}

    def set_state(self, state: Any) -> None:
        pass
