"""`learn eval`: who plays which behavior, against whom, and how they did."""

from __future__ import annotations

import itertools
import logging
from collections import defaultdict
from collections.abc import Mapping, Sequence
from pathlib import Path
from statistics import fmean
from types import MappingProxyType
from typing import Any, NamedTuple

from envs.brain import team_of
from trainers.errors import PlayCoachError
from trainers.evaluation.game_stats import GameStatTotals
from trainers.evaluation.players import Model
from trainers.evaluation.session import Rules, Session, open_session, play
from trainers.evaluation.worker import Match
from trainers.results.best_model.score import Played, Score
from trainers.settings import RunOptions

logger = logging.getLogger(__name__)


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


def evaluate(models: Sequence[Path | Model], options: RunOptions, rules: Rules) -> Ranking:
    """In the game that `options` describe."""
    loaded = [each if isinstance(each, Model) else Model(each, rules.deterministic) for each in models]
    played: dict[tuple[str, str], dict[str, list[Played]]] = defaultdict(lambda: defaultdict(list))
    stats: dict[str, GameStatTotals] = defaultdict(GameStatTotals)
    with open_session(loaded, options, rules) as session:
        for home, away, match in _matches(session):
            logger.info("Playing %s%s.", home, f" against {away}" if away else "")
            by_side, match_stats = play(session.workers, match)
            stats[home].merge(match_stats)
            stats[away].merge(match_stats)
            for (name, is_rival), episodes in by_side.items():
                own, other = (away, home) if is_rival else (home, away)
                played[own, name][other] += episodes
    return _ranked(played, stats, rules)


def _matches(session: Session) -> list[tuple[str, str, Match]]:
    """(the home model, its opponent or nothing, the match). With two teams, each pair plays on both sides."""
    lineups, names = session.lineups, session.scored
    places = [(name, team_of(key)) for name in next(iter(lineups.values())) for key in session.behaviors[name].keys]
    teams = sorted({team for _, team in places})
    if len(teams) != 2 or len(lineups) == 1:
        return [(label, "", session.match(lineup)) for label, lineup in lineups.items()]
    sides = sorted({(name, team != teams[0]) for name, team in places if name in names})
    # A behavior that is on both teams gets half of its episodes on each.
    episodes = -(-session.rules.episodes // 2) if len(sides) == 2 * len(names) else session.rules.episodes
    plain = session.match({})._replace(sides=sides, episodes=episodes, home_team=teams[0])
    return [
        (home, away, plain._replace(players=lineups[home], rivals=lineups[away]))
        for home, away in itertools.permutations(lineups, 2)
    ]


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
