"""Users' stats writers: every installed one, and those that the YAML file lists."""

from __future__ import annotations

from trainers.errors import SettingsError
from trainers.results.stats import HarmlessWriter, StatsWriter
from trainers.settings import RunOptions
from trainers.system.extensions import WRITER, installed, load_extension


def extension_writers(options: RunOptions) -> list[StatsWriter]:
    """Each is called with the run's options, and gives a writer or a list of them."""
    makers = {load_extension(WRITER, name): name for name in [*installed(WRITER), *options.stats_writers]}
    writers: list[StatsWriter] = []
    for make, name in makers.items():
        try:
            made = make(options)
        except Exception as error:  # A user's code can raise anything.
            raise SettingsError(
                f"The stats writer {name} cannot start ({type(error).__name__}: {error}).\n"
                "Fix: correct or remove it. It is called with the run's options."
            ) from error
        for writer in made if isinstance(made, list) else [made]:
            if not isinstance(writer, StatsWriter):
                raise SettingsError(f"{name} gave no StatsWriter.\nFix: subclass trainers.results.stats.StatsWriter.")
            writers.append(HarmlessWriter(writer))
    return writers
