"""The end of a run with a build: the newest weights play against the earlier ones that may be better."""

from __future__ import annotations

import logging
import math
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial

from trainers.errors import USER_ERRORS
from trainers.evaluation.game_stats import GameStatTotals
from trainers.evaluation.players import Player, PolicyPlayer
from trainers.evaluation.timed_play import StoppedError, play_in_time
from trainers.evaluation.worker import Match
from trainers.policy.checkpoint import policy_from_state
from trainers.results.best_model.rule import Candidate, State
from trainers.results.best_model.score import Measure, Played, Score
from trainers.settings import RunOptions
from trainers.training.behaviors import Behaviors, Record
from trainers.workers import WorkerSet

logger = logging.getLogger(__name__)

FEWEST_STEPS, MOST_SECONDS = 5000, 60
_EPISODES = (32, 32, 64, 128, 256, 512)  # Of each round.
_SHARE_OF_TRAINING = 0.25  # No round begins that would take the play-off past that share of the launch's steps.
_FEWEST_STEPS_BEFORE_A_CUT = 1000
_SMALL_GAIN = 0.02  # As a share of what the run has gained.
_SOURCE = "A model in the play-off"


@dataclass(eq=False)
class _Entrant:
    player: Player
    state: State | None = None
    episodes: list[Played] = field(default_factory=list)
    stats: GameStatTotals = field(default_factory=GameStatTotals)

    def score(self, measure: Measure) -> Score | None:
        if not self.episodes:
            return None
        if measure.statistic:
            return self.stats.score(measure, Score.of(self.episodes).mean_length)
        by_decision = [each._replace(reward=each.reward / each.length) for each in self.episodes]
        return Score.of(by_decision if measure.by_decision else self.episodes)


class PlayOff:
    """Plays in the game of the first of `workers`. All other behaviors, and the other team, play their newest."""

    def __init__(
        self, workers: WorkerSet, options: RunOptions, behaviors: Behaviors, should_stop: Callable[[], bool]
    ) -> None:
        self._workers, self._behaviors, self._should_stop = workers, behaviors, should_stop
        self._seed, self._deadline = options.env_settings.seed, time.monotonic() + MOST_SECONDS
        self._patience = MOST_SECONDS + 2 * options.env_settings.seconds_to_wait
        trained = [each for each in behaviors.records.values() if each.trainer.policy.version]
        is_training = not options.checkpoint_settings.inference
        self.records = [each for each in trained if is_training and each.steps_of_this_launch >= FEWEST_STEPS]
        deterministic = bool(options.evaluation and options.evaluation.deterministic)
        self._player = partial(PolicyPlayer, source=_SOURCE, deterministic=deterministic)

    def run(self) -> None:
        """What goes wrong here costs nothing: the scores of training then stand."""
        records = self._behaviors.records
        self._newest = {name: self._player(record.trainer.policy) for name, record in records.items()}
        for record in self.records:
            try:
                self._settle(record)
            except USER_ERRORS as error:
                logger.info("The play-off of %s ends early. %s", record.name, str(error).partition("\n")[0])
                return

    def _settle(self, record: Record) -> None:
        """The model that is in the game plays a round however long that takes, as nothing else compares as well."""
        selector, newest = record.selector, _Entrant(self._newest[record.name])
        earlier = [_Entrant(self._player(policy_from_state(each["policy"])), each) for each in selector.contestants()]
        in_game = record.copy.rival(record.checkpoints.model_or_warn)
        rivals = [_Entrant(in_game)] if in_game else []
        playing, budget = [*earlier, *rivals], _SHARE_OF_TRAINING * record.steps_of_this_launch
        measure, first = selector.latest()[1], selector.training.first
        for count in _EPISODES:
            count = max(count, selector.training.agents)  # The whole scene plays anyway.
            budget -= count * sum(_usual_length(record, each) for each in [newest, *playing])
            if not playing or (budget < 0 and (newest.episodes or not rivals)):
                return
            if not newest.episodes:
                logger.info("A short play-off decides between %d models of %s.", 1 + len(playing), record.name)
            for entrant in [newest, *playing]:
                self._play_round(record, entrant, count)
            if not (bar := newest.score(measure)):
                return
            scores = {each: score for each in [*earlier, *rivals] if (score := each.score(measure))}
            leader = selector.settle(bar, [Candidate(each.state, scores[each]) for each in scores if each.state])
            record.copy.play_off = next(((leader, scores[each]) for each in rivals if each in scores), None)
            small = _SMALL_GAIN * abs(bar.mean_return - (first.mean_return if first else 0))
            playing = [each for each in playing if each in scores and _may_be_better(scores[each], leader, small)]
            if [scores[each] for each in playing] == [leader] and leader.beats(bar):
                return

    def _play_round(self, record: Record, entrant: _Entrant, episodes: int) -> None:
        name, cut = record.name, _cut(record)
        teams = self._behaviors.teams_of(name)
        rivals = self._newest if record.selector.has_opponents else {}
        count = math.ceil(episodes / len(teams))
        for team in teams:
            seed = self._seed + len(entrant.episodes)
            match = Match(self._newest | {name: entrant.player}, [(name, False)], count, seed, rivals, team, cut)
            seconds = self._deadline - time.monotonic()
            play = partial(play_in_time, match=match, parameters=self._behaviors.parameters, seconds=seconds)
            self._workers.submit(0, play, self._patience)
            while 0 not in self._workers.wait(0.25):
                if self._should_stop():
                    raise StoppedError("The run was told to stop.")
            played, stats = self._workers.result(0)
            # Groups are numbered anew in each match.
            entrant.episodes += [each._replace(cluster=each.cluster and (seed, each.cluster)) for each in played]
            entrant.stats.merge(stats)


def _cut(record: Record) -> int:
    return max(2 * record.selector.training.longest_episode, _FEWEST_STEPS_BEFORE_A_CUT)


def _usual_length(record: Record, entrant: _Entrant) -> float:
    if entrant.episodes:
        return Score.of(entrant.episodes).mean_length
    training = record.selector.training
    score = record.selector.score() or training.latest()[0]
    return score.mean_length if score and training.has_episodes and not score.is_partial else _cut(record)


def _may_be_better(score: Score, leader: Score, small_gain: float) -> bool:
    gain = score.mean_return + math.hypot(score.margin, leader.margin) - leader.mean_return
    return score is leader or gain > small_gain
