"""Self-play around any trainers: which team learns, and whom it plays against."""

from __future__ import annotations

import logging
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from envs.brain import behavior_name, team_of
from trainers.algorithms.base import Learner
from trainers.buffers import AgentBuffer
from trainers.training.opponent_pool import Opponent, OpponentPool, RivalOpponent, elo_change
from trainers.training.weight_sync import Snapshot
from trainers.trajectory import Trajectory
from trainers.workers.rivals import Player, Rival

logger = logging.getLogger(__name__)

_STEPS_TO_WAIT_FOR_A_TEAM = 10_000


class SelfPlay:
    """The turns of all behaviors that have `self_play`: one team learns at a time. `changes` counts the turns."""

    def __init__(self) -> None:
        self.pools: dict[str, OpponentPool] = {}
        self.learning_team: int | None = None
        self.changes = 0
        self._keys: list[str] = []
        self._steps_waited = 0
        self._has_warned = False

    def add_behavior(
        self, name: str, trainer: Learner, saved: Mapping[str, Any] | None, rivals: Mapping[str, Player] | None = None
    ) -> None:
        self.pools[name] = OpponentPool(trainer, rivals or {})
        if saved:
            self.pools[name].load_state_dict(saved)
            # Behaviors are saved at different times, and the latest knows whose turn it is.
            if self.learning_team is None or saved["changes"] > self.changes:
                self.learning_team, self.changes = saved["learning_team"], saved["changes"]

    def add_key(self, key: str) -> None:
        if behavior_name(key) in self.pools and key not in self._keys:
            self._keys.append(key)
            if self.learning_team is None:
                self.learning_team = team_of(key)

    def first_team_of(self, name: str) -> int:
        return min((team_of(key) for key in self._keys if behavior_name(key) == name), default=0)

    def state_of(self, name: str) -> dict[str, Any]:
        return self.pools[name].state_dict() | {"learning_team": self.learning_team, "changes": self.changes}

    def opponent_for(self, key: str) -> Snapshot | Rival | None:
        """None for a key that learns."""
        if key not in self.opponent_keys():
            return None
        opponent = self.pools[behavior_name(key)].opponent(team_of(key))
        return opponent.rival if isinstance(opponent, RivalOpponent) else opponent.snapshot

    def own_opponent(self, key: str) -> Opponent | None:
        """The self that this learning key plays against, if it has no other opponent."""
        others = self.opponent_keys()
        if len(others) != 1 or key in others or behavior_name(others[0]) != behavior_name(key):
            return None
        opponent = self.pools[behavior_name(key)].opponent(team_of(others[0]))
        return opponent if isinstance(opponent, Opponent) else None

    def quotas(self) -> dict[str, int]:
        """Steps until something is due: by name for learners, and by key for opponents."""
        due = {name: min(each.steps_until_save, each.steps_until_team_change) for name, each in self.pools.items()}
        for key in self.opponent_keys():
            due[key] = min(self.pools[behavior_name(key)].opponent_steps_until_swap, _STEPS_TO_WAIT_FOR_A_TEAM)
        return due

    def count_decisions(self, decisions: Mapping[str, int]) -> None:
        opponents = self.opponent_keys()
        for key in opponents:
            self.pools[behavior_name(key)].opponent_steps += decisions.get(key, 0)
            self._steps_waited += decisions.get(key, 0)
        if any(decisions.get(key) for key in self._keys if key not in opponents):
            self._steps_waited = 0

    def rate(self, trajectory: Trajectory) -> float | None:
        """The behavior's new rating, if this trajectory ends a match. Its last reward tells who won."""
        key, columns, opponents = trajectory.behavior_id, trajectory.columns, self.opponent_keys()
        if key not in self._keys or key in opponents or not opponents:
            return None
        if not trajectory.done_reached or columns[AgentBuffer.GROUP_GOES_ON][-1]:
            return None
        result = 0.5 + 0.5 * float(np.sign(columns[AgentBuffer.REWARDS][-1] + columns[AgentBuffer.GROUP_REWARDS][-1]))
        own = self.pools[behavior_name(key)]
        others = [(self.pools[behavior_name(other)], team_of(other)) for other in opponents]
        if not all(pool.is_rated(team) for pool, team in others):
            return None
        change = elo_change(own.elo, sum(pool.rating_of(team) for pool, team in others) / len(others), result)
        own.elo += change
        for pool, team in others:
            pool.change_rating_of(team, -change / len(others))
        return own.elo

    def advance(self, unfinished: Collection[str]) -> None:
        """Do what is due. `unfinished` are the behaviors that have steps left; a team with none gives up its turn."""
        if not self._keys:
            return
        for pool in self.pools.values():
            pool.save_and_swap_if_due()
        teams = list(dict.fromkeys(map(team_of, self._keys)))
        with_steps_left = {team_of(key) for key in self._keys if behavior_name(key) in unfinished}
        after = teams.index(self.learning_team) + 1 if self.learning_team in teams else 0
        next_team = next((team for team in teams[after:] + teams if team in with_steps_left), self.learning_team)
        if self._steps_waited > _STEPS_TO_WAIT_FOR_A_TEAM:
            self._steps_waited = 0
            logger.warning("It is the turn of team %d to learn, but it has stopped playing.", self.learning_team)
            self._hand_over(next_team)
        elif self.learning_team in teams:  # A resumed run waits for the team whose turn it was.
            is_over = min(pool.steps_until_team_change for pool in self.pools.values()) <= 0
            if is_over or self.learning_team not in with_steps_left:
                self._hand_over(next_team)
        self._warn_of_a_lone_team(teams)

    def _hand_over(self, team: int | None) -> None:
        for pool in self.pools.values():
            pool.turn_began_at = pool.trainer.step
        if team != self.learning_team:
            self.learning_team, self.changes = team, self.changes + 1
            for pool in self.pools.values():
                pool.swap()
            logger.info("Team %d learns now.", team)

    def opponent_keys(self) -> list[str]:
        return [key for key in self._keys if team_of(key) != self.learning_team]

    def _warn_of_a_lone_team(self, teams: list[int]) -> None:
        trainers = [pool.trainer for pool in self.pools.values()]
        waited = any(0 < min(_STEPS_TO_WAIT_FOR_A_TEAM, t.settings.max_steps) <= t.step for t in trainers)
        if teams == [self.learning_team] and waited and not (self._has_warned or self.changes):
            self._has_warned = True
            logger.warning(
                "self_play has had only team %d so far, so there is no opponent and no ELO.\n"
                "Fix: give the other side another Team Id in its Behavior Parameters, and self_play settings.",
                *teams,
            )
