"""Reward signals: the game's own, and those that a network pays."""

from trainers.algorithms.signals.base import RewardSignal

__all__ = ["RewardSignal"]
