"""Users' trainers, network bodies, reward signals and stats writers, by entry point or by import path."""

from __future__ import annotations

import importlib.metadata
import sys
from typing import Any

from trainers.errors import SettingsError
from trainers.system.imports import import_object, is_import_path, split_import_path

TRAINER, BODY, SIGNAL, WRITER = "trainer_type", "network_body", "reward_signal", "stats_writer"


def installed(kind: str) -> dict[str, importlib.metadata.EntryPoint]:
    return {entry.name: entry for entry in importlib.metadata.entry_points(group=f"playcoach.{kind}")}


def is_extension(kind: str, name: str) -> bool:
    return is_import_path(name) or name in installed(kind)


def load_extension(kind: str, name: str, may_import: bool = True) -> Any:
    """Without `may_import`, an import path must name a module that the program has imported itself."""
    if entry := installed(kind).get(name):
        try:
            return entry.load()
        except Exception as error:
            raise SettingsError(
                f"The installed {kind} {name!r} cannot be loaded ({type(error).__name__}: {error}).\n"
                "Fix: repair or uninstall the package that provides it."
            ) from error
    if not is_import_path(name):
        raise SettingsError(
            f"There is no {kind} {name!r}.\nFix: install the package that provides it, or name it as module:Class."
        )
    module = split_import_path(name)[0]
    if not may_import and module not in sys.modules:
        raise SettingsError(
            f"The {kind} {name!r} is needed, and a checkpoint imports nothing.\n"
            f"Fix: import {module} first, or give --import {module}."
        )
    return import_object(name)
