"""`labels`: names for what the game sends only as numbers."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Annotated

from pydantic import Field

from trainers.settings.fields import Section, Text, setting

Names = list[Annotated[Text, Field(max_length=100)]]


class Labels(Section):
    sensors: dict[Text, Names] = setting(dict, "By sensor: a vector's elements, or a ray sensor's Detectable Tags")
    actions: Names = setting(list, "The continuous actions, and then the discrete branches")
    choices: dict[Text, Names] = setting(dict, "By a branch's name in actions: its choices")

    def remarks(self) -> Iterator[tuple[str, str]]:
        for branch in self.choices.keys() - set(self.actions):
            yield f"choices.{branch}", f"{branch[:80]!r} is not among the labels' actions, so it has no effect."

    def key_of(self, sensor: str) -> str:
        """Unity puts a vector's size into its sensor's name, and a key may leave that out."""
        return sensor if sensor in self.sensors else re.sub(r"_size\d+", "", sensor)
