"""The worker that lets players play a game, and counts their episodes."""

from __future__ import annotations

import copy
import itertools
import logging
import time
import zlib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, NamedTuple

from envs.brain import behavior_name, team_of
from envs.game import Game, idle_actions
from envs.unity.channels import EngineConfigurationChannel, EnvironmentParametersChannel, GameStats, StatsSideChannel
from trainers.evaluation.episode_counter import EpisodeCounter, NewTape
from trainers.evaluation.game_stats import GameStatTotals
from trainers.evaluation.non_finite import ZeroingGame
from trainers.evaluation.players import Player
from trainers.results.best_model.score import Played
from trainers.settings import RunOptions
from trainers.settings.parameters import last_lessons
from trainers.workers.launch import open_game
from trainers.workers.rollout_worker import send_parameters

logger = logging.getLogger(__name__)

MOST_EPISODE_STEPS = 10_000
_PROGRESS_SECONDS = 15

Lineup = Mapping[str, Player]  # By behavior name.
Side = tuple[str, bool]  # A behavior's name, and whether these are the rivals' episodes.


class Match(NamedTuple):
    """`rivals` play in place of `players` on every team but `home_team`. Behaviors with no player get zeros.

    `sides` are those whose episodes are counted, `episodes` of each. The environment `parameters` and the
    `time_scale` are sent before it starts, and the game keeps them afterwards.
    """

    players: Lineup
    sides: list[Side]
    episodes: int
    seed: int
    rivals: Lineup
    home_team: int
    most_episode_steps: int = MOST_EPISODE_STEPS
    parameters: Mapping[str, float] | None = None
    time_scale: float | None = None


class Controls(NamedTuple):
    """The channels by which a match changes the game."""

    parameters: EnvironmentParametersChannel
    engine: EngineConfigurationChannel


class EvalWorker:
    def __init__(
        self,
        game: Game,
        stats: StatsSideChannel | None = None,
        logs_progress: bool = False,
        controls: Controls | None = None,
    ) -> None:
        self.game, self.stats, self._logs_progress, self._controls = game, stats, logs_progress, controls
        self.game_stats = GameStatTotals()  # Of the latest match.

    def play(self, match: Match) -> dict[Side, list[Played]]:
        return self.watch(match, None)

    def watch(self, match: Match, new_tape: NewTape | None) -> dict[Side, list[Any]]:
        """`play`, with each episode as its tape describes it."""
        if self._controls:
            for name, value in (match.parameters or {}).items():
                self._controls.parameters.set_float_parameter(name, value)
            self._controls.engine.set_configuration_parameters(time_scale=match.time_scale)
        counters = {side: EpisodeCounter(match.episodes, match.most_episode_steps, new_tape) for side in match.sides}
        assigned: dict[str, tuple[Player | None, Side]] = {}
        steps, logged_at = self.game.reset(), time.monotonic()
        self._take_stats()  # What comes with the reset is about the previous match.
        self.game_stats = GameStatTotals()
        for now in itertools.count():
            actions = idle_actions(self.game, steps)
            for key, step in steps.items():
                if key not in assigned:
                    assigned[key] = _assign(match._replace(seed=match.seed + now), key)
                player, side = assigned[key]
                spec = self.game.behavior_specs[key].action_spec
                # A player also sees steps in which episodes only end, which take no action.
                chosen = player.act(step, spec) if player else actions.get(key, spec.empty_action(0))
                if key in actions:
                    actions[key] = chosen
                if side in counters:
                    counters[side].add(key, step, now, (spec, chosen))
            self.game_stats.add(self._take_stats(), sum(int(step.done.sum()) for step in steps.values()))
            if all(counter.is_complete(now) for counter in counters.values()):
                break
            if self._logs_progress and time.monotonic() - logged_at > _PROGRESS_SECONDS:
                logged_at, fewest = time.monotonic(), min(len(counter.episodes) for counter in counters.values())
                logger.info("%d of %d episodes have ended, after %d steps.", fewest, match.episodes, now)
            if any(counter.is_busy(now) for counter in counters.values()):
                steps = self.game.step(actions)
            else:  # Only episodes that were cut are in the way.
                steps, assigned = self.game.reset(), {}
                for counter in counters.values():
                    counter.after_reset(now)
        return {side: counter.episodes for side, counter in counters.items()}

    def close(self) -> None:
        self.game.close()

    def _take_stats(self) -> GameStats:
        return self.stats.get_and_reset_stats() if self.stats else {}


def _assign(match: Match, key: str) -> tuple[Player | None, Side]:
    name = behavior_name(key)
    is_rival = name in match.rivals and team_of(key) != match.home_team
    if player := copy.deepcopy((match.rivals if is_rival else match.players).get(name)):
        player.begin((match.seed + zlib.crc32(key.encode())) % 2**31)
    return player, (name, is_rival)


def make_eval_worker(options: RunOptions, logs: Path | None, logs_progress: bool, index: int) -> EvalWorker:
    """Its game is in the last lesson of each environment parameter."""
    stats, controls = StatsSideChannel(), Controls(EnvironmentParametersChannel(), EngineConfigurationChannel())
    lessons = last_lessons(options.environment_parameters, options.env_settings.seed + index)
    send_parameters(controls.parameters, lessons)
    game = ZeroingGame(open_game(options, index, logs, [stats, *controls]))
    return EvalWorker(game, stats, logs_progress and not index, controls)
