"""What a run records about itself, for advice and for reports."""

from __future__ import annotations

import logging
import time
from collections.abc import Mapping
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import psutil

from envs.adapters import is_adapter_path
from envs.game import Behavior
from trainers.errors import WriteError
from trainers.policy import Policy
from trainers.results.diagnostics import journal
from trainers.results.diagnostics.advice import advise
from trainers.results.diagnostics.agent_view.writer import AgentViewWriter
from trainers.results.diagnostics.monitors.behavior import BehaviorMonitor
from trainers.results.diagnostics.throttle import Throttle
from trainers.results.stats import StatsSummary, StatsWriter
from trainers.results.timers import Timers
from trainers.settings import RunOptions
from trainers.settings.labels import Labels
from trainers.system.files import write_atomically
from trainers.system.printed_warnings import MOST_WARNINGS, take_warnings
from trainers.trajectory import Trajectory

if TYPE_CHECKING:
    from trainers.algorithms.base import Learner

logger = logging.getLogger(__name__)

_LEAST_STEPS_BETWEEN_CHECKS = 2000
_SHARE_OF_TIME = 0.003
_SECONDS_TO_JUDGE_SPEED = 20
_MOST_RAMP_POINTS = 200


class DiagnosticsRecorder(StatsWriter):
    """The writer of journal.json and of advice. It has no effect on training. An inference run gets neither."""

    def __init__(self, logs: Path, options: RunOptions, timers: Timers) -> None:
        self._path, self._options, self._timers = logs / journal.FILE_NAME, options, timers
        env, mode = options.env_settings, options.checkpoint_settings
        self._launch = journal.Launch(
            time.time(), mode.resume, env.num_envs, bool(env.env_path) and not env.ray_address
        )
        self._monitors: dict[str, BehaviorMonitor] = {}
        self._policies: dict[str, Policy] = {}
        self._may_write, self._has_warned = not mode.inference, False
        self._began: tuple[float, float | None] | None = None  # The clock, and the cores' idle seconds.
        self._saves = Throttle(_SHARE_OF_TIME)
        self._next_checks: dict[str, int] = {}  # By behavior, in steps seen.
        self._advice: list[journal.Advice] = []
        self._ramps: dict[str, tuple[float, float]] = {}
        self._agent_view = AgentViewWriter(logs, mode.resume)

    def describe(self, name: str, behavior: Behavior) -> None:
        """Called before `add_behavior`, if the behavior comes from a game."""
        recorded = self._journal.behaviors.setdefault(name, journal.BehaviorData())
        sensors, actions = behavior.spec
        recorded.game_sensors = [journal.SensorSpec(sensor.name, list(map(int, sensor.shape))) for sensor in sensors]
        recorded.agents = behavior.agents * self._launch.games
        recorded.in_unity = not is_adapter_path(self._options.env_settings.env_path or "")
        recorded.continuous_actions = int(actions.continuous_size)
        recorded.branches = list(map(int, actions.discrete_branches))
        if len(behavior.keys) > 1:  # What one team wins, another may lose.
            recorded.returns_compare = False

    def add_behavior(self, name: str, trainer: Learner) -> None:
        policy = self._policies[name] = trainer.policy
        settings, options = policy.config, self._options
        behavior = self._journal.behaviors.setdefault(name, journal.BehaviorData())
        extrinsic = settings.reward_signals.get("extrinsic")
        behavior.trainer_type, behavior.max_steps = settings.trainer_type, settings.max_steps
        if behavior.score_by != (settings.score_by or ""):
            behavior.score_by = settings.score_by or ""
            behavior.curve = [replace(point, scored=0, statistic=0) for point in behavior.curve]
        behavior.normalized = policy.normalizer is not None
        behavior.learns_from_reward = bool(extrinsic and extrinsic.strength)
        behavior.gamma, behavior.reward_strength = (extrinsic.gamma, extrinsic.strength) if extrinsic else (0, 0)
        behavior.explores = bool(settings.reward_signals.keys() - {"extrinsic"})
        has_lessons = any(len(parameter.curriculum) > 1 for parameter in options.environment_parameters.values())
        if has_lessons or settings.self_play or settings.init_path or options.checkpoint_settings.initialize_from:
            behavior.returns_compare = False
        self._monitors[name] = monitor = BehaviorMonitor(behavior, policy.network.spec, policy.observed_sensors)
        self._next_checks[name] = behavior.steps_seen + _LEAST_STEPS_BETWEEN_CHECKS
        if behavior.game_sensors and self._may_write:
            self._agent_view.add_behavior(name, trainer, monitor.episodes)
            _check_labels(name, settings.labels, [sensor.name for sensor in behavior.game_sensors])
        self._began = self._began or (time.perf_counter(), idle_seconds())

    def add_trajectory(self, name: str, trajectory: Trajectory) -> None:
        self._monitors[name].add(trajectory)

    def set_ramp(self, parameter: str, value: float, share: float) -> None:
        self._ramps[parameter] = value, share

    def rewards_have_changed(self, name: str) -> bool:
        """Whether the game surely gives other rewards than it did before this resume."""
        return name in self._monitors and 0 < (data := self._monitors[name].data).first_step == data.rewards_changed_at

    def add_restart(self, game: int, error: Exception) -> None:
        steps = {name: monitor.data.step for name, monitor in self._monitors.items()}
        self._launch.restarts.append(journal.Restart(game, str(error).partition("\n")[0][:300], steps))
        self.save()

    def on_start(self, category: str, settings: Mapping[str, Any], step: int, last_step: int | None) -> None:
        behavior = self._monitors[category].data
        behavior.step = behavior.first_step = self._launch.first_steps[category] = step
        if step and not behavior.steps_seen:  # Its first returns were before diagnostics were recorded.
            behavior.returns_compare = False
        self._monitors[category].episodes.seconds = self._seconds_of_training()
        # A run that was killed goes back to its checkpoint.
        behavior.curve = [point for point in behavior.curve if point.step <= step]
        behavior.ramps = {name: [p for p in behavior.ramps.get(name, ()) if p.step < step] for name in self._ramps}
        for launch in self._journal.launches[:-1]:
            for restart in launch.restarts:
                if restart.steps.get(category, 0) > step:
                    restart.steps[category] = step
        self.save()

    def on_progress(self, category: str, step: int, reward: float | None) -> None:
        monitor = self._monitors[category]
        monitor.data.step = step
        if self._began:
            paused = self._timers.totals().get("workers/paused", 0) / self._launch.games
            self._launch.seconds = max(time.perf_counter() - self._began[0] - paused, 0)
        monitor.episodes.seconds = self._seconds_of_training()
        for name, points in monitor.data.ramps.items():
            if not points or points[-1][2:] != self._ramps[name]:
                if len(points) >= _MOST_RAMP_POINTS:
                    del points[1::2]
                points.append(journal.RampPoint(step, monitor.episodes.seconds, *self._ramps[name]))
        if self._options.checkpoint_settings.inference:
            return
        if self._saves.is_due():
            with self._saves.running():
                self.save()
                self._print_new_advice()
        elif (seen := monitor.data.steps_seen) >= self._next_checks[category]:  # A fast game goes far between saves.
            self._next_checks[category] = seen + max(seen // 8, _LEAST_STEPS_BETWEEN_CHECKS)
            self._flush()
            self._print_new_advice()
        self._agent_view.refresh_if_due()

    def write_stats(self, category: str, values: Mapping[str, StatsSummary], step: int) -> None:
        """The curves are in the event files."""
        self._agent_view.add_summary(category, values)

    def summaries(self, name: str, is_last: bool) -> list[Any]:
        """What TensorBoard gets beside the statistics of a behavior."""
        if is_last:
            self._flush()
            self._advice = advise(self._journal)
        return self._agent_view.summaries(name, [each for each in self._advice if each.behavior in (name, "")], is_last)

    def save(self) -> None:
        self._flush()
        try:
            if self._may_write:
                write_atomically(self._path, self._journal.to_json())
        except WriteError as error:
            if not self._has_warned:
                logger.warning("%s\nOnly the report of this run will lack something.", error)
            self._has_warned = True

    def give_closing_advice(self) -> None:
        """Advice that was given long ago has scrolled away, so all that still holds is printed again."""
        self._flush()
        if self._options.checkpoint_settings.inference or not self._monitors:
            return
        self._print(advise(self._journal))
        if easier := [f"{name} {value:g}" for name, (value, share) in self._ramps.items() if share < 1]:
            logger.warning(
                "The ramp is not at its hard end: training ended with %s.\n"
                "Fix: before you use the model in the real game, go on with --resume, and if need be a higher "
                "--max-steps.",
                ", ".join(easier),
            )

    def conclude(self) -> None:
        self.save()
        self._agent_view.refresh()

    def _print_new_advice(self) -> None:
        self._advice = advise(self._journal)
        new = [advice for advice in self._advice if not self._was_printed(advice)]
        if self._launch.seconds < _SECONDS_TO_JUDGE_SPEED:  # The first update may be still to come.
            new = [advice for advice in new if advice.kind != "slow game"]
        self._print(new)

    def _print(self, found: list[journal.Advice]) -> None:
        for advice in found:
            logger.info("Advice: %s", advice)
            if not self._was_printed(advice):
                behavior = self._journal.behaviors.get(advice.behavior)
                step = behavior.step if behavior else 0
                self._launch.advice.append(journal.PrintedAdvice(advice.kind, advice.behavior, step))

    def _was_printed(self, advice: journal.Advice) -> bool:
        return any((old.kind, old.behavior) == (advice.kind, advice.behavior) for old in self._launch.advice)

    def _seconds_of_training(self) -> float:
        return sum(launch.seconds for launch in self._journal.launches)

    @cached_property
    def _journal(self) -> journal.Journal:
        """Read at first use, when the run holds the folder's lock."""
        found = journal.Journal()
        try:
            if self._launch.resumed and self._may_write:
                found = journal.read_journal(self._path)
        except FileNotFoundError:
            pass
        except journal.NewerFormatError as error:
            logger.warning("%s is left as it is: %s.", self._path, error)
            self._may_write = False
        except (OSError, ValueError):
            logger.warning("%s is damaged, so advice and reports know only what happens from now on.", self._path)
        found.launches.append(self._launch)
        return found

    def _flush(self) -> None:
        for name, monitor in self._monitors.items():
            monitor.flush()
            monitor.data.updates = self._policies[name].version
        launch = self._launch
        launch.warnings = list(dict.fromkeys([*launch.warnings, *take_warnings()]))[-MOST_WARNINGS:]
        launch.timers, launch.game_steps = self._timers.totals(), self._timers.count("workers/game")
        if self._began and self._began[1] is not None and (idle := idle_seconds()) is not None:
            launch.idle_cores = (idle - self._began[1]) / max(time.perf_counter() - self._began[0], 1e-9)


def _check_labels(behavior: str, labels: Labels, sensors: list[str]) -> None:
    for key in labels.sensors.keys() - set(map(labels.key_of, sensors)):
        logger.warning("The labels of %s name a sensor %r, but its sensors are %s.", behavior, key, sensors)


def idle_seconds() -> float | None:
    """Summed over the cores that this process may use. None where the system does not tell."""
    try:
        cores, process = psutil.cpu_times(percpu=True), psutil.Process()
        allowed = process.cpu_affinity() if hasattr(process, "cpu_affinity") else None  # macOS has none.
    except (OSError, psutil.Error):
        return None
    return sum(core.idle for index, core in enumerate(cores) if not allowed or index in allowed)
