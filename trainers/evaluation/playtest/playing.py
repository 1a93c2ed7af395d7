"""Who plays what in a playtest."""

from __future__ import annotations

import logging
import math
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np

from trainers.evaluation.baselines import BASELINES
from trainers.evaluation.non_finite import ZeroingGame
from trainers.evaluation.playtest.episodes import Episode, Tape
from trainers.evaluation.playtest.flags import endless, out_of_range, stills
from trainers.evaluation.playtest.levels import Level, level_name
from trainers.evaluation.playtest.stillness import NudgedPlayer
from trainers.evaluation.playtest.trials import MODEL, RANDOM, Trial, models_own, pooled, select
from trainers.evaluation.playtest.verdicts import NormalSpeed, normal_speed
from trainers.evaluation.session import Session, share_out
from trainers.evaluation.worker import EvalWorker, Lineup, Match, Side
from trainers.export.metadata import ModelMetadata

logger = logging.getLogger(__name__)

_LEAST_WAIT_FOR_A_BASELINE = 1000  # Decisions. An idle agent with no Max Step may never end.
_MOST_BYTES_ON_DISK = 2**30
_NUDGES_TO_SEE = 6  # So many agents should get stuck again while they are nudged.
_STEPS_AT_NORMAL_SPEED, _FEWEST_AT_NORMAL_SPEED, _MOST_AT_NORMAL_SPEED = 1000, 5, 50
_FEWEST_AT_FULL_SPEED = 20


