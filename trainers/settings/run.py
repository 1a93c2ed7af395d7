"""The settings of a whole run."""

from __future__ import annotations

import math
import random
import re
from collections.abc import Iterator, Mapping
from typing import TYPE_CHECKING, Annotated, Any, Literal, Self

import yaml
from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    PrivateAttr,
    ValidationInfo,
    field_validator,
    model_validator,
)

from trainers.errors import SettingsError
from trainers.settings.behavior import MAX_EXTENSIONS, GameFormats, TrainerSettings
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
    is_stored,
    plain_data,
    setting,
    within,
)
from trainers.settings.inheritance import can_inherit, restate
from trainers.settings.parameters import Parameter, ParameterName, as_curricula
from trainers.system.extensions import WRITER, load_extension

if TYPE_CHECKING:
    from envs.mapping.demos import DemoTarget

FORMAT_VERSION = 1
HEADER = f"# PlayCoach settings, format {FORMAT_VERSION}\n"
Quota = Annotated[Int, Field(ge=-1)]
Count32 = Annotated[Int, within(1, MAX_INT32)]
Natural32 = Annotated[Int, within(0, MAX_INT32)]
Quota32 = Annotated[Int, within(-1, MAX_INT32)]
Positive32 = Annotated[Positive, Field(le=3.4e38)]
Port = Annotated[Int, within(1, 65535)]
ImageOrder = Annotated[Literal["hwc", "chw", "demo-hwc", "demo-chw"], AnyCase]


def _as_list(value: object) -> object:
    if isinstance(value, list) and len(value) > MAX_EXTENSIONS:
        raise ValueError(f"it must hold at most {MAX_EXTENSIONS} names")
    if isinstance(value, str):
        return [value]
    return [] if value is None else value


def _writer_exists(name: str, info: ValidationInfo) -> str:
    if not is_stored(info):
        load_extension(WRITER, name)
    return name


def package_version(text: str) -> str:
    """Versions of the Editor (2022.3), of a release (20) or of mlagents (0.30) are easily mistaken for it."""
    if not re.fullmatch(r"[1-9](\.[0-9]{1,3}){1,2}(-[A-Za-z0-9.]{1,20})?", text.strip()):
        raise ValueError("it must be the version that Unity's Package Manager shows for ML Agents, such as 2.0.1")
    return text.strip()


class EnvSettings(Section):
    env_path: Text | None = setting(None, "A build, builtin:NAME, gym:ID or pettingzoo:MODULE", "--env PATH")
    env_args: list[Text] | None = setting(None, "Arguments for the game: all that follows the flag", "--env-args ...")
    base_port: Port | None = setting(
        None, "Game i uses port N + i; if unset, the first free ones from 5005", "--base-port N", added=True
    )
    editor_port: Port | None = setting(
        None, "The port that the Editor dials, if its project is not set to 5004", "--editor-port N", added=True
    )
    num_envs: Count = setting(1, "Games to run side by side", "--num-envs N")
    num_areas: Count32 = setting(1, "Training areas in each game", "--num-areas N")
    timeout_wait: Count = setting(
        60, "Seconds to wait for the game to answer; the Editor has no limit unless this is given", "--timeout-wait S"
    )
    seed: Seed = setting(-1, "Game i gets the seed N + i; -1 draws one", "--seed N")
    max_lifetime_restarts: Quota = setting(10, "Restarts of each game; -1 is no limit", "--max-lifetime-restarts N")
    restarts_rate_limit_n: Quota = setting(1, "Restarts allowed within one period", "--restarts-rate-limit-n N")
    restarts_rate_limit_period_s: Natural = setting(60, "That period, in seconds", "--restarts-rate-limit-period-s S")
    listen_host: Text | None = setting(
        None, "Listen here, with no authentication, instead of on loopback", "--listen-host ADDRESS", added=True
    )
    image_order: ImageOrder | None = setting(
        None,
        "The order of uncompressed image floats, in the game and in demonstrations, or in those alone",
        "--image-order ORDER",
        added=True,
    )
    unity_package: Annotated[Text, AfterValidator(package_version)] | None = setting(
        None,
        "The version of com.unity.ml-agents that will load the models, if not the game's",
        "--unity-package VERSION",
        added=True,
    )
    ray_address: Text | None = setting(
        None, "Run the games on Ray: HOST:PORT, auto, or local for a private one", "--ray-address ADDRESS", added=True
    )

    @model_validator(mode="after")
    def _ports_exist(self) -> Self:
        if self.base_port and self.base_port + self.num_envs > 65536:
            raise ValueError("base_port plus num_envs passes the last port, 65535")
        return self

    @property
    def seconds_to_wait(self) -> float:
        """For the game's next message. A person runs the Editor, and may take any time."""
        return math.inf if self.env_path is None and "timeout_wait" not in self.model_fields_set else self.timeout_wait

    def draw_seed_if_unset(self) -> None:
        if self.seed == -1:
            self.seed = random.randrange(10_000)


