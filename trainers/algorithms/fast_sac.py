"""Soft actor-critic for few steps and one core: n-step returns, scaled rewards, and layer-normalised critics.

It follows Haarnoja et al. (2018) without a value network. As the policy is updated less often than the critics
(Fujimoto et al., 2018), and its entropy is left out of their targets, a step costs about half as much. Images and
entities are encoded once, by the actor's encoders, which the critics' loss trains (Yarats et al., 2021).
"""

from __future__ import annotations

import copy
import math
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from trainers.algorithms.base import Stats, Terms
from trainers.algorithms.losses import fast_sac as losses
from trainers.algorithms.losses.common import action_features
from trainers.algorithms.off_policy import OffPolicyTrainer
from trainers.algorithms.optimizer import FlatAdam
from trainers.algorithms.returns import ReturnStatistics
from trainers.algorithms.signals.combined import game_rewards
from trainers.buffers import AgentBuffer
from trainers.networks.actor import Actor
from trainers.networks.bodies import Perception, detached
from trainers.networks.critics import QEnsemble
from trainers.networks.distributions import SoftPolicy, soft_policy
from trainers.networks.spec import NetworkSpec
from trainers.networks.weights import to_tensor
from trainers.settings.hyperparameters import FastSACHyperparameters
from trainers.trajectory import Trajectory, TrajectoryBatch

_CRITICS, _POLICY_DELAY = 2, 2
_MINIBATCHES_AT_ONCE = 8  # Drawing them and computing their targets costs by the call more than by the row.
# These are in units of scaled returns. The highest alpha lets entropy fall below its target where it costs much.
_LEAST_ALPHA, _MOST_ALPHA, _ALPHA_RATE = 1e-6, 0.002, 0.005
# Exploration starts wide, and narrows by a factor of e in so many gradient steps.
_EARLY_ALPHA, _EARLY_STEPS = 0.3, 1000
_EARLY_DISCRETE_ALPHA, _EARLY_ENTROPY_SHARE, _EARLY_DISCRETE_STEPS = 0.1, 0.7, 3000
_STEPS_AS_A_GRADIENT_STEP = 8
_STEPS_TO_SLOW_DOWN, _LEAST_RATE_SHARE = 30_000, 0.2


class Minibatch(NamedTuple):
    obs: list[Tensor]  # One for each sensor, normalised.
    forbidden: Tensor | None  # [N, sum of branches]
    continuous: Tensor | None  # [N, continuous], after the tanh.
    choices: Tensor | None  # [N, sum of branches], 1 for each that was made.
    targets: Tensor  # [N]


class TwinCritic(nn.Module):
    """Two Q networks on the actor's encodings, their targets, and the entropy coefficients."""

    log_alpha: Tensor  # Of the continuous actions, and of the choices.

    def __init__(self, spec: NetworkSpec, perceived_size: int, hidden_units: int) -> None:
        super().__init__()
        self.q = QEnsemble(_CRITICS, perceived_size + spec.continuous, [hidden_units] * 2, 1 + sum(spec.branches))
        self.target = copy.deepcopy(self.q)
        self.register_buffer("log_alpha", torch.tensor([_EARLY_ALPHA, _MOST_ALPHA]).log())


