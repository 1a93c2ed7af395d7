"""The base of algorithms that learn from an experience store."""

from __future__ import annotations

import logging
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path
from typing import Any, ClassVar, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

from trainers.algorithms.base import Stats, Terms, Trainer, merged
from trainers.algorithms.change_cost import EXCESS_CHANGES
from trainers.algorithms.losses.common import mean_of_each
from trainers.algorithms.optimizer import paired_weights, undone_if_not_finite
from trainers.algorithms.parts import build_parts, load_parts, parts_state
from trainers.algorithms.signals.combined import game_rewards
from trainers.algorithms.values import recorded_memory
from trainers.buffers import AgentBuffer, PrioritizedReplayBuffer, ReplayBuffer
from trainers.buffers.store import BYTES_OF_BOOKKEEPING, ExperienceStore
from trainers.buffers.store_file import FILE_NAME, UNREADABLE, stored_rows, write_store
from trainers.errors import SettingsError
from trainers.networks.weights import to_tensor
from trainers.pacing import ReplayPace
from trainers.settings.hyperparameters import OffPolicyHyperparameters
from trainers.system.files import remove
from trainers.system.memory import reserve_memory
from trainers.trajectory import Trajectory, TrajectoryBatch

logger = logging.getLogger(__name__)

_LEAST_REFILL, _BATCHES_TO_REFILL = 5000, 20


class Transitions(NamedTuple):
    """A sample of the store as tensors. With an LSTM, its rows are whole sequences, end to end."""

    obs: list[Tensor]  # One for each sensor, normalised.
    next_obs: list[Tensor]
    actions: Tensor  # [N, continuous + branches]: the samples before any tanh, then the choices.
    rewards: Tensor  # [N, signals]
    discounts: Tensor  # [N, signals]: gamma, or 0 where nothing follows.
    weights: Tensor  # [N, 1], which correct for prioritized replay.
    forbidden: Tensor | None  # [N, sum of branches]
    memory: Tensor | None  # The actor's, before each sequence.
    loss_mask: Tensor | None  # [N]: False on the padding of sequences.


