"""What to say about a key that is not a setting where it stands."""

from __future__ import annotations

import difflib
import functools
import re
import typing
import unicodedata
from collections.abc import Iterator, Mapping
from typing import Any

from pydantic import BaseModel

_MEMORY = "a 'memory' block under 'network_settings' switches the LSTM on"
_CURIOSITY = "write a 'curiosity' block under 'reward_signals', beside an 'extrinsic' one"
_PACING = "write 'steps_per_update' under 'hyperparameters'"
_SUCCESSORS = {
    "trainer": "write 'trainer_type'",
    "default": "write 'default_settings'",
    "use_recurrent": _MEMORY,
    "use_curiosity": _CURIOSITY,
    "curiosity_strength": _CURIOSITY,
    "curiosity_enc_size": _CURIOSITY,
    "pretraining": "write 'behavioral_cloning'",
    "train_interval": _PACING,
    "num_update": _PACING,
    "play_against_current_self_ratio": "write 'play_against_latest_model_ratio'",
    "save_freq": "write 'checkpoint_interval' under the behavior's name",
    "sampler-type": "write 'sampler_type'",
}
_PLACES = {
    "behaviors": "directly under the behavior's name",
    "reward_signals": "under a signal's name in 'reward_signals'",
    "environment_parameters": "under a parameter's name in 'environment_parameters'",
    "curriculum": "in a lesson of a 'curriculum'",
    "value": "under a parameter's name, or under a lesson's 'value'",
}
_SIGNALS = ("extrinsic", "curiosity", "gail", "rnd")
_ONLY_IN_BEHAVIORS = {"trainer_type", "hyperparameters", "network_settings"}


def looks_like_a_behavior(value: Any) -> bool:
    return isinstance(value, Mapping) and not _ONLY_IN_BEHAVIORS.isdisjoint(value)


def nearest(key: str, names: typing.Iterable[str], likeness: float = 0.6) -> str:
    """A sentence that suggests one of `names`, after a space; or nothing."""
    matches = difflib.get_close_matches(key[:80].lower(), list(names), 1, likeness)
    return "".join(f" Did you mean {near!r}?" for near in matches)


def is_near_miss(one: str, other: str) -> bool:
    """Whether two behaviors' names look like one, mistyped. `Team1` and `Team2`, or `TeamA` and `TeamB`, do not."""
    one, other = (unicodedata.normalize("NFKC", name.partition("?team=")[0][:200]) for name in (one, other))
    plain, other_plain = (re.sub(r"[\W_]", "", name).casefold() for name in (one, other))
    if plain == other_plain:
        return True
    is_lettered = one[:-1] == other[:-1] and (one[-1:] + other[-1:]).isupper()
    if is_lettered or re.findall(r"\d+", one) != re.findall(r"\d+", other):
        return False
    edits = [each for each in difflib.ndiff(plain, other_plain) if each[0] in "+-"]
    return min(len(plain), len(other_plain)) > 3 and len(edits) <= 2


def explain_unknown_key(key: str, value: Any, section: type[BaseModel], base: type[BaseModel]) -> str:
    """Name its successor, or where it belongs, or what it is near to. `base` is the base class of all sections."""
    name = repr(key[:80])
    sections = tuple(_subclasses(base))
    if key in _SUCCESSORS:
        return f"{name} is no longer used; {_SUCCESSORS[key]}."
    owners = tuple(owner for owner in sections if key in owner.model_fields)
    if any(_family(owner, base) is _family(section, base) for owner in owners):
        return f"{name} does not apply to this type of trainer, reward or sampler; remove it, or change the type."
    if owners:
        return f"{name} cannot stand here; it belongs {_home(owners, sections)}."
    if key in _SIGNALS:
        beside = "" if key == "extrinsic" else ", beside an 'extrinsic' block"
        return f"{name} cannot stand here; it belongs under 'reward_signals'{beside}."
    if looks_like_a_behavior(value) and not nearest(key, section.model_fields):
        return f"{name} cannot stand here; a behavior belongs directly under 'behaviors', indented by one level."
    guess = nearest(key, section.model_fields) or nearest(key, _all_keys(sections), 0.85)
    if value is None and not guess:
        guess = " If it names a behavior, indent it less than that behavior's settings."
    return f"{name} is not a setting.{guess}"


def _subclasses(base: type[BaseModel]) -> Iterator[type[BaseModel]]:
    for section in base.__subclasses__():
        yield section
        yield from _subclasses(section)


@functools.lru_cache(maxsize=1)
def _all_keys(sections: tuple[type[BaseModel], ...]) -> list[str]:
    return sorted({key for section in sections for key in section.model_fields})


def _family(section: type, base: type) -> type:
    """The ancestor directly under `base`, such as Hyperparameters."""
    return section.__mro__[section.__mro__.index(base) - 1]


def _holds(annotation: Any, section: type) -> bool:
    if isinstance(annotation, type) and annotation is not object and issubclass(section, annotation):
        return True
    return any(_holds(argument, section) for argument in typing.get_args(annotation))


@functools.lru_cache(maxsize=256)
def _home(owners: tuple[type[BaseModel], ...], sections: tuple[type[BaseModel], ...]) -> str:
    homes = {
        name
        for parent in sections
        for name, field in parent.model_fields.items()
        if any(_holds(field.annotation, owner) for owner in owners)
    }
    places = [_PLACES.get(home, f"under {home!r}") for home in sorted(homes - {"default_settings"})]
    return ", or ".join(places) or "at the top of the file, with no indentation"
