"""Offline behavior cloning: learning from recorded play, with no game."""

import importlib
from typing import TYPE_CHECKING, Any

from trainers.algorithms.bc.dataset import ExperienceDataset
from trainers.algorithms.bc.evaluator import BCEvaluator
from trainers.algorithms.bc.trainer import BCTrainer

if TYPE_CHECKING:
    from trainers.algorithms.bc.remote import GPURemoteBCEvaluator, RemoteBCEvaluator

__all__ = ["BCEvaluator", "BCTrainer", "ExperienceDataset", "GPURemoteBCEvaluator", "RemoteBCEvaluator"]


def __getattr__(name: str) -> Any:
    # On demand, as they need Ray.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.remote"), name)
