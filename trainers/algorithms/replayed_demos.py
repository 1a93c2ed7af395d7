"""Demonstrations under fast_sac: experience that it replays beside its own, and a teacher that it follows at first."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np
import torch
from torch import Tensor

from trainers.algorithms.base import Learner
from trainers.algorithms.bc.dataset import demonstrated_trajectories
from trainers.algorithms.optimizer import FlatAdam
from trainers.buffers import ReplayBuffer
from trainers.buffers.store import ExperienceStore, Source, Windows
from trainers.networks.critics import QEnsemble
from trainers.networks.distributions import branch_log_probs
from trainers.networks.weights import seeded
from trainers.trajectory import Trajectory

if TYPE_CHECKING:
    from trainers.algorithms.fast_sac import Minibatch

_SHARE_OF_A_BATCH, _SHARE_STEPS = 0.25, 60_000  # It halves in so many steps.
_TEACHER_WEIGHT, _TEACHER_STEPS, _LEAST_WEIGHT = 0.1, 15_000, 0.001  # In units of scaled returns. It halves likewise.
_WIDTH, _FIRST_STEPS, _BATCH_SIZE, _FIRST_RATE, _LATER_RATE = 128, 300, 128, 0.002, 0.0003
_LEAST_LOG_PROB = -3  # So that a choice which the teacher never made can still prove its worth.


class Advice(NamedTuple):
    """What the teacher would do in some states, and how much that counts."""

    continuous: Tensor  # [N, continuous]
    log_probs: Tensor  # [N, sum of branches]
    weight: float


class Teacher:
    """A small clone of the demonstrations, on the actor's encodings.

    Cloned by the actor itself, a few episodes would be learned by heart, and count for nothing in the agent's own
    states. The clone has advice for those too, and its likeliest action leaves out a person's slips."""

    def __init__(self, trainer: Learner) -> None:
        self._spec, body = trainer.actor.spec, trainer.actor.body
        outputs, recalled = self._spec.continuous + sum(self._spec.branches), body.history and len(body.history.gain)
        with seeded(trainer.rng):
            self._network = QEnsemble(1, body.perceived_size, [_WIDTH] * 2, outputs, recalled or 0).to(trainer.device)
        self._optimizer = FlatAdam(self._network.parameters())

    def imitate(self, batch: Minibatch, parts: Sequence[Tensor], rows: int, rate: float) -> tuple[Tensor, Tensor]:
        """Learns from the first `rows`. Gives (continuous actions, log-probabilities of choices) for all."""
        outputs, size = self._network(parts, None, batch.recalled)[0], self._spec.continuous
        continuous, log_probs, loss = outputs[:, :size], outputs[:, size:], outputs.new_zeros(())
        if batch.continuous is not None:
            loss = loss + (continuous[:rows] - batch.continuous[:rows]).square().sum()
        if batch.choices is not None:  # With no mask, as a person at the keyboard can take a masked action.
            log_probs = torch.cat(branch_log_probs(log_probs, self._spec, None), 1)
            loss = loss - (log_probs[:rows] * batch.choices[:rows]).sum()
        if rows:
            self._optimizer.step(self._optimizer.gradient(loss / rows), rate)
        return continuous.detach().clamp(-1, 1), log_probs.detach().clamp(min=_LEAST_LOG_PROB)


class ReplayedDemonstrations:
    """Those of `behavioral_cloning`, or else of `gail`. They have a store of their own, so that none is overwritten."""

    def __init__(
        self,
        trainer: Learner,
        columns_of: Callable[[Trajectory], dict[str, np.ndarray]],
        minibatch_of: Callable[[ExperienceStore, Windows], Minibatch],
    ) -> None:
        self._trainer, self._columns_of, self._minibatch_of = trainer, columns_of, minibatch_of
        self._cloning = trainer.settings.behavioral_cloning
        path = getattr(self._cloning or trainer.settings.reward_signals.get("gail"), "demo_path", None)
        self.trajectories = demonstrated_trajectories(trainer.policy, path) if path else []
        self._store: ExperienceStore | None = None
        self._teacher: Teacher | None = None

    @property
    def rows_in_a_batch(self) -> int:
        """They fade, as they hold the teacher's mistakes, and perhaps a reward that the game has since changed."""
        share = _SHARE_OF_A_BATCH * 0.5 ** (self._steps / _SHARE_STEPS) if self.trajectories else 0
        return int(share * self._trainer.hyperparameters.batch_size)

    @property
    def teacher_weight(self) -> float:
        """It fades, so that the agent can pass its teacher."""
        if not (self._cloning and self.trajectories):
            return 0.0
        end = self._cloning.steps
        left = 1 - self._steps / end if end else 0.5 ** (self._steps / _TEACHER_STEPS)
        weight = _TEACHER_WEIGHT * self._cloning.strength * left
        return weight if weight >= _LEAST_WEIGHT else 0.0

    @property
    def store(self) -> ExperienceStore:
        """It is filled at its first use, when the normalizer has seen the game."""
        if self._store is None:
            ring = ReplayBuffer(sum(len(trajectory) + 1 for trajectory in self.trajectories))
            ring.rng, self._store = self._trainer.rng, ExperienceStore(ring)
            for trajectory in self.trajectories:
                self._store.add(trajectory.to_agentbuffer(), self._columns_of(trajectory), Source.DEMONSTRATION)
        return self._store

    def advice(self, batch: Minibatch, parts: Sequence[Tensor]) -> Advice | None:
        """For a minibatch that starts with `rows_in_a_batch`, and its encodings. None once the teacher has faded.

        The teacher learns on meanwhile, since the encoders and the normalizer change."""
        if not (weight := self.teacher_weight):
            return None
        self._teacher = self._teacher or self._new_teacher()
        return Advice(*self._teacher.imitate(batch, parts, self.rows_in_a_batch, _LATER_RATE), weight)

    @property
    def _steps(self) -> int:
        return self._cloning.steps_done(self._trainer.step) if self._cloning else self._trainer.step

    def _new_teacher(self) -> Teacher:
        teacher = Teacher(self._trainer)
        for _ in range(_FIRST_STEPS):
            batch = self._minibatch_of(self.store, self.store.windows(_BATCH_SIZE, 1))
            with torch.no_grad():
                parts = self._trainer.actor.body.perceive(batch.obs).parts
            teacher.imitate(batch, parts, _BATCH_SIZE, _FIRST_RATE)
        return teacher
