"""What lives in a trial's process. One process runs trial after trial, which saves loading torch for each."""

from __future__ import annotations

import contextlib
import logging
import os
import signal
import threading
from pathlib import Path
from typing import NamedTuple

from trainers.errors import USER_ERRORS
from trainers.results.training_status import TrainingStatus
from trainers.run import train
from trainers.settings import RunOptions
from trainers.sweep.scoring import Scorer, final_standing, summarise_every_stage
from trainers.sweep.state import Curve, Standing
from trainers.system.cores import usable_cores

logger = logging.getLogger(__name__)

LOG = "run_logs/trial.log"


class TrialStatus(NamedTuple):
    has_ended: bool
    error: str
    curve: Curve
    warnings: list[str]
    has_finished_all_stages: bool = False
    final: Standing = Standing()


class _TrialLog(logging.FileHandler):
    def __init__(self, path: Path, warnings: list[str]) -> None:
        path.parent.mkdir(parents=True, exist_ok=True)
        super().__init__(path, encoding="utf-8", errors="backslashreplace")
        self.setFormatter(logging.Formatter("[%(levelname)s] %(message)s"))
        self._warnings = warnings

    def emit(self, record: logging.LogRecord) -> None:
        super().emit(record)
        if record.levelno == logging.WARNING:
            self._warnings.append(record.getMessage())


def _gone_behaviors(run: Path) -> list[str]:
    status = TrainingStatus(run)
    status.read()
    return status.behaviors_in("gone")


class TrialTrainer:
    """The runner of trials. It trains in a thread, so that the sweep can ask for its status meanwhile."""

    def __init__(self, side_by_side: int) -> None:
        os.environ.setdefault("OMP_NUM_THREADS", str(max(1, usable_cores() // side_by_side)))
        self._stopping, self._thread = threading.Event(), threading.Thread()
        # Job schedulers signal every process of a job, and the trial must still be saved.
        signal.signal(signal.SIGTERM, lambda *_: self._stopping.set())

    def start(self, options: RunOptions, metric: str | None, folder: Path, has_curve: bool) -> None:
        summarise_every_stage(options)
        self._scorer = Scorer(options, metric, folder)
        self._error, self._final, self._metric = "", Standing(), metric
        self._warnings: list[str] = []
        log = _TrialLog(folder / LOG, self._warnings)
        for package in ("envs", "trainers"):
            logging.getLogger(package).handlers = [log]
        self._stopping.clear()
        self._thread = threading.Thread(target=self._train, args=(options, log, has_curve), name="trial")
        self._thread.start()

    def status(self, stop: bool) -> TrialStatus:
        if stop:
            self._stopping.set()
        has_ended = not self._thread.is_alive()  # Read first: once the thread has ended, the rest is final.
        warnings = [self._warnings.pop(0) for _ in range(len(self._warnings))]
        scorer = self._scorer
        return TrialStatus(has_ended, self._error, scorer.curve, warnings, scorer.has_finished_all_stages, self._final)

    def close(self) -> None:
        """Also called when the sweep has died."""
        self._stopping.set()
        if self._thread.is_alive():
            self._thread.join()

    def _train(self, options: RunOptions, log: logging.Handler, has_curve: bool) -> None:
        with contextlib.closing(log):
            try:
                folder = train(options, [self._scorer], self._stopping.is_set)
                self._final = final_standing(folder, by_score=not self._metric)
            except BaseException as error:  # A user's code can raise anything, even SystemExit.
                self._error = str(error) if isinstance(error, USER_ERRORS) else f"{type(error).__name__}: {error}"
                logger.exception("The trial failed.")
                return
        if self._stopping.is_set():
            self._error = "Its process was told to stop."
        elif gone := _gone_behaviors(folder):
            self._error = f"The game brought no more steps of {', '.join(gone)}, so the trial lacks its last stages."
        elif not (self._scorer.curve or has_curve):
            self._error = self._scorer.why_empty()
