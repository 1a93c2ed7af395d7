"""`learn eval`: who plays which behavior, against whom, and how they did."""

from __future__ import annotations

import itertools
import logging
import tempfile
from collections import defaultdict
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from pathlib import Path
from statistics import fmean
from types import MappingProxyType
from typing import Any, NamedTuple
from urllib.parse import unquote

from envs.brain import team_of
from envs.game import Behavior, survey
from trainers.errors import CheckpointError, PlayCoachError
from trainers.evaluation.game_stats import GameStatTotals
from trainers.evaluation.players import Model
from trainers.evaluation.worker import MOST_EPISODE_STEPS, EvalWorker, Lineup, Match, Side, make_eval_worker
from trainers.policy.checkpoint import behavior_in
from trainers.results.best_model.score import Played, Score
from trainers.settings import RunOptions
from trainers.system.files import behavior_file_name
from trainers.workers import WorkerSet
from trainers.workers.launch import check_game

logger = logging.getLogger(__name__)


class Rules(NamedTuple):
    episodes: int
    deterministic: bool = False
    behavior: str | None = None  # The one that a model of a single behavior plays, whatever its own name.
    most_episode_steps: int = MOST_EPISODE_STEPS


class Result(NamedTuple):
    """Of one behavior of one model. `against` has its part of the score by opponent, in a game of two teams."""

    score: Score
    against: dict[str, Score]
    game_stats: Mapping[str, float] = MappingProxyType({})  # Of the whole scene, in the matches that the model played.

    def to_data(self) -> dict[str, Any]:
        against = {rival: score.to_data() for rival, score in self.against.items()}
        optional = {"against": against, "game_stats": dict(self.game_stats)}
        return self.score.to_data() | {key: value for key, value in optional.items() if value}


Ranking = dict[str, dict[str, Result]]  # By model, the best first, and then by behavior.


def evaluate(paths: Sequence[Path], options: RunOptions, rules: Rules) -> Ranking:
    options = options.model_copy(deep=True)
    has_seed = options.env_settings.seed != -1
    options.env_settings.draw_seed_if_unset()
    check_game(options)
    if missing := [path for path in paths if not path.exists()]:
        raise CheckpointError(
            f"There is no model '{missing[0]}'.\nFix: give a run folder, a .pt file or an .onnx file."
        )
    with (
        tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as logs,
        WorkerSet(partial(make_eval_worker, options, Path(logs), True), options.env_settings.num_envs) as workers,
    ):
        models = [Model(path, rules.deterministic) for path in paths]
        has_expected = {rules.behavior}.issubset if rules.behavior else _has_behaviors_of(models)
        behaviors = workers.foreach_worker(lambda worker: survey(worker.game, has_expected, repeatable=has_seed))[0]
        lineups = _lineups(models, behaviors, rules.behavior)
        played: dict[tuple[str, str], dict[str, list[Played]]] = defaultdict(lambda: defaultdict(list))
        stats: dict[str, GameStatTotals] = defaultdict(GameStatTotals)
        for home, away, match in _matches(lineups, behaviors, rules, options.env_settings.seed):
            logger.info("Playing %s%s.", home, f" against {away}" if away else "")
            by_side, match_stats = _play(workers, match)
            stats[home].merge(match_stats)
            stats[away].merge(match_stats)
            for (name, is_rival), episodes in by_side.items():
                own, other = (away, home) if is_rival else (home, away)
                played[own, name][other] += episodes
    return _ranked(played, stats, rules)


def _has_behaviors_of(models: Sequence[Model]) -> Callable[[Collection[str]], bool]:
    """The check goes to the workers, so it holds only names and paths."""
    files = [model.path for model in models if model.path.suffix.lower() == ".onnx"]
    stored = {name for model in models if model.path not in files for name in model.names}
    return lambda names: stored.issubset(names) and all(_behavior_of_file(file, names) for file in files)


def _lineups(models: Sequence[Model], behaviors: Mapping[str, Behavior], chosen: str | None) -> dict[str, Lineup]:
    """By label. Models that are all of different behaviors play together, as one."""
    lineups: dict[str, Lineup] = {}
    for model in models:
        parts = _parts(model, behaviors, chosen)
        model.warn_of_faults(behaviors[next(iter(parts))].package_version)
        lineups[str(model.path)] = {name: model.player(own, behaviors[name].spaces) for name, own in parts.items()}
    names = [name for lineup in lineups.values() for name in lineup]
    if len(set(names)) == len(names):
        lineups = {" + ".join(lineups): {name: player for each in lineups.values() for name, player in each.items()}}
    for label, lineup in lineups.items():
        if lineup.keys() != set(names):
            raise PlayCoachError(
                f"The models cannot be compared: {label} plays {list(lineup)}, but together they play "
                f"{sorted(set(names))}.\nFix: give models of the same behaviors, or one model for each behavior."
            )
    if idle := [name for name in behaviors if name not in names]:
        logger.warning("No model plays %s, whose agents get actions of zero.", ", ".join(map(repr, idle)))
    return lineups


