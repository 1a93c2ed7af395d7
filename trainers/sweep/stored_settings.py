"""The file and the flags that a sweep was last launched with, so that --resume needs neither."""

from __future__ import annotations

import logging
from pathlib import Path

from trainers.settings import RunOptions
from trainers.settings.loading import Sources, Written, read_sources
from trainers.settings.problems import Report
from trainers.settings.resuming import changes
from trainers.settings.run import HEADER
from trainers.settings.yaml.blocks import Block, overlay
from trainers.settings.yaml.writing import as_written_yaml
from trainers.system.files import remove, write_atomically

logger = logging.getLogger(__name__)

SETTINGS = "sweep-settings.yaml"


def store_settings(folder: Path, written: Written, options: RunOptions) -> None:
    """Nothing is resolved, as a setting that was left out may follow one that is varied."""
    path, data = folder / SETTINGS, Block(written.data)
    if options.checkpoint_settings.resume and path.is_file():
        before, _ = read_sources(Sources(path), Report())
        if changed := "".join(f"\n    {change}" for change in changes(before, options)):
            logger.info("Changed since the sweep's last launch:%s", changed)
    if written.complete:  # Today's format cannot always say what a file of ML-Agents 0.16 does.
        remove(path)
        return
    data["checkpoint_settings"] = {"max_time": options.checkpoint_settings.max_time}
    if flags := written.sources.each_behavior:
        data["behaviors"] = {name: overlay(own or {}, flags) for name, own in (data.get("behaviors") or {}).items()}
        if options.default_settings:
            data["default_settings"] = overlay(data.get("default_settings") or {}, flags)
    write_atomically(path, HEADER + as_written_yaml(data))
