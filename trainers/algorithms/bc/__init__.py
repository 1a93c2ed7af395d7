"""Offline behavior cloning: learning from recorded play, with no game."""

from trainers.algorithms.bc.dataset import ExperienceDataset
from trainers.algorithms.bc.evaluator import BCEvaluator
from trainers.algorithms.bc.trainer import BCTrainer

__all__ = ["BCEvaluator", "BCTrainer", "ExperienceDataset"]