class EngineSettings(Section):
    width: Count32 = setting(84, "The window's width", "--width N")
    height: Count32 = setting(84, "The window's height", "--height N")
    quality_level: Natural32 = setting(5, "Unity's quality preset", "--quality-level N")
    time_scale: Positive32 = setting(
        20.0, "The speed of the simulation; at least 1, and in the Editor at most 100", "--time-scale X"
    )
    target_frame_rate: Quota32 = setting(-1, "The highest frame rate; -1 is no limit", "--target-frame-rate N")
    capture_frame_rate: Natural32 = setting(60, "Unity's fixed capture rate", "--capture-frame-rate N")
    no_graphics: bool = setting(False, "Run every game without graphics", "--no-graphics")
    no_graphics_monitor: bool = setting(False, "Run every game but the first without graphics", "--no-graphics-monitor")

    def remarks(self) -> Iterator[tuple[str, str]]:
        if self.time_scale < 1:
            yield (
                "time_scale",
                f"Unity raises a time_scale of {self.time_scale:g} to 1, so the game runs at normal speed.",
            )


class CheckpointSettings(Section):
    RETIRED = ("lesson",)

    run_id: Text = setting("ppo", "The name of the run's folder", "--run-id ID")
    initialize_from: Text | None = setting(None, "Start from another run's weights", "--initialize-from ID")
    load_model: bool = setting(False, "Has no effect; use resume")
    resume: bool = setting(False, "Continue this run", "--resume")
    carry_on: bool = setting(False, "In 'learn live', start each Play from the last one", added=True)
    force: bool = setting(False, "Start afresh in a folder that exists", "--force")
    train_model: bool = setting(False, "Has no effect; training is the default")
    inference: bool = setting(False, "Act without learning, until Ctrl+C", "--inference")
    results_dir: Text = setting("results", "Where run folders go", "--results-dir DIR")
    max_time: Duration | None = setting(None, "End after this long: seconds, 45m, 1h30m", "--max-time TIME", added=True)
    copy_model_to: Text | None = setting(
        None, "Keep the best model in this folder, as <Behavior>.onnx", "--copy-model-to DIR", added=True
    )

    @field_validator("run_id")
    @classmethod
    def _inside_the_results_folder(cls, run_id: str) -> str:
        parts = run_id.replace("\\", "/").rstrip("/").split("/")
        if any(not part.strip(". ") or ":" in part or not part.isprintable() for part in parts):
            raise ValueError("it must name a folder inside the results folder; use --results-dir to move that")
        return "/".join(parts)


class TorchSettings(Section):
    device: Annotated[Text, AnyCase] | None = setting(
        None, "cpu, cuda, cuda:N or mps; if unset, CUDA if it works, unless the network is small", "--torch-device D"
    )