def _parts(model: Model, behaviors: Mapping[str, Behavior], chosen: str | None) -> dict[str, str]:
    """The model's own name for each behavior of the game that it plays."""
    parts = {name: name for name in model.names if name in behaviors and chosen in (None, name)}
    if not parts and model.path.suffix.lower() == ".onnx":
        name = _behavior_of_file(model.path, behaviors)
        parts = {name: model.names[0]} if name and chosen in (None, name) else {}
    if not parts and len(model.names) == 1 and (chosen in behaviors if chosen else len(behaviors) == 1):
        parts = {chosen or next(iter(behaviors)): model.names[0]}
    if not parts:
        raise PlayCoachError(
            f"The model '{model.path}' is of {model.names}, and the game has the behaviors {list(behaviors)}.\n"
            "Fix: name the one that it plays with --behavior."
        )
    if not chosen and (unused := [name for name in model.names if name not in parts.values()]):
        logger.warning("%s of '%s' did not appear in the game.", ", ".join(map(repr, unused)), model.path)
    return parts


def _behavior_of_file(path: Path, names: Collection[str]) -> str | None:
    """The behavior that a model file is named after. Its name there may be encoded, and shortened."""
    by_stem = {unquote(behavior_file_name(name)): name for name in names} | {name: name for name in names}
    return by_stem.get(unquote(path.stem)) or by_stem.get(behavior_in(path))


def _matches(
    lineups: Mapping[str, Lineup], behaviors: Mapping[str, Behavior], rules: Rules, seed: int
) -> list[tuple[str, str, Match]]:
    """(the home model, its opponent or nothing, the match). With two teams, each pair plays on both sides."""
    names = list(next(iter(lineups.values())))
    places = [(name, team_of(key)) for name in names for key in behaviors[name].keys]
    teams = sorted({team for _, team in places})
    plain = Match({}, [(name, False) for name in names], rules.episodes, seed, {}, teams[0], rules.most_episode_steps)
    if len(teams) != 2 or len(lineups) == 1:
        return [(label, "", plain._replace(players=lineup)) for label, lineup in lineups.items()]
    sides = sorted({(name, team != teams[0]) for name, team in places})
    # A behavior that is on both teams gets half of its episodes on each.
    episodes = -(-rules.episodes // 2) if len(sides) == 2 * len(names) else rules.episodes
    return [
        (home, away, plain._replace(players=lineups[home], rivals=lineups[away], sides=sides, episodes=episodes))
        for home, away in itertools.permutations(lineups, 2)
    ]


def _play(workers: WorkerSet, match: Match) -> tuple[dict[Side, list[Played]], GameStatTotals]:
    games = min(len(workers), match.episodes)
    for index in range(games):
        share = match._replace(episodes=len(range(index, match.episodes, games)), seed=match.seed + index)
        workers.submit(index, partial(EvalWorker.play, match=share))
    outcomes: dict[int, dict[Side, list[Played]]] = {}
    while len(outcomes) < games:
        outcomes |= {index: workers.result(index) for index in workers.wait(1)}
    stats = GameStatTotals()
    for own in workers.foreach_worker(lambda worker: worker.game_stats)[:games]:
        stats.merge(own)
    by_side = {
        side: [
            episode._replace(cluster=episode.cluster and (index, episode.cluster))
            for index in range(games)
            for episode in outcomes[index][side]
        ]
        for side in match.sides
    }
    return by_side, stats


def _ranked(
    played: Mapping[tuple[str, str], Mapping[str, list[Played]]], stats: Mapping[str, GameStatTotals], rules: Rules
) -> Ranking:
    results: Ranking = defaultdict(dict)
    for (label, name), by_rival in played.items():
        episodes = [episode for each in by_rival.values() for episode in each]
        if not episodes:
            raise PlayCoachError(
                f"The agents of {name!r} left the game before any episode had ended.\n"
                "Fix: end their episodes with EndEpisode(), or raise --max-episode-steps."
            )
        if len(episodes) < rules.episodes:
            logger.warning("The agents of %r stopped playing after %d episodes.", name, len(episodes))
        if cut := sum(episode.was_cut for episode in episodes):
            logger.warning(
                "%d episodes of %r were cut after %d decisions, and count with their return so far. "
                "--max-episode-steps changes that.",
                *(cut, name, rules.most_episode_steps),
            )
        against = {rival: Score.of(each) for rival, each in by_rival.items() if rival and each}
        results[label][name] = Result(Score.of(episodes), against, stats[label].values())
    return dict(sorted(results.items(), key=lambda item: -fmean(r.score.mean_return for r in item[1].values())))
