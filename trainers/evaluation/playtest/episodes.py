"""What a playtest keeps of each episode: a summary in memory, and its records in a temporary file."""

from __future__ import annotations

import pickle
import uuid
from collections import deque
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
from mlagents_envs.base_env import ActionSpec

from envs.brain import BatchedStepResult
from trainers.evaluation.playtest.stillness import movement, still_stretches, tries_everything
from trainers.results.best_model.score import Played
from trainers.results.diagnostics.journal import Outcome
from trainers.results.origin import value_range

# A long episode with large observations keeps only its last records.
_MOST_BYTES, _MOST_BYTES_OF_ALL_AGENTS, _FEWEST_RECORDS = 2**22, 2**27, 64
_A_CHANGE = 0.2  # Of a continuous action: a tenth of its range.


class Records(NamedTuple):
    """An episode's last records, the final one marked as done. `actions` [T - 1, continuous + branches] lie between."""

    steps: BatchedStepResult
    actions: np.ndarray


@dataclass(eq=False)
class Episode:
    """A reward here is the agent's own and its group's. `earlier` are the rewards before the last."""

    played: Played
    key: str
    agent: int
    group: int
    group_return: float
    interrupted: bool
    last_reward: float
    usual_earlier: float  # The median.
    lowest_earlier: float
    highest_earlier: float
    action_changes: float | None  # A share of its decisions. None if there was only one.
    movement: float  # The mean change of an observed value in a decision.
    longest_pause: int  # Decisions without any change, after which something did change.
    still_at_end: int  # Decisions without any change, up to its end.
    tried_everything: bool  # In those.
    ranges: list[tuple[np.ndarray, np.ndarray]]  # By sensor.
    file: Path | None
    seed: int = 0  # Of the game that it was played in.

    @property
    def total(self) -> float:
        return self.played.reward

    @property
    def length(self) -> int:
        return self.played.length

    @property
    def ending(self) -> str:
        """gain, loss or neutral by its last reward; max_step; or cut if the playtest stopped waiting for it."""
        if self.played.was_cut:
            return "cut"
        return "max_step" if self.interrupted else self._by_last_reward

    @property
    def ends_with_a_prize(self) -> bool:
        return self.ending == "gain" and self.last_reward > 2 * self.highest_earlier

    @property
    def result(self) -> str:
        """Against another team. A game may also name a winner when the time is up."""
        return "draw" if self.played.was_cut else {"gain": "win", "loss": "loss"}.get(self._by_last_reward, "draw")

    @property
    def _by_last_reward(self) -> str:
        return Outcome(self.total, self.length, self.last_reward, False).ending(self.usual_earlier)

    def records(self) -> Records | None:
        return pickle.loads(self.file.read_bytes()) if self.file else None

    def drop_records(self) -> None:
        if self.file:
            self.file.unlink()
        self.file = None


class Tape:
    """The records of an episode that is under way. It keeps whole steps, which the tapes of all agents share."""

    def __init__(self, folder: Path, key: str, spec: ActionSpec, first: BatchedStepResult) -> None:
        self._folder, self._key, self._spec = folder, key, spec
        step_bytes = max(sum(sensor.nbytes for sensor in first.obs), 1)
        most = min(_MOST_BYTES * len(first), _MOST_BYTES_OF_ALL_AGENTS) // step_bytes
        self._rows: deque[tuple[BatchedStepResult, int, np.ndarray]] = deque(maxlen=max(most, _FEWEST_RECORDS))
        self._rewards: list[tuple[float, float]] = []  # The agent's own, and its group's.

    def add(self, step: BatchedStepResult, row: int, action: np.ndarray) -> None:
        if self._rows:  # The first record's reward follows no action.
            self._rewards.append((step.reward[row], step.group_reward[row]))
        self._rows.append((step, row, action))

    def finish(self, played: Played) -> Episode:
        steps, actions = records = self._records()
        (file := self._folder / uuid.uuid4().hex).write_bytes(pickle.dumps(records))
        own, shared = np.array(self._rewards, float).T
        rewards = own + shared
        earlier = rewards[:-1] if len(rewards) > 1 else np.zeros(1)
        pause, still = still_stretches(steps.obs)
        at_end = slice(len(actions) - still, len(actions))
        masks = steps.action_mask and [branch[at_end] for branch in steps.action_mask]
        changed = (np.abs(np.diff(actions, axis=0)) > _A_CHANGE).any(axis=1)
        return Episode(
            played=played,
            key=self._key,
            agent=int(steps.agent_id[0]),
            group=int(steps.group_id[0]),
            group_return=float(shared.sum()),
            interrupted=bool(steps.max_step[-1]),
            last_reward=float(rewards[-1]),
            usual_earlier=float(np.median(earlier)),
            lowest_earlier=float(earlier.min()),
            highest_earlier=float(earlier.max()),
            action_changes=float(changed.mean()) if changed.size else None,
            movement=movement(steps.obs),
            longest_pause=pause,
            still_at_end=still,
            tried_everything=tries_everything(actions[at_end], self._spec, masks),
            ranges=list(map(value_range, steps.obs)),
            file=file,
        )

    def _records(self) -> Records:
        rows = [(step, row) for step, row, _ in self._rows]

        def column(name: str) -> np.ndarray:
            return np.array([getattr(step, name)[row] for step, row in rows])

        obs = [np.stack([step.obs[index][row] for step, row in rows]) for index in range(len(rows[0][0].obs))]
        masks = None
        if any(step.action_mask for step, _ in rows):
            masks = [
                np.stack([step.action_mask[i][row] if step.action_mask else np.zeros(size, bool) for step, row in rows])
                for i, size in enumerate(self._spec.discrete_branches)
            ]
        columns = map(column, ("reward", "done", "max_step", "agent_id"))
        steps = BatchedStepResult(obs, *columns, masks, column("group_id"), column("group_reward"))  # type: ignore
        if not steps.done[-1]:  # It was cut.
            steps.done[-1] = steps.max_step[-1] = True
        return Records(steps, np.array([action for *_, action in self._rows])[:-1])
