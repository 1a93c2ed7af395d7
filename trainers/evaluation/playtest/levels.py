"""The levels of a playtest: every combination of the values that are given for environment parameters."""

from __future__ import annotations

import itertools
import math
from collections.abc import Mapping

from trainers.errors import PlayCoachError

MOST_LEVELS = 200
_LARGEST_FLOAT32 = 3.4e38

Level = dict[str, float]


def levels_of(parameters: Mapping[str, str]) -> list[Level]:
    """`parameters` are as typed: 1,2,3 or 1..5 or 0..1:0.25. With none there is one level, which sets nothing."""
    values = {name: _values(name, text) for name, text in parameters.items()}
    if (count := math.prod(map(len, values.values()))) > MOST_LEVELS:
        raise _too_many(f"The parameters make {count:,} combinations")
    return [dict(zip(values, each, strict=True)) for each in itertools.product(*values.values())]


def level_name(level: Level) -> str:
    return ", ".join(f"{name}={value:.9g}" for name, value in level.items())


def at_level(level: Level) -> str:
    """To end a phrase with."""
    return f" at {level_name(level)}" if level else ""


def _values(name: str, text: str) -> list[float]:
    try:
        return list(dict.fromkeys(value for part in text.split(",") for value in _range(part)))
    except ValueError:
        raise PlayCoachError(
            f"--parameter {name}={text:.200} is neither numbers nor a range that runs upwards.\n"
            f"Fix: write {name}=1,2,3 or {name}=1..5 or, with a step, {name}=0..1:0.25."
        ) from None


def _range(text: str) -> list[float]:
    if ".." not in text:
        return [_number(text)]
    ends, has_step, step_text = text.partition(":")
    first, last = map(_number, ends.split(".."))
    step = _number(step_text) if has_step else 1
    reaches_its_end = has_step or (last - first).is_integer()  # 0..0.5 would be only 0.
    if "..." in text or step <= 0 or last < first or not reaches_its_end:
        raise ValueError(text)
    if (steps := (last - first) / step + 1e-9) >= MOST_LEVELS:
        raise _too_many(f"The range {text} has too many values")
    return [round(first + index * step, 12) for index in range(int(steps) + 1)]


def _number(text: str) -> float:
    if not abs(value := float(text)) <= _LARGEST_FLOAT32:
        raise ValueError(text)
    return value


def _too_many(cause: str) -> PlayCoachError:
    return PlayCoachError(
        f"{cause}, and a playtest takes at most {MOST_LEVELS}.\n"
        "Fix: give fewer values, or a larger step as in 0..100:20."
    )
