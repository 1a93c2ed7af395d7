"""YAML files and flags, as typed settings."""

from trainers.settings.behavior import TrainerSettings
from trainers.settings.loading import load_options, preset_path
from trainers.settings.network import NetworkSettings
from trainers.settings.run import RunOptions

__all__ = ["NetworkSettings", "RunOptions", "TrainerSettings", "load_options", "preset_path"]
