"""The folder of one run, laid out as mlagents-learn's is."""

from __future__ import annotations

import logging
from pathlib import Path
from typing import Any, Self

import filelock

from trainers.compat.run_files import back_up
from trainers.errors import CheckpointError, PlayCoachError, WriteError
from trainers.results.diagnostics.recorder import DiagnosticsRecorder
from trainers.results.replaced import after_move, files_of_run, set_aside
from trainers.results.rescue import ReservedSpace
from trainers.results.timers import Timers
from trainers.results.training_status import TrainingStatus
from trainers.settings import RunOptions, TrainerSettings
from trainers.settings.fields import plain_data
from trainers.settings.stored import CONFIGURATION, read_stored
from trainers.system.files import behavior_folder_in, remove, user_path, write_atomically

logger = logging.getLogger(__name__)


class RunFolder:
    """A run's folder, locked while this is open. Nothing in it changes before `begin()`.

    An inference run takes no lock, and writes only below run_logs/inference.
    """

    def __init__(self, options: RunOptions) -> None:
        self.options = options
        self._resolved = options.model_copy(deep=True)
        if not options.all_settings():  # Then a behavior that first appears after a resume gets the defaults too.
            self._resolved.default_settings = TrainerSettings()
        self._earlier_sections: dict[str, Any] = {}  # Those of trained behaviors that this launch has not accepted yet.
        settings = options.checkpoint_settings
        self.path = user_path(settings.results_dir) / settings.run_id
        self.logs = self.path / "run_logs" / "inference" if settings.inference else self.path / "run_logs"
        self.timers = Timers()
        self.diagnostics = DiagnosticsRecorder(self.logs, options, self.timers)
        self.status = TrainingStatus(self.path)
        self.reserved_space = ReservedSpace(self.logs)
        self._lock = filelock.FileLock(self.logs / "run.lock")
        self._begun = False
        self._replaced: Path | None = None  # Where --force has put the run that was here.

    def __enter__(self) -> Self:
        settings = self.options.checkpoint_settings
        self._check_mode()
        try:
            self.logs.mkdir(parents=True, exist_ok=True)
            if not settings.inference:
                self._lock.acquire(timeout=0)
        except filelock.Timeout as error:
            raise PlayCoachError(
                f"Another run is writing to '{self.path}'.\nFix: stop it, or choose another --run-id."
            ) from error
        except OSError as error:
            raise PlayCoachError(
                f"The folder '{self.path}' cannot be made: {error.strerror}.\n"
                "Fix: choose another --results-dir or --run-id."
            ) from error
        try:
            if not settings.inference:
                back_up(self.path, is_forced=settings.force and not settings.resume)
                if settings.resume:
                    self._remember(plain_data(read_stored(self.path) or {}))
        except BaseException:
            self._lock.release()
            raise
        if settings.resume:
            self.status.read()
        return self

    def __exit__(self, *exc_info: object) -> None:
        try:
            if self._begun:
                self.reserved_space.release()
                self._write_last_records()
                self.diagnostics.conclude()
        finally:
            self._lock.release()

    def begin(self) -> None:
        if not self._begun:
            self._begun = True
            self.reserved_space.release()  # A run that was killed has left it.
            mode = self.options.checkpoint_settings
            if mode.force and not (mode.resume or mode.inference):
                self._replaced = set_aside(self.path, files_of_run(self.path))
                self.status.set_replaced([*self.path.glob("*.pt"), *self.path.glob("*/*.pt")])
                self.write_status()
            for left_by_a_kill in [] if mode.inference else list(self.path.glob("*.partial")):
                remove(left_by_a_kill)

    def add_behavior(self, name: str, settings: TrainerSettings) -> None:
        """configuration.yaml lists every behavior that has connected, with the settings that it really has."""
        if self._replaced and (self_play := settings.self_play) and self_play.rivals:
            # Or a resume would take this run's own model for a rival that lay here.
            rivals = [after_move(rival, self.path, self._replaced) for rival in self_play.rivals]
            settings = settings.model_copy(update={"self_play": self_play.model_copy(update={"rivals": rivals})})
        self._resolved.behaviors[name] = settings
        self._earlier_sections.pop(name, None)
        write_atomically(self._configuration_path, self.configuration())

    def configuration(self) -> str:
        """The text of configuration.yaml. It leaves out what would make it overwrite or continue a run by itself."""
        mode = self._resolved.checkpoint_settings
        mode = mode.model_copy(update={"force": False, "resume": mode.resume and mode.inference})
        return self._resolved.model_copy(update={"checkpoint_settings": mode}).to_yaml(self._earlier_sections)

    def behavior_folder(self, name: str) -> Path:
        return behavior_folder_in(self.path, name)

    def source_folder(self, name: str) -> Path | None:
        """This behavior's folder in the run that --initialize-from names."""
        source = self._source_run()
        return source and behavior_folder_in(source, name)

    def write_status(self) -> None:
        self.status.write()
        self.diagnostics.save()

    @property
    def _configuration_path(self) -> Path:
        return (self.logs if self.options.checkpoint_settings.inference else self.path) / CONFIGURATION

    def _remember(self, stored: dict[str, Any]) -> None:
        """What the next configuration.yaml takes over from the last one."""
        for name, section in (stored.get("behaviors") or {}).items():
            if self.behavior_folder(name).is_dir():
                self._earlier_sections[name] = section
        self._resolved.checkpoint_settings.initialize_from = (stored.get("checkpoint_settings") or {}).get(
            "initialize_from"
        )

    def _write_last_records(self) -> None:
        """A failure here must not hide how the run ended."""
        try:
            if not self._configuration_path.exists():  # The folder was deleted during the run.
                write_atomically(self._configuration_path, self.configuration())
            write_atomically(self.logs / "timers.json", self.timers.to_json())
        except WriteError as error:
            logger.warning("%s", str(error).partition("\n")[0])

    def _source_run(self) -> Path | None:
        settings = self.options.checkpoint_settings
        if settings.resume or not settings.initialize_from:
            return None
        source = user_path(settings.results_dir) / user_path(settings.initialize_from)
        return self._replaced if self._replaced and source.resolve() == self.path.resolve() else source

    def _check_mode(self) -> None:
        settings, source = self.options.checkpoint_settings, self._source_run()
        if source and not source.is_dir():
            raise CheckpointError(f"There is no run '{source}' to initialize from.\nFix: check --initialize-from.")
        if settings.resume and not self.path.is_dir():
            raise CheckpointError(
                f"There is no run '{self.path}' to resume.\nFix: check --run-id, or leave out --resume to start it."
            )
        # A launch that failed before its first step leaves only logs, and does not use up the id.
        used = self.path.is_dir() and any(entry.name != "run_logs" for entry in self.path.iterdir())
        if used and not (settings.resume or settings.force or settings.inference):
            raise PlayCoachError(
                f"The run '{self.path}' already exists.\n"
                "Fix: choose another --run-id, continue it with --resume, or overwrite it with --force."
            )
