"""Demonstrations as experience that fast_sac replays beside its own, and clones at first."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from trainers.algorithms.base import Learner
from trainers.algorithms.bc.dataset import demonstrated_trajectories
from trainers.buffers import ReplayBuffer
from trainers.buffers.store import ExperienceStore, Source
from trainers.trajectory import Trajectory

_SHARE_OF_A_BATCH, _SHARE_STEPS = 0.25, 60_000  # It halves in so many steps.
_CLONING_WEIGHT, _CLONING_STEPS = 0.02, 30_000  # In units of scaled returns. It halves in so many steps.


class ReplayedDemonstrations:
    """Those of `behavioral_cloning`, or else of `gail`. They have a store of their own, so that none is overwritten."""

    def __init__(self, trainer: Learner, columns_of: Callable[[Trajectory], dict[str, np.ndarray]]) -> None:
        self._trainer, self._columns_of, settings = trainer, columns_of, trainer.settings
        self._cloning = settings.behavioral_cloning
        path = getattr(self._cloning or settings.reward_signals.get("gail"), "demo_path", None)
        self.trajectories = demonstrated_trajectories(trainer.policy, path) if path else []
        self._store: ExperienceStore | None = None

    @property
    def rows_in_a_batch(self) -> int:
        """They fade, as they hold the teacher's mistakes, and perhaps a reward that the game has since changed."""
        if not self.trajectories:
            return 0
        step = self._cloning.steps_done(self._trainer.step) if self._cloning else self._trainer.step
        return int(_SHARE_OF_A_BATCH * self._trainer.hyperparameters.batch_size * 0.5 ** (step / _SHARE_STEPS))

    @property
    def cloning_weight(self) -> float:
        """It fades, so that the agent can pass its teacher."""
        if (settings := self._cloning) is None:
            return 0.0
        step = settings.steps_done(self._trainer.step)
        left = max(1 - step / settings.steps, 0) if settings.steps else 0.5 ** (step / _CLONING_STEPS)
        return _CLONING_WEIGHT * settings.strength * left

    @property
    def store(self) -> ExperienceStore:
        """It is filled at its first use, when the normalizer has seen the game."""
        if self._store is None:
            ring = ReplayBuffer(sum(len(trajectory) + 1 for trajectory in self.trajectories))
            ring.rng, self._store = self._trainer.rng, ExperienceStore(ring)
            for trajectory in self.trajectories:
                self._store.add(trajectory.to_agentbuffer(), self._columns_of(trajectory), Source.DEMONSTRATION)
        return self._store
