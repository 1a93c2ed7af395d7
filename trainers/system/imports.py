"""Users' own code, named by import path in a YAML file or on the command line."""

from __future__ import annotations

import importlib
import importlib.util
import sys
from typing import Any

from envs.working_folder import clash_advice, search_working_folder
from trainers.errors import SettingsError


def is_import_path(name: str) -> bool:
    """It has both a module and a name, so a stray full stop or colon makes none."""
    return all(part.strip(". ") for part in split_import_path(name))


def module_exists(name: str) -> bool:
    """`name` has no dots, so nothing is imported."""
    search_working_folder()
    return name in sys.modules or importlib.util.find_spec(name) is not None


def import_module(name: str) -> Any:
    search_working_folder()
    try:
        return importlib.import_module(name)
    except Exception as error:
        advice = clash_advice(name) or "install it, or put its file in the working folder"
        raise SettingsError(
            f"The module {name!r} cannot be imported ({type(error).__name__}: {error}).\nFix: {advice}."
        ) from error


def split_import_path(path: str) -> tuple[str, str]:
    """`package.module:Name` or `package.module.Name`."""
    module_name, _, name = path.rpartition(":" if ":" in path else ".")
    return module_name, name


def import_object(path: str) -> Any:
    module_name, name = split_import_path(path)
    module = import_module(module_name)
    if not hasattr(module, name):
        advice = clash_advice(module_name) or f"check the spelling of {path!r}"
        raise SettingsError(f"The module {module_name!r} has no {name!r}.\nFix: {advice}.")
    return getattr(module, name)
