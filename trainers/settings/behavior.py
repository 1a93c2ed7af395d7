"""The settings of one behavior. Names, defaults and meanings are those of mlagents-learn."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, NamedTuple, Self

from pydantic import (
    BeforeValidator,
    Field,
    SerializeAsAny,
    ValidationError,
    ValidationInfo,
    field_serializer,
    field_validator,
    model_validator,
)

from trainers.errors import SettingsError
from trainers.settings.fields import (
    STORED,
    Count,
    Float,
    Fraction,
    Int,
    Natural,
    NonNegative,
    Section,
    Text,
    is_stored,
    plain_data,
    refuse,
    setting,
)
from trainers.settings.hyperparameters import (
    HYPERPARAMETERS,
    FastSACHyperparameters,
    Hyperparameters,
    POCAHyperparameters,
)
from trainers.settings.labels import Labels
from trainers.settings.network import NetworkSettings
from trainers.settings.problems import NEEDS_A_BLOCK, describe
from trainers.settings.rewards import REWARD_SIGNALS, RewardSignalSettings
from trainers.settings.unknown_keys import explain_unknown_key, nearest
from trainers.settings.yaml.blocks import line_of
from trainers.system.extensions import SIGNAL, TRAINER, installed, is_extension, load_extension
from trainers.system.imports import module_exists

if TYPE_CHECKING:
    from envs.mapping.demos import DemoTarget

MAX_BEHAVIORS, MAX_EXTENSIONS = 1000, 100
_LONGEST_REACTION, _HIGHEST_CHANGE_COST = 30, 10
BASELINE_NAMES = ("idle", "random")


def _rival_list(entries: Any) -> Any:
    """One rival needs no list, and the baselines' names may be in any letter case."""
    entries = [entries] if isinstance(entries, str) else entries
    if not isinstance(entries, list):
        return entries
    return [each.lower() if str(each).lower() in BASELINE_NAMES else each for each in entries]


class SelfPlaySettings(Section):
    save_steps: Count = setting(20000, "The learner's steps between snapshots")
    team_change: Count | None = setting(None, "Steps until the next team learns; 5 times save_steps if unset")
    swap_steps: Count = setting(2000, "The opponents' steps between changes of opponent")
    window: Count = setting(10, "Snapshots to draw opponents from")
    play_against_latest_model_ratio: Float = setting(0.5, "The chance that the opponent is the current policy")
    initial_elo: Float = setting(1200.0, "The ELO rating at the start")
    rivals: Annotated[list[Text], BeforeValidator(_rival_list), Field(max_length=MAX_EXTENSIONS)] = setting(
        list, "Further opponents: idle, random, or paths of models", added=True
    )
    play_against_rivals_ratio: Fraction = setting(0.25, "The chance that the opponent is one of those", added=True)

    def remarks(self) -> Iterator[tuple[str, str]]:
        if not 0 <= self.play_against_latest_model_ratio <= 1:
            key = "play_against_latest_model_ratio"
            yield key, f"{key} is a probability; beyond 0 to 1 it acts as 0 or 1."

    @model_validator(mode="after")
    def _complete(self) -> Self:
        self.team_change = self.team_change or min(5 * self.save_steps, 2**63 - 1)
        if self.play_against_rivals_ratio == 1 and self.rivals and set(self.rivals) <= set(BASELINE_NAMES):
            raise ValueError(
                "games against idle and random are not rated, so with play_against_rivals_ratio 1 there would be no "
                "ELO to choose the best model by; write 0.9"
            )
        return self


class CloningSettings(Section):
    demo_path: Text = setting(..., "A .demo file, or a folder of them")
    strength: NonNegative = setting(1.0, "The learning rate of cloning, as a multiple of the trainer's")
    steps: Natural = setting(0, "The rate falls linearly, and cloning ends at this step; 0 is never")
    samples_per_update: Natural = setting(0, "The most demonstrated steps in a pass; 0 is all")
    batch_size: Count | None = setting(None, "Steps in a minibatch; the trainer's if unset")
    num_epoch: Count | None = setting(None, "Passes over the demonstrations in each round; 3 if unset")

    def steps_done(self, step: int) -> int:
        """For how many steps a trainer that is at `step` has cloned."""
        return step

    def take_epochs(self) -> int:
        """The passes of the next round."""
        return self.num_epoch or 3


