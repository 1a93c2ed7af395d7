"""MA-POCA: PPO's actor, with a critic that sees the whole group."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn import functional as F

from trainers.algorithms.base import Terms
from trainers.algorithms.estimators import CRITIC_MEMORY, RETURNS, Estimates, sensors_of
from trainers.algorithms.losses.common import action_features
from trainers.algorithms.losses.ppo import clipped_value_loss, value_loss
from trainers.algorithms.on_policy import Minibatch
from trainers.algorithms.ppo import PPOTrainer
from trainers.algorithms.values import CriticMemory, in_chunks
from trainers.buffers import AgentBuffer
from trainers.networks.bodies import Body
from trainers.networks.critics import ValueHeads
from trainers.networks.layers import Memory, SelfAttention, linear
from trainers.networks.spec import NetworkSpec
from trainers.networks.weights import to_tensor
from trainers.settings.hyperparameters import POCAHyperparameters
from trainers.trajectory import Trajectory, TrajectoryBatch

_PRESENT, _BASELINES, _BASELINE_MEMORY = "present", "baselines", "baseline_memory"


class GroupCritic(nn.Module):
    """A critic of a group. Its value sees what every member observes; its baseline also what the groupmates do."""

    largest_group: Tensor

    def __init__(self, spec: NetworkSpec, signals: Sequence[str]) -> None:
        super().__init__()
        self.spec, width = spec, spec.hidden_units
        small = math.sqrt(0.125 / width)
        self.senses = Body(replace(spec, num_layers=0, goals=(), memory_size=0))
        self.watching = linear(self.senses.size, width, std=small)
        self.acting = linear(self.senses.size + spec.continuous + sum(spec.branches), width, std=small)
        self.attention = SelfAttention(width)
        self.dense = nn.ModuleList(linear(width, width, gain=small) for _ in range(spec.num_layers))
        self.memory = Memory(width, spec.memory_size) if spec.memory_size else None
        self.values = ValueHeads((spec.memory_size // 2 or width) + 1, signals)
        self.register_buffer("largest_group", torch.ones(()))

    def encode(self, sensors: Sequence[Tensor], present: Tensor, mates_actions: Tensor) -> Tensor:
        """[N, 2, width], for the value and the baseline, before the LSTM.

        sensors [N, members, ...] and present [N, members] have the agent first; mates_actions lacks it.
        """
        seen = self.senses.encode([sensor.flatten(0, 1) for sensor in sensors]).unflatten(0, present.shape)
        watching = F.silu(self.watching(seen))
        actions = action_features(mates_actions, self.spec.continuous, self.spec.branches)
        acting = F.silu(self.acting(torch.cat([seen[:, 1:], actions], 2)))
        rows = torch.cat([watching, watching[:, :1], acting], 1).reshape(-1, *watching.shape[1:])
        x = self.attention(rows, ~present.repeat_interleave(2, 0))
        for layer in self.dense:
            x = F.silu(layer(x))
        return x.unflatten(0, (-1, 2))

    def forward(self, features: Tensor, present: Tensor) -> Tensor:
        """[N, signals]. Attention averages over the members, so their number is given separately."""
        return self.values(torch.cat([features, 2 * present.sum(1, keepdim=True) / self.largest_group - 1], 1))


class GroupValues:
    """Values and baselines from a GroupCritic."""

    shares_body = False

    def __init__(self, trainer: PPOTrainer) -> None:
        self._trainer, self._device = trainer, trainer.device
        self._memories = {CRITIC_MEMORY: CriticMemory(), _BASELINE_MEMORY: CriticMemory()}

    def make_critic(self, signals: list[str]) -> GroupCritic:
        return GroupCritic(self._trainer.actor.spec, signals)

    @property
    def _critic(self) -> GroupCritic:
        return self._trainer.critic

    @torch.no_grad()
    def estimate(self, trajectories: TrajectoryBatch, frames: list[np.ndarray]) -> Estimates:
        sensors, present, actions = self._members(trajectories, frames)
        terminated, goes_on = trajectories.last(AgentBuffer.DONES), trajectories.last(AgentBuffer.GROUP_GOES_ON)
        rows = trajectories.row_frames
        # An agent that dies is credited with what its group is worth without it.
        present[trajectories.final_frames[terminated & goes_on], 0] = False
        self._critic.largest_group.clamp_(min=int(present.sum(axis=1).max()))
        encoded = self._encode(sensors, present, actions)
        columns = {AgentBuffer.mates_obs_key(index): sensor[rows, 1:] for index, sensor in enumerate(sensors)}
        columns |= {_PRESENT: present[rows], AgentBuffer.MATES_ACTIONS: actions[rows]}
        estimates = []
        for part, (name, carried) in zip(encoded.unbind(1), self._memories.items(), strict=True):
            features, memory = carried.run(self._critic.memory, part, trajectories)
            estimates.append(self._critic(features, to_tensor(present, self._device)).cpu().numpy())
            columns |= {} if memory is None else {name: memory}
        columns[_BASELINES] = estimates[1][rows]
        return Estimates(estimates[0], columns[_BASELINES], terminated & ~goes_on, columns)

    @torch.no_grad()
    def of_steps(self, trajectory: Trajectory) -> np.ndarray:
        batch = TrajectoryBatch.of([trajectory])
        sensors, present, actions = self._members(batch, self._trainer.policy.standardise(batch.frames))
        features, _ = CriticMemory().run(self._critic.memory, self._encode(sensors, present, actions)[:, 0], batch)
        return self._critic(features, to_tensor(present, self._device))[:-1].cpu().numpy()

    def _encode(self, sensors: list[np.ndarray], present: np.ndarray, actions: np.ndarray) -> Tensor:
        return in_chunks(
            lambda parts: self._critic.encode(parts[2:], *parts[:2]), [present, actions, *sensors], self._device
        )

    def _members(
        self, trajectories: TrajectoryBatch, frames: list[np.ndarray]
    ) -> tuple[list[np.ndarray], np.ndarray, np.ndarray]:
        """The arguments of `GroupCritic.encode`, for every frame."""
        count, spec = len(frames[0]), self._trainer.actor.spec
        mates = trajectories.group_frames.get(AgentBuffer.MATES_PRESENT, np.zeros((count, 0), bool))
        actions = np.zeros((*mates.shape, spec.continuous + len(spec.branches)), np.float32)
        sensors = [own[:, None] for own in frames]
        if mates.size:
            taken = trajectories.column(AgentBuffer.MATES_ACTIONS)
            actions[trajectories.row_frames, : taken.shape[1]] = taken
            raw = [trajectories.group_frames[AgentBuffer.mates_obs_key(index)] for index in range(len(frames))]
            flat = self._trainer.policy.standardise([sensor.reshape(mates.size, *sensor.shape[2:]) for sensor in raw])
            for index, sensor in enumerate(flat):
                sensors[index] = np.concatenate([sensors[index], sensor.reshape(raw[index].shape)], 1)
        return sensors, np.hstack([np.ones((count, 1), bool), mates]), actions

    def loss(self, batch: Minibatch, features: Tensor | None = None) -> tuple[Tensor, Terms]:
        critic, present, loss_mask = self._trainer.critic, batch[_PRESENT], batch.get(AgentBuffer.MASKS)
        sensors = [
            torch.cat([own[:, None], batch[AgentBuffer.mates_obs_key(index)]], 1)
            for index, own in enumerate(sensors_of(batch, len(critic.spec.sensors)))
        ]
        encoded = critic.encode(sensors, present, batch[AgentBuffer.MATES_ACTIONS])
        estimates = []
        for part, name in zip(encoded.unbind(1), self._memories, strict=True):
            if critic.memory is not None:
                part, _ = critic.memory(part, batch[name][:: self._trainer.sequence_length])
            estimates.append(critic(part, present))
        value = value_loss(estimates[0], batch[RETURNS], loss_mask)
        baseline = clipped_value_loss(estimates[1], batch[_BASELINES], batch[RETURNS], self._trainer.epsilon, loss_mask)
        terms = {"Losses/Value Loss": value.detach(), "Losses/Baseline Loss": baseline.detach()}
        return 0.5 * (value + 0.5 * baseline), terms


class POCATrainer(PPOTrainer):
    HYPERPARAMETERS = POCAHyperparameters
    VALUES = GroupValues
