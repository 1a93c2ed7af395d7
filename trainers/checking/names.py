"""The names of behaviors in the settings, against those that the game has."""

from __future__ import annotations

import logging
import unicodedata
from collections.abc import Collection

from trainers.errors import SettingsError
from trainers.settings import RunOptions
from trainers.settings.loading import lesson_behaviors
from trainers.settings.unknown_keys import is_near_miss
from trainers.settings.yaml.blocks import Block

logger = logging.getLogger(__name__)


def check_names(options: RunOptions, new: Collection[str], connected: Collection[str]) -> None:
    """Stop at a mistyped name, and say what gets no section of its own. `connected` includes `new`."""
    unmatched = [name for name in options.behaviors if name not in connected]
    awaited = set(lesson_behaviors(options, Block()))
    for name in new:
        suspects = [] if name in options.behaviors else unmatched
        if name not in awaited:
            suspects = [*suspects, *sorted(awaited - {*connected, *options.behaviors})]
        if mistyped := next((other for other in suspects if is_near_miss(other, name)), None):
            look_alike = unicodedata.normalize("NFC", name) == unicodedata.normalize("NFC", mistyped)
            show = ascii if look_alike else repr
            raise SettingsError(
                f"The game has a behavior {show(name)}, but the settings say {show(mistyped)}.\n"
                f"Fix: write {name!r}, the Behavior Name in Unity. If the game has both, list both under 'behaviors'."
            )
        if name not in options.behaviors and unmatched and options.default_settings:
            logger.warning(
                "%r has no section, so it gets default_settings. These sections match no behavior so far: %s.",
                *(name, ", ".join(map(repr, unmatched))),
            )
