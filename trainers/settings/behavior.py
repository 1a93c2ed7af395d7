"""The settings of one behavior. Names, defaults and meanings are those of mlagents-learn."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializeAsAny,
    ValidationError,
    ValidationInfo,
    field_validator,
    model_validator,
)

from trainers.errors import SettingsError
from trainers.settings.fields import (
    AnyCase,
    Count,
    Fraction,
    Int,
    Natural,
    NonNegative,
    Positive,
    Section,
    Text,
    complain,
    not_built,
    plain_data,
)
from trainers.settings.problems import describe

Schedule = Annotated[Literal["linear", "constant"], AnyCase]


class MemorySettings(Section):
    sequence_length: Count = 64
    memory_size: Annotated[Count, Field(multiple_of=2)] = 128


class NetworkSettings(Section):
    normalize: bool = False
    hidden_units: Count = 128
    num_layers: Natural = 2
    vis_encode_type: Annotated[Literal["simple", "nature_cnn", "resnet", "match3", "fully_connected"], AnyCase] = (
        "simple"
    )
    memory: MemorySettings | None = None
    goal_conditioning_type: Annotated[Literal["hyper", "none"], AnyCase] = "hyper"
    deterministic: bool = False

    @property
    def sequence_length(self) -> int:
        return self.memory.sequence_length if self.memory else 1


class Hyperparameters(Section):
    batch_size: Count = 1024
    learning_rate: NonNegative = 3e-4
    learning_rate_schedule: Schedule = "linear"


class PPOHyperparameters(Hyperparameters):
    buffer_size: Count = 10240
    beta: NonNegative = 0.005
    epsilon: Positive = 0.2
    lambd: Fraction = 0.95
    num_epoch: Count = 3
    shared_critic: bool = False
    beta_schedule: Schedule | None = None
    epsilon_schedule: Schedule | None = None

    @model_validator(mode="after")
    def _schedules_follow_the_learning_rate(self) -> Self:
        self.beta_schedule = self.beta_schedule or self.learning_rate_schedule
        self.epsilon_schedule = self.epsilon_schedule or self.learning_rate_schedule
        return self


class BCHyperparameters(Hyperparameters):
    batch_size: Count = 256
    learning_rate: NonNegative = 1e-3
    held_out_fraction: Annotated[Fraction, Field(lt=1)] = 0.1


HYPERPARAMETERS: dict[str, type[Hyperparameters]] = {"ppo": PPOHyperparameters, "bc": BCHyperparameters}


class RewardSignalSettings(Section):
    gamma: Fraction = 0.99
    strength: NonNegative = 1.0
    network_settings: NetworkSettings = Field(default_factory=NetworkSettings)


class CloningSettings(Section):
    demo_path: Text
    strength: NonNegative = 1.0
    steps: Natural = 0
    samples_per_update: Natural = 0
    batch_size: Count | None = None
    num_epoch: Count | None = None


def _connector_entry(entry: Any) -> Any:
    """`Name`, `{Name: {parameters}}`, `{name: Name, ...}` or what `to_config()` gives, as one form."""
    match plain_data(entry):
        case str(name):
            return {name: {}}
        case {"name": str(name), "params": dict(parameters)} | [str(name), dict(parameters)]:
            return {name: parameters}
        case {"name": str(name), **beside}:
            return {name: beside}
        case dict(named) if len(named) == 1 and isinstance(next(iter(named.values())), dict | None):
            return {key: block or {} for key, block in named.items()}
    raise ValueError("it must be a connector's name, or its name with a block of parameters indented under it")


class TrainerSettings(Section):
    RETIRED = ("framework",)

    trainer_type: Annotated[Text, AnyCase] = "ppo"
    hyperparameters: SerializeAsAny[Hyperparameters] = Field(default=None, validate_default=True)
    checkpoint_interval: Count = 500_000
    network_settings: NetworkSettings = Field(default_factory=NetworkSettings)
    reward_signals: dict[Text, RewardSignalSettings] = Field(
        default_factory=lambda: {"extrinsic": RewardSignalSettings()}
    )
    init_path: Text | None = None
    keep_checkpoints: Int = 5
    even_checkpoints: bool = False
    max_steps: Count = 500_000
    time_horizon: Count = 64
    summary_freq: Count = 50_000
    threaded: bool = False
    self_play: Any = None
    behavioral_cloning: CloningSettings | None = None
    connectors: list[Annotated[dict[str, dict[str, Any]], BeforeValidator(_connector_entry)]] = Field(
        default_factory=list
    )

    @classmethod
    def of(cls, config: TrainerSettings | Mapping[str, Any] | None) -> TrainerSettings:
        """Settings from what stands under a behavior's name in a YAML file."""
        try:
            return config if isinstance(config, TrainerSettings) else cls.model_validate(config)
        except ValidationError as error:
            raise SettingsError("\n".join(text for _, text in describe(error, config))) from None

    @field_validator("trainer_type")
    @classmethod
    def _known_trainer(cls, name: str) -> str:
        if name in ("sac", "poca"):
            raise not_built(name)
        if name not in HYPERPARAMETERS:
            raise ValueError(f"it must be one of {', '.join(HYPERPARAMETERS)}")
        return name

    @field_validator("hyperparameters", mode="plain")
    @classmethod
    def _hyperparameters_of_the_trainer(cls, data: Any, info: ValidationInfo) -> Any:
        kind = HYPERPARAMETERS.get(info.data.get("trainer_type", ""))
        return kind.model_validate(data, context=info.context) if kind else Hyperparameters()

    @field_validator("reward_signals", mode="before")
    @classmethod
    def _known_signals(cls, signals: Any) -> Any:
        for name in signals if isinstance(signals, Mapping) else ():
            if name in ("curiosity", "gail", "rnd"):
                raise not_built(f"the {name} reward")
            if name != "extrinsic":
                raise ValueError(f"{name!r} is not a reward signal; use extrinsic")
        return signals or {"extrinsic": {}}

    @field_validator("connectors", mode="before")
    @classmethod
    def _empty_block_is_no_connectors(cls, entries: Any) -> Any:
        return [] if entries is None else entries

    @field_validator("self_play", "threaded")
    @classmethod
    def _not_built(cls, value: Any, info: ValidationInfo) -> Any:
        if value not in (None, False):
            raise not_built(str(info.field_name))
        return value

    @model_validator(mode="after")
    def _parts_agree(self, info: ValidationInfo) -> Self:
        if (cloning := self.behavioral_cloning) and self.trainer_type == "bc":
            self.hyperparameters.batch_size = cloning.batch_size or self.hyperparameters.batch_size
            for key in sorted(cloning.model_dump(exclude_defaults=True).keys() - {"demo_path", "batch_size"}):
                complain(
                    info,
                    None,
                    f"behavioral_cloning.{key} has no effect with trainer_type bc; use max_steps and hyperparameters.",
                )
        length, batch = self.network_settings.sequence_length, self.hyperparameters.batch_size
        if length > batch:
            raise ValueError(f"sequence_length ({length}) must not exceed batch_size ({batch})")
        if self.trainer_type == "bc" and not self.behavioral_cloning:
            raise ValueError("trainer_type bc needs behavioral_cloning.demo_path")
        if self.trainer_type != "bc" and self.behavioral_cloning:
            raise not_built(f"behavioral_cloning beside {self.trainer_type}")
        if self.even_checkpoints and self.keep_checkpoints > 0:
            self.checkpoint_interval = max(self.max_steps // self.keep_checkpoints, 1)
        return self
