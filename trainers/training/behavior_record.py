"""One behavior in a run, from when it appears until its last checkpoint."""

import logging
from collections.abc import Mapping, Sequence
from statistics import fmean
from typing import Any, Generic, TypeVar

import numpy as np

from envs.unity.channels import StatsAggregationMethod
from trainers.algorithms.base import Learner, Trainer
from trainers.errors import PlayCoachError, WriteError
from trainers.export.metadata import ORIGIN
from trainers.growth.review import Review
from trainers.policy.checkpoint import LATEST
from trainers.results.best_model.score import Score
from trainers.results.best_model.selector import BestModelSelector
from trainers.results.best_model.shipping import ModelCopy
from trainers.results.best_model.stored import BestModel
from trainers.results.checkpoints import FIRST_VERSION, STATE, Checkpoints
from trainers.results.origin import OriginRecorder
from trainers.results.run_folder import RunFolder
from trainers.results.starting import keep_copy, load_start
from trainers.results.stats import BEST_SCORE, StatsWriter
from trainers.training.behavior_state import LONGEST_ABSENCE, BehaviorState, Presence
from trainers.training.behavior_stats import BehaviorStats
from trainers.trajectory import Trajectory

logger = logging.getLogger(__name__)
L = TypeVar("L", bound=Learner)

_MORE_UPDATES = (
    "raise max_steps. An update waits for buffer_size steps (under SAC, buffer_init_steps), and with many agents "
    "and long episodes for time_horizon steps of each"
)


