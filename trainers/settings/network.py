"""`network_settings`, of a behavior or of a reward signal."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator

from trainers.extensions import BODY, load_extension
from trainers.settings.fields import AnyCase, Count, Natural, Section, Text, is_stored


class MemorySettings(Section):
    sequence_length: Count = 64
    memory_size: Annotated[Count, Field(multiple_of=2)] = 128


class NetworkSettings(Section):
    ADDED = ("body",)

    normalize: bool = False
    hidden_units: Count = 128
    num_layers: Natural = 2
    vis_encode_type: Annotated[Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected"], AnyCase] = (
        "simple"
    )
    memory: MemorySettings | None = None
    goal_conditioning_type: Annotated[Literal["hyper", "none"], AnyCase] = "hyper"
    deterministic: bool = False
    body: Text | None = None

    @property
    def sequence_length(self) -> int:
        return self.memory.sequence_length if self.memory else 1

    @field_validator("body")
    @classmethod
    def _body_exists(cls, name: str | None, info: ValidationInfo) -> str | None:
        if name and not is_stored(info):
            load_extension(BODY, name)
        return name or None
