"""Soft actor-critic (Haarnoja et al., 2018), in the variant that mlagents-learn's settings are tuned for."""

from __future__ import annotations

import copy
import math
from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor, nn

from trainers.algorithms.base import Stats, Terms
from trainers.algorithms.losses import sac as losses
from trainers.algorithms.losses.common import masked_mean
from trainers.algorithms.off_policy import OffPolicyTrainer
from trainers.algorithms.optimizer import FlatAdam
from trainers.algorithms.values import sequence_features
from trainers.buffers import AgentBuffer
from trainers.networks.bodies import Body, Perception, detached
from trainers.networks.critics import Critic, ValueHeads
from trainers.networks.distributions import soft_policy
from trainers.networks.spec import NetworkSpec
from trainers.networks.weights import to_tensor
from trainers.settings.hyperparameters import SACHyperparameters
from trainers.trajectory import Trajectory


class QNetwork(nn.Module):
    def __init__(self, spec: NetworkSpec, signals: Sequence[str]) -> None:
        super().__init__()
        self.body = Body(spec, extra_inputs=spec.continuous)
        self.values = ValueHeads(self.body.size, signals, sum(spec.branches) or 1)

    def forward(self, perception: Perception, continuous: Tensor | None, memory: Tensor | None) -> Tensor:
        """[N, signals, an output for each discrete choice, or one]"""
        features, _ = self.body.remember(self.body.combine(perception, continuous), memory)
        return self.values(features).unflatten(1, (len(self.values), -1))


class SoftCritic(nn.Module):
    def __init__(self, spec: NetworkSpec, signals: Sequence[str], entropy_coefficient: float) -> None:
        super().__init__()
        self.q1, self.q2, self.value = QNetwork(spec, signals), QNetwork(spec, signals), Critic(spec, signals)
        self.target = copy.deepcopy(self.value)
        self.log_alpha = nn.Parameter(torch.full([1 + len(spec.branches)], math.log(entropy_coefficient)))


class SACTrainer(OffPolicyTrainer):
    HYPERPARAMETERS = SACHyperparameters
    TANH_ACTIONS = True

    def _build(self) -> None:
        super()._build()
        self._target_entropies = torch.tensor(losses.target_entropies(self.actor.spec), device=self.device).float()

    def make_critic(self, signals: list[str]) -> SoftCritic:
        return SoftCritic(self.actor.spec, signals, self.hyperparameters.init_entcoef)

    def make_optimizers(self) -> dict[str, FlatAdam]:
        critic = self.critic
        return {
            "actor": FlatAdam([*self.actor.parameters(), critic.log_alpha]),
            "critic": FlatAdam([*critic.q1.parameters(), *critic.q2.parameters(), *critic.value.parameters()]),
        }

    def target_networks(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.critic.target, self.critic.value)]

    def compute_losses(self, batch: AgentBuffer) -> tuple[dict[str, Tensor], Terms, Tensor]:
        spec, critic = self.actor.spec, self.critic
        noise = to_tensor(self.rng.standard_normal((len(batch), spec.continuous), np.float32), self.device)
        obs, next_obs, actions, rewards, discounts, weights, forbidden, memory, loss_mask = self.transitions(batch)
        blank = None if memory is None else torch.zeros_like(memory)  # The critics start each sequence from it.
        alpha = critic.log_alpha.detach().exp()
        policy = soft_policy(self.actor(obs, memory), spec, noise, forbidden)

        # Q of the actions that were taken, and of those that the policy would take now.
        taken = actions[:, : spec.continuous].tanh() if spec.continuous else None
        seen1, seen2 = critic.q1.body.perceive(obs), critic.q2.body.perceive(obs)
        q1, q2 = critic.q1(seen1, taken, blank), critic.q2(seen2, taken, blank)
        new_q1 = critic.q1(detached(seen1), policy.continuous, blank) if spec.continuous else q1.detach()
        with torch.no_grad():
            new_q2 = critic.q2(seen2, policy.continuous, blank) if spec.continuous else q2
            value_target = losses.value_target(new_q1, new_q2, policy, alpha)
            q_target = rewards + discounts * self._next_values(obs, next_obs, blank)

        values = _values(critic.value, obs, blank)
        errors = [losses.taken_q(q, actions[:, spec.continuous :], spec) - q_target for q in (q1, q2)]
        q1_loss, q2_loss = (0.5 * masked_mean(weights * error.square(), loss_mask) for error in errors)
        value_loss = 0.5 * masked_mean(weights * (values - value_target).square(), loss_mask)
        policy_loss = masked_mean(losses.policy_loss(new_q1, policy, alpha), loss_mask)
        alpha_losses = losses.entropy_loss(critic.log_alpha, policy.entropies, self._target_entropies)

        terms = {"Losses/Policy Loss": policy_loss, "Losses/Value Loss": value_loss}
        terms |= {"Losses/Q1 Loss": q1_loss, "Losses/Q2 Loss": q2_loss}
        for title, mean in zip(self.signals.titles, values.detach().mean(0), strict=True):
            terms[f"Policy/{title} Value"] = mean
        totals = {"actor": policy_loss + masked_mean(alpha_losses, loss_mask), "critic": q1_loss + q2_loss + value_loss}
        return totals, {tag: term.detach() for tag, term in terms.items()}, errors[0].detach()

    @torch.no_grad()
    def estimate_values(self, trajectory: Trajectory) -> np.ndarray:
        """They include the bonus for entropy."""
        critic = self.critic.value
        features = sequence_features(critic.body, self.policy.standardise(trajectory.frames), self.device)
        return critic(features)[:-1, self.signals.main_column].cpu().numpy()

    def statistics(self) -> Stats:
        continuous, *discrete = self.critic.log_alpha.detach().exp().tolist()
        stats = {"Policy/Continuous Entropy Coeff": continuous}
        return stats | {"Policy/Discrete Entropy Coeff": sum(discrete) / len(discrete)} if discrete else stats

    def _next_values(self, obs: list[Tensor], next_obs: list[Tensor], blank: Tensor | None) -> Tensor:
        if blank is None:
            return _values(self.critic.target, next_obs, None)
        # The target's memory must have seen each sequence's first observation too.
        pairs = [(s.unflatten(0, (len(blank), -1)) for s in pair) for pair in zip(obs, next_obs, strict=True)]
        longer = [torch.cat([now[:, :1], following], 1).flatten(0, 1) for now, following in pairs]
        return _values(self.critic.target, longer, blank).unflatten(0, (len(blank), -1))[:, 1:].flatten(0, 1)


def _values(critic: Critic, sensors: list[Tensor], memory: Tensor | None) -> Tensor:
    assert critic.body is not None
    return critic(critic.body(sensors, memory)[0])
