"""A behavior laid over `default_settings`, when a file is read and when one is written."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

from trainers.settings.behavior import TrainerSettings, hyperparameters_class, own_spelling
from trainers.settings.fields import WITH_ADDITIONS
from trainers.settings.rewards import REWARD_SIGNALS
from trainers.settings.yaml.blocks import Block, line_of, overlay, with_lines


def inherit(own: Any, written: Any, defaults: TrainerSettings | None) -> Any:
    """`defaults` is what validating `written` gave: None if that has mistakes, which are then inherited as well."""
    if not isinstance(own, Mapping | None) or not isinstance(written, Mapping):
        return own
    own, written = signals_in_our_spelling(own or {}), signals_in_our_spelling(written)
    base = defaults.model_dump() if defaults else Block(written)
    kind, inherited = _kind(own) if "trainer_type" in own else _kind(base), _kind(base)
    if kind and kind is not inherited:
        own_block = written.get("hyperparameters")
        shared = own_block.items() if isinstance(own_block, Mapping) else ()
        base["hyperparameters"] = {key: value for key, value in shared if key in kind.model_fields}
    return overlay(with_lines(base, written), own)


def without_foreign_hyperparameters(data: Block) -> Block:
    """A file whose trainer_type is varied holds the hyperparameters of one trainer, which another may not have."""
    data = Block(data)
    defaults = data.child("default_settings", None) if isinstance(data.get("default_settings"), Mapping) else Block()
    behaviors = data.child("behaviors", None) if isinstance(data.get("behaviors"), Mapping) else Block()
    for section in (defaults, *(behaviors.child(name, None) for name in list(behaviors))):
        if (kind := _kind(defaults | section)) and isinstance(section.get("hyperparameters"), Mapping):
            hyperparameters = section.child("hyperparameters", None)
            for key in hyperparameters.keys() - kind.model_fields.keys():
                del hyperparameters[key]
    return data


def _kind(block: Mapping[str, Any]) -> Any:
    try:
        return hyperparameters_class(block.get("trainer_type", "ppo"))
    except ValueError:  # Reported when the block is validated.
        return None


def signals_in_our_spelling(behavior: Mapping[str, Any]) -> Block:
    behavior = Block(behavior)
    if isinstance(signals := behavior.get("reward_signals"), Mapping):
        behavior["reward_signals"] = Block()
        for name, block in signals.items():
            behavior["reward_signals"].put(own_spelling(name, REWARD_SIGNALS), block, line_of(signals, name))
    return behavior


def can_inherit(own: TrainerSettings, defaults: TrainerSettings) -> bool:
    """Today's format has no way to remove an inherited reward signal, as files before 0.17 could."""
    return defaults.reward_signals.keys() <= own.reward_signals.keys()


def restate(dump: dict[str, Any], own: TrainerSettings, defaults: TrainerSettings) -> None:
    """Add to a partial dump of `own` whatever it would otherwise inherit wrongly."""
    _add_differences(dump, *(each.model_dump(mode="json", context=WITH_ADDITIONS) for each in (own, defaults)))


def _add_differences(dump: dict[str, Any], own: Mapping[str, Any], inherited: Mapping[str, Any]) -> None:
    for key, value in own.items():
        if key not in inherited or value == inherited[key]:
            continue
        if isinstance(value, dict) and isinstance(inherited[key], dict):
            _add_differences(dump.setdefault(key, {}), value, inherited[key])
        else:
            dump.setdefault(key, value)
