"""Games that have been started for some models to play: the engine of `learn eval` and `learn playtest`."""

from __future__ import annotations

import contextlib
import logging
import tempfile
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path
from typing import NamedTuple, TypeVar

from envs.brain import team_of
from envs.game import Behavior
from trainers.evaluation.casting import Choice, cast, scene_finder
from trainers.evaluation.game_stats import GameStatTotals
from trainers.evaluation.players import Model
from trainers.evaluation.worker import MOST_EPISODE_STEPS, EvalWorker, Lineup, Match, Side, make_eval_worker
from trainers.results.best_model.score import Played
from trainers.settings import RunOptions
from trainers.workers import WorkerSet
from trainers.workers.launch import check_game

logger = logging.getLogger(__name__)
T = TypeVar("T")


class Rules(NamedTuple):
    episodes: int
    deterministic: bool = False
    behavior: str | None = None  # The one to score, which a model of a single behavior plays whatever its own name.
    most_episode_steps: int = MOST_EPISODE_STEPS
    ignores_sensor_names: bool = False

    @property
    def choice(self) -> Choice:
        return Choice(self.behavior, self.ignores_sensor_names)


class Session(NamedTuple):
    """`options` have the seed that was drawn. `lineups` are by label, and `scored` are the behaviors that count."""

    workers: WorkerSet
    options: RunOptions
    rules: Rules
    behaviors: dict[str, Behavior]
    lineups: dict[str, Lineup]
    scored: list[str]

    @property
    def teams(self) -> list[int]:
        return sorted({team_of(key) for behavior in self.behaviors.values() for key in behavior.keys})

    def match(self, players: Lineup) -> Match:
        """`players` on every team."""
        sides, seed = [(name, False) for name in self.scored], self.options.env_settings.seed
        return Match(players, sides, self.rules.episodes, seed, {}, self.teams[0], self.rules.most_episode_steps)

    def matches_against(self, players: Lineup, rivals: Lineup, episodes: int) -> list[Match]:
        """`players` take each team in turn, and only their episodes count. No `rivals` means no teams."""
        plain = self.match(players)._replace(rivals=rivals, episodes=episodes)
        if not rivals:
            return [plain]
        teams = {name: sorted(map(team_of, self.behaviors[name].keys)) for name in self.scored}
        matches = []
        for team in self.teams:
            # A behavior that is on several teams gets an equal share of its episodes on each.
            shares = {n: len(range(own.index(team), episodes, len(own))) for n, own in teams.items() if team in own}
            if any(shares.values()):
                sides = [(name, False) for name in shares]
                matches.append(plain._replace(sides=sides, episodes=max(shares.values()), home_team=team))
        return matches


@contextlib.contextmanager
def open_session(models: Sequence[Model], options: RunOptions, rules: Rules) -> Iterator[Session]:
    options = options.model_copy(deep=True)
    has_seed = options.env_settings.seed != -1
    options.env_settings.draw_seed_if_unset()
    check_game(options)
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as logs,
        WorkerSet(partial(make_eval_worker, options, Path(logs), True), options.env_settings.num_envs) as workers,
    ):
        find_scene = scene_finder(models, rules.behavior, repeatable=has_seed)
        scene = workers.foreach_worker(lambda worker: find_scene(worker.game))[0]
        lineups = cast(models, scene, rules.choice)
        first = next(iter(lineups.values()))
        if idle := [name for name in scene.behaviors if name not in first]:
            logger.warning("No model plays %s, whose agents get actions of zero.", ", ".join(map(repr, idle)))
        yield Session(
            workers, options, rules, scene.behaviors, lineups, [rules.behavior] if rules.behavior else [*first]
        )


def share_out(workers: WorkerSet, match: Match, call: Callable[[EvalWorker, Match], T]) -> list[T]:
    """`call(worker, its share of the match)` in each game."""
    games = min(len(workers), match.episodes)
    for index in range(games):
        share = match._replace(episodes=len(range(index, match.episodes, games)), seed=match.seed + index)
        workers.submit(index, lambda worker, share=share: call(worker, share))  # type: ignore[misc]
    outcomes: dict[int, T] = {}
    while len(outcomes) < games:
        outcomes |= {index: workers.result(index) for index in workers.wait(1)}
    return [outcomes[index] for index in range(games)]


def play(workers: WorkerSet, match: Match) -> tuple[dict[Side, list[Played]], GameStatTotals]:
    outcomes = share_out(workers, match, lambda worker, share: (worker.play(share), worker.game_stats))
    by_side: dict[Side, list[Played]] = {side: [] for side in match.sides}
    stats = GameStatTotals()
    for game, (own, own_stats) in enumerate(outcomes):
        stats.merge(own_stats)
        for side, episodes in own.items():
            by_side[side] += [each._replace(cluster=each.cluster and (game, each.cluster)) for each in episodes]
    return by_side, stats