class FastSACTrainer(OffPolicyTrainer):
    HYPERPARAMETERS = FastSACHyperparameters
    TANH_ACTIONS = True

    @classmethod
    def make_actor(cls, spec: NetworkSpec) -> Actor:
        actor = Actor(spec)
        with torch.no_grad():
            for head in filter(None, [actor.mean, actor.log_std_head, actor.logits]):
                head.weight.mul_(0.3)
            if actor.log_std_head:
                actor.log_std_head.bias.fill_(-0.5)
        return actor

    def _build(self) -> None:
        super()._build()
        self.returns = ReturnStatistics(
            self.signals.gammas[self.signals.main_column], self.hyperparameters.adaptive_gamma
        )
        self.gradient_steps = 0

    @property
    def learning_rate(self) -> float:
        """It falls with the gradient steps, which calms a good policy and needs no `max_steps`."""
        share = 1 / math.sqrt(1 + self.gradient_steps / _STEPS_TO_SLOW_DOWN)
        return super().learning_rate * max(share, _LEAST_RATE_SHARE)

    def make_critic(self, signals: list[str]) -> TwinCritic:
        return TwinCritic(self.actor.spec, self.actor.body.perceived_size, self.hyperparameters.critic_hidden_units)

    def make_optimizers(self) -> dict[str, FlatAdam]:
        encoders = self.actor.body.encoder_parameters()
        own = [parameter for parameter in self.actor.parameters() if parameter not in set(encoders)]
        return {"actor": FlatAdam(own), "critic": FlatAdam([*self.critic.q.parameters(), *encoders])}

    def target_networks(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.critic.target, self.critic.q)]

    def process_trajectory(self, trajectory: Trajectory) -> None:
        super().process_trajectory(trajectory)
        rewards = game_rewards(TrajectoryBatch.of([trajectory]))
        has_ended = trajectory.episode is not None
        self.returns.add(trajectory.agent_id, rewards, trajectory.starts_episode, has_ended, trajectory.done_reached)

    def take_steps(self, count: int, learning_rate: float) -> tuple[list[Terms], Stats]:
        history, critic, actor = [], self.optimizers["critic"], self.optimizers["actor"]
        for start in range(0, count, _MINIBATCHES_AT_ONCE):
            lowest, highest = self._log_alpha_range()
            for batch in self.minibatches(min(count - start, _MINIBATCHES_AT_ONCE)):
                perception = self.actor.body.perceive(batch.obs)
                outputs = self.critic.q(perception.parts, batch.continuous)
                q = losses.q_of(outputs, batch.choices)
                critic.step(critic.gradient(losses.critic_loss(q, batch.targets)), learning_rate)
                self.gradient_steps += 1
                if self.gradient_steps % _POLICY_DELAY == 0:
                    loss, excess_entropies = self.actor_loss(batch, detached(perception), outputs.detach())
                    actor.step(actor.gradient(loss), learning_rate)
                    self.critic.log_alpha.sub_(excess_entropies.clamp(-1, 1), alpha=_ALPHA_RATE).clamp_(lowest, highest)
                    self.update_targets()
            first, second = (q.detach() - batch.targets).square().mean(1)
            history.append({"Losses/Q1 Loss": first, "Losses/Q2 Loss": second})
        return history, {}

    @torch.no_grad()
    def minibatches(self, count: int) -> list[Minibatch]:
        settings, columns = self.hyperparameters, self.buffer.ring.columns
        # An early end is often the late result of a mistake, which longer returns trace back sooner.
        n_step = settings.n_step if self.returns.ends_early else settings.n_step_without_ends
        windows = self.buffer.windows(count * settings.batch_size, n_step, settings.recency)
        rewards = columns[AgentBuffer.REWARDS][windows.rows[:, :-1]] / np.float32(self.returns.scale)
        sums, discounts = windows.discounted(rewards, columns[AgentBuffer.DONES], self.returns.gamma)

        next_obs, next_forbidden = self._states(windows.rows[:, -1])
        perception = self.actor.body.perceive(next_obs)
        policy, _ = self._policy(perception, next_forbidden)
        outputs = self.critic.target(perception.parts, policy.continuous)
        targets = losses.td_target(to_tensor(sums, self.device), to_tensor(discounts, self.device), outputs, policy)

        obs, forbidden = self._states(windows.rows[:, 0])
        others = [forbidden, *self._actions(columns[AgentBuffer.ACTIONS_PRE][windows.rows[:, 0]]), targets]
        sensors = zip(*(sensor.chunk(count) for sensor in obs), strict=True)
        parts = [[None] * count if column is None else column.chunk(count) for column in others]
        return [Minibatch(list(own), *rest) for own, *rest in zip(sensors, *parts, strict=True)]

    def actor_loss(self, batch: Minibatch, perception: Perception, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """(the loss, how far the policy's two entropies are above their targets).

        `outputs` are the critics' for the continuous actions that were taken, and so serve if there are none.
        """
        spec, settings = self.actor.spec, self.hyperparameters
        alpha, discrete_alpha = self.critic.log_alpha.exp()
        policy, log_std = self._policy(perception, batch.forbidden)
        terms, excess = [], torch.zeros_like(self.critic.log_alpha)
        if (actions := policy.continuous) is not None:
            copies = actions.detach().expand(_CRITICS, -1, -1).requires_grad_()  # Each critic's slope is needed.
            outputs = self.critic.q(perception.parts, copies)
            (slopes,) = torch.autograd.grad(losses.q_of(outputs, policy.probabilities).sum(), copies)
            terms += [
                losses.continuous_loss(actions, slopes, self.gradient_steps),
                -alpha * policy.entropies[:, 0].mean(),
            ]
            # A Gaussian of the deviation that a sample has after the tanh would have this entropy, less a constant.
            log_deviation = log_std.detach() + (1 + 1e-6 - actions.detach().square()).log()
            excess[0] = 2 * (log_deviation.mean() - math.log(settings.target_deviation))
        if spec.branches:
            advantages = outputs.detach()[:, :, 1:].mean(0)
            terms.append(losses.discrete_loss(policy, advantages, discrete_alpha, spec, batch.forbidden))
            share = policy.entropies.detach()[:, 1:].sum(1).mean() / (sum(map(math.log, spec.branches)) or 1)
            # Without this, the first safe choice wins before any better one is found, such as standing still.
            early = _EARLY_ENTROPY_SHARE * self._fading(_EARLY_DISCRETE_STEPS)
            excess[1] = 5 * (share - settings.target_entropy_share - early)
        return sum(terms[1:], terms[0]), excess

    @torch.no_grad()
    def estimate_values(self, trajectory: Trajectory) -> np.ndarray:
        """Q of the actions that were taken."""
        perception = self.actor.body.perceive(self.network_inputs([sensor[:-1] for sensor in trajectory.frames]))
        continuous, choices = self._actions(trajectory.columns[AgentBuffer.ACTIONS_PRE])
        q = losses.q_of(self.critic.q(perception.parts, continuous), choices)
        return q.mean(0).cpu().numpy() * self.returns.scale

    def statistics(self) -> Stats:
        continuous, discrete = self.critic.log_alpha.exp().tolist()
        stats = self.returns.statistics()
        if self.actor.spec.continuous:
            stats["Policy/Continuous Entropy Coeff"] = continuous
        if self.actor.spec.branches:
            stats["Policy/Discrete Entropy Coeff"] = discrete
        return stats

    def state_dict(self) -> dict[str, Any]:
        return super().state_dict() | {"returns": self.returns.state_dict(), "gradient_steps": self.gradient_steps}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self.returns.load_state_dict(state.get("returns", {}))
        self.gradient_steps = state.get("gradient_steps", 0)

    def _states(self, rows: np.ndarray) -> tuple[list[Tensor], Tensor | None]:
        """(the observations, the action masks) in these rows of the store."""
        masks = self.buffer.ring.columns.get(AgentBuffer.ACTION_MASK)
        forbidden = None if masks is None else to_tensor(masks[rows], self.device)
        return self.network_inputs(self.buffer.observations(rows)), forbidden

    def _actions(self, samples: np.ndarray) -> tuple[Tensor | None, Tensor | None]:
        """(the continuous actions, the choices) as the critics take them."""
        size, branches = self.actor.spec.continuous, self.actor.spec.branches
        features = action_features(to_tensor(samples, self.device), size, branches)
        return features[:, :size].tanh() if size else None, features[:, size:] if branches else None

    def _policy(self, perception: Perception, forbidden: Tensor | None) -> tuple[SoftPolicy, Tensor]:
        """(what the actor would do now, the log of its deviation)."""
        spec, features = self.actor.spec, self.actor.body.combine(perception)
        noise = to_tensor(self.rng.standard_normal((len(features), spec.continuous), np.float32), self.device)
        heads = self.actor.heads(features)
        return soft_policy(heads, spec, noise, forbidden), heads.log_std

    def _fading(self, period: int) -> float:
        """From 1 towards 0, with the gradient steps. A fast game gets few of those, so its own steps count too."""
        played = (self.step - self.hyperparameters.buffer_init_steps) / _STEPS_AS_A_GRADIENT_STEP
        return math.exp(-max(self.gradient_steps, played) / period)

    def _log_alpha_range(self) -> Tensor:
        """[lowest and highest, continuous and discrete]

        An actor that trusts an untrained critic pushes its actions to their ends, and fills the buffer with whatever
        habit that leads to, such as running on its back. So the continuous alpha has a floor, which starts high.
        """
        floor = max(_EARLY_ALPHA * self._fading(_EARLY_STEPS), _LEAST_ALPHA)
        discrete_ceiling = _EARLY_DISCRETE_ALPHA * self._fading(_EARLY_DISCRETE_STEPS)
        bounds = [[floor, _LEAST_ALPHA], [max(floor, _MOST_ALPHA), max(discrete_ceiling, _MOST_ALPHA)]]
        return torch.tensor(bounds, device=self.device).log()
