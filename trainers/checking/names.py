"""The names of behaviors in the settings, against those that the game has."""

from __future__ import annotations

import logging
import unicodedata
from collections.abc import Collection
from urllib.parse import unquote

from trainers.errors import SettingsError
from trainers.policy.checkpoint import LATEST
from trainers.settings import RunOptions
from trainers.settings.loading import lesson_behaviors
from trainers.settings.unknown_keys import is_near_miss
from trainers.settings.yaml.blocks import Block
from trainers.system.files import behavior_folder_in, user_path

logger = logging.getLogger(__name__)


def check_names(options: RunOptions, new: Collection[str], connected: Collection[str]) -> None:
    """Stop at a mistyped name, and say what gets no section of its own. `connected` includes `new`."""
    unmatched = [name for name in options.behaviors if name not in connected]
    awaited = sorted(lesson_behaviors(options, Block()).keys() - {*connected, *options.behaviors})
    for name in new:
        suspects = [*([] if name in options.behaviors else unmatched), *awaited]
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


def check_source(options: RunOptions, new: Collection[str], connected: Collection[str]) -> None:
    """Stop where --initialize-from would start a renamed behavior untrained. A new one beside the old ones may."""
    mode = options.checkpoint_settings
    if not mode.initialize_from or mode.resume or mode.carry_on:
        return
    source = user_path(mode.results_dir) / user_path(mode.initialize_from)
    present = {behavior_folder_in(source, name) for name in {*connected, *options.behaviors}}
    trained = [checkpoint.parent for checkpoint in sorted(source.glob(f"*/{LATEST}"))]
    unused = [folder for folder in trained if folder not in present]
    for name in new:
        if behavior_folder_in(source, name).is_dir() or options.settings_for(name).init_path:
            continue
        near = [folder for folder in unused if is_near_miss(unquote(folder.name), name)]
        if meant := near or (unused if unused == trained else []):
            raise SettingsError(
                f"'{source}' has no behavior {name!r} to initialize from, but {unquote(meant[0].name)!r}.\n"
                f"Fix: if it was renamed, give it init_path: {(meant[0] / LATEST).absolute().as_posix()}. "
                "If the game has both, list both under 'behaviors'."
            )
