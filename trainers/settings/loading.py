"""From a file and flags to RunOptions, reporting every problem at once."""

from __future__ import annotations

import logging
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import ValidationError

from trainers.errors import SettingsError
from trainers.settings.behavior import TrainerSettings, hyperparameters_class
from trainers.settings.fields import Section
from trainers.settings.problems import describe
from trainers.settings.reader import Block, read_yaml
from trainers.settings.run import RunOptions

logger = logging.getLogger(__name__)
S = TypeVar("S", bound=Section)

# Blocks that null switches off. Any other block that is left empty just changes nothing.
_OPTIONAL_BLOCKS = ("memory", "self_play", "behavioral_cloning")


def preset_path(game: str) -> Path:
    """The settings that a built-in game brings. A wheel has config/ inside the package."""
    package = Path(__file__).parents[1]
    folder = package / "presets" if (package / "presets").is_dir() else package.parent / "config"
    return next((path for path in [folder / "poca" / f"{game}.yaml"] if path.exists()), folder / "ppo" / f"{game}.yaml")


def load_options(
    path: str | Path | None = None, overrides: Mapping[str, Any] | None = None, strict: bool = False
) -> RunOptions:
    """`overrides` has the layout of the file, and wins over it. With `strict`, warnings are errors."""
    report = _Report(path, strict)
    data = Block() if path is None else _top_level(Path(path), read_yaml(Path(path), report.warn))
    data = _overlay(data, overrides or {})
    raw_defaults, raw_behaviors = data.pop("default_settings", None), data.pop("behaviors", None) or Block()
    options = report.validate(RunOptions, data, (), None)
    defaults = None
    if raw_defaults is not None:
        defaults = report.validate(TrainerSettings, raw_defaults, ("default_settings",), data)
    behaviors = {}
    if not isinstance(raw_behaviors, Mapping):
        report.errors.append((data.lines.get("behaviors"), "behaviors must hold one block for each behavior."))
    else:
        for name, raw in raw_behaviors.items():
            merged = _inherit(defaults, raw) if defaults and isinstance(raw, Mapping | None) else raw
            behaviors[name] = report.validate(TrainerSettings, merged, ("behaviors", name), raw_behaviors)
    report.finish()
    assert options is not None
    options.default_settings = defaults
    options.behaviors = {name: settings for name, settings in behaviors.items() if settings}
    options._source = str(path)
    return options


def _top_level(path: Path, data: Any) -> Block:
    if not isinstance(data, Block):
        state = "is empty" if data is None else "does not hold 'key: value' settings"
        raise SettingsError(f"{path} {state}.\nFix: start it with 'behaviors:', or leave it out to use defaults.")
    if data.keys() & {"behaviors", "default_settings"} and not data.keys() & {"curriculum", "parameter_randomization"}:
        return data
    if foreign := [key for key in data if key not in RunOptions.model_fields]:
        raise SettingsError(
            f"{path}, line {data.lines[foreign[0]]}: {foreign[0]!r} cannot stand at the top of the file.\n"
            "Fix: put each behavior's settings under 'behaviors:'. Trainer, curriculum and sampler files in "
            "the formats of ML-Agents 0.18 and earlier are not supported yet."
        )
    return data


def _overlay(base: Mapping[str, Any], over: Mapping[str, Any]) -> Block:
    """Mappings merge, anything else replaces. A value keeps the line that it came from."""
    merged = Block(base)
    merged.lines = dict(getattr(base, "lines", {}))
    for key, value in over.items():
        if isinstance(merged.get(key), Mapping) and isinstance(value, Mapping):
            merged[key] = _overlay(merged[key], value)
        elif value is not None or key in _OPTIONAL_BLOCKS or not isinstance(merged.get(key), Mapping):
            merged[key] = value
            merged.lines.pop(key, None)
    merged.lines.update(getattr(over, "lines", {}))
    return merged


def _inherit(defaults: TrainerSettings, own: Mapping[str, Any] | None) -> Block:
    base = defaults.model_dump()
    try:
        kind = hyperparameters_class((own or {}).get("trainer_type", defaults.trainer_type))
    except ValueError:  # Reported when the behavior is validated.
        kind = type(defaults.hyperparameters)
    if kind is not type(defaults.hyperparameters):
        written = defaults.hyperparameters.model_fields_set & kind.model_fields.keys()
        base["hyperparameters"] = defaults.hyperparameters.model_dump(include=written)
    return _overlay(base, own or {})


class _Report:
    def __init__(self, path: str | Path | None, strict: bool) -> None:
        self._path = path
        self.errors: list[tuple[int | None, str]] = []
        self._warnings = self.errors if strict else []

    def warn(self, line: int | None, text: str) -> None:
        self._warnings.append((line, text))

    def validate(self, section: type[S], data: Any, place: tuple[str, ...], parent: Any) -> S | None:
        try:
            return section.model_validate(data, context={"warn": self.warn})
        except ValidationError as error:
            own_line = getattr(parent, "lines", {}).get(place[-1]) if place else None
            self.errors += [(line or own_line, text) for line, text in describe(error, data, place)]
            return None

    def finish(self) -> None:
        if self._warnings is not self.errors:
            for warning in self._lines(self._warnings):
                logger.warning("%s", warning)
        if self.errors:
            raise SettingsError("\n".join(self._lines(self.errors)))

    def _lines(self, problems: list[tuple[int | None, str]]) -> list[str]:
        ordered = sorted(dict.fromkeys(problems), key=lambda problem: problem[0] or 0)
        return [f"{self._path}, line {line}: {text}" if line else text for line, text in ordered]
