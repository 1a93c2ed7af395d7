"""The parts that on-policy and off-policy trainers hold: a critic, optimizers, reward signals and cloning."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from typing import Any

from trainers.algorithms.base import Trainer
from trainers.algorithms.bc.regularizer import BCRegularizer
from trainers.algorithms.change_cost import ChangeCost
from trainers.algorithms.signals.combined import RewardSignals
from trainers.networks.weights import get_weights, seeded, set_weights_that_fit

logger = logging.getLogger(__name__)


def build_parts(trainer: Trainer) -> None:
    with seeded(trainer.rng):
        trainer.critic = trainer.make_critic(list(trainer.settings.reward_signals)).to(trainer.device)
    trainer.optimizers = optimizers = trainer.make_optimizers()
    trainer.signals, trainer.change_cost = RewardSignals(trainer), ChangeCost(trainer.policy)
    cloning = trainer.settings.behavioral_cloning if trainer.CLONES_BETWEEN_UPDATES else None
    trainer.demonstrator = BCRegularizer(trainer, cloning, optimizers.get("shared") or optimizers["actor"])


def parts_state(trainer: Trainer) -> dict[str, Any]:
    return {
        "critic": get_weights(trainer.critic),
        "optimizers": {part: optimizer.state_dict() for part, optimizer in trainer.optimizers.items()},
        "signals": trainer.signals.state_dict(),
        "change_cost": trainer.change_cost.state_dict(),
        "demonstrator": trainer.demonstrator.state_dict(),
    }


def load_parts(trainer: Trainer, state: Mapping[str, Any]) -> None:
    """A state from another type of trainer, or with another critic, gives what fits."""
    trainer.signals.load_state_dict(state.get("signals", {}))
    trainer.change_cost.load_state_dict(state.get("change_cost", {}))
    saved, size = state.get("critic", {}), len(trainer.critic.state_dict())
    fresh = set_weights_that_fit(trainer.critic, saved)
    if fresh or len(saved) != size or state["optimizers"].keys() != trainer.optimizers.keys():
        parts = "all of it" if len(fresh) == size else ", ".join(fresh) or "none of it"
        logger.warning("The checkpoint's critic is of another kind. Starting afresh: %s.", parts)
        return
    for part, optimizer in trainer.optimizers.items():
        optimizer.load_state_dict(state["optimizers"][part])
    trainer.demonstrator.load_state_dict(state.get("demonstrator", {}))
