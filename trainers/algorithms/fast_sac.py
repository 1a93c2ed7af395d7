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
from trainers.algorithms.change_cost import EXCESS_CHANGES
from trainers.algorithms.exploration import NOVELTY, REPEAT_CHANCE, ExplorationSchedule, Novelty, exploring_rewards
from trainers.algorithms.losses import fast_sac as losses
from trainers.algorithms.losses.common import action_features
from trainers.algorithms.off_policy import OffPolicyTrainer
from trainers.algorithms.optimizer import FlatAdam
from trainers.algorithms.recall import Recall
from trainers.algorithms.replayed_demos import ReplayedDemonstrations
from trainers.algorithms.returns import ReturnStatistics
from trainers.algorithms.weight_average import WeightAverage
from trainers.buffers import AgentBuffer
from trainers.buffers.store import ExperienceStore, Windows
from trainers.networks.actor import Actor
from trainers.networks.bodies import Perception, detached
from trainers.networks.critics import QEnsemble
from trainers.networks.distributions import SoftPolicy, soft_policy
from trainers.networks.spec import NetworkSpec
from trainers.networks.weights import to_tensor
from trainers.settings.hyperparameters import FastSACHyperparameters, caution_for
from trainers.trajectory import Trajectory

_CRITICS, _POLICY_DELAY = 2, 2
_MINIBATCHES_AT_ONCE = 8  # Drawing them and computing their targets costs by the call more than by the row.
# These are in units of scaled returns. The highest alpha lets entropy fall below its target where it costs much.
_LEAST_ALPHA, _MOST_ALPHA, _ALPHA_RATE = 1e-6, 0.002, 0.005
# Exploration starts wide, and narrows by a factor of e in so many gradient steps.
_EARLY_ALPHA, _EARLY_STEPS = 0.3, 1000
_EARLY_DISCRETE_ALPHA, _EARLY_ENTROPY_SHARE, _EARLY_DISCRETE_STEPS = 0.1, 0.7, 3000
_STEPS_AS_A_GRADIENT_STEP = 8
_STEPS_TO_SLOW_DOWN, _LEAST_RATE_SHARE = 30_000, 0.2
_MUCH_EXPLORING, _EXPLORING_N_STEP = 0.25, 4
FURTHER_REWARDS = "further_rewards"  # A column of the store: the other reward signals, as they were at the time.


class Minibatch(NamedTuple):
    obs: list[Tensor]  # One for each sensor, normalised.
    recalled: Tensor | None  # By the actor's History, if that is in use.
    forbidden: Tensor | None  # [N, sum of branches]
    continuous: Tensor | None  # [N, continuous], after the tanh.
    choices: Tensor | None  # [N, sum of branches], 1 for each that was made.
    targets: Tensor  # [N]
    savings: Tensor | None = None  # [N, sum of branches]: the cost of a change that each choice avoids.

    def chunks(self, count: int) -> list[Minibatch]:
        sensors = zip(*(sensor.chunk(count) for sensor in self.obs), strict=True)
        columns = [[None] * count if column is None else column.chunk(count) for column in self[1:]]
        return [Minibatch(list(own), *rest) for own, *rest in zip(sensors, *columns, strict=True)]

    def joined(self, other: Minibatch) -> Minibatch:
        obs = [torch.cat(pair) for pair in zip(self.obs, other.obs, strict=True)]
        pairs = zip(self[1:], other[1:], strict=True)
        columns: list[Any] = [None if a is None or b is None else torch.cat([a, b]) for a, b in pairs]
        return Minibatch(obs, *columns)


class TwinCritic(nn.Module):
    """Two Q networks on the actor's encodings, their targets, and the entropy coefficients."""

    log_alpha: Tensor  # Of the continuous actions, and of the choices.

    def __init__(self, actor: Actor, hidden_units: int) -> None:
        super().__init__()
        spec, recalled = actor.spec, len(actor.body.history.gain) if actor.body.history else 0
        inputs, outputs = actor.body.perceived_size + spec.continuous, 1 + sum(spec.branches)
        self.q = QEnsemble(_CRITICS, inputs, [hidden_units] * 2, outputs, recalled)
        self.target = copy.deepcopy(self.q)
        self.register_buffer("log_alpha", torch.tensor([_EARLY_ALPHA, _MOST_ALPHA]).log())


