"""What a run folder tells. Its files are read as data, and whatever is missing or damaged is left out."""

from __future__ import annotations

import json
import logging
import math
import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote

import numpy as np

from trainers.errors import PlayCoachError
from trainers.report.curves import EVENT_FILES, Curve, CurveReader
from trainers.report.settings import SEED, Settings, resolve
from trainers.results import training_status
from trainers.results.diagnostics.advice import advise
from trainers.results.diagnostics.agent_view import format as agent_view
from trainers.results.diagnostics.journal import FILE_NAME, Advice, BehaviorData, CurvePoint, Journal, read_journal
from trainers.results.stats import ELO, GROUP_REWARD, REWARD
from trainers.results.timers import walk
from trainers.results.training_status import TrainingStatus
from trainers.settings.fields import plain_data
from trainers.settings.yaml.reader import read_yaml

logger = logging.getLogger(__name__)

Stamp = tuple[int, int] | None  # A file's time and size, if it exists.

_CONFIGURATION, _AGENT_FILE = "configuration.yaml", agent_view.FILE_NAME
_LESSON = "Environment/Lesson Number/"
# The timers that make up each part: ours by path, and mlagents-learn's by name.
PARTS = {
    "game": ("workers/game", "communicator.exchange"),
    "wire": ("workers/wire", "steps_from_proto", "UnityEnvironment._generate_step_input"),
    "policy": ("workers/policy", "TorchPolicy.evaluate"),
    "update": ("update_policy", "update_during_play", "_update_policy", "OffPolicyTrainer._update_policy"),
    "checkpoints": ("checkpoint", "RLTrainer._checkpoint"),
}


class Event(NamedTuple):
    kind: str
    step: int
    text: str


@dataclass(eq=False)
class Run:
    name: str
    started: float  # The clock's time at its latest launch.
    settings: Settings
    curves: dict[str, dict[str, Curve]]  # By behavior, then by tag.
    journal: Journal
    agent: agent_view.AgentView
    seconds: dict[str, float]  # By part. A worker's is the mean over the games.
    models: dict[str, dict[str, Any]] = field(default_factory=dict)  # By behavior: the status file's `best_model`.

    @property
    def seed(self) -> str:
        return self.settings.get(SEED, "")

    @cached_property
    def advice(self) -> list[Advice]:
        return advise(self.journal)

    @property
    def warnings(self) -> list[str]:
        """Those of its latest launch."""
        return [warning for launch in self.journal.launches[-1:] for warning in launch.warnings]

    @property
    def has_teams(self) -> bool:
        teams = {team for data in self.journal.behaviors.values() for team in data.teams}
        return len(teams) > 1 or any(ELO in curves for curves in self.curves.values())

    def recorded(self, behavior: str) -> BehaviorData:
        """Empty for a run of mlagents-learn."""
        return self.journal.behaviors.get(behavior) or BehaviorData()

    def game_stats(self, behavior: str) -> dict[str, float]:
        return self.agent.behaviors[behavior].game_stats if behavior in self.agent.behaviors else {}

    def returns(self, behavior: str) -> Curve | None:
        """The journal's curve does not wait for summaries. A run of mlagents-learn has only those."""
        curves = self.curves[behavior]
        own = _curve_of(self.recorded(behavior).curve, lambda point: point.total)
        return own or curves.get(GROUP_REWARD) or curves.get(REWARD)

    def per_episode(self, behavior: str, total_of: Callable[[CurvePoint], float]) -> Curve | None:
        """The mean of something that only newer journals record."""
        return _curve_of([point for point in self.recorded(behavior).curve if point.length], total_of)

    def statistic(self, behavior: str) -> Curve | None:
        """That of `score_by`, negated if lower is better."""
        points = [replace(point, episodes=point.scored) for point in self.recorded(behavior).curve if point.scored]
        return _curve_of(points, lambda point: point.statistic)

    def stage(self, behavior: str, step: float = math.inf) -> dict[str, float]:
        """The lesson of each parameter that had left its first by this step."""
        lessons = {tag: curve.values[curve.steps <= step] for tag, curve in self.curves[behavior].items()}
        return {tag: own[-1] for tag, own in lessons.items() if tag.startswith(_LESSON) and own[-1:].any()}

    def last_return(self, behavior: str) -> float | None:
        """Over the last tenth of the curve."""
        returns = self.returns(behavior)
        return float(returns.thinned(10).values[-1]) if returns else None

    def extent(self, behavior: str) -> tuple[float, float]:
        """(steps, minutes)"""
        curves = [*self.curves[behavior].values(), *filter(None, [self.returns(behavior)])]
        steps = max([self.recorded(behavior).step, *(curve.steps[-1] for curve in curves)])
        return steps, max((curve.minutes[-1] for curve in curves), default=0)

    def events(self, behavior: str) -> list[Event]:
        found = [
            Event("restart", restart.steps[behavior], f"game {restart.game} was restarted: {restart.reason}")
            for launch in self.journal.launches
            for restart in launch.restarts
            if behavior in restart.steps
        ]
        found += [
            Event("resume", launch.first_steps[behavior], "the run was resumed")
            for launch in self.journal.launches
            if launch.resumed and launch.first_steps.get(behavior)
        ]
        if step := self.recorded(behavior).rewards_changed_at:
            found.append(Event("reward", step, "the rewards had changed"))
        for tag, curve in self.curves[behavior].items():
            for point in np.flatnonzero(np.diff(curve.values, prepend=0)) if tag.startswith(_LESSON) else ():
                parameter, number = tag.removeprefix(_LESSON), int(curve.values[point])
                lesson = self.settings.get(
                    ("environment_parameters", parameter, "curriculum", str(number), "name"), number
                )
                found.append(Event("lesson", int(curve.steps[point]), f"{parameter} had reached lesson {lesson}"))
        return sorted(found, key=lambda event: event.step)


