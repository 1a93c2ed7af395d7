"""The base of algorithms that learn from each batch of experience once."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from trainers.algorithms.base import Stats, Terms, Trainer, merged
from trainers.algorithms.losses.common import mean_of_each
from trainers.algorithms.optimizer import undone_if_not_finite
from trainers.algorithms.parts import build_parts, load_parts, parts_state
from trainers.algorithms.signals.combined import EXTRINSIC
from trainers.buffers import AgentBuffer, FifoReplayBuffer
from trainers.networks.weights import to_tensor
from trainers.settings.hyperparameters import OnPolicyHyperparameters
from trainers.system.memory import reserve_memory
from trainers.trajectory import Trajectory, TrajectoryBatch

SIGNAL_REWARDS = "signal_rewards"  # A column of the trajectories in an update: [rows, signals], after `strength`.
_COPIES_IN_AN_UPDATE = 3
_SHARE_WORTH_A_FINAL_UPDATE = 0.1  # Of all steps. A smaller rest adds more noise than skill.

Minibatch = dict[str, Tensor]


class OnPolicyTrainer(Trainer):
    """A trainer that gathers `buffer_size` rows, learns from them, and drops them."""

    HYPERPARAMETERS: ClassVar[type[OnPolicyHyperparameters]] = OnPolicyHyperparameters

    def _build(self) -> None:
        build_parts(self)
        self.buffer = FifoReplayBuffer()
        self._padded_rows = 0
        self._has_reserved_memory = False

    @property
    def signal_epochs(self) -> int:
        """Passes over the buffer for the networks of learned rewards."""
        return int(self.hyperparameters.num_epoch)

    @abstractmethod
    def prepare(self, trajectories: TrajectoryBatch) -> tuple[AgentBuffer, Stats]:
        """The columns that `loss` needs, in whole sequences, and statistics."""

    @abstractmethod
    def loss(self, part: str, batch: Minibatch) -> tuple[Tensor, Terms]:
        """What `optimizers[part]` lowers, and its terms by TensorBoard tag."""

    @abstractmethod
    def learn(self, trajectories: TrajectoryBatch) -> Iterator[Stats]:
        """One update. The actor must be final at the first `yield`; what follows runs while the games play."""

    def train(self, part: str, batch: AgentBuffer, epochs: int, learning_rate: float | None = None) -> Stats:
        """Lower the loss of one optimizer, in shuffled minibatches."""
        optimizer = self.optimizers[part]
        rate = self.learning_rate if learning_rate is None else learning_rate
        columns, history = self.on_device(batch), []
        with undone_if_not_finite(optimizer.tensors, self.step):
            for _ in range(epochs):
                order = batch.minibatch_rows(self.hyperparameters.batch_size, self.sequence_length, self.rng)
                for rows in to_tensor(order, self.device):
                    minibatch = {name: column.index_select(0, rows) for name, column in columns.items()}
                    loss, terms = self.loss(part, minibatch)
                    optimizer.step(optimizer.gradient(loss), rate)
                    history.append(terms)
        return mean_of_each(history) | {"Policy/Learning Rate": rate}

    def on_device(self, batch: AgentBuffer) -> Minibatch:
        return {name: to_tensor(column, self.device) for name, column in batch.items()}

    def process_trajectory(self, trajectory: Trajectory) -> None:
        if not self._has_reserved_memory:
            rows = min(self.hyperparameters.buffer_size, self.settings.max_steps)
            reserve_memory(self, rows, _COPIES_IN_AN_UPDATE * trajectory.bytes_per_step)
            self._has_reserved_memory = True
        self.buffer.add(trajectory.to_agentbuffer())
        self.step += len(trajectory)
        self._padded_rows += math.ceil(len(trajectory) / self.sequence_length) * self.sequence_length

    def rows_until_update(self) -> int:
        return int(max(self.hyperparameters.buffer_size + 1 - self._padded_rows, 0))

    def rows_while_updating(self) -> int:
        return int(self.hyperparameters.buffer_size) + 1

    def final_update(self) -> Stats | None:
        rows = len(self.buffer)
        if rows < max(self.hyperparameters.batch_size, _SHARE_WORTH_A_FINAL_UPDATE * self.step):
            return None
        return self._update_as_at(self.step - rows)

    def update(self, *buffers: AgentBuffer) -> Stats:
        """Learn from everything that is waiting, and from `buffers`, each of one trajectory."""
        for buffer in buffers:
            self.buffer.add(buffer)
        return merged(self.update_in_stages())

    def update_in_stages(self) -> Iterator[Stats]:
        waiting = []
        while len(buffer := self.buffer.sample()):
            waiting.append(buffer)
        self._padded_rows = 0
        if not waiting:
            return
        trajectories = self._with_rewards(waiting)
        del waiting  # The batch is a copy.
        stages = self.learn(trajectories)
        stats = next(stages) | self.demonstrator.update() | self.change_cost.statistics()
        self.count_updates()
        yield stats
        yield from stages
        yield self.signals.learn(self._signal_minibatches(trajectories)) | self.signals.take_stats()

    def compute_gradients(self, buffers: Sequence[AgentBuffer]) -> tuple[np.ndarray, Stats]:
        """One flat gradient for actor and critic, over all rows of these trajectories."""
        batch = self.on_device(self.prepare(self._with_rewards(buffers))[0])
        self.signals.take_stats()  # Nobody reports them here, so they would pile up.
        losses = {part: self.loss(part, batch)[0] for part in self.optimizers}
        gradient = torch.cat([self.optimizers[part].gradient(loss) for part, loss in losses.items()])
        return gradient.cpu().numpy(), {"loss": sum(loss.item() for loss in losses.values())}

    def apply_gradients(self, gradients: np.ndarray) -> None:
        sizes = [len(optimizer.vector) for optimizer in self.optimizers.values()]
        parts = to_tensor(np.asarray(gradients, np.float32), self.device).split(sizes)
        for optimizer, gradient in zip(self.optimizers.values(), parts, strict=True):
            optimizer.step(gradient, self.learning_rate)
        self.count_updates()

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | parts_state(self)

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        load_parts(self, state)

    def _with_rewards(self, buffers: Sequence[AgentBuffer]) -> TrajectoryBatch:
        trajectories = TrajectoryBatch.of_buffers(buffers)
        trajectories.columns[SIGNAL_REWARDS] = rewards = self.signals.of_new_experience(trajectories)
        if self.change_cost.weight:
            costs = self.change_cost.excess_changes(trajectories) * self.change_cost.per_change
            rewards[:, self.signals.main_column] -= self.settings.reward_signals[EXTRINSIC].strength * costs
        return trajectories

    def _signal_minibatches(self, trajectories: TrajectoryBatch) -> Iterator[AgentBuffer]:
        size = min(self.hyperparameters.batch_size, len(trajectories))
        for _ in range(self.signal_epochs):
            order = self.rng.permutation(len(trajectories))
            for start in range(0, len(order) - size + 1, size):
                yield trajectories.transitions(order[start : start + size])
