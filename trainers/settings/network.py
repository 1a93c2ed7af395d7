"""`network_settings`, of a behavior or of a reward signal."""

from __future__ import annotations

from typing import Annotated, Literal

from pydantic import Field, ValidationInfo, field_validator

from trainers.settings.fields import AnyCase, Count, Natural, Section, Text, is_stored, setting
from trainers.system.extensions import BODY, load_extension

Encoder = Annotated[Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected"], AnyCase]
EntityEncoder = Annotated[Literal["attention", "pooling"], AnyCase]
Conditioning = Annotated[Literal["hyper", "none"], AnyCase]


class MemorySettings(Section):
    sequence_length: Count = setting(64, "Consecutive steps that the LSTM is trained on")
    memory_size: Annotated[Count, Field(multiple_of=2)] = setting(128, "Twice the number of the LSTM's units")


class NetworkSettings(Section):
    normalize: bool = setting(False, "Standardise vector observations, and clip them to 5 standard deviations")
    hidden_units: Count = setting(128, "The width of the dense layers")
    num_layers: Natural = setting(2, "The number of dense layers")
    vis_encode_type: Encoder = setting("simple", "The encoder of images")
    memory: MemorySettings | None = setting(None, "A block that adds an LSTM")
    goal_conditioning_type: Conditioning = setting("hyper", "Whether goal signals compute the last layer's weights")
    deterministic: bool = setting(False, "Always take the most likely action")
    body: Text | None = setting(None, "A network of your own, as module:Class", added=True)
    entity_encode_type: EntityEncoder = setting("attention", "The encoder of Buffer Sensors", added=True)
    normalize_entities: bool = setting(False, "With normalize: standardise Buffer Sensors too", added=True)
    history: Natural = setting(0, "For fast_sac: past observations that it may remember, beside an average", added=True)

    @property
    def sequence_length(self) -> int:
        return self.memory.sequence_length if self.memory else 1

    @field_validator("body")
    @classmethod
    def _body_exists(cls, name: str | None, info: ValidationInfo) -> str | None:
        if name and not is_stored(info):
            load_extension(BODY, name)
        return name or None
