"""A worker whose every number is easy to predict."""

from __future__ import annotations

from typing import Any

import numpy as np

from trainers.buffers import SampleBatch
from trainers.filters import MeanStdFilter
from trainers.workers import Worker, WorkerSet


class MockWorker(Worker):
    """Its weights start as four times -10, and each `apply_gradients` adds one to them."""

    def __init__(self, sample_count: int = 10) -> None:
        self._sample_count, self._rng = sample_count, np.random.default_rng()
        self._weights = np.full(4, -10.0)
        self.obs_filter, self.rew_filter = MeanStdFilter(()), MeanStdFilter(())

    @property
    def filters(self) -> dict[str, MeanStdFilter]:
        return {"obs_filter": self.obs_filter, "rew_filter": self.rew_filter}

    def sample(self) -> SampleBatch:
        observations, rewards = self._rng.standard_normal((2, self._sample_count))
        return SampleBatch({"observations": self.obs_filter(observations), "rewards": self.rew_filter(rewards)})

    def compute_gradients(self, samples: SampleBatch) -> tuple[np.ndarray, dict[str, Any]]:
        return np.ones(4) * samples.count, {"batch_count": samples.count}

    def apply_gradients(self, gradients: Any) -> None:
        self._weights += 1

    def get_weights(self) -> np.ndarray:
        return self._weights.copy()

    def set_weights(self, weights: Any) -> None:
        self._weights = np.array(weights, float)


class MockWorkerSet(WorkerSet):
    def __init__(self, num_mock_workers: int, backend: str = "process") -> None:
        super().__init__(MockWorker, num_mock_workers, backend)
