"""PPO that needs no tuning: it reuses a buffer as long as time allows, and holds its change of policy steady."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from typing import Any, ClassVar

import numpy as np
import torch

from trainers.algorithms.base import Stats
from trainers.algorithms.on_policy import SIGNAL_REWARDS
from trainers.algorithms.poca import GroupValues
from trainers.algorithms.ppo import ADVANTAGES, PPOTrainer
from trainers.algorithms.returns import ReturnStatistics
from trainers.buffers import AgentBuffer
from trainers.settings.hyperparameters import FastPOCAHyperparameters, FastPPOHyperparameters, OnPolicyHyperparameters
from trainers.trajectory import Trajectory, TrajectoryBatch

_LEAST_EPOCHS = 2
_RATE_FACTOR, _LEAST_RATE_SHARE = 1.5, 0.02
_LEAP = 8  # Times `target_kl`.
_LEAST_NOISE_RATE_SHARE = 0.15
_ADVANTAGES_OF_NOTE = 0.1  # Their deviation, in units of scaled returns.
_LARGEST_WEIGHT = 2.0
_ROWS_AT_ONCE = 512


class FastPPOTrainer(PPOTrainer):
    HYPERPARAMETERS: ClassVar[type[OnPolicyHyperparameters]] = FastPPOHyperparameters

    def _build(self) -> None:
        super()._build()
        self.returns = ReturnStatistics(
            self.signals.gammas[self.signals.main_column], self.hyperparameters.adaptive_gamma
        )
        self._rate_share = 1.0  # The actor's learning rate, as a share of the setting.

    @property
    def signal_epochs(self) -> int:
        return int(min(_LEAST_EPOCHS, self.hyperparameters.num_epoch))

    def rows_while_updating(self) -> int:
        """More than a buffer, so that the games need not wait for the last epoch to end."""
        return 2 * super().rows_while_updating()

    def learn(self, trajectories: TrajectoryBatch) -> Iterator[Stats]:
        settings = self.hyperparameters
        batch, stats = self.prepare(trajectories)
        self._start_from_current_policy(batch)
        # With nothing left to learn, standardised advantages are noise. Following it would ruin a good policy.
        rate = self.learning_rate * self._rate_share * min(self.advantage_deviation / _ADVANTAGES_OF_NOTE, 1)
        kl, epochs = 0.0, 0
        while epochs < settings.num_epoch and (epochs < _LEAST_EPOCHS or self.rows_played() <= settings.buffer_size):
            if "critic" in self.optimizers:
                stats |= self.train("critic", batch, 1)
            if kl <= 2 * settings.target_kl:
                stats |= self._train_actor(batch, rate)
                kl = stats["Policy/Approx KL"]
            epochs += 1
        if kl > 2 * settings.target_kl:
            self._rate_share = max(self._rate_share / _RATE_FACTOR, _LEAST_RATE_SHARE)
        elif kl < settings.target_kl / 2:
            self._rate_share = min(self._rate_share * _RATE_FACTOR, 1)
        yield stats | self.returns.statistics() | {"Policy/Learning Rate": rate, "Policy/Epochs": epochs}

    def prepare(self, trajectories: TrajectoryBatch) -> tuple[AgentBuffer, Stats]:
        """All signals are divided by one scale, so their strengths keep their proportions."""
        rewards = trajectories.columns[SIGNAL_REWARDS]
        each = np.split(rewards.sum(axis=1), trajectories.lengths.cumsum()[:-1])
        ended = trajectories.last(AgentBuffer.DONES, AgentBuffer.MAX_STEP)
        dones = trajectories.last(AgentBuffer.DONES).tolist()
        for attributes, own, has_ended, done in zip(trajectories.attributes, each, ended, dones, strict=True):
            self.returns.add(attributes["agent_id"], own, attributes["starts_episode"], has_ended, done)
        trajectories.columns[SIGNAL_REWARDS] = self.returns.scaled(rewards)
        self.signals.gammas[self.signals.main_column] = self.returns.gamma
        batch, stats = super().prepare(trajectories)
        return batch, stats | {tag: value * self.returns.scale for tag, value in stats.items() if "Estimate" in tag}

    def estimate_values(self, trajectory: Trajectory) -> np.ndarray:
        return super().estimate_values(trajectory) * self.returns.scale

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"returns": self.returns.state_dict(), "rate_share": self._rate_share}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.returns.load_state_dict(state.get("returns", {}))
        self._rate_share = state.get("rate_share", 1.0)

    def _train_actor(self, batch: AgentBuffer, rate: float) -> Stats:
        """One epoch, which is taken back if it leaps far beyond `target_kl`."""
        part = "shared" if "shared" in self.optimizers else "actor"
        weights = self.optimizers[part].vector
        before = weights.clone()
        log_std = self.actor.log_std
        old_log_std = None if log_std is None else log_std.detach().clone()
        stats = self.train(part, batch, 1, rate)
        least_rate = _LEAST_NOISE_RATE_SHARE * self.learning_rate
        if log_std is not None and old_log_std is not None and 0 < rate < least_rate:
            # A rate that suits the thousands of weights behind a mean would all but freeze the noise, which has one.
            log_std.data.add_(log_std.data - old_log_std, alpha=least_rate / rate - 1)
        stats |= self.policy_change(batch)
        if stats["Policy/Approx KL"] > _LEAP * self.hyperparameters.target_kl:
            weights.copy_(before)
        return stats

    @torch.no_grad()
    def _start_from_current_policy(self, batch: AgentBuffer) -> None:
        """The games played on with older weights. Clip around today's policy, and weigh each step by how much
        likelier that makes it (Hilton et al., 2022)."""
        size = max(_ROWS_AT_ONCE // self.sequence_length, 1) * self.sequence_length
        parts = (self.on_device(batch[start : start + size]) for start in range(0, len(batch), size))
        log_probs = torch.cat([self._evaluate_actions(part)[1] for part in parts]).cpu().numpy()
        log_weights = (log_probs - batch[AgentBuffer.ACTION_PROBS]).sum(axis=1, keepdims=True)
        batch[ADVANTAGES] = batch[ADVANTAGES] * np.exp(np.minimum(log_weights, np.float32(np.log(_LARGEST_WEIGHT))))
        batch[AgentBuffer.ACTION_PROBS] = log_probs


class FastPOCATrainer(FastPPOTrainer):
    """The same update, with POCA's critic."""

    HYPERPARAMETERS = FastPOCAHyperparameters
    VALUES = GroupValues
