"""Self-play opponents that are no snapshot of the policy: frozen models, and the idle and random players."""

from __future__ import annotations

import copy
from typing import NamedTuple, Protocol

from mlagents_envs.base_env import ActionSpec, ActionTuple

from envs.brain import BatchedStepResult
from trainers.policy.policy import PolicyStep
from trainers.trajectory import Trajectory


class Player(Protocol):
    """Acts for the agents of one behavior key, and can be sent to a worker."""

    def begin(self, seed: int) -> None: ...

    def act(self, step: BatchedStepResult, spec: ActionSpec) -> ActionTuple: ...


class Rival(NamedTuple):
    """`number` is its own, as a snapshot's is. Games against it count towards the ELO if it `is_rated`."""

    number: int
    player: Player
    is_rated: bool


class RivalsInPlay:
    """A worker's rivals by behavior key, and the learners' episodes that an unrated one has had a part in."""

    def __init__(self, worker_id: int) -> None:
        self._worker_id = worker_id
        self._rivals: dict[str, tuple[Rival, int]] = {}
        self._unrated: set[tuple[str, str]] = set()  # Behavior keys, and agents as trajectories name them.

    def __contains__(self, key: str) -> bool:
        return key in self._rivals

    def seat(self, key: str, rival: Rival | None, seed: int) -> None:
        self._rivals.pop(key, None)
        if rival:
            self._rivals[key] = copy.deepcopy(rival), seed  # Several teams may have drawn the same one.
            self._rivals[key][0].player.begin(seed)

    def reset(self) -> None:
        self._unrated.clear()
        for rival, seed in self._rivals.values():
            rival.player.begin(seed)

    def act(self, key: str, step: BatchedStepResult, spec: ActionSpec) -> PolicyStep:
        ended, deciding = step.split()
        return PolicyStep(self._rivals[key][0].player.act(step, spec), ended, None, deciding, None)

    def is_unrated(self, trajectory: Trajectory) -> bool:
        """Whether it ends an episode that does not count. Ask before `note_decisions` of the same step."""
        agent = trajectory.behavior_id, trajectory.agent_id
        if trajectory.episode is None or agent not in self._unrated:
            return False
        self._unrated.remove(agent)
        return True

    def note_decisions(self, key: str, deciding: BatchedStepResult | None) -> None:
        """Opponents change in mid-episode, and a lead over an idle one would otherwise count as a win over the next."""
        if deciding is not None and not all(rival.is_rated for rival, _ in self._rivals.values()):
            self._unrated.update((key, f"{self._worker_id}-{agent}") for agent in deciding.agent_id.tolist())
