"""One behavior's side of self-play: snapshots of its policy, its rivals, and their ratings."""

from __future__ import annotations

import itertools
import zlib
from collections import deque
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from trainers.algorithms.base import Learner
from trainers.policy import Policy
from trainers.settings.behavior import BASELINE_NAMES
from trainers.training.weight_sync import Snapshot
from trainers.workers.rivals import Player, Rival

_numbers = itertools.count()


@dataclass(eq=False)
class Opponent:
    snapshot: Snapshot
    elo: float | None  # None for a copy of the latest weights, which shares the learner's rating.
    step: int = 0  # Of its weights, as is `version`. Both are 0 in a pool that was stored without them.
    version: int = 0

    def into(self, state: Mapping[str, Any]) -> dict[str, Any]:
        """That checkpoint, with these weights in place of its policy's."""
        filters = {name: each.state_dict() for name, each in self.snapshot.filters.items()}
        policy = {**state["policy"], "weights": self.snapshot.weights, "filters": filters, "version": self.version}
        return {**state, "step": self.step, "policy": policy}


@dataclass(eq=False)
class RivalOpponent:
    checksum: int  # Of its entry in the settings. A checkpoint may be shared, so it names no path.
    rival: Rival
    elo: float


def elo_change(own: float, other: float, result: float) -> float:
    """`result` is 1 for a win, 0.5 for a draw and 0 for a loss. K is 1, as a rating moves with every episode."""
    return float(result - 1 / (1 + 10 ** min((other - own) / 400, 300)))


class OpponentPool:
    """A behavior's snapshots. `opponents` are those in play, by team; `opponent_steps` count from the last swap."""

    def __init__(self, trainer: Learner, rivals: Mapping[str, Player]) -> None:
        assert trainer.settings.self_play
        self.trainer, self.settings = trainer, trainer.settings.self_play
        self.elo = self.settings.initial_elo
        self.pool = deque([self._latest(self.elo)], maxlen=self.settings.window)
        self.rivals = [
            RivalOpponent(
                zlib.crc32(entry.encode()), Rival(next(_numbers), each, entry not in BASELINE_NAMES), self.elo
            )
            for entry, each in rivals.items()
        ]
        self.opponents: dict[int, Opponent | RivalOpponent] = {}
        self.opponent_steps = 0
        self.saved_at = self.turn_began_at = trainer.step

    @property
    def steps_until_save(self) -> int:
        return self.saved_at + self.settings.save_steps + 1 - self.trainer.step

    @property
    def steps_until_team_change(self) -> int:
        assert self.settings.team_change
        return self.turn_began_at + self.settings.team_change + 1 - self.trainer.step

    @property
    def opponent_steps_until_swap(self) -> int:
        return self.settings.swap_steps + 1 - self.opponent_steps

    def save_and_swap_if_due(self) -> None:
        if self.steps_until_save <= 0:
            self.pool.append(self._latest(self.elo))
            self.saved_at = self.trainer.step
        if self.opponent_steps_until_swap <= 0:
            self.swap()

    def swap(self) -> None:
        self.opponents.clear()
        self.opponent_steps = 0

    def opponent(self, team: int) -> Opponent | RivalOpponent:
        if team not in self.opponents:
            self.opponents[team] = self._draw()
        return self.opponents[team]

    def _draw(self) -> Opponent | RivalOpponent:
        rng = self.trainer.rng
        if self.rivals and rng.random() < self.settings.play_against_rivals_ratio:
            return self.rivals[rng.integers(len(self.rivals))]
        if rng.random() < self.settings.play_against_latest_model_ratio:
            return self._latest(None)
        return self.pool[rng.integers(len(self.pool))]

    def is_rated(self, team: int) -> bool:
        opponent = self.opponent(team)
        return isinstance(opponent, Opponent) or opponent.rival.is_rated

    def oldest(self) -> Policy:
        snapshot = self.pool[0].snapshot
        policy = self.trainer.policy.acting_copy(snapshot.weights)
        for name, statistics in policy.filters.items():
            statistics.sync(snapshot.filters[name])
        return policy

    def rating_of(self, team: int) -> float:
        elo = self.opponent(team).elo
        return self.elo if elo is None else elo

    def change_rating_of(self, team: int, change: float) -> None:
        opponent = self.opponent(team)
        if opponent.elo is None:
            self.elo += change
        else:
            opponent.elo += change

    def state_dict(self) -> dict[str, Any]:
        snapshots = {team: each for team, each in self.opponents.items() if isinstance(each, Opponent)}
        everyone = list(dict.fromkeys([*self.pool, *snapshots.values()]))
        return {
            "elo": self.elo,
            "players": [
                {
                    "elo": each.elo,
                    **({"step": each.step, "version": each.version} if each.version else {}),
                    "weights": each.snapshot.weights,
                    "filters": {name: statistics.state_dict() for name, statistics in each.snapshot.filters.items()},
                }
                for each in everyone
            ],
            "pool_size": len(self.pool),
            "opponents": {team: everyone.index(opponent) for team, opponent in snapshots.items()},
            "rivals": {each.checksum: each.elo for each in self.rivals},
            "rivals_in_play": {team: o.checksum for team, o in self.opponents.items() if isinstance(o, RivalOpponent)},
            "counters": [self.opponent_steps, self.saved_at, self.turn_began_at],
        }

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        everyone = []
        for saved in state["players"]:
            snapshot = self._snapshot()._replace(weights=saved["weights"])
            for name, statistics in snapshot.filters.items():
                statistics.load_state_dict(saved["filters"][name])
            everyone.append(Opponent(snapshot, saved["elo"], saved.get("step", 0), saved.get("version", 0)))
        self.elo, self.pool = state["elo"], deque(everyone[: state["pool_size"]], maxlen=self.settings.window)
        self.opponents = {team: everyone[index] for team, index in state["opponents"].items()}
        for rival in self.rivals:  # The settings may list other ones than they did.
            rival.elo = state.get("rivals", {}).get(rival.checksum, self.elo)
            teams = [team for team, checksum in state.get("rivals_in_play", {}).items() if checksum == rival.checksum]
            self.opponents |= dict.fromkeys(teams, rival)
        self.opponent_steps, self.saved_at, self.turn_began_at = state["counters"]

    def _latest(self, elo: float | None) -> Opponent:
        return Opponent(self._snapshot(), elo, self.trainer.step, self.trainer.policy.version)

    def _snapshot(self) -> Snapshot:
        policy = self.trainer.policy
        return Snapshot(next(_numbers), policy.get_weights(), {name: f.copy() for name, f in policy.filters.items()})
