"""The blocks under `reward_signals`."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, Self

from pydantic import Field, ValidationInfo, model_validator

from trainers.settings.fields import Count, Fraction, NonNegative, Section, Text, complain
from trainers.settings.network import NetworkSettings

__all__ = ["RewardSignalSettings"]


class RewardSignalSettings(Section):
    gamma: Fraction = 0.99
    strength: NonNegative = 1.0
    network_settings: NetworkSettings = Field(default_factory=NetworkSettings)


class LearnedRewardSettings(RewardSignalSettings):
    learning_rate: NonNegative = 3e-4
    encoding_size: Count | None = None

    @model_validator(mode="before")
    @classmethod
    def _encoding_size_is_the_width(cls, data: Any) -> Any:
        if isinstance(data, Mapping) and data.get("encoding_size") and not data.get("network_settings"):
            filled = type(data)(data) if isinstance(data, dict) else dict(data)
            if hasattr(data, "lines"):
                filled.lines = data.lines  # type: ignore[attr-defined]
            filled["network_settings"] = {"hidden_units": data["encoding_size"]}
            return filled
        return data

    @model_validator(mode="after")
    def _no_memory(self, info: ValidationInfo) -> Self:
        if self.network_settings.memory:
            complain(info, None, "A reward signal's network has no memory, so that block has no effect there.")
            self.network_settings.memory = None
        return self


class CuriositySettings(LearnedRewardSettings):
    pass


class RNDSettings(LearnedRewardSettings):
    learning_rate: NonNegative = 1e-4


class GAILSettings(LearnedRewardSettings):
    use_actions: bool = False
    use_vail: bool = False
    demo_path: Text


REWARD_SIGNALS: dict[str, type[RewardSignalSettings]] = {
    "extrinsic": RewardSignalSettings,
    "curiosity": CuriositySettings,
    "gail": GAILSettings,
    "rnd": RNDSettings,
}
