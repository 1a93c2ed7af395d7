"""What it costs to record the agent and to look for advice, and that a sound game gets none while it is learned.

    python benchmarks/recording_cost.py [GAME ...]

Each game is learned with its file in config/, in this one process, and all times are CPU time. Two recorders watch it.
One is paced as if the game cost nothing beyond its own arithmetic, which is the worst case. The other is paced like
the typical game. The exit code is 1 if either takes 3% of the time, or gives advice.
"""

from __future__ import annotations

import contextlib
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import torch
from harness import parser_for, shipped, verdict

from envs.brain import behavior_name
from envs.game import Behavior, survey
from envs.games import game_class
from trainers.algorithms import Trainer, trainer_class
from trainers.results.diagnostics import throttle
from trainers.results.diagnostics.journal import FILE_NAME, read_journal
from trainers.results.diagnostics.recorder import DiagnosticsRecorder
from trainers.results.timers import Timers
from trainers.settings import TrainerSettings, load_options
from trainers.trajectory import Trajectory
from trainers.workers import RolloutWorker
from trainers.workers.base import merge_filter_deltas
from trainers.workers.rollout_worker import flat_filters

_GAMES = ("ball", "roller", "car", "walker", "grid", "memory", "archery", "pick", "maze", "sacrifice")
_TYPICAL_STEPS_PER_SECOND, _TARGET = 900, 0.03


class TimedRecorder:
    """A recorder that takes the time from `clock`, and the CPU seconds that it has used."""

    def __init__(self, folder: Path, behavior: Behavior, trainer: Trainer, clock: Callable[[], float]) -> None:
        self.folder, self.clock, self.seconds = folder, clock, 0.0
        self._name, self._trainer = behavior_name(behavior.keys[0]), trainer
        self._recorder = DiagnosticsRecorder(folder, load_options(None), Timers())
        self._recorder.describe(self._name, behavior)
        self._recorder.add_behavior(self._name, trainer)
        self._recorder.on_start(self._name, {}, 0, None)
        self._recorder.summaries(self._name, False)  # Its imports are part of a run's start.

    def add(self, trajectories: list[Trajectory]) -> None:
        step, every = self._trainer.step, self._trainer.settings.summary_freq
        has_summary = step // every > (step - sum(map(len, trajectories))) // every
        with self._timing():
            for trajectory in trajectories:
                self._recorder.add_trajectory(self._name, trajectory)
            self._recorder.on_progress(self._name, step, None)
            if has_summary:
                self._recorder.summaries(self._name, False)

    def conclude(self) -> None:
        with self._timing():
            self._recorder.summaries(self._name, True)
            self._recorder.conclude()

    @contextlib.contextmanager
    def _timing(self) -> Iterator[None]:
        with mock.patch.object(throttle, "time", SimpleNamespace(monotonic=self.clock, thread_time=time.thread_time)):
            started = time.thread_time()
            yield
            self.seconds += time.thread_time() - started


def measure(name: str, folder: Path) -> bool:
    settings = TrainerSettings.of(shipped(f"{'poca' if name == 'sacrifice' else 'ppo'}/{name}.yaml"))
    (behavior,) = survey(game_class(name)()).values()
    trainer, key = trainer_class(settings.trainer_type)(behavior.spec, settings, 1), behavior.keys[0]
    worker, filters = RolloutWorker(game_class(name)(1)), flat_filters({key: trainer.policy.filters})
    worker.add_policy(key, trainer.policy.acting_copy(seed=1, record=True))
    training_seconds = 0.0
    clocks = {"no game": lambda: training_seconds, "typical": lambda: trainer.step / _TYPICAL_STEPS_PER_SECOND}
    recorders = {label: TimedRecorder(folder / label, behavior, trainer, clock) for label, clock in clocks.items()}
    while trainer.step < settings.max_steps:
        started = time.thread_time()
        trajectories = worker.sample(trainer.rows_until_update()).trajectories
        merge_filter_deltas(filters, worker.get_filters(flush_after=True))
        worker.sync_filters(filters)
        for trajectory in trajectories:
            trainer.process_trajectory(trajectory)
        if not trainer.rows_until_update():
            trainer.update()
            worker.set_weights({key: trainer.policy.get_weights()})
        training_seconds += time.thread_time() - started
        for recorder in recorders.values():
            recorder.add(trajectories)

    parts, is_met = [f"{name}: {trainer.step / training_seconds:,.0f} steps a second"], True
    for label, recorder in recorders.items():
        recorder.conclude()
        share = recorder.seconds / (recorder.clock() + recorder.seconds)
        advice = read_journal(recorder.folder / FILE_NAME).launches[0].advice
        parts += [f"{label} {share:.2%}", *(f"advice '{each.kind}' at step {each.step}" for each in advice)]
        is_met &= share < _TARGET and not advice
    size = sum(file.stat().st_size for file in (folder / "typical").iterdir())
    print(*parts, f"{size / 1024:.0f} KiB: {verdict(is_met)}", sep=", ", flush=True)
    return is_met


def main() -> int:
    parser = parser_for(__doc__, with_peer=False)
    parser.add_argument("games", metavar="GAME", nargs="*", default=_GAMES)
    torch.set_num_threads(1)
    with tempfile.TemporaryDirectory() as folder:
        results = [measure(name, Path(folder, name)) for name in parser.parse_args().games]
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
