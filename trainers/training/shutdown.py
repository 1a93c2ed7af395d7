"""The end of every run: what is saved, in which order, and where it goes if the run's folder cannot take it."""

from __future__ import annotations

import contextlib
import logging
import sys
from collections.abc import Sequence
from pathlib import Path

from trainers.errors import USER_ERRORS, PlayCoachError, WriteError
from trainers.results.rescue import rescue
from trainers.results.run_folder import RunFolder
from trainers.training.behavior_record import BehaviorRecord

logger = logging.getLogger(__name__)


def save_all(records: Sequence[BehaviorRecord], run: RunFolder) -> None:
    """Every step is tried for every behavior. Raises the first failure, after logging the others.

    The most valuable files come first, as a closed console window leaves only seconds.
    """
    ended_by = sys.exception()
    run.reserved_space.release()
    failures: list[Exception] = []
    unwritten: list[WriteError] = []
    for step in (BehaviorRecord.save_final, BehaviorRecord.conclude, BehaviorRecord.save_best, BehaviorRecord.close):
        for record in records:
            try:
                step(record)
            except WriteError as error:
                unwritten.append(error)
            except Exception as error:  # A user's trainer, connector or writer can raise anything.
                failures.append(error)
    try:
        run.diagnostics.give_closing_advice()  # The model to ship is named after it, in the run's last lines.
    except Exception as error:  # The rescue and the copy must still happen.
        failures.append(error)
    if unwritten:
        failures.insert(0, _save_elsewhere(records, run, unwritten[0]))
    else:
        for record in records:
            try:
                record.name_model_to_ship()
            except PlayCoachError as error:
                failures.append(error)
    if failures:
        for other in [ended_by, *failures[1:]]:
            if isinstance(other, Exception):
                logger.error("%s", other, exc_info=None if isinstance(other, USER_ERRORS) else other)
        raise failures[0]


def _save_elsewhere(records: Sequence[BehaviorRecord], run: RunFolder, cause: WriteError) -> WriteError:
    """Gives the error that says where. The copy is a run folder too, so every command takes it."""
    files = {run.path / "configuration.yaml": run.configuration().encode("utf-8")}
    for record in records:
        # What cannot be encoded or exported is left out.
        with contextlib.suppress(Exception):
            files.update([record.checkpoints.latest_file()])
            files.update(record.checkpoints.final_model_files())
        with contextlib.suppress(Exception):
            files.update(record.selector.contents())
    run_id = Path(run.options.checkpoint_settings.run_id)
    folder = rescue({run_id / path.relative_to(run.path): data for path, data in files.items()})
    reason = str(cause).partition("\n")[0]
    if folder is None:
        return WriteError(
            f"{reason}\nThere was no other place to save to either, so what it would have held is lost.\n"
            "Fix: free some disk space, or make the folder writable, and go on with --resume."
        )
    return WriteError(
        f"{reason}\nThe checkpoints and models were saved in '{folder / run_id}' instead.\n"
        f"Fix: copy what is there into '{run.path}' once that can be written. Temporary folders do not last."
    )
