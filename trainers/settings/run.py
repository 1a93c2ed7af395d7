"""The settings of a whole run."""

from __future__ import annotations

import random
from typing import Annotated, Any, Literal, Self

import yaml
from pydantic import AfterValidator, BeforeValidator, Field, PrivateAttr, field_validator, model_validator

from trainers.errors import SettingsError
from trainers.extensions import WRITER, load_extension
from trainers.settings.behavior import MAX_EXTENSIONS, TrainerSettings
from trainers.settings.fields import (
    MAX_INT32,
    AnyCase,
    Count,
    Duration,
    Int,
    Natural,
    Positive,
    Section,
    Seed,
    Text,
    plain_data,
    within,
)
from trainers.settings.inheritance import can_inherit, restate
from trainers.settings.parameters import Parameter, ParameterName, as_curricula

FORMAT_VERSION = 1
Quota = Annotated[Int, Field(ge=-1)]
Count32 = Annotated[Int, within(1, MAX_INT32)]
Natural32 = Annotated[Int, within(0, MAX_INT32)]


def _as_list(given: object) -> object:
    if isinstance(given, list) and len(given) > MAX_EXTENSIONS:
        raise ValueError(f"it must hold at most {MAX_EXTENSIONS} names")
    return [] if given is None else [given] if isinstance(given, str) else given


def _writer_exists(name: str) -> str:
    load_extension(WRITER, name)
    return name


class EnvSettings(Section):
    ADDED = ("base_port", "listen_host", "image_order", "ray_address")

    env_path: Text | None = None
    env_args: list[Text] | None = None
    base_port: Annotated[Int, within(1, 65535)] | None = None
    num_envs: Count = 1
    num_areas: Count32 = 1
    timeout_wait: Count = 60
    seed: Seed = -1
    max_lifetime_restarts: Quota = 10
    restarts_rate_limit_n: Quota = 1
    restarts_rate_limit_period_s: Natural = 60
    listen_host: Text | None = None
    image_order: Annotated[Literal["hwc", "chw"], AnyCase] | None = None
    ray_address: Text | None = None

    @model_validator(mode="after")
    def _ports_exist(self) -> Self:
        if self.base_port and self.base_port + self.num_envs > 65536:
            raise ValueError("base_port plus num_envs passes the last port, 65535")
        return self

    def draw_seed_if_unset(self) -> None:
        if self.seed == -1:
            self.seed = random.randrange(10_000)


class EngineSettings(Section):
    width: Count32 = 84
    height: Count32 = 84
    quality_level: Natural32 = 5
    time_scale: Annotated[Positive, Field(le=3.4e38)] = 20.0
    target_frame_rate: Annotated[Int, within(-1, MAX_INT32)] = -1
    capture_frame_rate: Natural32 = 60
    no_graphics: bool = False
    no_graphics_monitor: bool = False


class CheckpointSettings(Section):
    RETIRED = ("lesson",)
    ADDED = ("max_time",)

    run_id: Text = "ppo"
    initialize_from: Text | None = None
    load_model: bool = False
    resume: bool = False
    force: bool = False
    train_model: bool = False
    inference: bool = False
    results_dir: Text = "results"
    max_time: Duration | None = None

    @field_validator("run_id")
    @classmethod
    def _inside_the_results_folder(cls, run_id: str) -> str:
        parts = run_id.replace("\\", "/").rstrip("/").split("/")
        if any(not part.strip(". ") or ":" in part or not part.isprintable() for part in parts):
            raise ValueError("it must name a folder inside the results folder; use --results-dir to move that")
        return "/".join(parts)


class TorchSettings(Section):
    device: Annotated[Text, AnyCase] | None = None


Parameters = Annotated[dict[ParameterName, Parameter], BeforeValidator(as_curricula)]


class EvaluationSettings(Section):
    interval: Count = 50_000
    episodes: Annotated[Int, Field(ge=2)] = 50
    deterministic: bool = False
    environment_parameters: Parameters = Field(default_factory=dict)
    env_path: Text | None = None
    env_args: list[Text] | None = None


class RunOptions(Section):
    ADDED = ("stats_writers", "sweep", "evaluation")

    default_settings: TrainerSettings | None = None
    behaviors: dict[Text, TrainerSettings] = Field(default_factory=dict)
    env_settings: EnvSettings = Field(default_factory=EnvSettings)
    engine_settings: EngineSettings = Field(default_factory=EngineSettings)
    environment_parameters: Parameters = Field(default_factory=dict)
    evaluation: EvaluationSettings | None = None
    checkpoint_settings: CheckpointSettings = Field(default_factory=CheckpointSettings)
    torch_settings: TorchSettings = Field(default_factory=TorchSettings)
    stats_writers: Annotated[list[Annotated[Text, AfterValidator(_writer_exists)]], BeforeValidator(_as_list)] = Field(
        default_factory=list
    )
    debug: bool = False
    sweep: Annotated[Any, BeforeValidator(plain_data)] = None  # Checked by settings.sweep, where it is used.

    _source: str = PrivateAttr("the settings")

    def settings_for(self, behavior: str) -> TrainerSettings:
        if behavior in self.behaviors:
            return self.behaviors[behavior]
        if self.default_settings is None and self.behaviors:
            raise SettingsError(
                f"The game has a behavior {behavior!r}, but {self._source} names only "
                f"{', '.join(map(repr, self.behaviors))}.\n"
                f"Fix: add {behavior!r} under 'behaviors' (it is the Behavior Name in Unity), "
                "or add a 'default_settings' block."
            )
        return (self.default_settings or TrainerSettings()).model_copy(deep=True)

    def for_evaluation(self) -> RunOptions:
        """The settings of the game that the `evaluation` block describes."""
        own, options = self.evaluation or EvaluationSettings(), self.model_copy(deep=True)
        env = options.env_settings
        if own.env_path or own.env_args is not None:
            env.env_path, env.env_args = own.env_path or env.env_path, own.env_args
        if env.env_path is None:
            raise SettingsError(
                "The evaluation needs a game of its own, and the Editor is only one.\n"
                "Fix: give a build with --env, or as env_path under 'evaluation'."
            )
        env.ray_address = None
        options.environment_parameters |= own.environment_parameters
        return options

    def to_data(self) -> dict[str, Any]:
        """Every resolved setting. Our own additions are left out while unused, so mlagents-learn reads it too."""
        data = self.model_dump(mode="json", exclude={"sweep"})
        data["environment_parameters"] = data["environment_parameters"] or None
        if defaults := self.default_settings:
            if all(can_inherit(own, defaults) for own in self.behaviors.values()):
                for name, own in self.behaviors.items():
                    restate(data["behaviors"][name], own, defaults)
            else:
                data["default_settings"] = None
        return data

    def to_yaml(self) -> str:
        """configuration.yaml"""
        return f"# PlayCoach settings, format {FORMAT_VERSION}\n" + yaml.safe_dump(
            self.to_data(), sort_keys=False, allow_unicode=True
        )
