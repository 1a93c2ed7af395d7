"""The one interface through which trainers see a game."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Protocol

from mlagents_envs.base_env import ActionTuple, BehaviorSpec

from envs.brain import BatchedStepResult
from envs.spaces import BehaviorSpaces

__all__ = ["Game"]

Steps = dict[str, BatchedStepResult]


class Game(Protocol):
    """Steps are keyed by behavior key, and hold only the behaviors that have records.

    A key is in `behavior_specs` by the time its first record is returned. A game that is described
    by Gymnasium spaces also has `behavior_spaces`, a dict from key to `BehaviorSpaces`.
    """

    behavior_specs: dict[str, BehaviorSpec]

    def reset(self) -> Steps:
        """Restart every agent. Open episodes get no terminal record."""

    def step(self, actions: Mapping[str, ActionTuple]) -> Steps:
        """Row i of a key's actions goes to the i-th record of that key that was not `done`."""

    def close(self) -> None: ...


def spaces_of(game: Game, key: str) -> BehaviorSpaces:
    return BehaviorSpaces.of(getattr(game, "behavior_spaces", game.behavior_specs)[key])