class OffPolicyTrainer(Trainer):
    """A trainer that takes a gradient step on replayed experience for every `steps_per_update` agent steps."""

    HYPERPARAMETERS: ClassVar[type[OffPolicyHyperparameters]] = OffPolicyHyperparameters
    FEWEST_UPDATES = 10

    def _build(self) -> None:
        build_parts(self)
        self.policy.often_updated = True
        self.earlier_steps = 0  # Those of another run, for which the store needs room too.
        self.buffer = self.make_buffer()
        self.pace = ReplayPace(self.hyperparameters, self.settings.threaded)
        self._targets = [paired_weights(target, source) for target, source in self.target_networks()]
        self._gammas = torch.tensor(self.signals.gammas, device=self.device)
        self._end_with_episode = to_tensor(self.signals.end_with_episode, self.device)
        self._refill = 0  # The steps to gather before learning goes on, after a checkpoint without its store.
        self._saved_pace: Mapping[str, float] = {}

    def compute_losses(self, batch: AgentBuffer) -> tuple[dict[str, Tensor], Terms, Tensor]:
        """(a loss by optimizer, terms by TensorBoard tag, temporal-difference errors [N, any] for the priorities)."""
        raise NotImplementedError(f"{type(self).__name__} must write compute_losses.")

    def make_buffer(self) -> ExperienceStore:
        settings = self.hyperparameters
        steps = self.settings.max_steps + self.earlier_steps
        # A step takes two rows at most: its own, and that of the observation that its episode ends on.
        capacity = max(min(settings.buffer_size, 2 * steps), self.sequence_length + 1)
        reserve_memory(self, capacity, 8)  # The priorities are allocated before a row's size is known.
        ring = ReplayBuffer(capacity)
        if settings.prioritized_replay:
            ring = PrioritizedReplayBuffer(capacity, settings.priority_alpha, beta=settings.priority_beta)
        ring.rng = self.rng  # Checkpoints hold this one.
        return ExperienceStore(ring, self.sequence_length, keeps_terminal_obs=bool(self.signals.models))

    def target_networks(self) -> list[tuple[nn.Module, nn.Module]]:
        """Pairs of (target, source). After each gradient step, a target moves `tau` of the way to its source."""
        return []

    def statistics(self) -> Stats:
        """What to report after an update, beside the terms of the losses."""
        return {}

    def transitions(self, batch: AgentBuffer) -> Transitions:
        def column(name: str) -> Any:
            return to_tensor(batch[name], self.device) if name in batch else None

        if EXCESS_CHANGES in batch:
            costs = self.change_cost.per_change * batch[EXCESS_CHANGES]
            batch = AgentBuffer({**batch, AgentBuffer.REWARDS: batch[AgentBuffer.REWARDS] - costs})
        has_future = ~(column(AgentBuffer.DONES)[:, None] & self._end_with_episode)
        return Transitions(
            obs=self.network_inputs(batch.obs),
            next_obs=self.network_inputs(batch.next_obs),
            actions=column(AgentBuffer.ACTIONS_PRE),
            rewards=to_tensor(self.signals.of(batch), self.device),
            discounts=self._gammas * has_future,
            weights=column(AgentBuffer.WEIGHTS)[:, None],
            forbidden=column(AgentBuffer.ACTION_MASK),
            memory=column(AgentBuffer.MEMORY)[:: self.sequence_length] if self.actor.spec.memory_size else None,
            loss_mask=column(AgentBuffer.MASKS),
        )

    def process_trajectory(self, trajectory: Trajectory) -> None:
        batch = TrajectoryBatch.of([trajectory])
        columns = self.columns_to_store(trajectory, self.signals.of_new_experience(batch))
        if self.change_cost.weight:  # Old steps are charged at today's cost.
            columns[EXCESS_CHANGES] = self.change_cost.excess_changes(batch)
        self._size_buffer([*trajectory.frames, *columns.values()])
        self.buffer.add(trajectory.to_agentbuffer(), columns)
        self.step += len(trajectory)

    def columns_to_store(self, trajectory: Trajectory, signal_rewards: np.ndarray) -> dict[str, np.ndarray]:
        """What the store keeps of a trajectory beside its observations. `signal_rewards` is [steps, signals]."""
        return self.decision_columns(trajectory)

    def decision_columns(self, one: Trajectory) -> dict[str, np.ndarray]:
        spec, trajectory = self.actor.spec, TrajectoryBatch.of([one])
        kept = [AgentBuffer.ACTIONS_PRE, AgentBuffer.DONES, AgentBuffer.ACTIONS]
        columns = {name: trajectory.column(name) for name in kept} | {AgentBuffer.REWARDS: game_rewards(trajectory)}
        if spec.branches:
            open_to_all = np.zeros((len(trajectory), sum(spec.branches)), bool)
            columns[AgentBuffer.ACTION_MASK] = trajectory.columns.get(AgentBuffer.ACTION_MASK, open_to_all)
        if spec.memory_size:
            columns[AgentBuffer.MEMORY] = recorded_memory(trajectory, spec.memory_size)
        return columns

    def rows_until_update(self) -> int:
        lacking = 0 if self.buffer.is_full else self.hyperparameters.batch_size - len(self.buffer)
        return int(max(lacking, self.pace.policy.steps_until_due(self.step)))

    def rows_while_updating(self) -> int:
        return self.pace.rows_while_updating(self.step)

    def plan_steps(self) -> tuple[int, int]:
        """How many gradient steps this update takes (while the games wait, while they play)."""
        return self.pace.take(self.step)

    def final_update(self) -> Stats | None:
        if self.rows_until_update() or not self.pace.is_owed(self.step):
            return None
        return self._update_as_at(self.pace.policy.last_update_step)

    def update(self) -> Stats:
        return merged(self.update_in_stages())

    def update_in_stages(self) -> Iterator[Stats]:
        if self.rows_until_update():
            return
        rate = self.learning_rate
        history: list[Terms] = []
        tensors = [target for target, _ in self._targets]
        tensors += [tensor for optimizer in self.optimizers.values() for tensor in optimizer.tensors]
        for count in self.plan_steps():
            cloning: Stats = {}
            if count:
                with undone_if_not_finite(tensors, self.step):
                    terms, cloning = self.take_steps(count, rate)
                history += terms
                self.count_updates(count)
            yield cloning
        stats = {"Policy/Learning Rate": rate} | mean_of_each(history) | self.change_cost.statistics()
        yield stats | self.statistics() | self._train_signals()

    def take_steps(self, count: int, learning_rate: float) -> tuple[list[Terms], Stats]:
        """Gives the terms of each gradient step, and the statistics of cloning."""
        history, cloning = [], {}
        for _ in range(count):
            batch = self.buffer.sample(self.hyperparameters.batch_size)
            losses, terms, errors = self.compute_losses(batch)
            gradients = {part: self.optimizers[part].gradient(loss) for part, loss in losses.items()}
            for part, gradient in gradients.items():
                self.optimizers[part].step(gradient, learning_rate)
            self.update_targets()
            if self.hyperparameters.prioritized_replay:
                self.buffer.prioritize(batch, errors.detach().abs().mean(1).cpu().numpy())
            history.append({tag: term.detach() for tag, term in terms.items()})
            cloning = self.demonstrator.update()
        return history, cloning

    def update_targets(self) -> None:
        for target, source in self._targets:
            target.lerp_(source, self.hyperparameters.tau)

    def state_dict(self) -> dict[str, Any]:
        own = {"buffer": {"rows": max(len(self.buffer), self._refill)}, "paces": self.pace.state_dict()}
        return super().state_dict() | parts_state(self) | own

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Learning then waits until the store has filled again: a few rows would overwrite what was known."""
        super().load_state_dict(state)
        load_parts(self, state)
        settings, self._saved_pace = self.hyperparameters, state.get("paces", {})
        enough = max(_LEAST_REFILL, _BATCHES_TO_REFILL * settings.batch_size, settings.buffer_init_steps)
        self._refill = int(min(state.get("buffer", {}).get("rows", 0), enough, self.buffer.ring.capacity))
        self.pace.load_state_dict(dict.fromkeys(self.pace.state_dict(), self.step + self._refill))

    def save_beside(self, folder: Path) -> None:
        if self.hyperparameters.save_replay_buffer and len(self.buffer):
            write_store(self.buffer, folder / FILE_NAME)
        elif self.hyperparameters.save_replay_buffer and not self._refill:
            remove(folder / FILE_NAME)  # It is of a run that --force has replaced.

    def load_beside(self, folder: Path) -> None:
        if not self.hyperparameters.save_replay_buffer:
            return
        path, spec = folder / FILE_NAME, self.actor.spec
        try:
            for rows in stored_rows(path, self.sequence_length):
                shapes = [column.shape[1:] for column in (*rows.obs, rows[AgentBuffer.ACTIONS])]
                if shapes != [*spec.sensors, (spec.continuous + len(spec.branches),)]:
                    raise ValueError("it is of other sensors or actions")
                self._size_buffer(rows.values())
                self.buffer.append(rows)
        except SettingsError:
            raise
        except UNREADABLE as error:
            logger.warning("%s cannot be used (%s), so the buffer is filled again before learning.", path, error)
            self.buffer = self.make_buffer()
            return
        logger.info("Loaded %d steps of experience from %s.", len(self.buffer), path)
        self.pace.load_state_dict(self._saved_pace)

    def replace_experience(self, parts: Iterable[AgentBuffer], wait: int = 0) -> None:
        """Empty the store and fill it with rows in its own layout. Learning goes on after `wait` more steps."""
        self.buffer, self._refill = self.make_buffer(), 0
        self.pace.start_at(self.step + wait)
        for rows in parts:
            self._size_buffer(rows.values())
            self.buffer.append(rows)

    def _size_buffer(self, columns: Iterable[np.ndarray]) -> None:
        """Before the first rows are added, which show what a row takes."""
        if not (ring := self.buffer.ring).columns:
            row = sum(column[0].nbytes for column in columns) + BYTES_OF_BOOKKEEPING
            if megabytes := self.hyperparameters.buffer_megabytes:
                ring.capacity = max(min(ring.capacity, int(megabytes * 2**20 // row)), self.sequence_length + 1)
            reserve_memory(self, min(ring.capacity, self.settings.max_steps + self.earlier_steps), row)

    def _train_signals(self) -> Stats:
        if not self.signals.models:
            return {}
        count = self.pace.signals.take(min(self.step, self.pace.policy.next_step))
        batches = (self.buffer.sample(self.hyperparameters.batch_size) for _ in range(count))
        unpadded = (batch[batch[AgentBuffer.MASKS]] if AgentBuffer.MASKS in batch else batch for batch in batches)
        return self.signals.learn(unpadded) | self.signals.take_stats()
