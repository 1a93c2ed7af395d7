"""Python imports a module only once, so a Play would silently run a user's code as it was before an edit."""

from __future__ import annotations

import contextlib
import sys
from pathlib import Path

from trainers.errors import PlayCoachError


class OwnModules:
    """The text of each module that has been imported from the working folder."""

    def __init__(self) -> None:
        self._sources: dict[str, bytes] = {}

    def remember(self) -> None:
        here = str(Path.cwd())
        installed = tuple(each for each in (sys.prefix, sys.base_prefix) if not here.startswith(each))
        for module in list(sys.modules.values()):
            file = getattr(module, "__dict__", {}).get("__file__")
            if isinstance(file, str) and file.startswith(here) and not file.startswith(installed):
                with contextlib.suppress(OSError):
                    self._sources.setdefault(file, Path(file).read_bytes())

    def require_unchanged(self) -> None:
        for file, source in self._sources.items():
            if Path(file).is_file() and Path(file).read_bytes() != source:
                raise PlayCoachError(
                    f"'{file}' has changed since it was imported, and this Play would run the old code.\n"
                    "Fix: end learn live with Ctrl+C, and start it again."
                )
