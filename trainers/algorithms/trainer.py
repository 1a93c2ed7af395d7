"""What the training loop expects of a trainer."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import torch

from trainers.algorithms.maths import FINAL_LEARNING_RATE, scheduled
from trainers.policy.checkpoint import load_policy_state, policy_state
from trainers.policy.networks import Actor
from trainers.policy.policy import Brain, Policy
from trainers.settings import TrainerSettings
from trainers.trajectory import Trajectory


class Learner:
    """A policy that is being trained. `config` is what stands under the behavior's name in a YAML file.

    `step` counts the agent steps that it has been given. `actor` is the policy's torch network.
    """

    def __init__(
        self,
        brain: Brain,
        config: TrainerSettings | Mapping[str, Any] | None = None,
        seed: int | Sequence[int] = 0,
        device: str | torch.device = "cpu",
    ) -> None:
        self.settings, self.device = TrainerSettings.of(config), torch.device(device)
        self.policy = Policy(brain, self.settings, seed)
        assert isinstance(self.policy.network, Actor)
        self.actor = self.policy.network.to(self.device)
        self.rng = np.random.default_rng(self.policy.rng.integers(2**63))
        self.step = 0

    @property
    def learning_rate(self) -> float:
        given = self.settings.hyperparameters
        return self.scheduled(given.learning_rate_schedule, given.learning_rate, FINAL_LEARNING_RATE)

    def scheduled(self, schedule: str | None, start: float, end: float) -> float:
        return scheduled(schedule, start, end, self.step, self.settings.max_steps)

    def state_dict(self) -> dict[str, Any]:
        return {"step": self.step, "policy": policy_state(self.policy), "rng": self.rng.bit_generator.state}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        load_policy_state(self.policy, state["policy"])
        self.step, self.rng.bit_generator.state = state["step"], state["rng"]


class Trainer(Learner, ABC):
    """Learns one behavior from its trajectories."""

    @abstractmethod
    def process_trajectory(self, trajectory: Trajectory) -> None:
        """Keep what the next update needs, and add its length to `step`."""

    @abstractmethod
    def rows_until_update(self) -> int:
        """How much more experience the next update needs; 0 when it is due."""

    @abstractmethod
    def update(self) -> dict[str, float]:
        """Learn, and give statistics by TensorBoard tag."""

    def start_update(self) -> Callable[[], dict[str, float]]:
        """Do the part of `update` that changes the policy, and give the rest, to be called while the games play."""
        stats = self.update()
        return lambda: stats
