"""`learn export --skill`: finding, by playing, how many mistakes leave a model a given share of its skill."""

from __future__ import annotations

import logging
from collections.abc import Callable

from trainers.errors import PlayCoachError
from trainers.evaluation.baselines import RandomPlayer
from trainers.evaluation.session import Session, play
from trainers.export.unity_model import UnityModel
from trainers.results.best_model.score import Played, Score
from trainers.workers.rivals import Player

logger = logging.getLogger(__name__)

# Shares of the way from random play to the model.
_CLOSE, _TOLERANCE = 0.03, 0.1
_FIRST_EPISODES, _MOST_TRIES = 50, 12


class _Measurement:
    """The episodes so far of one player. With teams, each plays against the model at its full strength."""

    def __init__(self, session: Session, behavior: str, player: Player, number: int) -> None:
        self._session, self._behavior, self._player, self._number = session, behavior, player, number
        self._episodes: list[Played] = []
        self._is_last = False
        self.play_more()

    def play_more(self) -> bool:
        """Half as many again. False if there are as many as the rules allow."""
        session, so_far = self._session._replace(scored=[self._behavior]), len(self._episodes)
        agents = session.behaviors[self._behavior].agents * len(session.workers)  # They all play anyway.
        count = min(max(so_far // 2, _FIRST_EPISODES, agents), session.rules.episodes - so_far)
        if count <= 0 or self._is_last:
            return False
        (full,) = session.lineups.values()
        rivals = full if len(session.teams) > 1 else {}
        for match in session.matches_against({**full, self._behavior: self._player}, rivals, count):
            seed = match.seed + 100_000 * self._number + len(self._episodes)
            played = play(session.workers, match._replace(seed=seed))[0][self._behavior, False]
            self._episodes += [each._replace(cluster=each.cluster and (seed, each.cluster)) for each in played]
        if not self._episodes:
            raise PlayCoachError(f"No episode of {self._behavior!r} ended.\nFix: end its episodes with EndEpisode().")
        self.score, self._is_last = Score.of(self._episodes), len(self._episodes) == so_far
        return True


def calibrated_model(session: Session, behavior: str, skill: float, model_with: Callable[[float], bytes]) -> bytes:
    """`model_with(amount)` gives the model with an amount of mistakes from 0 to 1. That is found by bisection."""
    (full,) = session.lineups.values()
    logger.info("Playing the model and random play, to find the two ends of the scale.")
    best = _Measurement(session, behavior, full[behavior], 0)
    random = _Measurement(session, behavior, RandomPlayer(session.behaviors[behavior].spaces), 1)

    def span() -> float:
        return best.score.mean_return - random.score.mean_return

    while any([end.score.margin > _CLOSE * span() and end.play_more() for end in (best, random)]):  # noqa: C419
        if best.score.high < random.score.low:
            break
    if best.score.low <= random.score.high:
        raise PlayCoachError(
            f"{behavior} does not play clearly better than random, so it has no skill to take a share of. It has a "
            f"{best.score}, and random play a {random.score}.\nFix: train it for longer, or raise --episodes."
        )
    logger.info("The model has a %s, and random play a %s.", best.score, random.score)

    def skill_of(tried: _Measurement) -> tuple[float, float]:
        """(its skill, the margin of that)"""
        return (tried.score.mean_return - random.score.mean_return) / span(), tried.score.margin / span()

    def is_unclear(tried: _Measurement) -> bool:
        reached, margin = skill_of(tried)
        return margin > _CLOSE and abs(reached - skill) < 1.5 * margin

    low, high, tries = 0.0, 1.0, []
    for number in range(_MOST_TRIES):
        model = model_with(amount := (low + high) / 2)
        player = UnityModel(model, "The weaker model", session.rules.deterministic)
        tried = _Measurement(session, behavior, player, 2 + number)
        while is_unclear(tried) and tried.play_more():
            pass
        reached, margin = skill_of(tried)
        logger.info("Try %d has a skill of %.2f, over %d episodes.", number + 1, reached, tried.score.episodes)
        tries.append((abs(reached - skill), reached, margin, model))
        if abs(reached - skill) <= _CLOSE:
            break
        low, high = (amount, high) if reached > skill else (low, amount)
    miss, reached, margin, model = min(tries)
    if miss > _TOLERANCE:
        raise PlayCoachError(
            f"No amount of mistakes gives {behavior} a skill of {skill:g}; the nearest was {reached:.2f}.\n"
            "Fix: ask for that, or raise --episodes."
        )
    logger.info("Its skill is %.2f (95%%: %.2f to %.2f).", reached, reached - margin, reached + margin)
    if margin > _TOLERANCE:
        logger.warning("That interval is wide.\nFix: raise --episodes for a closer result.")
    return model
