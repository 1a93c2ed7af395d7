"""Trainers: one for each behavior."""

from trainers.algorithms.base import Trainer
from trainers.algorithms.fast_ppo import FastPOCATrainer, FastPPOTrainer
from trainers.algorithms.fast_sac import FastSACTrainer
from trainers.algorithms.off_policy import OffPolicyTrainer
from trainers.algorithms.on_policy import OnPolicyTrainer
from trainers.algorithms.poca import POCATrainer
from trainers.algorithms.ppo import PPOTrainer
from trainers.algorithms.sac import SACTrainer
from trainers.algorithms.signals import RewardSignal
from trainers.errors import SettingsError
from trainers.system.extensions import TRAINER, load_extension

__all__ = [
    "FastPOCATrainer",
    "FastPPOTrainer",
    "FastSACTrainer",
    "OffPolicyTrainer",
    "OnPolicyTrainer",
    "POCATrainer",
    "PPOTrainer",
    "RewardSignal",
    "SACTrainer",
    "Trainer",
]

_BUILT_IN: dict[str, type[Trainer]] = {
    "ppo": PPOTrainer,
    "sac": SACTrainer,
    "poca": POCATrainer,
    "fast_sac": FastSACTrainer,
    "fast_ppo": FastPPOTrainer,
    "fast_poca": FastPOCATrainer,
}


def trainer_class(trainer_type: str) -> type[Trainer]:
    if trainer_type == "auto":
        raise SettingsError(
            "auto is no trainer of its own: a run picks one for it once it has seen the game.\n"
            "Fix: use trainers.run.train, or name fast_sac, fast_ppo or fast_poca."
        )
    cls = _BUILT_IN.get(trainer_type) or load_extension(TRAINER, trainer_type)
    if not (isinstance(cls, type) and issubclass(cls, Trainer)):
        raise SettingsError(f"{trainer_type} is not a Trainer.\nFix: subclass trainers.algorithms.Trainer.")
    return cls
