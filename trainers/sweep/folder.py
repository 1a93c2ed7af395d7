"""The folder of a sweep: its state, its table, best.yaml, and a run for each trial."""

from __future__ import annotations

import contextlib
import csv
import io
import json
import logging
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import filelock
from tensorboard.plugins.hparams.summary_v2 import hparams_pb

from trainers.errors import PlayCoachError, WriteError
from trainers.results.event_file import EventFile
from trainers.results.replaced import set_aside
from trainers.results.run_folder import RunFolder
from trainers.settings import RunOptions
from trainers.settings.run import CheckpointSettings
from trainers.settings.sweep import Dimension, Range
from trainers.sweep.state import SweepState, Trial
from trainers.sweep.stored_settings import SETTINGS
from trainers.system.files import write_atomically
from trainers.workers.backends.process import STOP_SECONDS

logger = logging.getLogger(__name__)

STATE, TABLE, BEST = "sweep.json", "trials.csv", "best.yaml"
SCORE = "Sweep/Score"


@contextlib.contextmanager
def claimed(mode: CheckpointSettings) -> Iterator[None]:
    """Locks the folder as a run would, so that a sweep and a run cannot share one."""
    mode = mode.model_copy(update={"resume": False, "force": mode.force or mode.resume})
    with RunFolder(RunOptions(checkpoint_settings=mode)) as run:
        for lock in run.path.glob("trial-*/run_logs/run.lock"):
            try:
                with filelock.FileLock(lock, timeout=2 * STOP_SECONDS):
                    pass  # The trials of a sweep that was killed take a moment to save.
            except filelock.Timeout as error:
                raise PlayCoachError(f"Another run is writing to '{lock.parents[1]}'.\nFix: stop it.") from error
        yield


def trial_name(number: int) -> str:
    return f"trial-{number:03}"


def clear(folder: Path) -> None:
    """Sets aside what a sweep writes, and nothing else."""
    trials = [trial for trial in folder.glob("trial-*") if trial.name.removeprefix("trial-").isdecimal()]
    set_aside(folder, [*filter(Path.exists, (folder / name for name in (STATE, TABLE, BEST, SETTINGS))), *trials])


def write_state(folder: Path, state: SweepState) -> None:
    write_atomically(folder / STATE, state.model_dump_json(indent=1) + "\n")


def write_table(folder: Path, state: SweepState) -> None:
    names = list(dict.fromkeys(name for trial in state.trials for name in trial.values))
    rows: list[list[Any]] = [["trial", "state", "score", *names, "error"]]
    for trial in state.trials:
        values = [trial.values.get(name, "") for name in names]
        rows.append([trial.number, trial.state, "" if trial.score is None else trial.score, *values, trial.error])
    text = io.StringIO()
    csv.writer(text).writerows([map(_cell, row) for row in rows])
    try:
        write_atomically(folder / TABLE, text.getvalue())
    except WriteError:  # Windows does not replace a file that a spreadsheet has open.
        logger.warning("%s could not be updated. Close the program that has it open.", folder / TABLE)


def _cell(value: Any) -> str:
    """A spreadsheet would run text that starts like a formula."""
    is_formula = isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@"))
    return f"'{value}" if is_formula else as_text(value)


def as_text(value: Any) -> str:
    return value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)


def write_best(folder: Path, options: RunOptions, mode: CheckpointSettings) -> None:
    """With a run id of its own, so that it trains as it is."""
    own = mode.model_copy(update={"run_id": f"{mode.run_id}-best", "resume": False, "force": False})
    write_atomically(folder / BEST, options.model_copy(update={"checkpoint_settings": own}).to_yaml())


def write_hparams(folder: Path, trial: Trial, dimensions: list[Dimension]) -> None:
    """TensorBoard takes the runs below the trial's folder as further metrics of this row."""
    shown: dict[str, Any] = {"state": trial.state}
    for name, _, _, domain in dimensions:
        # It hides rows whose value has another type than the rest of its column.
        numeric = isinstance(domain, Range) or all(type(choice) in (int, float) for choice in domain)
        shown[name] = trial.values[name] if numeric else as_text(trial.values[name])
    events = EventFile(folder / trial_name(trial.number))
    events.add(hparams_pb(shown, trial_name(trial.number)))
    events.add({"value": [{"tag": SCORE, "simple_value": trial.score}]})
    try:
        events.flush()
    except OSError as error:
        logger.warning("TensorBoard's table will lack trial %d: %s.", trial.number, error.strerror)