class DemoCloning(CloningSettings):
    """The block that `--demo` makes for one launch. What is stored is the block that was `written`, if any."""

    demo_path: list[str]  # type: ignore[assignment]
    checksums: list[int]
    written: CloningSettings | None
    first_step: int = 0
    first_epochs: int = 0  # Of the first round, which brings the agent near its teacher at once.

    def take_epochs(self) -> int:
        epochs, self.first_epochs = self.first_epochs, 0
        return epochs or super().take_epochs()

    def steps_done(self, step: int) -> int:
        return step - self.first_step


def connector_entry(entry: Any) -> Any:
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


def own_spelling(name: Any, built_in: Mapping[str, Any]) -> Any:
    """Our names may be typed in any case. Those of extensions may not."""
    return name.strip().lower() if isinstance(name, str) and name.strip().lower() in built_in else name


def _is_mistyped(name: str, built_in: Mapping[str, Any]) -> bool:
    """Whether it only looks like an import path, as `ppo.yaml` does when there is no module `ppo`."""
    start = re.split("[.:]", name)[0]
    return start.lower() in built_in and not module_exists(start)


def _declared(kind: str, name: str, attribute: str, base: type[Section]) -> Any:
    """The class of settings that an extension declares."""
    declared = getattr(load_extension(kind, name), attribute, None)
    if not (isinstance(declared, type) and issubclass(declared, base)):
        parent = "Trainer" if kind == TRAINER else "RewardSignal"
        raise ValueError(f"{name} must be a subclass of {parent}, with a {base.__name__} class as its {attribute}")
    return declared


def hyperparameters_class(trainer_type: Any) -> type[Hyperparameters]:
    name = str(own_spelling(trainer_type, HYPERPARAMETERS))
    if name in HYPERPARAMETERS:
        return HYPERPARAMETERS[name]
    if not is_extension(TRAINER, name) or _is_mistyped(name, HYPERPARAMETERS):
        known = ", ".join([*HYPERPARAMETERS, *installed(TRAINER)])
        raise ValueError(f"it must be one of {known}, or a trainer of your own as module:Class")
    return _declared(TRAINER, name, "HYPERPARAMETERS", Hyperparameters)


def _signal_class(name: str, info: ValidationInfo) -> Any:
    if name in REWARD_SIGNALS or is_stored(info):
        return REWARD_SIGNALS.get(name, RewardSignalSettings)
    if any(name in kind.model_fields for kind in REWARD_SIGNALS.values()) and not is_extension(SIGNAL, name):
        raise ValueError("it is indented one level too little; it belongs under a signal's name, such as extrinsic")
    if not is_extension(SIGNAL, name) or _is_mistyped(name, REWARD_SIGNALS):
        known = ", ".join([*REWARD_SIGNALS, *installed(SIGNAL)])
        raise ValueError(
            f"it is not a reward signal.{nearest(name, REWARD_SIGNALS)} Use {known}, or one of your own as module:Class"
        )
    return _declared(SIGNAL, name, "SETTINGS", RewardSignalSettings)


Signals = dict[Text, SerializeAsAny[RewardSignalSettings]]
Connectors = list[Annotated[dict[str, dict[str, Any]], BeforeValidator(connector_entry)]]


class GameFormats(NamedTuple):
    """What a run and its game say about the formats of demonstrations and models. An unknown version is empty."""

    image_order: str | None = None  # That of `env_settings`.
    model_package: str = ""  # The version that models are for.
    demo_target: DemoTarget | None = None  # The connected behavior, to which older recordings are fitted.


