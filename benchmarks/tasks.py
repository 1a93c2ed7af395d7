"""The tasks on which time to a good agent is measured, and the curve of a run on one."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np
import yaml
from harness import Run, rate_without_learning
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from envs.games import TUNED_GAMES, game_class
from trainers.settings import preset_path

STEPS_A_SECOND = 900  # Of the typical game, with no learning.
_LAST_SHARE, _FEWEST_EPISODES = 0.15, 10


class Task(NamedTuple):
    game: str
    agents: int
    steps: int
    target: float | None  # None if it has a tuned file to compare with, or is only reported.
    pace: float = STEPS_A_SECOND

    @property
    def file(self) -> dict[str, Any]:
        """A built-in game's tuned file."""
        return (
            dict(yaml.safe_load(preset_path(self.game).read_text(encoding="utf-8"))) if self.game in TUNED_GAMES else {}
        )

    @property
    def deciding(self) -> float:
        """Agents in one frame. An archer decides in one frame of two."""
        return self.agents / 2 if self.game == "archery" else self.agents

    def arguments(self, step_ms: float = 0) -> list[str]:
        return [f"--agents={self.agents}", f"--step-ms={step_ms}"]


def _built_in(game: str) -> Task:
    (settings,) = Task(game, 0, 0, None).file["behaviors"].values()
    return Task(game, game_class(game).AGENTS, settings["max_steps"], None)


TASKS = {
    "HalfCheetah": Task("gym:HalfCheetah-v5", 10, 200_000, 5000),
    "Hopper": Task("gym:Hopper-v5", 10, 200_000, 2500),
    "LunarLander": Task("gym:LunarLander-v3", 10, 200_000, 200),
    "CartPole": Task("gym:CartPole-v1", 1, 30_000, 475),
    # A frame of 4.5 ms: three real games of four take longer.
    "CartPole-slow": Task("gym:CartPole-v1", 1, 30_000, 475, pace=1000 / 4.5),
    "Ant": Task("gym:Ant-v5", 10, 200_000, 1500),
    # These two had no part in choosing auto's settings.
    "Walker2d": Task("gym:Walker2d-v5", 10, 200_000, None),
    "InvertedDoublePendulum": Task("gym:InvertedDoublePendulum-v5", 10, 60_000, None),
    **{game: _built_in(game) for game in TUNED_GAMES},
}


class Curve(NamedTuple):
    """Training return. Each summary has its step, its seconds since the launch, its episodes and their mean."""

    steps: list[int]
    seconds: list[float]
    episodes: list[int]
    returns: list[float]

    @classmethod
    def of(cls, run: Run) -> Curve:
        events = EventAccumulator(str(run.folder / run.behavior), {"histograms": 0}).Reload()
        # In a game of groups it is the groups' return.
        tag = max(tag for tag in events.Tags()["histograms"] if tag.endswith("Cumulative Reward_hist"))
        found = events.Histograms(tag)
        return cls(
            [each.step for each in found],
            [round(each.wall_time - run.launched_at, 1) for each in found],
            [int(each.histogram_value.num) for each in found],
            [float(f"{each.histogram_value.sum / each.histogram_value.num:.4g}") for each in found],
        )

    def final(self, steps: int) -> float:
        """The mean of the episodes that ended in the last 15% of the steps."""
        last = np.array(self.steps) > (1 - _LAST_SHARE) * steps
        return float(np.average(np.array(self.returns)[last], weights=np.array(self.episodes)[last]))

    def smoothed(self) -> list[float]:
        """At each summary, the mean of as many of the latest ones as hold ten episodes."""
        means = []
        for end in range(1, len(self.steps) + 1):
            start = end - 1
            while start and sum(self.episodes[start:end]) < _FEWEST_EPISODES:
                start -= 1
            means.append(float(np.average(self.returns[start:end], weights=self.episodes[start:end])))
        return means

    def reaches(self, wanted: float) -> int | None:
        """The first summary at which the return is that high."""
        return next((index for index, mean in enumerate(self.smoothed()) if mean >= wanted), None)


def typical_game(task: Task) -> tuple[list[str], float]:
    """(the arguments that give the game the task's pace, its measured pace). Sleeping and the wire take time too."""
    wanted_ms = 1000 * task.deciding / task.pace
    overhead_ms = 1000 * task.deciding / rate_without_learning(task.game, task.arguments(wanted_ms)) - wanted_ms
    arguments = task.arguments(max(wanted_ms - overhead_ms, 0))
    return arguments, rate_without_learning(task.game, arguments)
