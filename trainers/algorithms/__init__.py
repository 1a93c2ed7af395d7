"""Trainers: one for each behavior."""

from trainers.algorithms.ppo import PPOTrainer
from trainers.algorithms.trainer import Trainer

__all__ = ["PPOTrainer", "Trainer"]