class FastSACTrainer(OffPolicyTrainer):
    HYPERPARAMETERS = FastSACHyperparameters
    TANH_ACTIONS = True
    CLONES_BETWEEN_UPDATES = False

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
        gamma, continuous = self.signals.gammas[self.signals.main_column], self.actor.spec.continuous
        many_actions = caution_for(continuous) > 1
        self.exploration = ExplorationSchedule(many_actions)
        self._novelty = Novelty()
        self.recall = Recall(self)
        self.demonstrations = ReplayedDemonstrations(self, self._demonstrated_columns, self._minibatch)
        is_beginner = not (many_actions or self.demonstrations.trajectories)  # A teacher leads to far rewards at once.
        self.returns = ReturnStatistics(gamma, self.hyperparameters.adaptive_gamma, continuous, is_beginner)
        self._average = WeightAverage(self.actor)
        self.gradient_steps = 0
        self._steps_before = 0  # Those that the weights had had at step 0.

    @property
    def learning_rate(self) -> float:
        """It falls with the gradient steps, which calms a good policy and needs no `max_steps`."""
        share = 1 / math.sqrt(1 + self.gradient_steps / _STEPS_TO_SLOW_DOWN)
        return super().learning_rate * max(share, _LEAST_RATE_SHARE)

    @property
    def exploring(self) -> float:
        """A teacher shows the way, which a search for what is new would only lead away from."""
        return 0.0 if self.demonstrations.teacher_weight else self.hyperparameters.exploration * self.exploration.weight

    @property
    def repeat_chance(self) -> float:
        return REPEAT_CHANCE * self.exploring

    def make_critic(self, signals: list[str]) -> TwinCritic:
        return TwinCritic(self.actor, self.hyperparameters.critic_hidden_units)

    def make_optimizers(self) -> dict[str, FlatAdam]:
        encoders = self.actor.body.encoder_parameters()
        own = [parameter for parameter in self.actor.parameters() if parameter not in set(encoders)]
        return {"actor": FlatAdam(own), "critic": FlatAdam([*self.critic.q.parameters(), *encoders])}

    def target_networks(self) -> list[tuple[nn.Module, nn.Module]]:
        return [(self.critic.target, self.critic.q)]

    def columns_to_store(self, trajectory: Trajectory, signal_rewards: np.ndarray) -> dict[str, np.ndarray]:
        sensors = self.policy.standardise(trajectory.frames)
        columns = self._columns(trajectory, sensors)
        self.exploration.add(trajectory, rewards := columns[AgentBuffer.REWARDS], self.returns.scale)
        columns[NOVELTY] = self._novelty.of(trajectory, sensors) if self.exploring else np.zeros_like(rewards)
        if self.signals.models:
            further = np.delete(signal_rewards, self.signals.main_column, axis=1).sum(axis=1)
            columns[FURTHER_REWARDS] = further / (self.settings.reward_signals["extrinsic"].strength or 1)
        return columns

    def _demonstrated_columns(self, trajectory: Trajectory) -> dict[str, np.ndarray]:
        return self._columns(trajectory, self.policy.standardise(trajectory.frames))

    def _columns(self, trajectory: Trajectory, sensors: list[np.ndarray]) -> dict[str, np.ndarray]:
        columns, done = self.decision_columns(trajectory), trajectory.done_reached
        ends = done or trajectory.max_step_reached
        self.returns.add(trajectory.agent_id, columns[AgentBuffer.REWARDS], trajectory.starts_episode, ends, done)
        return columns | self.recall.columns(trajectory, sensors)

    def take_steps(self, count: int, learning_rate: float) -> tuple[list[Terms], Stats]:
        self.actor.body.start_blank_encoders(lambda: self.minibatches(1)[0].obs)
        self.recall.review(self.buffer, self._errors)
        history, critic, actor = [], self.optimizers["critic"], self.optimizers["actor"]
        for start in range(0, count, _MINIBATCHES_AT_ONCE):
            lowest, highest = self._log_alpha_range()
            batches = self.minibatches(min(count - start, _MINIBATCHES_AT_ONCE))
            for batch in batches:
                perception = self.actor.body.perceive(batch.obs)._replace(recalled=batch.recalled)
                outputs = self.critic.q(perception.parts, batch.continuous, batch.recalled)
                q = losses.q_of(outputs, batch.choices)
                critic.step(critic.gradient(losses.critic_loss(q, batch.targets)), learning_rate)
                self.gradient_steps += 1
                if self.gradient_steps % _POLICY_DELAY == 0:
                    loss, excess_entropies = self.actor_loss(batch, detached(perception), outputs.detach())
                    actor.step(actor.gradient(loss), learning_rate)
                    self.critic.log_alpha.sub_(excess_entropies.clamp(-1, 1), alpha=_ALPHA_RATE).clamp_(lowest, highest)
                    self.update_targets()
            self._average.add(len(batches))
            first, second = (q.detach() - batch.targets).square().mean(1)
            history.append({"Losses/Q1 Loss": first, "Losses/Q2 Loss": second})
        return history, {}

    def note_later_lesson(self) -> None:
        """Lessons lead to far rewards, as a teacher does."""
        self.returns.is_beginner = False

    def finish_learning(self) -> None:
        """Each update brings small faults, which the next ones mend. A model that no longer learns would keep them."""
        if self._average.apply():
            self.count_updates()

    def minibatches(self, count: int) -> list[Minibatch]:
        settings = self.hyperparameters
        # An early end is often the late result of a mistake, which longer returns trace back sooner.
        n_step = settings.n_step if self.returns.ends_early else settings.n_step_without_ends
        if self.exploring > _MUCH_EXPLORING:  # Random actions spoil long returns.
            n_step = min(n_step, _EXPLORING_N_STEP)
        demonstrated = self.demonstrations.rows_in_a_batch
        windows = self.buffer.windows(count * (settings.batch_size - demonstrated), n_step, settings.recency)
        batches = self._minibatch(self.buffer, windows, self.exploring).chunks(count)
        if not demonstrated:
            return batches
        store = self.demonstrations.store
        others = self._minibatch(store, store.windows(count * demonstrated, n_step)).chunks(count)
        return [first.joined(second) for first, second in zip(others, batches, strict=True)]

    @torch.no_grad()
    def _errors(self, rows: np.ndarray) -> tuple[list[Tensor], Tensor]:
        """(the critics' inputs, their errors over one step) in these rows of the store."""
        batch = self._minibatch(self.buffer, self.buffer.windows_from(rows, 1))
        parts = self.actor.body.perceive(batch.obs).parts
        q = losses.q_of(self.critic.q(parts, batch.continuous), batch.choices).mean(0)
        return [part for part in (*parts, batch.continuous, batch.choices) if part is not None], batch.targets - q

    @torch.no_grad()
    def _minibatch(self, store: ExperienceStore, windows: Windows, exploring: float = 0) -> Minibatch:
        columns, steps = store.ring.columns, windows.rows[:, :-1]
        rewards = self.returns.scaled(columns[AgentBuffer.REWARDS][steps])
        if exploring and NOVELTY in columns:
            ends, novelty = columns[AgentBuffer.DONES][steps], columns[NOVELTY][steps]
            rewards = exploring_rewards(rewards, ends, novelty, exploring, self.returns.gamma)
        if FURTHER_REWARDS in columns:  # Less their mean, they give no reason to put off the end of an episode.
            further = columns[FURTHER_REWARDS][steps]
            rewards += self.returns.scaled(further - further[:, 0].mean())
        if EXCESS_CHANGES in columns:
            rewards -= self.returns.scaled(self.change_cost.per_change * columns[EXCESS_CHANGES][steps])
        discounted = windows.discounted(rewards, columns[AgentBuffer.DONES], self.returns.gamma)
        sums, discounts = (to_tensor(each, self.device) for each in discounted)
        next_obs, next_recalled, next_forbidden = self._states(store, windows.rows[:, -1])
        perception = self.actor.body.perceive(next_obs)._replace(recalled=next_recalled)
        policy, _ = self._policy(perception, next_forbidden)
        outputs = self.critic.target(perception.parts, policy.continuous, next_recalled)
        targets = losses.td_target(sums, discounts, outputs, policy, exploring)
        actions = self._actions(columns[AgentBuffer.ACTIONS_PRE][steps[:, 0]])
        savings, next_savings = (self._savings(store, windows.rows[:, place]) for place in (0, -1))
        if savings is not None and next_savings is not None:
            assert policy.probabilities is not None and actions[1] is not None
            later = (next_savings * policy.probabilities).sum(1) * discounts
            targets += later - (savings * actions[1]).sum(1)
        return Minibatch(*self._states(store, steps[:, 0]), *actions, targets, savings)

    def _savings(self, store: ExperienceStore, rows: np.ndarray) -> Tensor | None:
        """This part of Q is known, also for choices that are never made, so the critics learn only the rest."""
        spec = self.actor.spec
        if not (self.change_cost.weight and spec.branches):
            return None
        own_actions = store.ring.columns[AgentBuffer.obs_key(len(spec.sensors) - 1)]
        last_choices = own_actions[rows, spec.continuous : spec.continuous + sum(spec.branches)]
        return to_tensor(self.returns.scaled(self.change_cost.per_change * last_choices), self.device)

    def actor_loss(self, batch: Minibatch, perception: Perception, outputs: Tensor) -> tuple[Tensor, Tensor]:
        """(the loss, how far the policy's two entropies are above their targets).

        `outputs` are the critics' for the continuous actions that were taken, and so serve if there are none.
        """
        spec, settings = self.actor.spec, self.hyperparameters
        alpha, discrete_alpha = self.critic.log_alpha.exp()
        policy, log_std = self._policy(perception, batch.forbidden)
        terms, excess = [], torch.zeros_like(self.critic.log_alpha)
        advice = self.demonstrations.advice(batch, perception.parts)
        if (actions := policy.continuous) is not None:
            copies = actions.detach().expand(_CRITICS, -1, -1).requires_grad_()  # Each critic's slope is needed.
            outputs = self.critic.q(perception.parts, copies, batch.recalled)
            (slopes,) = torch.autograd.grad(losses.q_of(outputs, policy.probabilities).sum(), copies)
            terms += [
                losses.continuous_loss(actions, slopes, self.gradient_steps),
                -alpha * policy.entropies[:, 0].mean(),
            ]
            if advice:
                terms.append(advice.weight * losses.following_loss(actions, advice.continuous))
            # A Gaussian of the deviation that a sample has after the tanh would have this entropy, less a constant.
            log_deviation = log_std.detach() + (1 + 1e-6 - actions.detach().square()).log()
            excess[0] = 2 * (log_deviation.mean() - math.log(settings.target_deviation))
        if spec.branches:
            advantages = outputs.detach()[:, :, 1:].mean(0) + (0 if batch.savings is None else batch.savings)
            if advice:
                advantages = advantages + advice.weight * advice.log_probs
            terms.append(
                losses.discrete_loss(policy, advantages, discrete_alpha, spec, batch.forbidden, self.exploring)
            )
            share = policy.entropies.detach()[:, 1:].sum(1).mean() / (sum(map(math.log, spec.branches)) or 1)
            # Without this, the first safe choice wins before any better one is found, such as standing still.
            early = _EARLY_ENTROPY_SHARE * self._fading(_EARLY_DISCRETE_STEPS)
            excess[1] = 5 * (share - settings.target_entropy_share - early)
        return sum(terms[1:], terms[0]), excess

    @torch.no_grad()
    def estimate_values(self, trajectory: Trajectory) -> np.ndarray:
        """Q of the actions that were taken."""
        sensors = self.policy.standardise([sensor[:-1] for sensor in trajectory.frames])
        perception = self.actor.body.perceive([to_tensor(sensor, self.device) for sensor in sensors])
        continuous, choices = self._actions(trajectory.columns[AgentBuffer.ACTIONS_PRE])
        q = losses.q_of(self.critic.q(perception.parts, continuous, self.recall.along(sensors)), choices)
        return q.mean(0).cpu().numpy() * self.returns.scale

    def statistics(self) -> Stats:
        continuous, discrete = self.critic.log_alpha.exp().tolist()
        stats = self.returns.statistics()
        if self.hyperparameters.exploration:
            stats["Policy/Exploration"] = self.exploring
        if self.actor.spec.continuous:
            stats["Policy/Continuous Entropy Coeff"] = continuous
        if self.actor.spec.branches:
            stats["Policy/Discrete Entropy Coeff"] = discrete
        return stats

    def state_dict(self) -> dict[str, Any]:
        parts = {"returns": self.returns.state_dict(), "exploration": self.exploration.state_dict()}
        return (
            super().state_dict() | parts | {"gradient_steps": self.gradient_steps, "steps_before": self._steps_before}
        )

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        super().load_state_dict(state)
        self._average = WeightAverage(self.actor)
        self.returns.load_state_dict(state.get("returns", {}))
        self.exploration.load_state_dict(state.get("exploration", {}))
        self.gradient_steps, self._steps_before = state.get("gradient_steps", 0), state.get("steps_before", 0)

    def _states(self, store: ExperienceStore, rows: np.ndarray) -> tuple[list[Tensor], Tensor | None, Tensor | None]:
        """(the observations, what is recalled, the action masks) in these rows of the store."""
        masks = store.ring.columns.get(AgentBuffer.ACTION_MASK)
        forbidden = None if masks is None else to_tensor(masks[rows], self.device)
        return self.network_inputs(store.observations(rows)), self.recall.of(store, rows), forbidden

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
        played = (self._steps_before + self.step - self.hyperparameters.buffer_init_steps) / _STEPS_AS_A_GRADIENT_STEP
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
