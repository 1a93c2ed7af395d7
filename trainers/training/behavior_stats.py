"""One behavior's statistics, gathered between summaries and handed to the writers."""

import time
from collections import deque
from collections.abc import Callable, Sequence
from functools import partial
from statistics import fmean

from envs.unity.channels import StatsAggregationMethod
from trainers.algorithms.base import Learner
from trainers.buffers import AgentBuffer
from trainers.results import stats
from trainers.results.best_model.score import Score
from trainers.results.run_folder import RunFolder
from trainers.results.stats import HarmlessWriter, StatsSummary, StatsWriter, TensorBoardWriter
from trainers.trajectory import Trajectory

_MOST_SAMPLES = 1_000_000  # A behavior that has left gets the game's statistics, but never another summary.


class BehaviorStats:
    def __init__(self, name: str, trainer: Learner, run: RunFolder, writers: Sequence[StatsWriter]) -> None:
        self._name, self._trainer = name, trainer
        mode, folder = run.options.checkpoint_settings, run.behavior_folder(name)
        events_folder = run.logs / folder.name if mode.inference else folder
        self.tensorboard = HarmlessWriter(TensorBoardWriter(events_folder, partial(run.diagnostics.summaries, name)))
        self._writers = [self.tensorboard, run.timers, run.diagnostics, *writers]
        self.steps_acted = 0  # After learning has ended. Summaries count them, and the trainer does not.
        self.before_summary: list[Callable[[], None]] = []
        self._values: dict[str, StatsSummary] = {}
        self._latest_returns: deque[float] = deque(maxlen=100)
        self._summary_step, self._summary_time = trainer.step, time.perf_counter()
        self._last_label = 0
        last_step = None if mode.inference else trainer.settings.max_steps
        for writer in self._writers:
            writer.on_start(name, trainer.settings.model_dump(mode="json"), trainer.step, last_step)

    def add(self, tag: str, value: float, method: StatsAggregationMethod = StatsAggregationMethod.AVERAGE) -> None:
        if tag not in self._values or method is StatsAggregationMethod.MOST_RECENT:
            self._values[tag] = StatsSummary([], method)
        samples = self._values[tag].full_dist
        if len(samples) < _MOST_SAMPLES:
            samples.append(value)
        elif method is StatsAggregationMethod.SUM:
            samples[-1] += value

    def add_from_game(self, tag: str, value: float, method: StatsAggregationMethod) -> None:
        if tag in (stats.STEP, stats.IS_TRAINING, stats.SPEED, stats.BEST_SCORE, *stats.EVALUATED, *stats.MATCHES):
            tag = f"Game/{tag}"  # Writers treat these as ours.
        self.add(tag, value, method)
        self._values[tag].from_game = True

    def add_trajectory(self, trajectory: Trajectory) -> None:
        columns, settings = trajectory.columns, self._trainer.settings
        self.add("Policy/Entropy", float(columns[AgentBuffer.ENTROPY].sum()) / len(trajectory))
        if episode := trajectory.episode:
            self._latest_returns.append(episode.reward)
            self.add(stats.REWARD, episode.reward, StatsAggregationMethod.HISTOGRAM)
            if settings.hyperparameters.SEES_GROUPMATES and not columns[AgentBuffer.GROUP_GOES_ON][-1]:
                self.add(stats.GROUP_REWARD, episode.group_reward, StatsAggregationMethod.HISTOGRAM)
            self.add("Environment/Episode Length", episode.length - 1)  # As mlagents-learn counts it.
            if extrinsic := settings.reward_signals.get("extrinsic"):
                earned = episode.learned_reward + episode.group_reward
                self.add("Policy/Extrinsic Reward", extrinsic.strength * earned)

    def add_match(self, result: int) -> None:
        for tag, own in zip(stats.MATCHES, (1, 0, -1), strict=True):
            self.add(tag, float(result == own))

    def add_evaluation(self, step: int, score: Score, best: Score | None = None) -> None:
        """Every writer gets it at once, with the step that was scored as `Step`."""
        numbers = dict(zip(stats.EVALUATED, (score.mean_return, score.mean_length), strict=True))
        numbers |= {stats.STEP: step, stats.IS_TRAINING: False}
        numbers |= {stats.BEST_SCORE: best.mean_return} if best else {}
        values = {tag: StatsSummary([value], StatsAggregationMethod.MOST_RECENT) for tag, value in numbers.items()}
        self._last_label = max(step, self._last_label)  # Some services drop what comes with a lower step.
        for writer in self._writers:
            writer.write_stats(self._name, values, step if writer is self.tensorboard else self._last_label)

    @property
    def step(self) -> int:
        return self._trainer.step + self.steps_acted

    def summary_is_due(self) -> bool:
        every = self._trainer.settings.summary_freq
        return self.step // every > self._summary_step // every

    def summarise(self, learning: bool = True) -> None:
        """A summary that is due is labelled with the multiple of `summary_freq` that was reached."""
        for add_more in self.before_summary:
            add_more()
        step, now = self.step, time.perf_counter()
        label = step - step % self._trainer.settings.summary_freq if self.summary_is_due() else step
        self.add(stats.SPEED, (step - self._summary_step) / max(now - self._summary_time, 1e-9))
        self.add(stats.STEP, step)
        self.add(stats.IS_TRAINING, learning)
        self._summary_step, self._summary_time, self._last_label = step, now, label
        values, self._values = self._values, {}
        for writer in self._writers:
            writer.write_stats(self._name, values, label)

    def summarise_rest(self, learning: bool) -> None:
        """At the end, so that even a run that is shorter than `summary_freq` has a curve."""
        if self.step > self._summary_step:
            self.summarise(learning)

    def show_progress(self) -> None:
        reward = fmean(self._latest_returns) if self._latest_returns else None
        for writer in self._writers:
            writer.on_progress(self._name, self._trainer.step, reward)
