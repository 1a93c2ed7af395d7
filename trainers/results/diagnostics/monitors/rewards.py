"""Measures which rewards a game gives, so that a change to them can be told from a change in skill."""

from __future__ import annotations

from dataclasses import replace

from trainers.results.diagnostics.journal import BehaviorData, Occurrence, RewardKind
from trainers.results.diagnostics.reward_changes import reward_change

_MOST_VALUES, _KEPT_SIZES = 8, 20
_OPENING = 16  # Steps. Rewards depend on the stage of an episode, so sizes are always taken from the same one.


class RewardMonitor:
    """The monitor of one behavior's rewards. `data` is up to date only after `flush()`."""

    def __init__(self, data: BehaviorData) -> None:
        self._data, self._earlier = data, data.rewards  # A resumed game may have been changed.
        self._kinds: dict[str, RewardKind] = {}

    def add(self, rewards: list[float], starts_episode: bool, is_terminal: bool) -> None:
        """The rewards of one trajectory. `is_terminal` if the game, and not Max Step, ends the episode with it."""
        if is_terminal:
            self._add("final", rewards[-1:], rewards[-1:])
            rewards = rewards[:-1]
        self._add("step", rewards, rewards[:_OPENING] if starts_episode else [])

    def flush(self) -> None:
        data, earlier = self._data, self._earlier
        if reward_change(earlier, self._kinds, "continued"):
            data.rewards, data.rewards_changed_at = self._kinds, data.first_step
        else:
            data.rewards = earlier | {name: _joined(earlier.get(name), own) for name, own in self._kinds.items()}

    def _add(self, when: str, rewards: list[float], sampled: list[float]) -> None:
        distinct, step = set(rewards), self._data.step
        for sign, name in ((1, f"{when} gain"), (-1, f"{when} loss")):
            if not (values := [value for value in distinct if sign * value > 0]):
                continue
            kind = self._kinds.get(name) or self._kinds.setdefault(name, RewardKind())
            kind.seen = Occurrence(kind.seen.times + 1, step)
            if kind.values is not None:
                for value in {float(f"{value:.4g}") for value in values}:
                    kind.values[value] = Occurrence(kind.values.get(value, Occurrence()).times + 1, step)
                if len(kind.values) > _MOST_VALUES:
                    kind.values = None
            if sizes := [value for value in sampled if sign * value > 0]:
                size = sum(sizes) / len(sizes)
                kind.latest = [*kind.latest[1 - _KEPT_SIZES :], size]
                if len(kind.first) < _KEPT_SIZES:
                    kind.first.append(size)


def _joined(earlier: RewardKind | None, own: RewardKind) -> RewardKind:
    if earlier is None:
        return own
    values = None if earlier.values is None or own.values is None else earlier.values | own.values
    return replace(own, values=values, first=earlier.first)
