"""`ramp`: an environment parameter that goes from easy to hard as fast as the agent keeps up."""

from __future__ import annotations

import re
from collections.abc import Mapping
from typing import Any, Self

from pydantic import model_validator

from trainers.settings.fields import Float32, Section, Text, setting

RAMP_LEVELS = 40  # The steps from the easy end to the hard one.


class RampSettings(Section):
    easy: Float32 = setting(..., "A value at which even random play sometimes succeeds")
    hard: Float32 = setting(..., "The value of the real game")
    behavior: Text | None = setting(None, "The behavior that must keep up; by default the first by name")

    @model_validator(mode="before")
    @classmethod
    def _is_a_block(cls, data: Any) -> Any:
        if not isinstance(data, Mapping | RampSettings):
            raise ValueError("write the two ends by name, as in ramp: {easy: 4, hard: 30}")
        return data

    @model_validator(mode="after")
    def _ends_differ(self) -> Self:
        if self.easy == self.hard:
            raise ValueError(f"easy and hard are both {self.easy:g}, so there is nothing to ramp")
        return self

    def value_at(self, level: int) -> float:
        if level in (0, RAMP_LEVELS):
            return self.hard if level else self.easy
        # Rounded, since a game that casts 2.9999999 to a whole number gets 2.
        return float(f"{self.easy + (self.hard - self.easy) * level / RAMP_LEVELS:.6g}")

    def name_of(self, level: int) -> str:
        return f"{self.value_at(level):.9g}, on a ramp {self}"

    def level_of(self, name: str) -> int:
        """The nearest to a level of any ramp, as its ends may have been edited. 0 for the name of another lesson."""
        if not (match := re.match(r"(-?\d+(\.\d+)?(e[+-]\d+)?), on a ramp ", name)):
            return 0
        return round(RAMP_LEVELS * min(max((float(match[1]) - self.easy) / (self.hard - self.easy), 0), 1))

    def __str__(self) -> str:
        return f"from {self.easy:g} to {self.hard:g}"