class BehaviorRecord(Generic[L]):
    """A behavior's trainer, checkpoints, best model and statistics. Only this class decides whether it learns.

    It `is_finishing` from its last step until it has learned from what was collected and written its summary.
    """

    def __init__(self, name: str, trainer: L, run: RunFolder, first_obs: Sequence[np.ndarray] = ()) -> None:
        self.name = name
        self.trainer: L = trainer
        self._diagnostics, self._inference = run.diagnostics, run.options.checkpoint_settings.inference
        self._stopped_at: int | None = None
        self._returns_since_update: list[float] = []
        start = load_start(trainer, name, run, first_obs)
        self.resumed, self.inherited, self._before_growth = start.resumed, start.inherited, start.before_growth
        was_learning = self.resumed.get(STATE) == BehaviorState.LEARNING
        self.is_finishing = was_learning and not (self.is_learning or self._inference)
        self.presence = Presence(self.resumed.get(LONGEST_ABSENCE, 0))
        self._first_step = trainer.step
        # The policy's version at step 0, from which this run's updates count. None if that is not known.
        self._first_version = self.resumed.get(FIRST_VERSION, 0) if self.resumed else trainer.policy.version
        as_sent = 0 if trainer.settings.connectors else trainer.policy.observed_sensors
        self._origin = OriginRecorder(run, self.resumed.get(ORIGIN, {}), as_sent)
        self.checkpoints = Checkpoints(name, trainer, run)
        self.checkpoints.extra_state |= {
            ORIGIN: lambda: self._origin.state_dict(trainer.step),
            STATE: lambda: self.state.value,
            FIRST_VERSION: lambda: self._first_version,
            LONGEST_ABSENCE: lambda: round(self.presence.longest_absence),
        }
        self.selector = BestModelSelector(name, trainer, self.checkpoints.state, run, self.checkpoints.exports)
        stem, mode = run.behavior_folder(name).name, run.options.checkpoint_settings
        self.copy = ModelCopy(name, stem, mode, self.selector.files.inherited)
        self._best: BestModel | None = None  # As it was last saved.
        self.review = Review(name, trainer, start.inheritance)
        self.review.on_change = self.selector.start_over
        self.checkpoints.savers.insert(0, self.review.save)
        if self._before_growth:
            self.selector.start_over()

    def start(self, run: RunFolder, writers: Sequence[StatsWriter]) -> None:
        """The launch is accepted. Until now, nothing in the run's folder has changed."""
        name, trainer = self.name, self.trainer
        run.begin()
        if not self._inference:
            self.checkpoints.tidy()
            if self._before_growth:
                keep_copy(*self._before_growth)
        run.add_behavior(name, trainer.settings)
        if not (self.resumed or self._inference):
            self.checkpoints.save_latest()  # So that a resume starts from the weights that this run was given.
        if not self._inference:
            run.reserved_space.reserve_for(run.behavior_folder(name) / LATEST)
        run.diagnostics.add_behavior(name, trainer)
        self.stats = BehaviorStats(name, trainer, run, writers)
        self.stats.before_summary.append(self._add_best_score)

    @property
    def is_learning(self) -> bool:
        return not self._inference and self._stopped_at is None and self.trainer.step < self.trainer.settings.max_steps

    @property
    def state(self) -> BehaviorState:
        if self.is_learning and self.presence.is_gone:
            return BehaviorState.GONE
        return BehaviorState.LEARNING if self.is_learning or self.is_finishing else BehaviorState.FINISHED

    @property
    def learned_until(self) -> int:
        """The step at which learning ended, or has got to. The last trajectory may take `trainer.step` past it."""
        return min(self.trainer.step, self.trainer.settings.max_steps) if self._stopped_at is None else self._stopped_at

    @property
    def steps_of_this_launch(self) -> int:
        return self.trainer.step - self._first_step

    def add_round(self, game_steps: float, decided: bool, delivered: bool, abandoned: bool) -> None:
        was_gone = self.state is BehaviorState.GONE
        self.presence.add_round(game_steps, decided, delivered, abandoned)
        if self.state is BehaviorState.GONE and not was_gone:
            logger.warning(
                "%s has %s for %d steps of the game, so the run no longer waits for it. It learns on if that changes.",
                self.name,
                "lost each agent after one decision" if self.presence.loses_its_agents else "had no agents",
                self.presence.absence,
            )

    def final_update(self) -> None:
        """One of the updates from what still waits. A behavior that has stopped early gets none."""
        assert isinstance(self.trainer, Trainer)
        version = self.trainer.policy.version
        if self._stopped_at is None and (stats := self.trainer.final_update()) is not None:
            self.trainer.count_updates(self.trainer.policy.version == version)  # A user's trainer need not count.
            self.add_update(stats)
        elif self.is_finishing:
            self.is_finishing = False
            self.trainer.finish_learning()
            self.stats.summarise_rest(learning=True)

    def stop_early_if_due(self) -> None:
        if self.is_learning and (reason := self.selector.early_stop.reason):
            self._stopped_at, self.is_finishing = self.trainer.step, True
            logger.info("%s stops learning at step %d: %s.", self.name, self.trainer.step, reason)

    def add_trajectory(self, trajectory: Trajectory, learning: bool) -> None:
        """Record a trajectory. With `learning`, the trainer has just been given it."""
        if self.is_finishing:
            return
        if self._inference:
            self.trainer.step += len(trajectory)
        elif not learning:
            self.stats.steps_acted += len(trajectory)
        self._diagnostics.add_trajectory(self.name, trajectory)
        self.stats.add_trajectory(trajectory)
        if learning:
            self._origin.add(trajectory, self.trainer.step)
            self.review.add(trajectory)
        if learning and trajectory.episode:
            self._returns_since_update.append(trajectory.episode.reward)
        if learning and not self.is_learning:
            self.is_finishing = True
        elif self.stats.summary_is_due():
            self.stats.summarise(learning)

    def add_update(self, stats: Mapping[str, float]) -> None:
        self._returns_since_update.clear()
        for tag, value in stats.items():
            self.stats.add(tag, value)

    def add_evaluation(self, state: dict[str, Any], score: Score, by_measure: Score | None) -> None:
        """`score` is the mean return, and `by_measure` what the best model goes by."""
        logger.info("%s at step %d, in the evaluation: %s.", self.name, state["step"], score)
        if by_measure:
            self.selector.add_evaluation(state, by_measure)
        self.stats.add_evaluation(state["step"], score, self.selector.score())
        self.stop_early_if_due()

    def checkpoint_is_due(self) -> bool:
        return not self._inference and self.checkpoints.is_due(self.is_learning)

    def save_or_warn(self) -> None:
        self.checkpoints.save_or_warn(self.is_learning, self._recent_reward())
        try:
            if best := self._save_best():
                self.copy.update(best)
        except PlayCoachError as error:
            logger.warning("%s\nTraining goes on, and tries again at the next checkpoint.", error)

    def save_final(self) -> None:
        """The first of the steps that `save_all` takes. The next three are the others, in order."""
        if not self._inference:
            self.checkpoints.save_numbered(self._recent_reward(), final=True)

    def conclude(self) -> None:
        if self.state is not BehaviorState.FINISHED or self._inference:
            self.stats.summarise_rest(learning=not self._inference)
        if not self._inference:
            self._warn_if_untrained()
            if statistic := self.selector.training.statistic:
                statistic.warn_if_missing()

    def save_best(self) -> None:
        if not self._inference and (best := self._save_best()):
            self.selector.levels.announce(best.measure)
            file = best.model or best.checkpoint
            logger.info("The best model of %s is %s, %s. %s", self.name, file, best.summary, best.reason)

    def close(self) -> None:
        self.stats.tensorboard.close()
        try:
            if not self._inference:
                self.checkpoints.save_beside()
        except WriteError as error:
            logger.warning("%s\nThe checkpoint and the model do not depend on it.", error)

    def name_model_to_ship(self) -> None:
        """Once all is saved. A policy that has had no update has no best model, so it replaces none in the game."""
        if not self._inference:
            self.copy.ship(self._best)

    def _save_best(self) -> BestModel | None:
        self._best = self.selector.save(is_finished=not self.is_learning)
        return self._best

    def _add_best_score(self) -> None:
        score = self.selector.last_score if self.is_learning else self.selector.score()
        if score and not self._inference:
            self.stats.add(BEST_SCORE, score.mean_return, StatsAggregationMethod.MOST_RECENT)

    def _warn_if_untrained(self) -> None:
        trainer, max_steps = self.trainer, self.trainer.settings.max_steps
        if self.state is BehaviorState.GONE:
            logger.warning(
                "%s ends at step %d of %d, because the game brought no more.\n"
                "Fix: check that its agents keep asking for decisions, then go on with --resume.",
                *(self.name, trainer.step, max_steps),
            )
        if self._first_version is None or (not max_steps and trainer.policy.version):  # It is frozen on purpose.
            return
        updates = trainer.policy.version - self._first_version
        if updates == 0 or (updates < trainer.FEWEST_UPDATES and trainer.step > self._first_step):
            logger.warning(
                "%s has had %s in %d steps, so it has learned little or nothing in this run.\nFix: %s.",
                self.name,
                {0: "no update", 1: "only 1 update"}.get(updates, f"only {updates} updates"),
                trainer.step,
                "let it train for longer" if self.is_learning else _MORE_UPDATES,
            )

    def _recent_reward(self) -> float | None:
        return fmean(self._returns_since_update) if self._returns_since_update else None
