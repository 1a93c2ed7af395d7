"""Trainers: one for each behavior."""

from __future__ import annotations

from collections.abc import Sequence

import torch

from trainers.algorithms.bc import BCTrainer
from trainers.algorithms.ppo import PPOTrainer
from trainers.algorithms.trainer import Trainer
from trainers.policy.policy import Brain
from trainers.settings import TrainerSettings

__all__ = ["PPOTrainer", "Trainer"]

_TRAINERS: dict[str, type[Trainer]] = {"ppo": PPOTrainer, "bc": BCTrainer}


def make_trainer(
    brain: Brain, settings: TrainerSettings, seed: Sequence[int], device: torch.device
) -> Trainer:
    return _TRAINERS[settings.trainer_type](brain, settings, seed, device)
