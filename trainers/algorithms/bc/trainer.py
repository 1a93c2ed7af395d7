"""The trainer of `trainer_type: bc`."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from trainers.algorithms.base import Learner
from trainers.algorithms.bc.loss import CloningLoss, Fit
from trainers.algorithms.optimizer import FlatAdam, undone_if_not_finite
from trainers.buffers import SampleBatch
from trainers.networks.weights import to_tensor

LEAST_STD = 0.03


class BCTrainer(Learner):
    """Learns from demonstrations alone."""

    def _build(self) -> None:
        if self.actor.log_std is not None:  # A clone has nothing to explore.
            self.actor.log_std.data.fill_(math.log(LEAST_STD))
        self.optimizer = FlatAdam(self.actor.parameters())
        self._loss = CloningLoss(self)

    def fit(self, samples: SampleBatch) -> Fit:
        return self._loss(samples)

    def apply_gradients(self, gradients: np.ndarray) -> None:
        with undone_if_not_finite(self.optimizer.tensors, self.step):
            self.optimizer.step(to_tensor(np.asarray(gradients, np.float32), self.device), self.learning_rate)
        self.count_updates()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"cloning_optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """A state from another type of trainer gives the policy only."""
        super().load_state_dict(state)
        if "cloning_optimizer" in state:
            self.optimizer.load_state_dict(state["cloning_optimizer"])
