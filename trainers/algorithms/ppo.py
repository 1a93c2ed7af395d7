"""Proximal policy optimisation (Schulman et al., 2017), with the numerics that mlagents-learn is tuned for."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, ClassVar

import numpy as np
import torch
from torch import Tensor

from trainers.algorithms.base import Stats, Terms
from trainers.algorithms.estimators import RETURNS, AgentValues, Values, features_of
from trainers.algorithms.losses.common import masked_mean
from trainers.algorithms.losses.ppo import approx_kl, clipped_policy_loss, gae
from trainers.algorithms.on_policy import SIGNAL_REWARDS, Minibatch, OnPolicyTrainer
from trainers.algorithms.optimizer import FlatAdam
from trainers.algorithms.values import recorded_memory
from trainers.buffers import AgentBuffer
from trainers.networks.distributions import evaluate_actions
from trainers.settings.hyperparameters import OnPolicyHyperparameters, PPOHyperparameters
from trainers.trajectory import Trajectory, TrajectoryBatch

_FINAL_BETA, _FINAL_EPSILON = 1e-5, 0.1
ADVANTAGES = "advantages"


class PPOTrainer(OnPolicyTrainer):
    HYPERPARAMETERS: ClassVar[type[OnPolicyHyperparameters]] = PPOHyperparameters
    VALUES: ClassVar[type[Values]] = AgentValues
    advantage_deviation = 0.0  # In the last batch that was prepared, before it was standardised.

    def _build(self) -> None:
        self.values = self.VALUES(self)
        super()._build()

    @property
    def epsilon(self) -> float:
        return self.scheduled(self.hyperparameters.epsilon_schedule, self.hyperparameters.epsilon, _FINAL_EPSILON)

    @property
    def beta(self) -> float:
        return self.scheduled(self.hyperparameters.beta_schedule, self.hyperparameters.beta, _FINAL_BETA)

    def make_critic(self, signals: list[str]) -> Any:
        return self.values.make_critic(signals)

    def make_optimizers(self) -> dict[str, FlatAdam]:
        if self.values.shares_body:
            return {"shared": FlatAdam([*self.actor.parameters(), *self.critic.parameters()])}
        return super().make_optimizers()

    def learn(self, trajectories: TrajectoryBatch) -> Iterator[Stats]:
        batch, stats = self.prepare(trajectories)
        epochs = self.hyperparameters.num_epoch
        yield stats | self.train("shared" if "shared" in self.optimizers else "actor", batch, epochs)
        yield self.policy_change(batch) | {"Policy/Epsilon": self.epsilon, "Policy/Beta": self.beta}
        if "critic" in self.optimizers:  # Its gradients do not depend on the actor, so the games need not wait.
            yield self.train("critic", batch, epochs)

    def prepare(self, trajectories: TrajectoryBatch) -> tuple[AgentBuffer, Stats]:
        """Network inputs, advantages and returns."""
        frames = self.policy.standardise(trajectories.frames)
        values, baselines, has_no_future, columns = self.values.estimate(trajectories, frames)
        ends = has_no_future[:, None] & self.signals.end_with_episode
        last_values = np.where(ends, 0, values[trajectories.final_frames])
        values = values[trajectories.row_frames]
        rewards, lengths = trajectories.columns[SIGNAL_REWARDS], trajectories.lengths
        advantages, lambd = np.empty_like(rewards), self.hyperparameters.lambd
        for i, gamma in enumerate(self.signals.gammas):
            advantages[:, i] = gae(rewards[:, i], values[:, i], last_values[:, i], lengths, gamma, lambd)
        returns = advantages + values
        combined = (advantages if baselines is None else returns - baselines).mean(axis=1, keepdims=True)
        columns |= {RETURNS: returns, ADVANTAGES: (combined - combined.mean()) / (combined.std() + 1e-10)}
        self.advantage_deviation = float(combined.std())

        columns |= {AgentBuffer.obs_key(i): sensor[trajectories.row_frames] for i, sensor in enumerate(frames)}
        columns |= {name: trajectories.column(name) for name in (AgentBuffer.ACTIONS_PRE, AgentBuffer.ACTION_PROBS)}
        batch = AgentBuffer(columns)
        if AgentBuffer.ACTION_MASK in trajectories.columns:
            batch[AgentBuffer.ACTION_MASK] = trajectories.columns[AgentBuffer.ACTION_MASK]
        if size := self.actor.spec.memory_size:
            batch[AgentBuffer.MEMORY] = recorded_memory(trajectories, size)
            batch = batch.padded_sequences(self.sequence_length, lengths.tolist())

        stats = self._mean_estimates(trajectories, "Value", values)
        if baselines is not None:
            stats |= self._mean_estimates(trajectories, "Baseline", baselines)
        if variance := float(returns[:, 0].var()):
            stats["Policy/Explained Variance"] = 1 - float(advantages[:, 0].var()) / variance
        return batch, stats

    def loss(self, part: str, batch: Minibatch) -> tuple[Tensor, Terms]:
        """The loss of the "actor", the "critic" or both when "shared", and its terms by TensorBoard tag."""
        if part == "critic":
            return self.values.loss(batch)
        loss_mask, old_log_probs = batch.get(AgentBuffer.MASKS), batch[AgentBuffer.ACTION_PROBS]
        features, log_probs, entropy = self._evaluate_actions(batch)
        policy_loss = clipped_policy_loss(log_probs, old_log_probs, batch[ADVANTAGES], self.epsilon, loss_mask)
        loss = policy_loss.sub(masked_mean(entropy, loss_mask), alpha=self.beta)
        terms = {"Losses/Policy Loss": policy_loss.detach().abs()}
        if part == "actor":
            return loss, terms
        critic_loss, critic_terms = self.values.loss(batch, features)
        return loss + critic_loss, terms | critic_terms

    @torch.no_grad()
    def policy_change(self, batch: AgentBuffer) -> Stats:
        """How far the policy is from the one that played, on a minibatch of evenly spaced sequences."""
        stride = max(len(batch) // max(self.hyperparameters.batch_size, len(batch) // 16), 1)
        sample = self.on_device(batch[np.arange(len(batch)).reshape(-1, self.sequence_length)[::stride].ravel()])
        log_ratio = self._evaluate_actions(sample)[1] - sample[AgentBuffer.ACTION_PROBS]
        divergence, clipped = approx_kl(log_ratio, self.epsilon, sample.get(AgentBuffer.MASKS))
        return {"Policy/Approx KL": divergence.item(), "Policy/Clip Fraction": clipped.item()}

    def estimate_values(self, trajectory: Trajectory) -> np.ndarray:
        return self.values.of_steps(trajectory)[:, self.signals.main_column]

    def _evaluate_actions(self, batch: Minibatch) -> tuple[Tensor, Tensor, Tensor]:
        """(features, log-probabilities of the actions that were taken, entropy) with today's weights."""
        features = features_of(self.actor.body, batch, AgentBuffer.MEMORY, self.sequence_length)
        taken, forbidden = batch[AgentBuffer.ACTIONS_PRE], batch.get(AgentBuffer.ACTION_MASK)
        return features, *evaluate_actions(self.actor.heads(features), self.actor.spec, taken, forbidden)

    def _mean_estimates(self, trajectories: TrajectoryBatch, kind: str, estimates: np.ndarray) -> Stats:
        means = (trajectories.sums(estimates) / trajectories.lengths[:, None]).mean(axis=0).tolist()
        return {f"Policy/{title} {kind} Estimate": mean for title, mean in zip(self.signals.titles, means, strict=True)}
