"""Settings as a person would write them today: only what was set, in the short forms."""

from __future__ import annotations

import textwrap
from collections.abc import Mapping
from typing import Any

import yaml

from trainers.settings.behavior import TrainerSettings
from trainers.settings.inheritance import can_inherit, restate
from trainers.settings.parameters import Constant, Parameter, Sampler
from trainers.settings.run import RunOptions
from trainers.settings.yaml.blocks import Block, Unquoted


def concise_yaml(options: RunOptions) -> str:
    """In ASCII, which no console, pipe or locale can misread."""
    data, preface = dict[str, Any](), ""
    behaviors = {name: concise_behavior(settings) for name, settings in options.behaviors.items()}
    if defaults := options.default_settings:
        if misfits := misfits_of_defaults(options):
            preface = (
                f"# default_settings is switched off, as {misfits[0]!a} would inherit a reward signal or\n"
                "# hyperparameters that it must not have. List every behavior of the game.\n"
            ) + textwrap.indent(_dump({"default_settings": concise_behavior(defaults)}), "# ")
        else:
            data["default_settings"] = concise_behavior(defaults)
            for name, own in options.behaviors.items():
                restate(behaviors[name], own, defaults)
    parameters = {name: _parameter(name, each) for name, each in options.environment_parameters.items()}
    data |= {key: block for key, block in [("behaviors", behaviors), ("environment_parameters", parameters)] if block}
    others = {"default_settings", "behaviors", "environment_parameters"}
    data |= options.model_dump(mode="json", exclude_unset=True, exclude=others)
    return preface + _dump(data or {"behaviors": {}})


def as_written_yaml(data: Mapping[str, Any]) -> str:
    """What was read from a file, with nothing resolved. A value without quotes stays so."""
    return yaml.dump(data, Dumper=_AsWritten, sort_keys=False)


class _AsWritten(yaml.SafeDumper):
    def represent_data(self, data: Any) -> yaml.Node:
        if isinstance(data, Unquoted):
            return yaml.ScalarNode(self.resolve(yaml.ScalarNode, data, (True, False)), str(data))
        return super().represent_data(dict(data) if isinstance(data, Block) else data)

    def ignore_aliases(self, data: Any) -> bool:
        return True


def misfits_of_defaults(options: RunOptions) -> list[str]:
    """The behaviors that cannot be written under `default_settings` for both us and mlagents-learn."""
    if not (defaults := options.default_settings):
        return []
    inherited = type(defaults.hyperparameters).model_fields.keys()
    return [
        name
        for name, own in options.behaviors.items()
        if not can_inherit(own, defaults) or not inherited <= type(own.hyperparameters).model_fields.keys()
    ]


def _dump(data: dict[str, Any]) -> str:
    return yaml.safe_dump(data, sort_keys=False, width=120)


def concise_behavior(settings: TrainerSettings) -> dict[str, Any]:
    data: dict[str, Any] = {"trainer_type": settings.trainer_type}
    data |= settings.model_dump(mode="json", exclude_unset=True)
    for signal in data.get("reward_signals", {}).values():
        signal.pop("encoding_size", None)  # It has become hidden_units.
    return data


def _parameter(name: str, parameter: Parameter) -> Any:
    if parameter.ramp:
        return {"ramp": parameter.ramp.model_dump(mode="json", exclude_unset=True)}
    first, *later = parameter.curriculum
    if not later and first.name == name and not first.completion_criteria:
        return _value(first.value)
    lessons = [
        {"name": lesson.name} | lesson.model_dump(mode="json", exclude_unset=True) | {"value": _value(lesson.value)}
        for lesson in parameter.curriculum
    ]
    return {"curriculum": lessons}


def _value(sampler: Sampler) -> Any:
    if isinstance(parameters := sampler.sampler_parameters, Constant) and parameters.seed == -1:
        return parameters.value
    return sampler.model_dump(mode="json", exclude_unset=True)
