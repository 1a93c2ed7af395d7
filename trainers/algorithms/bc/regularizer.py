"""The `behavioral_cloning` block beside PPO, POCA or SAC: a round of cloning after each update."""

from __future__ import annotations

import itertools
from collections.abc import Mapping
from typing import Any

from trainers.algorithms.base import FINAL_LEARNING_RATE, Learner, scheduled
from trainers.algorithms.bc.dataset import demonstrations_for
from trainers.algorithms.bc.loss import CloningLoss
from trainers.algorithms.losses.common import mean_of_each
from trainers.algorithms.optimizer import FlatAdam, undone_if_not_finite
from trainers.settings.behavior import CloningSettings


class BCRegularizer:
    """Cloning beside a trainer, or nothing without that block. `optimizer` holds the actor's weights."""

    def __init__(self, trainer: Learner, settings: CloningSettings | None, optimizer: FlatAdam) -> None:
        self._trainer, self._settings = trainer, settings
        if self._settings:
            self._loss, self._optimizer = CloningLoss(trainer), optimizer.twin()
            self._length = trainer.sequence_length
            self._pairs, lengths = demonstrations_for(trainer.policy, self._settings.demo_path)
            if trainer.actor.spec.memory_size:
                self._pairs = self._pairs.padded_sequences(self._length, lengths.tolist())

    def update(self) -> dict[str, float]:
        trainer, settings = self._trainer, self._settings
        if settings is None or 0 < settings.steps <= (step := settings.steps_done(trainer.step)):
            return {}
        rate = trainer.hyperparameters.learning_rate * settings.strength
        rate = scheduled("linear", rate, FINAL_LEARNING_RATE, step, settings.steps) if settings.steps else rate
        size, seen = settings.batch_size or trainer.hyperparameters.batch_size, []
        most = max(settings.samples_per_update // size, 1) if settings.samples_per_update else None
        with undone_if_not_finite(self._optimizer.tensors, trainer.step):
            for _ in range(settings.take_epochs()):
                for batch in itertools.islice(self._pairs.minibatches(size, self._length, trainer.rng), most):
                    loss = self._loss(batch, trainer.rng).loss
                    self._optimizer.step(self._optimizer.gradient(loss), rate)
                    seen.append({"Losses/Pretraining Loss": loss.detach()})
        return mean_of_each(seen)

    def state_dict(self) -> dict[str, Any]:
        return self._optimizer.state_dict() if self._settings else {}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        if self._settings and state:
            self._optimizer.load_state_dict(state)
