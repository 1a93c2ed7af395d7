"""Recording a model's play as a demonstration."""

from __future__ import annotations

import logging
from collections.abc import Callable, Mapping
from pathlib import Path

import numpy as np
from mlagents_envs.base_env import ActionSpec, ActionTuple, BehaviorSpec

from envs.brain import BatchedStepResult, behavior_name, observation_spec
from envs.game import Behavior, Game, idle_action, spaces_of
from envs.unity.demos import encode_demonstration
from trainers.errors import PlayCoachError
from trainers.system.files import write_atomically
from trainers.system.interrupts import SignalGuard

logger = logging.getLogger(__name__)

Actor = Callable[[BatchedStepResult, ActionSpec], ActionTuple]


class Recorder:
    """A demonstration in the making: the first `episodes` that start, as the first to end would be short ones."""

    def __init__(self, episodes: int) -> None:
        self._wanted = episodes
        self._started = self.records = 0
        self._finished: list[list[tuple[BatchedStepResult, np.ndarray]]] = []
        self._open: dict[tuple[str, int], list[tuple[BatchedStepResult, np.ndarray]] | None] = {}
        self._last_action: dict[tuple[str, int], np.ndarray] = {}

    @property
    def is_complete(self) -> bool:
        return len(self._finished) >= self._wanted

    def add(self, key: str, step: BatchedStepResult, actions: ActionTuple) -> None:
        taken = np.hstack([actions.continuous, actions.discrete])
        for row in np.flatnonzero(step.done):
            agent = key, int(step.agent_id[row])
            if episode := self._open.pop(agent, None):
                self._finished.append([*episode, (step.select(np.array([row])), self._last_action.pop(agent))])
        for action, row in zip(taken, np.flatnonzero(~step.done), strict=True):
            agent = key, int(step.agent_id[row])
            if agent not in self._open:
                self._started += 1
                self._open[agent] = [] if self._started <= self._wanted else None
            if (episode := self._open[agent]) is not None:
                episode.append((step.select(np.array([row])), self._last_action.get(agent, 0 * action)))
                self._last_action[agent] = action
                self.records += 1

    def save(self, path: Path, key: str, game: Game) -> None:
        """Episodes lie one after another. Those that did not end are closed as interrupted."""
        unfinished = [episode for episode in self._open.values() if episode and len(episode) > 1]
        for episode in unfinished:
            episode[-1][0].done[:] = episode[-1][0].max_step[:] = True
        rows = [row for episode in [*self._finished, *unfinished] for row in episode]
        if not rows:
            raise PlayCoachError(f"Nothing was recorded, so '{path}' is not written.")
        steps = BatchedStepResult.concat([step for step, _ in rows])
        behavior = Behavior(game.behavior_specs[key], spaces_of(game, key), [key])
        write_atomically(path, demonstration(path.stem, key, behavior, steps, np.array([action for _, action in rows])))
        returns = [sum(float(step.reward[0]) for step, _ in episode[1:]) for episode in self._finished]
        summary = f" with a mean return of {np.mean(returns):.3f}" if returns else ""
        logger.info("Wrote %s: %d records, %d whole episodes%s.", path, len(rows), len(returns), summary)


def demonstration(name: str, key: str, behavior: Behavior, steps: BatchedStepResult, previous: np.ndarray) -> bytes:
    """A .demo file. Each row of `previous` [records, continuous + branches] is the action that led to a record."""
    spec = behavior.spec
    if not behavior.spaces.are_sensors:
        steps.obs = [_as_sensor(leaf) for leaf in steps.obs]
        spec = BehaviorSpec([observation_spec(leaf.shape[1:]) for leaf in steps.obs], spec.action_spec)
    actions = ActionTuple(*np.hsplit(previous, [spec.action_spec.continuous_size]))
    return encode_demonstration(name, key, spec, steps, actions)


def _as_sensor(leaf: np.ndarray) -> np.ndarray:
    return leaf if leaf.ndim == 4 else leaf.reshape(len(leaf), -1).astype(np.float32)


def record(
    game: Game, actors: Mapping[str, Actor], behavior: str, recorder: Recorder, path: Path, stop: Callable[[], bool]
) -> None:
    """Play until the recorder has its episodes or `stop()`, and save however that ends.

    Behaviors that have no actor stay idle.
    """
    steps = game.reset()
    recorded_key = None
    try:
        while not (recorder.is_complete or stop()):
            actions = {}
            for key, step in steps.items():
                spec = game.behavior_specs[key].action_spec
                name = behavior_name(key)
                actions[key] = actors.get(name, idle_action)(step, spec)
                if name == behavior:
                    recorded_key = key
                    recorder.add(key, step, actions[key])
            steps = game.step(actions)
    finally:
        if recorded_key:
            with SignalGuard():
                recorder.save(path, recorded_key, game)
