"""Scores for a policy that keeps changing, from the episodes of its own training."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from trainers.results.score import Played, Score

State = dict[str, Any]

_LEAST_SHARE_ENDED = 0.8


@dataclass
class _Block:
    least_decisions: int
    is_mixed: bool = False  # It has episodes of an earlier lesson.
    version: int | None = None  # Of the weights that it began with.
    decisions: int = 0
    ended_decisions: int = 0
    episodes: list[Played] = field(default_factory=list)


class RecentPlay:
    """Cuts training into blocks of episodes, and takes the trainer's state between them.

    A state is scored by the block before it if its weights played all of that, and otherwise by the blocks on both
    sides. So weights that have just gone bad never get the credit for earlier episodes.
    """

    def __init__(self, episodes: int, least_steps: int) -> None:
        self._wanted, self._least_steps = episodes, least_steps
        self._running = 0  # Decisions of episodes that have not ended.
        self._block = _Block(least_steps)
        self._waiting: tuple[State, list[Played]] | None = None

    def add_decisions(self, count: int, version: int) -> None:
        self._running += count
        self._block.decisions += count
        if self._block.version is None:
            self._block.version = version

    def add_episode(self, episode: Played) -> None:
        self._running = max(self._running - episode.length, 0)
        self._block.ended_decisions += episode.length
        self._block.episodes.append(episode)

    def forget_running(self) -> None:
        """The games were reset, so those episodes never end."""
        self._block.decisions, self._running = max(self._block.decisions - self._running, 0), 0

    def start_over(self) -> None:
        """The task has changed."""
        self._block, self._waiting = _Block(2 * self._running, is_mixed=True), None

    def scored(self, version: int, state_of: Callable[[], State], is_last: bool = False) -> list[tuple[State, Score]]:
        """Nothing until the block is full. With `is_last`, a smaller one will do."""
        block, found = self._block, []
        if is_last:
            is_full = len(block.episodes) >= self._wanted / 5
        else:
            is_full = len(block.episodes) >= self._wanted / 2 and block.decisions >= block.least_decisions
        # While the long episodes are still running, those that have ended are no fair sample.
        if not is_full or block.ended_decisions < _LEAST_SHARE_ENDED * block.decisions:
            return []
        # The next block lasts until the episodes that are running now have ended.
        self._block, waiting = _Block(max(self._least_steps, 2 * self._running)), self._waiting
        if block.is_mixed:
            return []
        if waiting and len(both := waiting[1] + block.episodes) >= self._wanted:
            found.append((waiting[0], Score.of(both)))
        self._waiting = state_of(), block.episodes
        is_its_own = block.version == version and block.decisions >= block.least_decisions
        if is_its_own and len(block.episodes) >= self._wanted:
            found.append((self._waiting[0], Score.of(block.episodes)))
            self._waiting = None
        return found
