"""Proximal policy optimisation, with the numerics that mlagents-learn's settings are tuned for."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch
from torch import Tensor

from trainers.algorithms.adam import FlatAdam
from trainers.algorithms.maths import clipped_policy_loss, gae, masked_mean, value_loss
from trainers.algorithms.trainer import Trainer
from trainers.algorithms.values import encode_in_chunks, run_memory
from trainers.buffers import AgentBuffer, FifoReplayBuffer
from trainers.errors import PlayCoachError, SettingsError
from trainers.policy.distributions import evaluate_actions
from trainers.policy.networks import Critic, get_weights, seeded, set_weights, to_tensor
from trainers.policy.policy import Brain
from trainers.settings import TrainerSettings
from trainers.settings.hyperparameters import PPOHyperparameters
from trainers.trajectory import Trajectory

_FINAL_BETA, _FINAL_EPSILON = 1e-5, 0.1
_ADVANTAGES, _RETURNS, _CRITIC_MEMORY = "advantages", "returns", "critic_memory"


class PPOTrainer(Trainer):
    def __init__(
        self,
        brain: Brain,
        config: TrainerSettings | Mapping[str, Any] | None = None,
        seed: int | Sequence[int] = 0,
        device: str | torch.device = "cpu",
    ) -> None:
        super().__init__(brain, config, seed, device)
        if not isinstance(self.settings.hyperparameters, PPOHyperparameters):
            raise SettingsError(f"PPOTrainer needs trainer_type ppo, not {self.settings.trainer_type}.")
        self.hyperparameters = self.settings.hyperparameters
        self._sequence_length = self.settings.network_settings.sequence_length
        shared_size = self.actor.body.size if self.hyperparameters.shared_critic else None
        with seeded(self.rng):
            self.critic = Critic(self.actor.spec, list(self.settings.reward_signals), shared_size).to(self.device)
        # Apart, actor and critic have independent gradients, and Adam treats each weight alone. So the
        # result is the same if the critic learns afterwards, while the games are already playing again.
        apart = {"actor": [self.actor], "critic": [self.critic]}
        parts: dict[str, Any] = {"shared": [self.actor, self.critic]} if shared_size else apart
        self.optimizers = {
            part: FlatAdam(p for module in modules for p in module.parameters()) for part, modules in parts.items()
        }
        self.buffer = FifoReplayBuffer()
        self._rows = 0
        self._critic_memories: dict[str, Tensor] = {}  # By agent, where its last trajectory was cut.

    def process_trajectory(self, trajectory: Trajectory) -> None:
        self.buffer.add(trajectory.to_agentbuffer())
        self.step += len(trajectory)
        self._rows += -(-len(trajectory) // self._sequence_length) * self._sequence_length

    def rows_until_update(self) -> int:
        return max(self.hyperparameters.buffer_size + 1 - self._rows, 0)

    def update(self, *buffers: AgentBuffer) -> dict[str, float]:
        """Learn from everything that is waiting, and from `buffers`, each of one trajectory."""
        for buffer in buffers:
            self.buffer.add(buffer)
        return self.start_update()()

    def start_update(self) -> Callable[[], dict[str, float]]:
        pieces, self._rows = list(iter(self._next_piece, None)), 0
        if not pieces:
            return dict
        batch, stats = self._prepare(pieces)
        first, *later = self.optimizers
        stats |= self._learn(first, batch)
        self.policy.version += 1
        return lambda: stats | {tag: value for part in later for tag, value in self._learn(part, batch).items()}

    def compute_gradients(self, buffers: Sequence[AgentBuffer]) -> tuple[np.ndarray, dict[str, float]]:
        """One flat gradient for actor and critic, over all rows of these trajectories."""
        batch = self._prepare(buffers)[0]
        losses = {part: self._loss(part, *self._epsilon_and_beta(), batch)[0] for part in self.optimizers}
        gradient = torch.cat([self.optimizers[part].gradient(loss) for part, loss in losses.items()])
        return gradient.cpu().numpy(), {"loss": sum(loss.item() for loss in losses.values())}

    def apply_gradients(self, gradients: np.ndarray) -> None:
        sizes = [len(optimizer.vector) for optimizer in self.optimizers.values()]
        parts = to_tensor(np.asarray(gradients, np.float32), self.device).split(sizes)
        for optimizer, gradient in zip(self.optimizers.values(), parts, strict=True):
            optimizer.step(gradient, self.learning_rate)
        self.policy.version += 1

    def state_dict(self) -> dict[str, Any]:
        optimizers = {part: optimizer.state_dict() for part, optimizer in self.optimizers.items()}
        return super().state_dict() | {"critic": get_weights(self.critic), "optimizers": optimizers}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """A state from another type of trainer, or with another critic, gives the policy only."""
        super().load_state_dict(state)
        if state.get("critic", {}).keys() == self.critic.state_dict().keys():
            set_weights(self.critic, state["critic"])
            for part, optimizer in self.optimizers.items():
                optimizer.load_state_dict(state["optimizers"][part])
        else:
            logging.getLogger(__name__).warning("The checkpoint has no critic of this kind, so it starts afresh.")

    def _learn(self, part: str, batch: AgentBuffer) -> dict[str, float]:
        given, optimizer, rate = self.hyperparameters, self.optimizers[part], self.learning_rate
        epsilon, beta = self._epsilon_and_beta()
        loss_of, losses = partial(self._loss, part, epsilon, beta), []
        with optimizer.undone_if_not_finite(self.step):
            for _ in range(given.num_epoch):
                for minibatch in batch.minibatches(given.batch_size, self._sequence_length, self.rng):
                    loss, terms = loss_of(minibatch)
                    optimizer.step(optimizer.gradient(loss), rate)
                    losses.append(terms)
        means = {tag: torch.stack([terms[tag] for terms in losses]).abs().mean().item() for tag in losses[0]}
        return means | {"Policy/Learning Rate": rate, "Policy/Epsilon": epsilon, "Policy/Beta": beta}

    def _next_piece(self) -> AgentBuffer | None:
        piece = self.buffer.sample()
        return piece if len(piece) else None

    def _epsilon_and_beta(self) -> tuple[float, float]:
        given = self.hyperparameters
        return (
            self.scheduled(given.epsilon_schedule, given.epsilon, _FINAL_EPSILON),
            self.scheduled(given.beta_schedule, given.beta, _FINAL_BETA),
        )

    def _prepare(self, pieces: Sequence[AgentBuffer]) -> tuple[AgentBuffer, dict[str, float]]:
        """Trajectories to one buffer of network inputs, advantages and returns, in whole sequences."""
        spec, first = self.actor.spec, pieces[0]
        lengths = np.array([len(piece) for piece in pieces])
        # Each trajectory's rows are followed by its final observation, which only the critic sees.
        finals = (lengths + 1).cumsum() - 1
        acted = np.delete(np.arange(finals[-1] + 1), finals)
        frames = self.policy.standardise(
            [
                np.concatenate([part for piece in pieces for part in (piece[now], piece[following][-1:])])
                for now, following in [(first.obs_key(i), first.next_obs_key(i)) for i in range(len(spec.sensors))]
            ]
        )
        sampled = AgentBuffer.ACTIONS_PRE if AgentBuffer.ACTIONS_PRE in first else AgentBuffer.ACTIONS
        kept = [AgentBuffer.REWARDS, AgentBuffer.DONES, sampled, AgentBuffer.ACTION_PROBS]
        if missing := [name for name in kept if name not in first]:
            raise PlayCoachError(f"PPO needs the column {missing[0]!r}, which this experience does not have.")
        kept += [name for name in (AgentBuffer.GROUP_REWARDS, AgentBuffer.ACTION_MASK) if name in first]
        batch = AgentBuffer.concat_samples(pieces, kept)
        batch[AgentBuffer.ACTIONS_PRE] = batch.pop(sampled)
        values, critic_memory = self._values(pieces, frames, finals)
        terminated = batch.pop(AgentBuffer.DONES)[lengths.cumsum() - 1]
        paid = batch.pop(AgentBuffer.REWARDS) + batch.pop(AgentBuffer.GROUP_REWARDS, 0)
        advantages, stats = np.empty((len(batch), values.shape[1]), np.float32), {}
        for column, (name, signal) in enumerate(self.settings.reward_signals.items()):
            value, last_value = values[acted, column], np.where(terminated, 0, values[finals, column])
            advantages[:, column] = gae(
                signal.strength * paid, value, last_value, lengths, signal.gamma, self.hyperparameters.lambd
            )
            by_trajectory = np.add.reduceat(value, lengths.cumsum() - lengths) / lengths
            stats[f"Policy/{name.capitalize()} Value Estimate"] = float(by_trajectory.mean())
        advantage = advantages.mean(axis=1, keepdims=True)
        batch[_ADVANTAGES] = (advantage - advantage.mean()) / (advantage.std() + 1e-10)
        batch[_RETURNS] = advantages + values[acted]
        for index, sensor in enumerate(frames):
            batch[batch.obs_key(index)] = sensor[acted]
        if critic_memory is None:
            return batch, stats
        batch[AgentBuffer.MEMORY] = np.concatenate([self._actor_memory(piece) for piece in pieces])
        batch[_CRITIC_MEMORY] = critic_memory[acted]
        return batch.padded_sequences(self._sequence_length, lengths.tolist()), stats

    def _actor_memory(self, piece: AgentBuffer) -> np.ndarray:
        """Experience that was gathered without this LSTM starts its sequences from zeros."""
        shape, recorded = (len(piece), self.actor.spec.memory_size), piece.get(AgentBuffer.MEMORY)
        return recorded if recorded is not None and recorded.shape == shape else np.zeros(shape, np.float32)

    @torch.no_grad()
    def _values(
        self, pieces: Sequence[AgentBuffer], frames: list[np.ndarray], finals: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray | None]:
        """(values [rows, signals], the critic's memory before each row)."""
        body = self.critic.body or self.actor.body
        encoded = encode_in_chunks(body, frames, self.device)
        if body.memory is None:
            return self.critic(encoded).cpu().numpy(), None
        previous, start = (np.arange(len(encoded)) - 1, encoded.new_zeros((len(encoded), self.actor.spec.memory_size)))
        last_final: dict[str | None, int] = {}
        for piece, final in zip(pieces, finals.tolist(), strict=True):
            row, recorded = final - len(piece), self._actor_memory(piece)[0]
            earlier, carried = (
                last_final.pop(piece.agent_id, None),
                self._critic_memories.pop(piece.agent_id or "", None),
            )
            previous[row] = -1
            if self.critic.body is None:
                start[row] = to_tensor(recorded, self.device)
            elif recorded.any():  # The actor's memory is all zeros exactly at an episode's start.
                if earlier is not None:
                    previous[row] = earlier - 1
                elif carried is not None:
                    start[row] = carried
            if piece.agent_id and not (piece[AgentBuffer.DONES][-1] or piece[AgentBuffer.MAX_STEP][-1]):
                last_final[piece.agent_id] = final
        features, memory = run_memory(body.memory, encoded, previous, start)
        self._critic_memories |= {str(agent): memory[final].clone() for agent, final in last_final.items()}
        return self.critic(features).cpu().numpy(), memory.cpu().numpy()

    def _loss(self, part: str, epsilon: float, beta: float, batch: AgentBuffer) -> tuple[Tensor, dict[str, Tensor]]:
        """(the loss of the "actor", the "critic" or both when "shared", its terms by TensorBoard tag)."""

        def column(name: str) -> Any:
            return to_tensor(batch[name], self.device) if name in batch else None

        body, real = self.critic.body if part == "critic" else self.actor.body, column(AgentBuffer.MASKS)
        assert body is not None
        memory = None
        if real is not None:
            memory = column(_CRITIC_MEMORY if part == "critic" else AgentBuffer.MEMORY)[:: self._sequence_length]
        features, _ = body([to_tensor(sensor, self.device) for sensor in batch.obs], memory)
        losses, terms = [], {}
        if part != "critic":
            heads, actions = self.actor.heads(features), column(AgentBuffer.ACTIONS_PRE)
            log_probs, entropy = evaluate_actions(heads, self.actor.spec, actions, column(AgentBuffer.ACTION_MASK))
            term = clipped_policy_loss(log_probs, column(AgentBuffer.ACTION_PROBS), column(_ADVANTAGES), epsilon, real)
            losses.append(term.sub(masked_mean(entropy, real), alpha=beta))
            terms["Losses/Policy Loss"] = term.detach()
        if part != "actor":
            term = value_loss(self.critic(features), column(_RETURNS), real)
            losses.append(0.5 * term)
            terms["Losses/Value Loss"] = term.detach()
        return sum(losses[1:], losses[0]), terms
