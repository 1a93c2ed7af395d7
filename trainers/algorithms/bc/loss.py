"""How well a policy imitates a batch of demonstrations."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from envs.spaces import is_continuous, leaf_spaces
from trainers.algorithms.base import Learner
from trainers.algorithms.bc.dataset import before_unbounding
from trainers.algorithms.losses.common import masked_mean
from trainers.buffers import AgentBuffer, SampleBatch
from trainers.connectors.actions import SIGMAS, bounds_of
from trainers.errors import SettingsError
from trainers.networks.spec import mask_logits
from trainers.networks.weights import to_tensor

_CLOSE_ENOUGH = 0.1  # On the scale of [-1, 1]: a continuous action this near the expert's counts as right.


class Fit(NamedTuple):
    loss: Tensor
    accuracy: Tensor
    squared_error: Tensor  # Of each continuous action, on the scale of the network's samples.


class CloningLoss:
    """The mean squared error of the continuous actions, on the scale of [-1, 1], plus the cross-entropy
    averaged over branches. An LSTM starts each sequence from zeros."""

    def __init__(self, trainer: Learner) -> None:
        self._trainer, policy = trainer, trainer.policy
        for connector in policy.action_connectors.connectors:
            if not type(connector).__module__.startswith("trainers.connectors."):
                raise SettingsError(
                    f"Cloning cannot undo the action connector {type(connector).__name__}.\n"
                    "Fix: leave it out here, and append it to the loaded policy."
                )
        # What the action connectors do to a sample, for undoing it: action = middle + sample * slope.
        middle, slope = [np.empty(0)], [np.empty(0)]
        unbounded = 1 if trainer.actor.spec.tanh else SIGMAS
        for leaf in filter(is_continuous, leaf_spaces(policy.action_space)):
            low, high, bounded = (array.ravel() for array in bounds_of(leaf))
            low, high = np.where(bounded, low, -unbounded), np.where(bounded, high, unbounded)
            middle.append((high + low) / 2)
            slope.append(np.maximum(high - low, 1e-12) / (2 * SIGMAS))
        self._middle, self._slope = (to_tensor(np.hstack(p, dtype=np.float32), trainer.device) for p in (middle, slope))

    def __call__(self, samples: SampleBatch, rng: np.random.Generator | None = None) -> Fit:
        """With `rng`, it is a sampled action that is compared, so the policy's noise shrinks too."""
        trainer, device = self._trainer, self._trainer.device
        spec, length = trainer.actor.spec, trainer.sequence_length
        batch = AgentBuffer(samples)
        if spec.memory_size and AgentBuffer.MASKS not in batch:
            batch = batch.padded_sequences(length)
        sensors = trainer.network_inputs(batch.obs)
        taken = batch[AgentBuffer.ACTIONS].reshape(len(batch), -1).astype(np.float32)
        taken[:, : spec.continuous] = before_unbounding(trainer.policy, taken[:, : spec.continuous])
        actions = to_tensor(taken, device)
        loss_mask = to_tensor(batch[AgentBuffer.MASKS], device) if AgentBuffer.MASKS in batch else None
        memory = actions.new_zeros(len(batch) // length, spec.memory_size) if spec.memory_size else None
        heads = trainer.actor(sensors, memory)
        loss, right, squared_error = actions.new_zeros(len(batch)), [], actions.new_zeros(0)
        if spec.continuous:
            own = heads.mean
            if rng is not None:
                own = own + heads.log_std.exp() * to_tensor(rng.standard_normal(own.shape, np.float32), device)
            own = SIGMAS * own.tanh() if spec.tanh else own
            error = own - (actions[:, : spec.continuous] - self._middle) / self._slope
            loss = loss + (error / SIGMAS).square().mean(1)
            right.append(error.abs() < _CLOSE_ENOUGH * SIGMAS)
            squared_error = (error if loss_mask is None else error[loss_mask]).detach().square().mean(0)
        for column, branch in enumerate(spec.branch_slices, spec.continuous):
            logits, choice = heads.logits[:, branch], actions[:, column, None].long()
            if AgentBuffer.ACTION_MASK in batch:
                # A person at the keyboard can take a masked action.
                forbidden = to_tensor(batch[AgentBuffer.ACTION_MASK][:, branch], device).scatter(1, choice, False)
                logits = mask_logits(logits, forbidden)
            loss = loss - logits.log_softmax(1).gather(1, choice)[:, 0] / len(spec.branches)
            right.append(logits.argmax(1, keepdim=True) == choice)
        return Fit(masked_mean(loss, loss_mask), masked_mean(torch.cat(right, 1).float(), loss_mask), squared_error)
