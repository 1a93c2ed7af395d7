"""NaN and infinity from a game in which a model is scored."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from typing import Any

from mlagents_envs.base_env import ActionTuple

from envs.finite import NonFiniteError, zero_non_finite
from envs.game import Game, Steps
from trainers.errors import PlayCoachError

logger = logging.getLogger(__name__)

_MOST_STEPS_IN_A_ROW = 2000


class ZeroingGame:
    """A game whose NaN and infinity become zero, with one warning. `first_fault` is the error that they would be.

    Such an episode still counts: leaving out those that go wrong would flatter the model.
    """

    def __init__(self, game: Game) -> None:
        self._game, self.behavior_specs = game, game.behavior_specs
        self.first_fault, self._in_a_row = "", 0

    def __getattr__(self, name: str) -> Any:
        return getattr(self._game, name)

    def reset(self) -> Steps:
        return self._zeroed(self._game.reset)

    def step(self, actions: Mapping[str, ActionTuple]) -> Steps:
        return self._zeroed(lambda: self._game.step(actions))

    def close(self) -> None:
        self._game.close()

    def _zeroed(self, play: Callable[[], Steps]) -> Steps:
        try:
            steps = play()
        except NonFiniteError as error:
            self._in_a_row += 1
            if self._in_a_row >= _MOST_STEPS_IN_A_ROW:
                raise PlayCoachError(f"{error}\nThis keeps happening, in every step, so scoring stops.") from error
            if not self.first_fault:
                logger.warning("%s\nWhile scoring, such values count as zero, so the score may be off.", error)
                self.first_fault = str(error)
            for step in error.steps.values():
                zero_non_finite(step)
            return error.steps
        self._in_a_row = 0
        return steps
