"""How many gradient steps an off-policy trainer takes, and how far the games may run ahead of them."""

from __future__ import annotations

import math
from collections.abc import Mapping

from trainers.settings.hyperparameters import OffPolicyHyperparameters

_STEPS_IN_AN_UPDATE = 200  # A longer burst is split, so that Ctrl+C and checkpoints do not wait for it.
_STEPS_DURING_PLAY = 16  # The last of a burst, and at most half of it. The games get them a round later.
_THREADED_LAG = 64
_STEPS_IN_A_ROUND, _MOST_STEPS_OWED = 96, 2000  # With max_steps_per_update.


class UpdateSchedule:
    """A schedule of one gradient step for every `period` agent steps beyond `start`."""

    def __init__(self, start: float, period: float) -> None:
        self._period = period
        self.start_at(start)

    def start_at(self, step: float) -> None:
        self._start, self._taken = step, 0

    @property
    def last_update_step(self) -> float:
        return self._start + self._taken * self._period

    @property
    def next_step(self) -> float:
        return self.last_update_step + self._period

    def steps_until_due(self, step: int) -> int:
        return max(math.floor(self.next_step) + 1 - step, 0)

    def due(self, step: float) -> int:
        return max(math.ceil((step - self.next_step) / self._period), 0)

    def take(self, step: float, most: float = math.inf) -> int:
        count = int(min(self.due(step), most))
        self._taken += count
        return count


class ReplayPace:
    """The schedules of a trainer's `policy` and of its reward `signals`.

    With `threaded` and `max_steps_per_update`, the games wait only for that ratio, and the other gradient steps are
    taken as time allows.
    """

    def __init__(self, settings: OffPolicyHyperparameters, threaded: bool) -> None:
        self._settings, start = settings, settings.buffer_init_steps
        self.policy = UpdateSchedule(start, settings.steps_per_update)
        self.signals = UpdateSchedule(start, settings.reward_signal_steps_per_update or settings.steps_per_update)
        self._most_steps = settings.max_steps_per_update if threaded else None
        self._required = UpdateSchedule(start, self._most_steps) if self._most_steps else self.policy

    def is_owed(self, step: int) -> bool:
        """Whether gradient steps are due that may not be left out."""
        return self._required.due(step) > 0

    def rows_while_updating(self, step: int) -> int:
        if self._required.due(step) > _STEPS_IN_AN_UPDATE:
            return 0
        if self._most_steps:
            return math.ceil(_STEPS_IN_A_ROUND * self._most_steps)
        return math.ceil(_THREADED_LAG * self._settings.steps_per_update)

    def take(self, step: int) -> tuple[int, int]:
        """The gradient steps of one update: (while the games wait, while they play)."""
        if self._most_steps:
            self.policy.take(step, max(self.policy.due(step) - _MOST_STEPS_OWED, 0))  # Those are left out.
            count = self.policy.take(step, _STEPS_IN_A_ROUND)
            self._required.take(step, count)
            return 0, count
        count = self.policy.take(step, _STEPS_IN_AN_UPDATE)
        during_play = min(count // 2, _STEPS_DURING_PLAY)
        return count - during_play, during_play

    def start_at(self, step: float) -> None:
        """Whatever `buffer_init_steps` says: the store already has steps."""
        for schedule in (self.policy, self.signals, self._required):
            schedule.start_at(step)

    def state_dict(self) -> dict[str, float]:
        return {"policy": self.policy.last_update_step, "signals": self.signals.last_update_step}

    def load_state_dict(self, state: Mapping[str, float]) -> None:
        """A schedule that is not named starts where learning does."""
        for name, schedule in (("policy", self.policy), ("signals", self.signals), ("policy", self._required)):
            schedule.start_at(max(state.get(name, 0), self._settings.buffer_init_steps))
