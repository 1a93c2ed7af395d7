"""Applies the rule to one behavior of a run: which scores count, and which weights they speak for."""

from __future__ import annotations

import contextlib
import logging
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from trainers.algorithms.base import Learner
from trainers.connectors.feel import feel_of
from trainers.errors import CheckpointError
from trainers.policy.checkpoint import differences
from trainers.results.best_model.early_stop import EarlyStop
from trainers.results.best_model.evidence import Comparison, EvaluationEvidence, TrainingEvidence
from trainers.results.best_model.files import BestModelFiles
from trainers.results.best_model.levels import DifficultyLevels
from trainers.results.best_model.matches import EarlierSelf, MatchEvidence
from trainers.results.best_model.resumed import ResumedBest, conditions_of
from trainers.results.best_model.rule import NEWEST, Candidate, Stage, State, ranked, shown_better
from trainers.results.best_model.score import Measure, Score
from trainers.results.best_model.stored import BEST, BestModel, Record, best_model
from trainers.results.run_folder import RunFolder

logger = logging.getLogger(__name__)

_SHARES_OF_THE_RUN = (0.9, 0.7, 0.5)  # Where the contestants of a play-off are taken from, if nothing has a score.


class BestModelSelector:
    """Chooses a behavior's best model. `state_of()` gives the newest weights.

    `others` are the selectors of the game's other behaviors. If it `has_opponents`, a return tells nothing by itself.
    """

    def __init__(
        self, name: str, trainer: Learner, state_of: Callable[[], State], run: RunFolder, exports: bool
    ) -> None:
        self.name, self._trainer, self._state_of, self._run = name, trainer, state_of, run
        settings, self._conditions = trainer.settings, conditions_of(run.options)
        self.measure, self.has_opponents = Measure(settings.score_by or ""), False
        self.others: Sequence[BestModelSelector] = ()
        self.training = TrainingEvidence(name, self.measure, settings.best_episodes, self._scores_of_others)
        self._evaluation = EvaluationEvidence(self.measure) if run.options.evaluation else None
        self._matches, self._stage = MatchEvidence(), Stage({})
        self._origin = _origin(run.source_folder(name))
        self.early_stop = EarlyStop(settings, trainer.step)
        self.files = BestModelFiles(name, run, settings.game.model_package, exports)
        scored_how = self._conditions + self.measure.score_by
        self.levels = DifficultyLevels(run.behavior_folder(name), settings.difficulty_levels or 0, scored_how, exports)
        self._settled: tuple[Candidate | None, Score | None, str] | None = None  # By a play-off.
        self._mastered: tuple[Stage, Candidate] | None = None  # The hardest stage that was, and by which weights.
        self._resumed: ResumedBest | None = None
        self.last_score: Score | None = None  # `score()` at the last period's end, which the clock does not move.
        stored = self.files.inherited
        is_same = stored and stored.record.conditions + stored.measure.score_by == scored_how
        if stored and is_same and self._may_compete(stored.state):
            self._resumed = ResumedBest(stored, trainer.step)
            self.levels.load(settings.game.model_package)

    def begin(self, stage: Stage) -> None:
        """The stage in which this launch starts."""
        self._stage = stage
        if self._resumed and not (self._evaluation or self._resumed.is_of(stage)):
            self._resumed = None

    def start_over(self) -> None:
        """The game is not the one from before the resume, so the best model and the levels of then no longer count."""
        self._resumed = self._mastered = None
        self.levels.start_over()

    def advance(self, stage: Stage) -> None:
        """`stage` is that from now on. What has been played belongs to the one before."""
        is_exploring = self._trainer.repeat_chance > 0
        is_new_period = self.training.advance(self._trainer.policy.version, self._state_of, is_exploring)
        if is_new_period and not (self._evaluation and self._has_scores):
            self._review(self._trainer.step)
        if is_new_period:
            self.last_score = self.score()
        if stage.parameters != self._stage.parameters:
            self._note_what_was_mastered(stage)
            self.training.start_over()
            self._matches, self.last_score = MatchEvidence(), None
            self.early_stop.start_over(self._trainer.step)
            if not self._evaluation:  # Its game is the same in every lesson.
                self._resumed = None
        self._stage = stage

    def add_evaluation(self, state: State, score: Score) -> None:
        assert self._evaluation
        if state["policy"]["version"]:  # An untrained policy is only the start of the curve.
            self._evaluation.add(state, score)
            self.early_stop.compare_with_target(score, self.measure)
            if self._has_scores:
                self.levels.add(state, 0, score)
                self._review(state["step"])

    def add_match(self, team: int, opponent: EarlierSelf | None, result: int) -> None:
        """One of self-play. `opponent` is None for a copy of the newest weights."""
        if not self._has_scores:
            self._matches.add(self._trainer.step, team, opponent, result)
            if opponent:
                self.early_stop.add_match(self._trainer.step, result, self._stage)

    def latest(self) -> tuple[Score | None, Measure]:
        """The score of the newest weights."""
        score, measure = self._evidence.latest() if self._has_scores else (None, self.measure)
        if score is None and (stored := self._stored()):
            return stored.record.newest_score, stored.measure
        return score, measure

    def score(self) -> Score | None:
        """That of the weights that it would choose now."""
        return self._choose()[1] if self._has_scores else None

    def contestants(self) -> list[State]:
        """The earlier weights that a play-off should compare with the newest. One that is ahead comes first."""
        newest, trained = self.latest()[0], _trained(self._evidence.candidates() or self.training.candidates())
        close = [each for each in ranked(trained) if each.score and not (newest and newest.beats(each.score))]
        unscored = [each for each in trained if not (each.score and self._has_scores)]
        found = [*filter(None, [self._choose()[0]]), *(close[:2] if self._has_scores else [])]
        for share in _SHARES_OF_THE_RUN if unscored and not (newest and close) else ():
            found.append(min(unscored, key=lambda each: abs(each.state["step"] - share * self._trainer.step)))
        # The last snapshot, since the last updates have never played; and whatever a resume has found.
        states = [each.state for each in [*found, *trained[-1:]]]
        states += [self.files.inherited.state] if self.files.inherited else []
        states += self.levels.states if not self._has_scores else []  # Between teams, only this scores them.
        version = self._trainer.policy.version
        states = list(filter(self._may_compete, states))
        return list({s["policy"]["version"]: s for s in states if s["policy"]["version"] != version}.values())

    def settle(self, newest: Score, earlier: list[Candidate]) -> Score:
        """Takes the scores of a play-off, and gives the winner's. In a close case, those that were ahead stay so."""
        self._settled = None
        ahead, score, _ = self._choose()
        winner = shown_better(earlier, newest)
        if not winner and ahead:
            level = [each for each in earlier if each.score and each.score.mean_return > newest.mean_return]
            winner = next((each for each in level if each.version == ahead.version), None)
        own, measure = (winner.score if winner else None) or newest, self.latest()[1]
        is_same = (winner and winner.version) == (ahead and ahead.version)
        if not (is_same and score and score.margin < own.margin and not (score.beats(own) or own.beats(score))):
            score = own
        reason = NEWEST
        if winner:
            reason = (
                f"In a play-off it had a {measure.describe(own)}, and the newest weights a {measure.describe(newest)}."
            )
        self._settled = winner, score if self._has_scores else None, reason
        if not self._has_scores:
            for each in earlier:
                self.levels.add(each.state, self._stage.progress, each.score)
        return own

    def save(self, is_finished: bool) -> BestModel | None:
        """Writes the best model and the levels. Gives None while the policy has had no update."""
        if not (best := self.choose(is_finished)):
            return None
        best = self.files.write(best, is_same_game=bool(self._resumed))
        self.levels.write(Candidate(best.state, best.score))
        self._run.status.set_best_model(self.name, best.model or best.checkpoint, best.step, best.summary, best.reason)
        self._run.status.write()
        return best

    def contents(self) -> Iterator[tuple[Path, bytes]]:
        """The best model's files, for when `save` has failed."""
        if best := self.choose(is_finished=False):
            yield from self.files.contents(best)

    def choose(self, is_finished: bool) -> BestModel | None:
        self._check_game()
        try:
            earlier, score, reason = self._choose()
            state = earlier.state if earlier else self._state_of()
        except CheckpointError:  # The newest weights are spoiled.
            sound = _trained(self.training.candidates())
            if not sound:
                raise
            (state, score), reason = (ranked(sound) or sound[-1:])[0], "The newest weights hold NaN or infinity."
        if not state["policy"]["version"]:
            return None
        newest, measure = self.latest()
        stage = self._lost_ground[0] if self._lost_ground else self._stage
        stage = Stage({}) if self._evaluation and self._has_scores else stage
        record = Record(
            score=score if self._has_scores else None,
            measure=measure,
            has_opponents=self.has_opponents,
            reason=reason,
            conditions=self._conditions,
            parameters=dict(stage.parameters),
            progress=stage.progress,
            newest_step=self._trainer.step,
            newest_score=newest,
            is_finished=is_finished,
            **self._beginning(),
        )
        return BestModel(self.files.checkpoint, None, {**state, BEST: record.model_dump()}, record)

    def _may_compete(self, state: State) -> bool:
        """Whether these weights are of the network and the feel that the behavior has now."""
        policy, stored = self._trainer.policy, state["policy"]
        return not differences(policy, stored) and feel_of(dict(policy.config)) == feel_of(stored["settings"])

    def _beginning(self) -> dict[str, Any]:
        """The fields of a Record that are about the weights that the run began with."""
        if resumed := self.files.inherited:
            return resumed.record.model_dump(
                include={"first_score", "began_exploring", "started_from", "earlier_steps"}
            )
        exploring = self.training.began_exploring and not self._evaluation
        return {"first_score": self._evidence.first, "began_exploring": exploring, **self._origin}

    @property
    def _evidence(self) -> TrainingEvidence | EvaluationEvidence:
        return self._evaluation or self.training

    @property
    def _has_scores(self) -> bool:
        """Between teams, only a match between the two models is evidence, unless the user names a statistic."""
        return bool(self.measure.statistic) or not self.has_opponents

    @property
    def _lost_ground(self) -> tuple[Stage, Candidate] | None:
        """A ramp goes back when the agent fails. If that is where earlier weights did well, those are better."""
        return self._mastered if self._mastered and self._stage.progress < self._mastered[0].progress else None

    def _note_what_was_mastered(self, following: Stage) -> None:
        if self._has_scores and not (self._evaluation or self._lost_ground) and self._trainer.policy.version:
            earlier, score, _ = self._choose()
            if earlier or following.progress > self._stage.progress:
                self._mastered = self._stage, earlier or Candidate(self._state_of(), score)

    def _choose(self) -> tuple[Candidate | None, Score | None, str]:
        """(the earlier weights that are ahead, if any; the score of those or of the newest; the reason)"""
        if lost_ground := self._lost_ground:
            return lost_ground[1], lost_ground[1].score, "The newest weights have had to go back to an easier game."
        if self._settled:
            return self._settled
        newest, main = self.latest()
        if (stored := self._stored()) and stored.reason != NEWEST:
            return Candidate(stored.state, stored.score), stored.score, stored.reason
        for comparison in self._comparisons():
            if found := shown_better(_trained(comparison.earlier), comparison.newest):
                assert comparison.newest
                if self._resumed and found is self._resumed.challenger:
                    found = found._replace(score=self._resumed.best.score)  # With its own margin.
                is_main = comparison.measure == main
                shown = newest if is_main and newest else comparison.newest
                reason = f"The newest weights have only a {comparison.measure.describe(shown)}."
                return found, found.score if is_main else newest, reason
        if lost := self._matches.shown_better():
            opponent, results = lost
            reason = f"The newest weights lose to it, by {-results.mean_return:.0%} of {results.episodes} matches."
            return Candidate(opponent.into(self._state_of()), None), None, reason
        return None, newest, NEWEST

    def _comparisons(self) -> Iterator[Comparison]:
        resumed = self._resumed
        for each in self._evidence.comparisons() if self._has_scores else ():
            if resumed and resumed.challenger and each.measure == resumed.best.measure:
                each = each._replace(earlier=[resumed.challenger, *each.earlier])
            yield each

    def _stored(self) -> BestModel | None:
        """The best model of the resumed run, until this launch has scores of its own."""
        resumed = self._resumed
        return resumed.best if resumed and not resumed.challenger and resumed.is_current(self._trainer.step) else None

    def _review(self, step: int) -> None:
        self._check_game()
        settings, stage = self._trainer.settings, self._stage
        if settings.difficulty_levels and not (self._evaluation and self._has_scores):
            for state, score in self.training.candidates():
                if score or not self._has_scores:
                    self.levels.add(state, stage.progress, score if self._has_scores else None)
        if settings.stop_at_reward is None and not settings.stop_after_no_improvement:
            return
        score, measure = self._evidence.latest(settings.best_episodes)
        if score and stage.is_last and not self._evaluation:
            self.early_stop.compare_with_target(score, measure)
        if score and self._has_scores:
            self.early_stop.add_score(step, score, measure, stage)

    def _check_game(self) -> None:
        if not (resumed := self._resumed):
            return
        has_other_rewards = not self.measure.statistic and self._run.diagnostics.rewards_have_changed(self.name)
        change = "it gives other rewards" if has_other_rewards else ""
        if not (change or resumed.challenger):
            change = resumed.test_game(self._evidence.first, self._evidence.latest()[1])
        if change:
            logger.warning(
                "The game of %s seems to have changed since the resume: %s. The model of step %d no longer counts as "
                "the best.",
                *(self.name, change, resumed.best.step),
            )
            self.start_over()

    def _scores_of_others(self) -> Mapping[str, Score]:
        scores = {other.name: other.training.latest()[0] for other in self.others}
        return {name: score for name, score in scores.items() if score}


def _origin(source: Path | None) -> dict[str, Any]:
    with contextlib.suppress(CheckpointError):
        if source:
            return {"started_from": source.parent.name, "earlier_steps": best_model(source).all_steps}
    return {}


def _trained(candidates: list[Candidate]) -> list[Candidate]:
    return [each for each in candidates if each.version]
