"""Settings that a wrong indentation has put where names belong, such as those of behaviors."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from trainers.settings.behavior import TrainerSettings
from trainers.settings.problems import Report
from trainers.settings.run import RunOptions
from trainers.settings.yaml.blocks import Block

_IN_A_PARAMETER = {"curriculum": list, "sampler_type": str, "sampler_parameters": Mapping}


def drop_misindented(data: Block, report: Report) -> None:
    """Report such keys, and take them out, so that they are not mistaken for behaviors or parameters."""
    if isinstance(data.get("behaviors"), Block):
        behaviors = data.child("behaviors", None)
        for key in [key for key, value in behaviors.items() if _belongs_at_the_top(key, value)]:
            del behaviors[key]
            report.error(
                behaviors.lines[key], f"{key!r} cannot stand here; it belongs at the top, with no indentation."
            )
        _drop_under_indented(behaviors, "behavior", _belongs_to_a_behavior, report)
    if isinstance(data.get("environment_parameters"), Block):
        _drop_under_indented(data.child("environment_parameters", None), "parameter", _belongs_to_a_parameter, report)


def _drop_under_indented(named: Block, kind: str, is_setting: Callable[[str, Any], bool], report: Report) -> None:
    by_owner: dict[str | None, list[str]] = {}
    owner = None
    for key, value in named.items():
        if is_setting(key, value):
            by_owner.setdefault(owner, []).append(key)
        else:
            owner = key
    for owner, keys in by_owner.items():
        for key in keys:
            del named[key]
        report.error(named.lines[keys[0]], _explanation(keys, kind, owner))


def _explanation(keys: Sequence[str], kind: str, owner: str | None) -> str:
    *others, last = map(repr, keys)
    subject = f"{', '.join(others)} and {last} are" if others else f"{last} is"
    if owner is None:
        return f"{subject} where a {kind}'s name must come first. Write the name, and indent its settings under it."
    belong = "belong" if others else "belongs"
    return f"{subject} indented one level too little, and {belong} under the {kind} {owner[:80]!r}."


def _belongs_at_the_top(key: str, value: Any) -> bool:
    # `evaluation`, `debug` and `sweep` are plain words, which someone may have given a behavior.
    return key in RunOptions.model_fields and ("_" in key or not _could_be_a_behavior(value))


def _belongs_to_a_behavior(key: str, value: Any) -> bool:
    return key in TrainerSettings.model_fields and not _has_settings(value)


def _belongs_to_a_parameter(key: str, value: Any) -> bool:
    if key == "ramp":  # A game may well have a parameter of that name.
        return isinstance(value, Mapping) and "easy" in value
    is_number = isinstance(value, str) and not value.isalpha()
    return key in _IN_A_PARAMETER and isinstance(value, _IN_A_PARAMETER[key]) and not is_number


def _could_be_a_behavior(value: Any) -> bool:
    return not value or _has_settings(value)


def _has_settings(value: Any) -> bool:
    return isinstance(value, Mapping) and not value.keys().isdisjoint(TrainerSettings.model_fields)
