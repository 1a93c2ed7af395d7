"""What a model file says about itself. It goes wherever the game goes, so it holds nothing of the user's machine."""

from __future__ import annotations

import json
import logging
from collections.abc import Mapping
from typing import Any, Literal

from pydantic import BaseModel, ValidationError

from envs.spaces import BehaviorSpaces
from trainers.settings.parameters import Sampler

logger = logging.getLogger(__name__)

METADATA_KEY = "playcoach"  # Among an ONNX file's metadata_props.
ORIGIN = "origin"  # In a checkpoint: the fields of ModelMetadata that only a run knows.


class Sensor(BaseModel):
    """`name` is empty where the game gave none."""

    name: str
    shape: tuple[int, ...]


class TrainingScore(BaseModel):
    mean_return: float
    episodes: int


class Range(BaseModel):
    """The lowest and highest value of each element of a vector, or of each feature of a buffer. Empty for an image."""

    low: list[float]
    high: list[float]


class ModelMetadata(BaseModel):
    """`parameters` are the environment parameters of training, and `ranges` what each sensor showed there.

    `skill` is set in a model that was weakened on purpose, and `feel` has its reaction_time and action_change_cost.
    """

    format_version: Literal[1] = 1
    behavior: str = ""
    run: str = ""
    step: int | None = None
    score: TrainingScore | None = None
    sensors: list[Sensor] = []
    continuous_actions: int = 0
    discrete_branches: tuple[int, ...] = ()
    parameters: dict[str, Sampler] | None = None
    ranges: list[Range] = []
    skill: float | None = None
    feel: dict[str, float] | None = None

    @classmethod
    def of(cls, spaces: BehaviorSpaces, checkpoint: Mapping[str, Any]) -> ModelMetadata:
        """`checkpoint` is empty for a policy that no run has trained."""
        sensors, actions = spaces.to_behavior_spec()
        return cls(
            behavior=checkpoint.get("behavior", ""),
            step=checkpoint.get("step"),
            sensors=[Sensor(name=each.name if spaces.names else "", shape=each.shape) for each in sensors],
            continuous_actions=actions.continuous_size,
            discrete_branches=actions.discrete_branches,
            **checkpoint.get(ORIGIN, {}),
        )

    @classmethod
    def read(cls, text: str | None, source: str) -> ModelMetadata:
        """A model of mlagents-learn, or of an earlier release, has none."""
        try:
            return cls.model_validate_json(text) if text else cls()
        except ValidationError:
            logger.warning("%s describes itself in a form that this PlayCoach cannot read.\nFix: upgrade it.", source)
            return cls()

    @property
    def sensor_names(self) -> tuple[str, ...]:
        """Empty if they are not known."""
        names = tuple(sensor.name for sensor in self.sensors)
        return names if any(names) else ()

    def to_json(self) -> str:
        return json.dumps(self.model_dump(exclude_none=True), separators=(",", ":"))  # In ASCII, for any importer.