Writers = Annotated[list[Annotated[Text, AfterValidator(_writer_exists)]], BeforeValidator(_as_list)]
Paths = Annotated[list[Text], BeforeValidator(_as_list), AfterValidator(lambda paths: list(filter(None, paths)))]
Parameters = Annotated[dict[ParameterName, Parameter], BeforeValidator(as_curricula)]


class EvaluationSettings(Section):
    interval: Count = setting(50_000, "Steps between evaluations")
    episodes: Annotated[Int, Field(ge=2)] = setting(50, "Episodes in each evaluation")
    deterministic: bool = setting(False, "Always take the most likely action")
    environment_parameters: Parameters = setting(dict, "Parameters that replace those of training")
    env_path: Text | None = setting(None, "Another game than that of training")
    env_args: list[Text] | None = setting(None, "Other arguments for the game")


class RunOptions(Section):
    default_settings: TrainerSettings | None = setting(None, "Settings for unlisted behaviors, and under listed ones")
    behaviors: dict[Text, TrainerSettings] = setting(dict, "A block for each Behavior Name in Unity")
    env_settings: EnvSettings = setting(EnvSettings, "The game, and how it is started")
    engine_settings: EngineSettings = setting(EngineSettings, "Unity's window and speed")
    environment_parameters: Parameters = setting(dict, "Numbers, samplers, curricula and ramps that the game reads")
    demos: Paths = setting(
        list, "Learn from this .demo file, or folder of them; may be repeated", "--demo PATH", added=True
    )
    evaluation: EvaluationSettings | None = setting(None, "Score the policies at intervals", added=True)
    checkpoint_settings: CheckpointSettings = setting(CheckpointSettings, "The run's folder, its start and its end")
    torch_settings: TorchSettings = setting(TorchSettings, "The device that learns")
    stats_writers: Writers = setting(list, "Further writers of statistics, as module:Class", added=True)
    debug: bool = setting(False, "Log more, with every resolved setting", "--debug")
    # settings/sweep.py checks this block, as the names in it depend on all the others.
    sweep: Annotated[Any, BeforeValidator(plain_data)] = setting(None, "What 'learn sweep' varies", added=True)

    _source: str = PrivateAttr("the settings")

    def all_settings(self) -> list[TrainerSettings]:
        """Those of each named behavior, and the defaults if there are any."""
        return [*self.behaviors.values(), *filter(None, [self.default_settings])]

    def settings_for(self, behavior: str) -> TrainerSettings:
        if behavior not in self.behaviors and self.default_settings is None and self.behaviors:
            raise SettingsError(
                f"The game has a behavior {behavior!r}, but {self._source} names only "
                f"{', '.join(map(repr, self.behaviors))}.\n"
                f"Fix: add {behavior!r} under 'behaviors' (it is the Behavior Name in Unity), "
                "or add a 'default_settings' block."
            )
        settings = self.behaviors.get(behavior) or (self.default_settings or TrainerSettings()).model_copy(deep=True)
        return self.with_game(settings, "")

    def with_game(
        self, settings: TrainerSettings, package_version: str, demo_target: DemoTarget | None = None
    ) -> TrainerSettings:
        """Tells `settings`, and gives them back, what the game is like. An empty version stands for no Unity game."""
        env = self.env_settings
        settings._game = GameFormats(env.image_order, env.unity_package or package_version, demo_target)
        return settings

    def for_evaluation(self) -> RunOptions:
        """The settings of the game that the `evaluation` block describes."""
        own = self.evaluation or EvaluationSettings()
        options = self.model_copy(deep=True)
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

    def to_yaml(self, sections: Mapping[str, Any] | None = None) -> str:
        """configuration.yaml. `sections` stand in for those of the same behaviors."""
        data = self.to_data()
        data["behaviors"] |= sections or {}
        if math.isinf(self.env_settings.seconds_to_wait):
            del data["env_settings"]["timeout_wait"]  # Written out, the default would count as given.
        return HEADER + yaml.safe_dump(data, sort_keys=False, allow_unicode=True)
