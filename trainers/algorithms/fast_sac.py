"""Soft actor-critic for few steps and one core: n-step returns, scaled rewards, and layer-normalised critics.

It follows Haarnoja et al. (2018) without a value network. As the policy is updated less often than the critics
(Fujimoto et al., 2018), and its entropy is left out of their targets, a step costs about half as much.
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
from trainers.algorithms.off_policy import OffPolicyTrainer
from trainers.algorithms.optimizer import FlatAdam
from trainers.algorithms.returns import ReturnStatistics
from trainers.algorithms.signals.combined import EXTRINSIC, paid_by_game
from trainers.buffers import AgentBuffer
from trainers.buffers.trajectory_replay import DISCOUNTS, NEXT_ACTION_MASK
from trainers.errors import SettingsError
from trainers.networks.actor import Actor
from trainers.networks.backprop import DenseActor, QEnsemble
from trainers.networks.spec import FORBIDDEN_LOGIT, NetworkSpec
from trainers.networks.weights import to_tensor
from trainers.settings.hyperparameters import FastSACHyperparameters
from trainers.trajectory import Trajectory, TrajectoryBatch

_CRITICS, _POLICY_DELAY = 2, 2
_MINIBATCHES_IN_A_SAMPLE = 16  # Drawing from the buffer costs by the call more than by the row.
_LOG_STD_RANGE = (-5.0, 1.0)
# These are in units of scaled returns. The highest alpha lets entropy fall below its target where it costs much.
_LEAST_ALPHA, _MOST_ALPHA, _ALPHA_RATE = 1e-6, 0.002, 0.005
# Exploration starts wide, and narrows by a factor of e in so many gradient steps.
_EARLY_ALPHA, _EARLY_STEPS = 0.3, 1000
_EARLY_DISCRETE_ALPHA, _EARLY_ENTROPY_SHARE, _EARLY_DISCRETE_STEPS = 0.1, 0.7, 3000
_STEPS_AS_A_GRADIENT_STEP = 8
_CROSS_ENTROPY_WEIGHT = 0.0005
# Two critics' gradients differ by 0 if they are equal, and by 1 if they are unrelated.
_DISAGREEMENT_RANGE, _ACTION_PENALTY, _ACTION_PENALTY_STEPS = (0.75, 0.95), 8.0, 30_000
_STEPS_TO_SLOW_DOWN, _LEAST_RATE_SHARE = 30_000, 0.2


class Minibatch(NamedTuple):
    obs: Tensor  # [N, size]: all sensors, normalised.
    obs_and_action: Tensor  # The same, then the continuous action.
    taken: Tensor  # [N, outputs]: 1 for each output of the critic that adds up to Q of the action.
    forbidden: Tensor  # [N, sum of branches]
    rewards: Tensor  # [N]: scaled, and summed over up to n steps.
    discounts: Tensor  # [N]: of what follows those steps; 0 if nothing does.
    next_obs: Tensor
    next_forbidden: Tensor
    noise: Tensor  # [N, 2, continuous], standard normal.


class TwinCritic(nn.Module):
    """Q is the first output plus, for each branch, the output of the choice that was made."""

    log_alpha: Tensor  # The entropy coefficients of the continuous actions, and of the choices.

    def __init__(self, spec: NetworkSpec, hidden_units: int) -> None:
        super().__init__()
        inputs = sum(size for (size,) in spec.sensors) + spec.continuous
        self.q = QEnsemble(_CRITICS, inputs, [hidden_units] * 2, 1 + sum(spec.branches))
        self.target = copy.deepcopy(self.q)
        self.register_buffer("log_alpha", torch.tensor([_EARLY_ALPHA, _MOST_ALPHA]).log())


class FastSACTrainer(OffPolicyTrainer):
    HYPERPARAMETERS = FastSACHyperparameters
    TANH_ACTIONS = True
    FEWEST_THREADS = _CRITICS

    @classmethod
    def make_actor(cls, spec: NetworkSpec) -> Actor:
        if spec.goals or any(len(shape) != 1 for shape in spec.sensors):
            raise SettingsError(
                "fast_sac takes only vectors and rays, and goals only with goal_conditioning_type: none.\n"
                "Fix: use trainer_type auto or fast_ppo."
            )
        actor = Actor(spec)
        with torch.no_grad():
            for head in filter(None, [actor.mean, actor.log_std_head, actor.logits]):
                head.weight.mul_(0.3)
            if actor.log_std_head:
                actor.log_std_head.bias.fill_(-0.5)
        return actor

    def _build(self) -> None:
        super()._build()
        given, spec = self.hyperparameters, self.actor.spec
        self.returns = ReturnStatistics(self.settings.reward_signals[EXTRINSIC].gamma, given.adaptive_gamma)
        self.gradient_steps = 0
        self._dense_actor = DenseActor(self.actor)
        self._gradients = {part: optimizer.gradient_views() for part, optimizer in self.optimizers.items()}
        self._first_outputs = np.array([1 + branch.start for branch in spec.branch_slices], int)

    @property
    def learning_rate(self) -> float:
        """It falls with the gradient steps, which calms a good policy and needs no `max_steps`."""
        share = 1 / math.sqrt(1 + self.gradient_steps / _STEPS_TO_SLOW_DOWN)
        return super().learning_rate * max(share, _LEAST_RATE_SHARE)

    def make_critic(self, signals: list[str]) -> TwinCritic:
        return TwinCritic(self.actor.spec, self.hyperparameters.critic_hidden_units)

    def make_optimizers(self) -> dict[str, FlatAdam]:
        return {"actor": FlatAdam(self.actor.parameters()), "critic": FlatAdam(self.critic.q.parameters())}

    def target_networks(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.critic.target, self.critic.q)]

    def process_trajectory(self, trajectory: Trajectory) -> None:
        super().process_trajectory(trajectory)
        rewards = paid_by_game(TrajectoryBatch.of([trajectory]))
        has_ended = trajectory.episode is not None
        self.returns.add(trajectory.agent_id, rewards, trajectory.starts_episode, has_ended, trajectory.done_reached)

    @torch.inference_mode()
    def take_steps(self, count: int, learning_rate: float) -> tuple[list[Terms], Stats]:
        history = []
        for start in range(0, count, _MINIBATCHES_IN_A_SAMPLE):
            lowest, highest = self._log_alpha_range()
            for batch in self.minibatches(min(count - start, _MINIBATCHES_IN_A_SAMPLE)):
                gradient, errors = self.critic_gradient(batch)
                self.optimizers["critic"].step(gradient, learning_rate)
                self.gradient_steps += 1
                if self.gradient_steps % _POLICY_DELAY == 0:
                    gradient, excess_entropies = self.actor_gradient(batch)
                    self.optimizers["actor"].step(gradient, learning_rate)
                    self.critic.log_alpha.sub_(excess_entropies.clamp(-1, 1), alpha=_ALPHA_RATE).clamp_(lowest, highest)
                    self.update_targets()
            history.append({"Losses/Q1 Loss": errors[0].square().mean(), "Losses/Q2 Loss": errors[1].square().mean()})
        return history, {}

    def critic_gradient(self, batch: Minibatch) -> tuple[Tensor, Tensor]:
        """(the gradient of half the squared errors of Q, those errors [critics, N])."""
        size = self.actor.spec.continuous
        outputs, _ = self._dense_actor.run(batch.next_obs)
        inputs = batch.next_obs
        if size:
            action, _, _ = _sample(outputs, batch.noise[:, 0])
            inputs = torch.cat([inputs, action], 1)
        next_values, _ = self.critic.target.run(inputs)
        next_q = _expected_q(next_values, self._probabilities(outputs[:, 2 * size :], batch.next_forbidden))
        target = torch.addcmul(batch.rewards, batch.discounts, next_q.amin(0))

        values, layers = self.critic.q.run(batch.obs_and_action)
        errors = (values * batch.taken.T).sum(1) - target
        gradient, views = self._gradients["critic"]
        self.critic.q.backward(errors[:, None] * batch.taken.T / len(target), layers, views)
        return gradient, errors

    def actor_gradient(self, batch: Minibatch) -> tuple[Tensor, Tensor]:
        """(the gradient of the policy's loss, how far its two entropies are above their targets).

        The loss is alpha * log-probability - Q, where Q is the critics' mean: of a fresh sample for continuous
        actions, and its mean over the choices for each branch. The latter has no gradient once the policy is sure,
        so a little of the cross-entropy to softmax(Q / alpha) is added. So is `action_penalty` * action² / 2.
        """
        spec, given, size = self.actor.spec, self.hyperparameters, self.actor.spec.continuous
        alpha, discrete_alpha = self.critic.log_alpha.exp()
        outputs, trace = self._dense_actor.run(batch.obs)
        inputs, d_outputs, excess = batch.obs, [], torch.zeros_like(self.critic.log_alpha)
        if size:
            action, log_std, offset = _sample(outputs, batch.noise[:, 1])
            inputs = torch.cat([inputs, action], 1)
        values, layers = self.critic.q.run(inputs)
        probabilities = self._probabilities(outputs[:, 2 * size :], batch.forbidden)
        if size:
            d_values = torch.full_like(values[:, :1], 1 / _CRITICS)
            if spec.branches:
                d_values = torch.cat([d_values, d_values * probabilities.T], 1)
            by_critic = self.critic.q.input_gradient(d_values, layers, size)
            d_action = by_critic.sum(0) - action_penalty(by_critic, self.gradient_steps) * action
            slope = 1 - action.square()  # Of tanh.
            d_mean = 2 * alpha * action - d_action * slope
            d_log_std = d_mean * offset - alpha
            # Beyond its range, log_std gets only the gradient that leads back.
            beyond = outputs[:, size : 2 * size] - log_std
            d_outputs += [d_mean, d_log_std.masked_fill_(d_log_std * beyond < 0, 0)]
            # A Gaussian of the deviation that a sample has after the tanh would have this entropy, less a constant.
            excess[0] = 2 * ((log_std + (slope + 1e-6).log()).mean() - math.log(given.target_deviation))
        if spec.branches:
            advantages = values[:, 1:].mean(0).T
            weighted = probabilities * advantages + discrete_alpha * torch.special.entr(probabilities)
            totals = torch.cat([w.sum(1, keepdim=True).expand_as(w) for w in weighted.split(spec.branches, 1)], 1)
            best = self._probabilities(advantages / discrete_alpha, batch.forbidden)
            d_outputs.append(probabilities * totals - weighted + _CROSS_ENTROPY_WEIGHT * (probabilities - best))
            entropy = torch.special.entr(probabilities).sum(1).mean()
            most = sum(map(math.log, spec.branches)) or 1
            # Without this, the first safe choice wins before any better one is found, such as standing still.
            early = _EARLY_ENTROPY_SHARE * self._fading(_EARLY_DISCRETE_STEPS)
            excess[1] = 5 * (entropy / most - given.target_entropy_share - early)
        gradient, views = self._gradients["actor"]
        self._dense_actor.backward(torch.cat(d_outputs, 1) / len(outputs), trace, views)
        return gradient, excess

    def minibatches(self, count: int) -> list[Minibatch]:
        given, spec = self.hyperparameters, self.actor.spec
        rows = count * given.batch_size
        # An early end is often the late result of a mistake, which longer returns trace back sooner.
        n_step = given.n_step if self.returns.ends_early else given.n_step_without_ends
        batch = self.buffer.sample_n_step(rows, n_step, self.returns.gamma, given.recency)
        obs, next_obs = (np.hstack(self.policy.standardise(s), dtype=np.float32) for s in (batch.obs, batch.next_obs))
        actions = batch[AgentBuffer.ACTIONS_PRE]
        taken = np.zeros((rows, 1 + sum(spec.branches)), np.float32)
        taken[:, 0] = 1
        np.put_along_axis(taken, actions[:, spec.continuous :].astype(int) + self._first_outputs, 1, axis=1)
        no_branches = np.zeros((rows, 0), bool)
        columns = [
            obs,
            np.hstack([obs, np.tanh(actions[:, : spec.continuous])]),
            taken,
            batch.get(AgentBuffer.ACTION_MASK, no_branches),
            (batch[AgentBuffer.REWARDS] / self.returns.scale).astype(np.float32),
            batch[DISCOUNTS],
            next_obs,
            batch.get(NEXT_ACTION_MASK, no_branches),
            self.rng.standard_normal((rows, 2, spec.continuous), np.float32),
        ]
        parts = (to_tensor(column, self.device).split(given.batch_size) for column in columns)
        return [Minibatch(*each) for each in zip(*parts, strict=True)]

    @torch.no_grad()
    def estimate_values(self, trajectory: Trajectory) -> np.ndarray:
        """Q of the actions that were taken."""
        size, actions = self.actor.spec.continuous, trajectory.columns[AgentBuffer.ACTIONS_PRE]
        obs = np.hstack(self.policy.standardise(trajectory.frames))[:-1]
        inputs = np.hstack([obs, np.tanh(actions[:, :size])], dtype=np.float32)
        outputs = self.critic.q.run(to_tensor(inputs, self.device))[0].mean(0).T.cpu().numpy()
        chosen = np.take_along_axis(outputs, actions[:, size:].astype(int) + self._first_outputs, axis=1)
        return (outputs[:, 0] + chosen.sum(axis=1)) * self.returns.scale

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

    def _probabilities(self, logits: Tensor, forbidden: Tensor) -> Tensor:
        """[N, sum of branches]"""
        if not (branches := self.actor.spec.branches):
            return logits
        allowed = logits.masked_fill(forbidden, FORBIDDEN_LOGIT)
        return torch.cat([branch.softmax(1) for branch in allowed.split(branches, 1)], 1)


def action_penalty(by_critic: Tensor, gradient_steps: int) -> Tensor:
    """How hard to pull continuous actions towards 0, given each critic's gradient by them [2, N, actions].

    Among many observations, a young critic's gradient is mostly noise, and following it drives the actions to their
    ends. Such noise shows as disagreement, so the pull is as strong as that, and absent where the critics agree.
    """
    first, second = by_critic
    gap, total = (first - second).square().mean().sqrt(), (first + second).square().mean().sqrt()
    low, high = _DISAGREEMENT_RANGE
    excess = (gap / (total + 1e-12)).clamp(low, high) - low
    return _ACTION_PENALTY * math.exp(-gradient_steps / _ACTION_PENALTY_STEPS) * excess * gap


def _sample(outputs: Tensor, noise: Tensor) -> tuple[Tensor, Tensor, Tensor]:
    """(the action after the tanh, log_std, the sample less its mean)."""
    size = noise.shape[1]
    log_std = outputs[:, size : 2 * size].clamp(*_LOG_STD_RANGE)
    offset = log_std.exp().mul_(noise)
    return (outputs[:, :size] + offset).tanh_(), log_std, offset


def _expected_q(values: Tensor, probabilities: Tensor) -> Tensor:
    """[critics, N] of values [critics, outputs, N], under the policy's choices."""
    return values[:, 0] + (values[:, 1:] * probabilities.T).sum(1) if probabilities.numel() else values[:, 0]
