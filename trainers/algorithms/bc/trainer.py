"""The cloning loss, and the policy that it trains."""

from __future__ import annotations

import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from envs.spaces import is_continuous, leaf_spaces
from trainers.algorithms.adam import FlatAdam
from trainers.algorithms.maths import masked_mean
from trainers.algorithms.trainer import Learner
from trainers.buffers import AgentBuffer, SampleBatch
from trainers.connectors.actions import SIGMAS, bounds_of
from trainers.policy.networks import to_tensor
from trainers.policy.policy import Brain
from trainers.policy.spec import FORBIDDEN_LOGIT
from trainers.settings import TrainerSettings

LEAST_STD = 0.03
_CLOSE_ENOUGH = 0.1  # On the scale of [-1, 1]: a continuous action this near the expert's counts as right.


class Fit(NamedTuple):
    loss: Tensor
    accuracy: Tensor
    squared_error: Tensor  # Of each continuous action, on the scale of the network's samples.


class BCTrainer(Learner):
    """The loss is the mean squared error of the continuous actions, on the scale of [-1, 1], plus the
    cross-entropy averaged over branches. An LSTM starts each sequence from zeros."""

    def __init__(
        self,
        brain: Brain,
        config: TrainerSettings | Mapping[str, Any] | None = None,
        seed: int | Sequence[int] = 0,
        device: str | torch.device = "cpu",
    ) -> None:
        super().__init__(brain, config, seed, device)
        if self.actor.log_std is not None:  # A clone has nothing to explore.
            self.actor.log_std.data.fill_(math.log(LEAST_STD))
        self.optimizer = FlatAdam(self.actor.parameters())
        # What the action connectors do to a sample, for undoing it: action = middle + sample * slope.
        middle, slope = [np.empty(0)], [np.empty(0)]
        for leaf in filter(is_continuous, leaf_spaces(self.policy.action_space)):
            low, high, bounded = (array.ravel() for array in bounds_of(leaf))
            low, high = np.where(bounded, low, -SIGMAS), np.where(bounded, high, SIGMAS)
            middle.append((high + low) / 2)
            slope.append(np.maximum(high - low, 1e-12) / (2 * SIGMAS))
        self._middle, self._slope = (to_tensor(np.hstack(p, dtype=np.float32), self.device) for p in (middle, slope))

    def fit(self, samples: SampleBatch) -> Fit:
        spec, length = self.actor.spec, self.settings.network_settings.sequence_length
        batch = AgentBuffer(samples)
        if spec.memory_size and AgentBuffer.MASKS not in batch:
            batch = batch.padded_sequences(length)
        sensors = [to_tensor(sensor, self.device) for sensor in self.policy.standardise(batch.obs)]
        actions = to_tensor(batch[AgentBuffer.ACTIONS].reshape(len(batch), -1).astype(np.float32), self.device)
        real = to_tensor(batch[AgentBuffer.MASKS], self.device) if AgentBuffer.MASKS in batch else None
        memory = actions.new_zeros(len(batch) // length, spec.memory_size) if spec.memory_size else None
        heads = self.actor(sensors, memory)
        loss, right, squared_error = actions.new_zeros(len(batch)), [], actions.new_zeros(0)
        if spec.continuous:
            error = heads.mean - (actions[:, : spec.continuous] - self._middle) / self._slope
            loss = loss + (error / SIGMAS).square().mean(1)
            right.append(error.abs() < _CLOSE_ENOUGH * SIGMAS)
            squared_error = (error if real is None else error[real]).detach().square().mean(0)
        for column, branch in enumerate(spec.branch_slices, spec.continuous):
            logits, choice = heads.logits[:, branch], actions[:, column, None].long()
            if AgentBuffer.ACTION_MASK in batch:
                # A person at the keyboard can take a masked action.
                forbidden = to_tensor(batch[AgentBuffer.ACTION_MASK][:, branch], self.device).scatter(1, choice, False)
                logits = logits.masked_fill(forbidden, FORBIDDEN_LOGIT)
            loss = loss - logits.log_softmax(1).gather(1, choice)[:, 0] / len(spec.branches)
            right.append(logits.argmax(1, keepdim=True) == choice)
        return Fit(masked_mean(loss, real), masked_mean(torch.cat(right, 1).float(), real), squared_error)

    def apply_gradients(self, gradients: np.ndarray) -> None:
        with self.optimizer.undone_if_not_finite(self.step):
            self.optimizer.step(to_tensor(np.asarray(gradients, np.float32), self.device), self.learning_rate)
        self.policy.version += 1

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"cloning_optimizer": self.optimizer.state_dict()}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """A state from another type of trainer gives the policy only."""
        super().load_state_dict(state)
        if "cloning_optimizer" in state:
            self.optimizer.load_state_dict(state["cloning_optimizer"])
