"""The part of an on-policy trainer that estimates values. PPO and POCA differ only in it."""

from __future__ import annotations

from typing import Any, NamedTuple, Protocol

import numpy as np
import torch
from torch import Tensor, nn

from trainers.algorithms.base import Terms, Trainer
from trainers.algorithms.losses.ppo import value_loss
from trainers.algorithms.on_policy import Minibatch
from trainers.algorithms.values import CriticMemory, in_chunks, sequence_features
from trainers.buffers import AgentBuffer
from trainers.networks.bodies import Body
from trainers.networks.critics import Critic
from trainers.trajectory import Trajectory, TrajectoryBatch

RETURNS, CRITIC_MEMORY = "returns", "critic_memory"


class Estimates(NamedTuple):
    """The critic's estimates for a batch of trajectories, before it learns from them."""

    values: np.ndarray  # [frames, signals]
    baselines: np.ndarray | None  # [rows, signals], where advantages are not measured against the values.
    has_no_future: np.ndarray  # [trajectories]
    columns: dict[str, np.ndarray]  # What its loss will need.


class Values(Protocol):
    shares_body: bool  # With the actor, whose features `loss` then takes.

    def __init__(self, trainer: Any) -> None: ...

    def make_critic(self, signals: list[str]) -> nn.Module: ...

    def estimate(self, trajectories: TrajectoryBatch, frames: list[np.ndarray]) -> Estimates: ...

    def loss(self, batch: Minibatch, features: Tensor | None = None) -> tuple[Tensor, Terms]: ...

    def of_steps(self, trajectory: Trajectory) -> np.ndarray:
        """[steps, signals], with nothing changed."""


class AgentValues:
    """Values from what the agent itself observes."""

    def __init__(self, trainer: Trainer) -> None:
        self._trainer, self.shares_body = trainer, getattr(trainer.hyperparameters, "shared_critic", False)
        self._memory = CriticMemory(is_the_actors=self.shares_body)

    def make_critic(self, signals: list[str]) -> Critic:
        actor = self._trainer.actor
        return Critic(actor.spec, signals, actor.body.size if self.shares_body else None)

    @torch.no_grad()
    def estimate(self, trajectories: TrajectoryBatch, frames: list[np.ndarray]) -> Estimates:
        encoded = in_chunks(self._body.encode, frames, self._trainer.device)
        features, memory = self._memory.run(self._body.memory, encoded, trajectories)
        columns = {} if memory is None else {CRITIC_MEMORY: memory}
        values = self._trainer.critic(features).cpu().numpy()
        return Estimates(values, None, trajectories.last(AgentBuffer.DONES), columns)

    def loss(self, batch: Minibatch, features: Tensor | None = None) -> tuple[Tensor, Terms]:
        if features is None or not self.shares_body:
            features = features_of(self._body, batch, CRITIC_MEMORY, self._trainer.sequence_length)
        term = value_loss(self._trainer.critic(features), batch[RETURNS], batch.get(AgentBuffer.MASKS))
        return 0.5 * term, {"Losses/Value Loss": term.detach()}

    @torch.no_grad()
    def of_steps(self, trajectory: Trajectory) -> np.ndarray:
        trainer = self._trainer
        features = sequence_features(self._body, trainer.policy.standardise(trajectory.frames), trainer.device)
        return trainer.critic(features)[:-1].cpu().numpy()

    @property
    def _body(self) -> Body:
        return self._trainer.critic.body or self._trainer.actor.body


def sensors_of(batch: Minibatch, count: int) -> list[Tensor]:
    return [batch[AgentBuffer.obs_key(index)] for index in range(count)]


def features_of(body: Body, batch: Minibatch, memory: str, sequence_length: int) -> Tensor:
    """`memory` names the column from which an LSTM starts each sequence."""
    first_memory = batch[memory][::sequence_length] if memory in batch else None
    return body.features(sensors_of(batch, len(body.spec.sensors)), first_memory, batch.get(AgentBuffer.MASKS))