class TrainerSettings(Section):
    RETIRED = ("framework", "output_path", "summary_path", "model_path", "graph_scope", "batches_per_epoch")
    _game: GameFormats = GameFormats()

    trainer_type: Text = setting(
        "ppo", "The algorithm: auto, ppo, sac, poca, fast_ppo, fast_sac, fast_poca, bc, or your own as module:Class"
    )
    hyperparameters: SerializeAsAny[Hyperparameters] = setting(None, "The algorithm's settings", validate_default=True)
    checkpoint_interval: Count = setting(500_000, "Steps between checkpoints")
    checkpoint_minutes: NonNegative = setting(0.5, "Minutes between checkpoints by time; 0 is never", added=True)
    network_settings: NetworkSettings = setting(NetworkSettings, "The policy's network")
    reward_signals: Signals = setting(lambda: {"extrinsic": RewardSignalSettings()}, "The rewards to learn from")
    init_path: Text | None = setting(None, "A .pt file to start from")
    keep_checkpoints: Int = setting(5, "Checkpoints to keep; 0 keeps all")
    even_checkpoints: bool = setting(False, "Make the interval max_steps / keep_checkpoints")
    max_steps: Natural = setting(500_000, "Decisions to learn from, summed over agents and games; 0 only acts")
    score_by: Text | None = setting(
        None, "A statistic of the game to judge by, in place of the return; -KEY if lower is better", added=True
    )
    stop_at_reward: Float | None = setting(
        None, "End learning once the mean return, or that of score_by, reaches this", added=True
    )
    stop_after_no_improvement: Count | None = setting(
        None, "End learning after this many steps with no better model", added=True
    )
    best_episodes: Annotated[Int, Field(ge=2)] = setting(30, "The fewest episodes to score a model by", added=True)
    difficulty_levels: Annotated[Int, Field(ge=2, le=20)] | None = setting(
        None, "Keep this many models, spread evenly from the worst score to the best", added=True
    )
    reaction_time: Annotated[Natural, Field(le=_LONGEST_REACTION)] = setting(
        0, "Decisions by which all that the agent sees is late", added=True
    )
    action_change_cost: Annotated[NonNegative, Field(le=_HIGHEST_CHANGE_COST)] = setting(
        0.0, "How much the agent avoids changing an action, whatever the size of the rewards; try 1", added=True
    )
    time_horizon: Count = setting(64, "The most steps in a trajectory")
    summary_freq: Count = setting(50_000, "Steps between summaries")
    threaded: bool = setting(False, "Let the games play on during updates")
    self_play: SelfPlaySettings | None = setting(None, "A block that makes it play against its past selves")
    behavioral_cloning: CloningSettings | None = setting(None, "A block that makes it imitate demonstrations")
    labels: Labels = setting(Labels, "Names of observations and actions, for the page", added=True)
    connectors: Connectors = setting(list, "Transformations of observations and actions", added=True)

    @property
    def game(self) -> GameFormats:
        """Set by `RunOptions.with_game`, not by the behavior's block."""
        return self._game

    @property
    def has_feel(self) -> bool:
        """Whether the agent sees, and its model remembers, its own last actions."""
        return bool(self.reaction_time or self.action_change_cost)

    @classmethod
    def of(cls, config: TrainerSettings | Mapping[str, Any] | None) -> TrainerSettings:
        """Settings from what stands under a behavior's name in a YAML file."""
        try:
            return config if isinstance(config, TrainerSettings) else cls.model_validate(config)
        except ValidationError as error:
            raise SettingsError("\n".join(text for _, text in describe(error, config))) from None

    @classmethod
    def from_stored(cls, config: Mapping[str, Any]) -> TrainerSettings:
        """From a checkpoint. No extension is imported, so only the keys common to all of its kind are kept."""
        return cls.model_validate(config, context=STORED)

    @field_serializer("behavioral_cloning", mode="wrap")
    def _as_written(self, block: CloningSettings | None, dump: Any) -> Any:
        return dump(block.written if isinstance(block, DemoCloning) else block)

    @field_validator("trainer_type")
    @classmethod
    def _known_trainer(cls, name: str, info: ValidationInfo) -> str:
        if not is_stored(info):
            hyperparameters_class(name)
        return str(own_spelling(name, HYPERPARAMETERS))

    @field_validator("hyperparameters", mode="plain")
    @classmethod
    def _hyperparameters_of_the_trainer(cls, data: Any, info: ValidationInfo) -> Any:
        if (name := info.data.get("trainer_type")) is None:
            return Hyperparameters()
        kind = HYPERPARAMETERS.get(name, Hyperparameters) if is_stored(info) else hyperparameters_class(name)
        if name == "auto" and isinstance(data, Mapping):  # It takes the keys of every trainer, but no others.
            known = {key for each in HYPERPARAMETERS.values() for key in (*each.model_fields, *each.RETIRED)}
            for key in data.keys() - known:
                refuse(info, line_of(data, key), explain_unknown_key(str(key), data[key], kind, Section))
        return kind.model_validate(data, context=info.context)

    @field_validator("reward_signals", mode="plain")
    @classmethod
    def _settings_of_each_signal(cls, signals: Any, info: ValidationInfo) -> Any:
        if not isinstance(signals, Mapping | None):
            raise ValueError(NEEDS_A_BLOCK)
        if len(signals or ()) > MAX_EXTENSIONS:
            raise ValueError(f"it must hold at most {MAX_EXTENSIONS} signals")
        checked, problems = {}, []
        for signal, block in (signals or {"extrinsic": {}}).items():
            name = str(own_spelling(signal, REWARD_SIGNALS))
            try:
                checked[name] = _signal_class(name, info).model_validate(block, context=info.context)
            except ValidationError as error:
                problems += [{**detail, "loc": (signal, *detail["loc"])} for detail in error.errors()]
            except ValueError as error:
                problems.append({"type": "value_error", "loc": (signal,), "input": {}, "ctx": {"error": error}})
        if problems:
            raise ValidationError.from_exception_data("reward_signals", problems)  # type: ignore[arg-type]
        return checked

    @field_validator("connectors", mode="before")
    @classmethod
    def _empty_block_is_no_connectors(cls, entries: Any) -> Any:
        return [] if entries is None else entries

    def remarks(self) -> Iterator[tuple[str, str]]:
        if (cloning := self.behavioral_cloning) and self.trainer_type == "bc":
            for name in sorted(cloning.model_dump(exclude_defaults=True).keys() - {"demo_path", "batch_size"}):
                key = f"behavioral_cloning.{name}"
                yield key, f"{key} has no effect with trainer_type bc; use max_steps and hyperparameters."
        if self.self_play and self.stop_at_reward is not None and not self.score_by:
            key = "stop_at_reward"
            yield key, f"Under self_play a return depends on the opponent, so {key} may be met by chance."
        if self.trainer_type == "bc":
            for key in ("score_by", "stop_at_reward", "stop_after_no_improvement", "difficulty_levels"):
                if getattr(self, key) is not None:
                    yield key, f"{key} has no effect with trainer_type bc, which plays no episodes."
        if self.self_play and 0 < self.max_steps < (every := self.self_play.team_change or 0):
            yield (
                "self_play.team_change",
                f"team_change ({every}) is above max_steps ({self.max_steps}), so the learning team never changes. "
                "If the teams are different behaviors, only one of them learns.",
            )

    @model_validator(mode="after")
    def _parts_agree(self) -> Self:
        if (cloning := self.behavioral_cloning) and self.trainer_type == "bc":
            self.hyperparameters.batch_size = cloning.batch_size or self.hyperparameters.batch_size
        length, batch = self.network_settings.sequence_length, self.hyperparameters.batch_size
        if length > batch and self.trainer_type != "auto":
            raise ValueError(f"sequence_length ({length}) must not exceed batch_size ({batch})")
        if self.trainer_type == "bc" and not self.behavioral_cloning:
            raise ValueError("trainer_type bc needs behavioral_cloning.demo_path")
        if self.action_change_cost and (self.trainer_type == "bc" or "extrinsic" not in self.reward_signals):
            raise ValueError(
                "action_change_cost is measured in the game's reward, so it needs the reward signal extrinsic, and "
                "another trainer_type than bc"
            )
        if isinstance(self.hyperparameters, POCAHyperparameters) and (width := self.network_settings.hidden_units) % 4:
            raise ValueError(f"POCA's attention has four heads, so hidden_units ({width}) must be a multiple of 4")
        if isinstance(self.hyperparameters, FastSACHyperparameters):
            beyond_it = {
                "memory": self.network_settings.memory,
                "body": self.network_settings.body,
                "prioritized_replay": self.hyperparameters.prioritized_replay,
                "reward_signals without extrinsic": "extrinsic" not in self.reward_signals,
            }
            if found := [key for key, is_set in beyond_it.items() if is_set]:
                raise ValueError(f"fast_sac takes no {' and no '.join(found)}; use trainer_type auto, fast_ppo or sac")
        elif self.network_settings.history and self.trainer_type != "auto":
            raise ValueError("network_settings.history is only for fast_sac; for an LSTM, write memory instead")
        if self.even_checkpoints and self.keep_checkpoints > 0:
            self.checkpoint_interval = max(self.max_steps // self.keep_checkpoints, 1)
        return self