class Playtester:
    """Plays the first of the session's lineups, the baselines and the `others` in its games.

    `trained` describes the model by behavior. The records of episodes go to `folder`, and of `levels` levels.
    """

    def __init__(
        self,
        session: Session,
        others: Mapping[str, Lineup],
        trained: Mapping[str, ModelMetadata],
        folder: Path,
        levels: int,
    ) -> None:
        self._session, self._trained, self._folder = session, trained, folder
        baselines = {
            label: {name: kind(behavior.spaces) for name, behavior in session.behaviors.items()}
            for label, kind in BASELINES.items()
        }
        model = next(iter(session.lineups.values()))
        self._lineups: dict[str, Lineup] = {"": {}, MODEL: model, **others, **baselines}
        self.pairings = [(player, "") for player in (MODEL, *BASELINES, *others)]  # (player, opponent)
        if len(session.teams) > 1:
            self.pairings = [(MODEL, rival) for rival in (*BASELINES, *others)] + [(name, name) for name in BASELINES]
        self._bytes_for_a_trial = _MOST_BYTES_ON_DISK / (levels * len(self.pairings) * len(session.scored))
        self._matches, self.non_finite = 0, ""

    def play_level(self, level: Level) -> Iterator[list[Trial]]:
        """The trials of each pairing in turn."""
        rules = self._session.rules
        most_for_others = rules.most_episode_steps
        for player, opponent in self.pairings:
            most = most_for_others if player in BASELINES else rules.most_episode_steps
            by_behavior: dict[str, list[Episode]] = {}
            for names in self._turns(player, opponent):
                players = self._own(player, names)
                by_behavior |= self._play(players, opponent, level, rules.episodes, names, most_episode_steps=most)
            trials = [Trial(level, name, player, opponent, own) for name, own in by_behavior.items() if own]
            if player == MODEL:
                sound = [e.length for trial in trials for e in set(trial.episodes) - endless(trial.episodes)]
                most_for_others = min(max(3 * max(sound, default=most), _LEAST_WAIT_FOR_A_BASELINE), most)
                self._nudge(trials, most_for_others)
            for trial in trials:
                self._keep_to_the_disk_budget(trial)
            yield trials

    def at_normal_speed(self, trials: Sequence[Trial], episodes: int | None) -> list[NormalSpeed]:
        """On the model's best level, for at most a thousand decisions of an episode.

        By default it plays as many as fit into about that many steps of the game.
        """
        best = max(models_own(trials), key=lambda trial: trial.score.mean_return)
        if episodes is None:
            beside = select(trials, player=MODEL, opponent=best.opponent, level=best.level)
            episodes = max(min(_MOST_AT_NORMAL_SPEED, *map(self._episodes_that_fit, beside)), _FEWEST_AT_NORMAL_SPEED)
        logger.info("Playing %d episodes at normal speed. --normal-speed-episodes=0 leaves them out.", episodes)
        most = min(self._session.rules.most_episode_steps, _STEPS_AT_NORMAL_SPEED)

        def play(**more: Any) -> list[Trial]:
            played = self._play(
                self._lineups[MODEL], best.opponent, best.level, episodes, most_episode_steps=most, **more
            )
            return [Trial(best.level, name, MODEL, best.opponent, own) for name, own in played.items() if own]

        # A game's first episodes may be unlike its later ones, and may go on from where the last player left off. So
        # both speeds play matches of the same size, each after one of the model.
        play()
        fast = [trial for _ in range(max(_FEWEST_AT_FULL_SPEED // episodes, 2)) for trial in play()]
        time_scale = self._session.options.engine_settings.time_scale
        return [
            normal_speed(pooled(own), slow, time_scale)
            for slow in play(time_scale=1)
            if (own := select(fast, behavior=slow.behavior))
        ]

    def _episodes_that_fit(self, trial: Trial) -> int:
        rounds = max(_STEPS_AT_NORMAL_SPEED // round(trial.score.mean_length), 1)
        agents = self._session.behaviors[trial.behavior].agents * len(self._session.workers)
        return min(rounds * agents, len(trial.episodes))

    def _turns(self, player: str, opponent: str) -> list[list[str]]:
        """The behaviors that a player takes in each match.

        Behaviors of one team may yet be hunter and prey. A random hunter must chase the same prey as the model does.
        """
        scored = self._session.scored
        return [scored] if opponent or player == MODEL else [[name] for name in scored]

    def _own(self, player: str, names: Sequence[str]) -> Lineup:
        """The player stands in for these behaviors, and the rest play as they do beside the model."""
        return {**self._lineups[MODEL], **{name: self._lineups[player][name] for name in names}}

    def _nudge(self, trials: Sequence[Trial], most_episode_steps: int) -> None:
        doubts = {t: n for t in trials if (n := sum(not episode.tried_everything for episode in stills(t.episodes)))}
        if not doubts:
            return
        episodes = math.ceil(max(len(t.episodes) * min(_NUDGES_TO_SEE / count, 4) for t, count in doubts.items()))
        nudged = {name: NudgedPlayer(own, self._lineups[RANDOM][name]) for name, own in self._lineups[MODEL].items()}
        played = self._play(
            nudged, trials[0].opponent, trials[0].level, episodes, most_episode_steps=most_episode_steps
        )
        for trial in trials:
            trial.nudged = played.get(trial.behavior, [])

    def _play(
        self, players: Lineup, opponent: str, level: Level, count: int, names: Sequence[str] = (), **more: Any
    ) -> dict[str, list[Episode]]:
        """By behavior, for `names` or else all that are scored. `more` are further fields of the match."""
        session = self._session._replace(scored=list(names or self._session.scored))
        watch = partial(_watch, self._folder)
        played: dict[str, list[Episode]] = {name: [] for name in session.scored}
        for match in session.matches_against(players, self._lineups[opponent], count):
            self._matches += 1
            match = match._replace(parameters=level, seed=match.seed + 1000 * self._matches, **more)
            outcomes = share_out(session.workers, match, watch)
            for game, (by_side, fault) in enumerate(outcomes):
                if fault and not self.non_finite:
                    self.non_finite = f"At {level_name(level)}: {fault}" if level else fault
                for (name, _), episodes in by_side.items():
                    for episode in episodes:
                        cluster = episode.played.cluster and (self._matches, game, episode.played.cluster)
                        episode.played = episode.played._replace(cluster=cluster)
                        episode.seed = session.options.env_settings.seed + game
                    played[name] += episodes
        return {name: episodes[:count] for name, episodes in played.items()}

    def _keep_to_the_disk_budget(self, trial: Trial) -> None:
        """The records of the episodes that are least likely to be flagged go first."""
        usual, trained = np.median([episode.total for episode in trial.episodes]), self._trained[trial.behavior]
        still = {*stills(trial.episodes), *stills(trial.nudged)}

        def suspicion(episode: Episode) -> tuple[bool, float]:
            is_odd = episode in still or episode.played.was_cut or bool(out_of_range(episode, trained))
            return is_odd, abs(episode.total - usual)

        left = self._bytes_for_a_trial
        for episode in sorted([*trial.episodes, *trial.nudged], key=suspicion, reverse=True):
            if left < 0:
                episode.drop_records()
            elif episode.file:
                left -= episode.file.stat().st_size


def _watch(folder: Path, worker: EvalWorker, match: Match) -> tuple[dict[Side, list[Episode]], str]:
    """Runs in a worker. Also gives the first NaN or infinity of its game, in words."""
    return worker.watch(match, partial(Tape, folder)), cast(ZeroingGame, worker.game).first_fault
