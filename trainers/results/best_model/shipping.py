"""The one file of a behavior that goes into the game, and its copy in the folder of --copy-model-to."""

from __future__ import annotations

import logging
from pathlib import Path

from trainers.errors import PlayCoachError, WriteError
from trainers.system.files import user_path, write_atomically

logger = logging.getLogger(__name__)


def make_copy_folder(folder: str | None) -> None:
    """Called before training, so that a wrong path is not found out hours later."""
    if folder is None:
        return
    try:
        user_path(folder).mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise PlayCoachError(
            f"The folder '{folder}' of --copy-model-to cannot be made: {error.strerror}.\n"
            "Fix: give a folder, not a file, such as Assets/Models in your Unity project."
        ) from error


def copy_model(model: Path, folder: str, stem: str) -> Path:
    """Gives the copy. Its name never changes, so Unity's .meta file, and with it every reference, stays valid."""
    copy = _copy_in(folder, stem)
    try:
        data = model.read_bytes()
        if not (copy.is_file() and copy.read_bytes() == data):  # Unity would import it again.
            write_atomically(copy, data, suffix=".tmp")  # Unity passes over such files, so it never sees half a model.
    except (OSError, WriteError) as error:
        raise PlayCoachError(f"'{model}' could not be copied to '{copy}'. {error}") from error
    return copy


def ship(name: str, model: Path, folder: str | None, stem: str) -> None:
    if folder is None:
        logger.info("The model to ship for %s is %s. Drag it onto Model in Behavior Parameters.", name, model)
    else:
        logger.info("The model to ship for %s is %s, a copy of %s.", name, copy_model(model, folder, stem), model)


def warn_of_earlier_copy(name: str, folder: str | None, stem: str) -> None:
    """For a run that has no model to ship."""
    if folder is not None and (copy := _copy_in(folder, stem)).is_file():
        logger.warning(
            "%s is still an earlier model, as this run has no trained model of %s. If the sensors or the actions "
            "have changed since, it no longer fits the agent.",
            *(copy, name),
        )


def _copy_in(folder: str, stem: str) -> Path:
    return user_path(folder).absolute() / f"{stem}.onnx"
