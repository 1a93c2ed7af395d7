"""The loop of `learn live`: wait for Play, train a new run, and compare it with the last."""

from __future__ import annotations

import contextlib
import gc
import importlib
import logging
import textwrap
from collections.abc import Callable, Mapping
from typing import Any

from trainers.errors import USER_ERRORS
from trainers.live.editor import Editor
from trainers.live.own_modules import OwnModules
from trainers.live.series import claimed, drop_old_buffers, identity_of, numbered_runs
from trainers.policy.checkpoint import LATEST
from trainers.report.changes import changes
from trainers.report.history import earlier_runs
from trainers.report.live_view import LiveView
from trainers.report.runs import Run
from trainers.report.verdict import is_better, is_learning
from trainers.results.stats import HarmlessWriter, StatsSummary, StatsWriter
from trainers.run import train_on
from trainers.settings import RunOptions
from trainers.settings.hyperparameters import OffPolicyHyperparameters
from trainers.settings.run import CheckpointSettings
from trainers.system.files import user_path
from trainers.system.printed_warnings import take_warnings

logger = logging.getLogger(__name__)


def preload() -> None:
    """Import now what the first run would, so that it starts as soon as Play is pressed."""
    for module in ("trainers.training.controller", "trainers.export.model", "torch.utils.tensorboard"):
        importlib.import_module(module)


class Plays:
    """The series of runs <run-id>-1, -2 and so on. `read_options()` reads the settings afresh for each."""

    def __init__(
        self, options: RunOptions, read_options: Callable[[], RunOptions], make_writer: Callable[[], StatsWriter]
    ) -> None:
        self._series = options.checkpoint_settings
        self._read_options, self._make_writer = read_options, make_writer
        self.view = LiveView(lambda: list(numbered_runs(self._series).values()))
        self._modules = OwnModules()
        self._modules.remember()
        self._claim = contextlib.ExitStack()
        self._claim.enter_context(claimed(self._series))

    def close(self) -> None:
        self._claim.close()

    def run(self, editor: Editor, should_stop: Callable[[], bool]) -> None:
        """Until `should_stop()`. An error ends only the Play in which it happens."""
        error = ""
        while not should_stop():
            waiting = f"Press Play in the Unity Editor to start {self._next_id()} (port {editor.port()})."
            logger.info("%s Ctrl+C ends learn live.", waiting)
            self.view.show_waiting(waiting, error)
            if editor.wait_for_play(should_stop):
                error = self._play_or_report(editor, should_stop)
                gc.collect()  # The last run's networks and buffers.
        self.view.show_waiting("Stopped.", error)

    def _play_or_report(self, editor: Editor, should_stop: Callable[[], bool]) -> str:
        """Gives the text of the error that ended it, or ''."""
        try:
            self._play(editor, should_stop)
        except USER_ERRORS as error:
            logger.error("%s", error, exc_info=logger.isEnabledFor(logging.DEBUG))
            return str(error)
        except Exception as error:  # A user's connector or network can raise anything.
            logger.exception("This Play failed.")
            return f"{type(error).__name__}: {error}"
        finally:
            editor.refuse_unanswered_play()
            self._modules.remember()
        return ""

    def _play(self, editor: Editor, should_stop: Callable[[], bool]) -> None:
        take_warnings()  # They are of the settings as they were before, or of a Play that failed.
        self._modules.require_unchanged()
        options = self._read_options()
        self._modules.remember()
        self._go_to_series(options.checkpoint_settings.model_copy())
        mode = options.checkpoint_settings
        trained = [folder for folder in numbered_runs(mode).values() if any(folder.glob(f"*/{LATEST}"))]
        if mode.carry_on and trained:
            mode.initialize_from = trained[-1].relative_to(user_path(mode.results_dir)).as_posix()
        for settings in options.all_settings() if mode.carry_on else ():
            if isinstance(settings.hyperparameters, OffPolicyHyperparameters):
                settings.hyperparameters.save_replay_buffer = True  # The next Play goes on with it.
        mode.run_id = self._next_id()
        logger.info("Play was pressed: run %s.", mode.run_id)
        self.view.show_run(mode.run_id)
        commentary = HarmlessWriter(Commentary(self.view))
        with contextlib.closing(commentary), contextlib.closing(self._make_writer()) as console:
            try:
                train_on(editor.start_workers, options, [console, self.view, commentary], should_stop, is_live=True)
            finally:
                drop_old_buffers(self._series, mode.initialize_from)

    def _go_to_series(self, series: CheckpointSettings) -> None:
        """The file may name another than at the last Play."""
        if identity_of(series) != identity_of(self._series):
            claim = contextlib.ExitStack()
            claim.enter_context(claimed(series))
            self._claim.close()
            self._claim = claim
        self._series = series

    def _next_id(self) -> str:
        return f"{self._series.run_id}-{max(numbered_runs(self._series), default=0) + 1}"


class Commentary(StatsWriter):
    """Says in the terminal what the page leads with: what has changed and, at the end, how the two runs compare."""

    def __init__(self, view: LiveView) -> None:
        self._view = view
        self._behaviors: list[str] = []

    def on_start(self, category: str, settings: Mapping[str, Any], step: int, last_step: int | None) -> None:
        self._behaviors.append(category)
        run, earlier, _ = self._runs(category)
        if earlier and (found := changes(earlier, run, category)):
            logger.info("%s, changed since %s:\n%s", category, earlier.name, textwrap.indent("\n".join(found), "    "))
        elif earlier:
            logger.info("%s has the sensors, actions and settings of %s.", category, earlier.name)

    def write_stats(self, category: str, values: Mapping[str, StatsSummary], step: int) -> None:
        """The console's own writer prints these."""

    def close(self) -> None:
        for behavior in self._behaviors:
            run, earlier, runs = self._runs(behavior)
            _, headline, detail = is_learning(run, runs, behavior)
            logger.info("%s: did it learn? %s. %s", behavior, headline, detail)
            if earlier:
                _, headline, detail = is_better(run, earlier, runs, behavior)
                logger.info("%s: better than last time? %s. %s", behavior, headline, detail)

    def _runs(self, behavior: str) -> tuple[Run, Run | None, list[Run]]:
        """(this run, the one that counts as last time, all runs)"""
        runs = self._view.runs()
        return runs[-1], next(iter(earlier_runs(runs[-1], runs, behavior)), None), runs