def read_runs(paths: Sequence[Path]) -> list[Run]:
    """A folder of runs, such as results or a sweep's, stands for all of them. The latest comes last."""
    folders = []
    for path in paths:
        found = sorted({file.parent.parent for file in path.absolute().glob(f"*/**/{EVENT_FILES}")})
        found = [folder for folder in found if "run_logs" not in folder.parts[len(path.absolute().parts) :]]
        # A sweep's trial has an event file of its own, beside its behaviors' folders.
        found = [folder for folder in found if not any(other.parent == folder for other in found)]
        if not found:
            raise PlayCoachError(
                f"There is no run with curves in '{path}'.\nFix: give a run's folder, such as results/first."
            )
        folders += [folder.resolve() for folder in found]
    folders = list(dict.fromkeys(folders))
    try:
        root = os.path.commonpath([folder.parent for folder in folders])
    except ValueError:  # They are on different drives.
        root = ""
    runs = [RunReader(folder, folder.as_posix()[len(root) :].lstrip("/")).read() for folder in folders]
    return sorted(runs, key=lambda run: run.started)


def _curve_of(points: Sequence[CurvePoint], total_of: Callable[[CurvePoint], float]) -> Curve | None:
    if len(points) > 2:  # The last point is still filling, and alone it would end the line with a spike.
        points = [*points[:-2], CurvePoint.merged(points[-2:])]
    rows = [(p.step, p.seconds / 60, total_of(p) / p.episodes, p.episodes) for p in points if p.episodes]
    rows = [row for row in rows if math.isfinite(row[2])]
    return Curve(*np.array(rows, float).T) if rows else None


class RunReader:
    """A reader of one run's folder, which may still be growing. It gives the same Run until a file changes."""

    def __init__(self, folder: Path, name: str) -> None:
        self._folder, self._name = folder, name
        self._curves: dict[Path, CurveReader] = {}
        self._files: dict[Path, tuple[Stamp, Any]] = {}
        self._last: tuple[list[Stamp], Run] | None = None

    def read(self, warn: bool = True) -> Run:
        folder, logs = self._folder, self._folder / "run_logs"
        events = sorted(folder.glob(f"*/{EVENT_FILES}"))
        files = configuration, journal_file, agent_file = folder / _CONFIGURATION, logs / FILE_NAME, logs / _AGENT_FILE
        status_file = logs / training_status.FILE_NAME
        stamps = [_stamp(file) for file in (*files, status_file, *events)]
        if self._last and self._last[0] == stamps:
            return self._last[1]
        self._curves = {file.parent: self._curves.get(file.parent) or CurveReader(file.parent) for file in events}
        curves = {unquote(behavior.name): reader.read() for behavior, reader in self._curves.items()}
        stored = self._load(configuration, _read_configuration, "settings are", warn)
        journal = self._load(journal_file, read_journal, "advice and restarts are", warn) or Journal()
        agent = self._load(agent_file, agent_view.read_agent_view, "view of the agent is", warn)
        status = self._load(status_file, lambda _: TrainingStatus(folder).load(), "model to ship is", warn)
        run = Run(
            name=self._name,
            started=max((reader.started for reader in self._curves.values()), default=0),
            settings=resolve(stored, curves),
            curves=curves,
            journal=journal,
            agent=agent or agent_view.AgentView(),
            seconds=_seconds(folder, journal),
            models={name: status.best_model(name) for name in curves} if status else {},
        )
        self._last = stamps, run
        return run

    def _load(self, file: Path, read: Callable[[Path], Any], part: str, warn: bool) -> Any:
        """What the file held when it last could be read, or None."""
        stamp, (known, content) = _stamp(file), self._files.get(file, (None, None))
        if stamp is not None and stamp != known:
            try:
                content = read(file)
                self._files[file] = stamp, content
            except (OSError, ValueError):
                if warn:
                    logger.warning("The %s of %s cannot be read, so its %s left out.", file.name, self._folder, part)
        return content


def _stamp(file: Path) -> Stamp:
    try:
        found = file.stat()
    except OSError:
        return None
    return found.st_mtime_ns, found.st_size


def _read_configuration(file: Path) -> Any:
    return plain_data(read_yaml(file, lambda line, text: None))


def _seconds(folder: Path, journal: Journal) -> dict[str, float]:
    timers: Any = Counter()
    for launch in journal.launches:
        timers.update({path: s / (launch.games if "/" in path else 1) for path, s in launch.timers.items()})
    try:
        tree = {} if timers else json.loads((folder / "run_logs/timers.json").read_text(encoding="utf-8-sig"))
        for path, node in walk(tree):
            timers[path if path.startswith("workers/") else path.rpartition("/")[2]] += float(node["total"])
    except (OSError, ValueError, KeyError, TypeError, AttributeError):
        return {}
    return {part: seconds for part, names in PARTS.items() if (seconds := sum(timers[name] for name in names)) > 0}
